//! The list of folders in which files are given back to the user. Cut short by a crash, it names no other folder,
//! and loses none that is added later.

use std::path::Path;

use stockade_sandbox::parsers::{strays_entries, strays_listed};

use crate::input::{numbers, seed, text};

pub fn check(input: &[u8]) {
    let ([kept], list) = numbers(input);
    let list = text(list);
    let (whole, left) = (strays_listed(&list), &list[..list.floor_char_boundary(kept)]);
    let mut cut = strays_listed(left);
    assert!(cut.iter().all(|(folder, since)| whole.get(folder) == Some(since)));
    cut.entry(Path::new("/later")).or_insert(5);
    assert_eq!(strays_listed(&format!("{left}{}", strays_entries(&["/later".into()], 5))), cut);
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![seed(&[22], &[b"1 1700 /a b\x001 0 /home/user/project\x001 1800 /a b\x00"])]
}

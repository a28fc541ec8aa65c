//! The list of folders in which files are given back to the user. Cut short by a crash, it names no other folder.

use stockade_sandbox::parsers::strays_listed;

use crate::input::{numbers, seed, text};

pub fn check(input: &[u8]) {
    let ([kept], list) = numbers(input);
    let list = text(list);
    let whole = strays_listed(&list);
    let cut = strays_listed(&list[..list.floor_char_boundary(kept)]);
    assert!(cut.iter().all(|(folder, since)| whole.get(folder) == Some(since)));
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![seed(&[22], &[b"1 1700 /a b\x001 0 /home/user/project\x001 1800 /a b\x00"])]
}

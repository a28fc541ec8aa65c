//! The user's GnuPG settings. A file with a passphrase is kept from jobs, so no other line may hide one.

use stockade_view::parsers::gpg_option;

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let [before, after] = fields(input).map(text);
    assert!(gpg_option(&format!("{before}\n passphrase\tword\r\n{after}"), "passphrase").is_some());
    assert_eq!(gpg_option(&format!("{before}\nextra-socket \"/a b\""), "extra-socket"), Some("/a b"));
    let commented = String::from_iter(before.lines().map(|line| format!("#{line}\n")));
    assert_eq!(gpg_option(&commented, "extra-socket"), None);
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![seed(&[], &[b"extra-socket ~/a\r\n# no\nextra-socket \"", b"passphrase\npassphrase-fd 3"])]
}

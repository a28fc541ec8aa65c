//! The index over a folder's ignore rules gives the answer that trying each rule would.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;
use stockade_changes::Ignores;

use crate::input::{fields, numbers, seed};

pub fn check(input: &[u8]) {
    let ([is_folder], rest) = numbers(input);
    let ([path, rules], is_folder) = (fields(rest), is_folder % 2 == 1);
    if path.split(|&byte| byte == b'/').any(|name| matches!(name, b"" | b".")) || rules.starts_with(b"\xef") {
        return;
    }
    let none = Ignores::default();
    let ignores = none.within(Path::new(""), |name| name == ".gitignore", |_| Some(rules), &none);

    let name = path.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
    let ended = [rules, b"\n"].concat();
    let matching = gix_ignore::parse(&ended, false).filter(|(rule, ..)| {
        rule.matches_repo_relative_path(
            path.into(),
            name,
            Some(is_folder),
            Case::Sensitive,
            Mode::NO_MATCH_SLASH_LITERAL,
        )
    });
    // Some folders are ignored unless a rule speaks of them.
    let as_path = Path::new(OsStr::from_bytes(path));
    let expected = matching.last().map_or(none.cover(as_path, is_folder), |(rule, ..)| !rule.is_negative());
    assert_eq!(ignores.cover(as_path, is_folder), expected);
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        seed(&[1], &[b"src/node_modules", b"!/\n"]),
        seed(&[0], &[b"src/build/main.o", b"*.o\n!/src/**/main.[a-o]\n# no\n**/build/main*\n"]),
        seed(&[1], &[b"a]bc/target", b"target/\n[]a]\\]bc/targ?t\n\\!name \n[[:alpha:]]]bc/**/target\n"]),
    ]
}

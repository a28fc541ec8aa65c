//! Replacing any text in any file.

use stockade_files::edit;
use stockade_output::Masker;
use stockade_policy::ErrorCode::{AmbiguousMatch, InvalidArgument, NoMatch};

use crate::input::{fields, numbers, seed, text};

pub fn check(input: &[u8]) {
    let ([replace_all], rest) = numbers(input);
    let ([old, new, file], replace_all) = (fields(rest), replace_all % 2 == 1);
    let (old, new) = (text(old), text(new));
    let plain = str::from_utf8(file).ok().filter(|file| !file.contains('\r'));
    match edit("f", file, &old, &new, replace_all, &Masker::default()) {
        Ok(edited) => {
            assert!(edited.replacements == 1 || replace_all && edited.replacements > 1, "{edited:?}");
            if let Some(file) = plain {
                assert_eq!(edited.note.is_none(), file.contains(&old));
                if edited.note.is_none() {
                    assert_eq!(text(&edited.bytes), file.replace(&old, &new));
                }
            }
        }
        Err(refusal) => {
            assert!(matches!(refusal.code, AmbiguousMatch | InvalidArgument | NoMatch), "{refusal:?}");
            assert!(refusal.code != NoMatch || !plain.is_some_and(|file| file.contains(&old)));
            assert!(refusal.message.chars().count() <= 3000, "{refusal}");
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        seed(&[1], &[b"a", b"b\nc", b"a\r\na\na"]),
        seed(&[0], &[b"\nit's 1 \n", b"\nit's 2\n", "x \r\nit’s 1".as_bytes()]),
        seed(&[0], &["caf\u{fffd} 1".as_bytes(), "caf\u{fffd} 2".as_bytes(), b"caf\xe9 1\n"]),
        seed(&[0], &[b"if a:\n    b", b"", b"x\nif a:\n\tb\n"]),
    ]
}

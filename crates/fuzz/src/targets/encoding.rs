//! Editing a file in its own encoding: it then decodes to just the new text, or the edit is refused.

use stockade_files::Label;
use stockade_files::parsers::{edited, text_file};

use crate::input::{fields, numbers, seed, text};

const LABELS: [&str; 9] =
    ["", "shift_jis", "iso-2022-jp", "euc-jp", "gb18030", "big5", "euc-kr", "windows-1252", "utf-16be"];

pub fn check(input: &[u8]) {
    let ([label, start, length], rest) = numbers(input);
    let ([added, bytes], label) = (fields(rest), Label::parse(Some(LABELS[label % LABELS.len()])).unwrap());
    let file = text_file(bytes, label);
    let Ok(old) = str::from_utf8(file.text()) else { return };
    // The first character may be a byte order mark, which an edit keeps.
    let start = old.ceil_char_boundary(start + 1);
    let new = [&old[..start], &text(added), &old[old.ceil_char_boundary(start + length)..]].concat();
    let Ok(written) = edited(&file, new.clone().into()) else { return };
    // New first bytes could be read as another mark.
    if written.get(..4) == bytes.get(..4) && bytes.len() >= 4 {
        assert_eq!(text(text_file(&written, label).text()), new);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        seed(&[1, 4, 1], &["名".as_bytes(), b"\xed\x40 1 \x87\x90\x95\x5c\n"]),
        seed(&[2, 5, 3], &[b"x\n", b"a\x1b$@L>\x1b(B\n\x1b$BL>\x1b(B 1\n"]),
        seed(&[0, 6, 1], &["😀".as_bytes(), b"\xff\xfe\x00\xd8 \x001\x00"]),
        seed(&[4, 4, 0], &["é€".as_bytes(), b"abcd\x81\x30\x81\x30\xa3\xa0"]),
    ]
}

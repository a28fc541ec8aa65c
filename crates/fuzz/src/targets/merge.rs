//! Merging the lines of three texts.

use stockade_forks::parsers::merge_lines;

use crate::input::{fields, seed};

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

pub fn check(input: &[u8]) {
    let [base, ours, theirs] = fields(input);
    for texts in [[base, ours, base], [base, base, ours], [base, ours, ours]] {
        assert_eq!(merge_lines(texts).as_deref(), Some(ours));
    }
    let merged = merge_lines([base, ours, theirs]);
    assert_eq!(merged, merge_lines([base, theirs, ours]));
    let Some(merged) = merged else { return };
    let has = |text, line| lines(text).any(|own| own == line);
    // No line is made up, and none that a side has added is lost.
    assert!(lines(&merged).all(|line| has(ours, line) || has(theirs, line)));
    assert!(lines(ours).chain(lines(theirs)).all(|line| has(base, line) || has(&merged, line)));
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        seed(&[], &[b"a\nb\nc\nd\ne\n", b"A\nb\nc\nd\ne\n", b"a\nb\nc\ne\nf"]),
        seed(&[], &[b"}\n\n}\n\n}", b"}\n\nx\n}\n\n}", b"}\n\n}\r\n\n}\ny\n"]),
    ]
}

//! The diff of two texts turns the first into the second.

use stockade_files::Patch;

use crate::input::{fields, numbers, seed, text};

pub fn check(input: &[u8]) {
    let ([context], rest) = numbers(input);
    let [old, new] = fields(rest).map(text);
    if old == new {
        return;
    }
    // Without context, `hunks` does not number an insertion.
    let hunks = stockade_changes::hunks(old.as_bytes(), new.as_bytes(), 1 + context % 3);
    let diff = format!("--- a/f\n+++ b/f\n{}", text(&hunks));
    let patched = text(&Patch::parse(&diff).unwrap().apply_to(old.as_bytes()).unwrap());

    // A hunk that spells no CR takes its line ends from the file, which only matters if they are mixed.
    let both = format!("{old}\0{new}");
    if [0, both.matches('\n').count()].contains(&both.matches("\r\n").count()) {
        assert_eq!(patched, new, "{diff:?}");
    } else {
        assert_eq!(patched.replace("\r\n", "\n"), new.replace("\r\n", "\n"), "{diff:?}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let pairs = [
        ["a\nb\nc\nd\ne\nf\ng\nh\n", "a\nB\nc\nd\ne\nf\ng\nh\ni"],
        ["x\r\nx\r\n\r\nx", "x\r\n\r\ny\r\n"],
        ["\u{feff}it’s \n-- a\n", "\u{feff}it's\n++ b\n"],
        ["", "@@\n\\\n"],
    ];
    pairs.map(|pair| seed(&[0], &pair.map(str::as_bytes))).into()
}

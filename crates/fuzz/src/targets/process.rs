//! A process's `stat` in `/proc`. The process chooses its name, which must change nothing else that is read.

use stockade_sandbox::parsers::process;

const AFTER_NAME: &[u8] =
    b") S 7 8 7 0 -1 4194304 90 11 0 0 3 4 5 6 20 0 2 0 5000 2600000 300 0 0 0 0 0 0 0 0 0 0 0 0 0 17 1\n";

pub fn check(name: &[u8]) {
    let named = |name: &[u8]| process(&[b"1 (", name, AFTER_NAME].concat());
    assert!(named(b"sh").is_some());
    assert_eq!(named(name), named(b"sh"));
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![b") Z 1 1 (\n\xff".into()]
}

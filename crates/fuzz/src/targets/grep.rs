//! Searching a log finds the same lines whatever the budget.

use std::sync::LazyLock;

use stockade_output::{Pattern, Stream, grep};

use crate::input::{numbers, seed};
use crate::logs::{NO_CAP, SAMPLES, Store, is_printable};

/// Fixed, or the time would go into fuzzing the regex compiler.
static PATTERNS: LazyLock<[Pattern; 8]> = LazyLock::new(|| {
    ["error", "", "^$", "$", r"a\s+b", r"(?-u)\b\d+%", "[^a]$", r"(?-u)\xff"]
        .map(|text| Pattern::new(text).unwrap())
});

pub fn check(input: &[u8]) {
    let ([pattern, budget], bytes) = numbers(input);
    let (pattern, budget) = (&PATTERNS[pattern % PATTERNS.len()], budget * 8);
    let mut store = Store::new(NO_CAP);
    store.write(Stream::Stdout, bytes);
    let [log, _] = store.logs(true);

    let (mut joined, mut cursor) = (String::new(), 0);
    while cursor < log.end() {
        let matches = grep(&log, cursor, pattern, budget).unwrap();
        assert!(matches.text.len() <= budget || matches.text.lines().count() == 1);
        assert!(matches.next_cursor > cursor && matches.has_more == (matches.next_cursor < log.end()));
        joined += &matches.text;
        cursor = matches.next_cursor;
    }
    assert_eq!(joined, grep(&log, 0, pattern, usize::MAX).unwrap().text);
    assert!(is_printable(&joined) && joined.lines().all(|line| line.chars().count() <= 330), "{joined:?}");
    assert!(joined.lines().count() <= bytes.split_inclusive(|&byte| byte == b'\n').count(), "{joined:?}");
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..).zip(SAMPLES).map(|(pattern, sample)| seed(&[pattern, 4], &[sample])).collect()
}

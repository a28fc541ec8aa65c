//! Watching a log for a pattern, while it arrives in pieces.

use std::sync::LazyLock;

use stockade_output::{Pattern, Stream, Watcher};

use crate::input::{chunks, fields, numbers, seed, text};
use crate::logs::{NO_CAP, SAMPLES, Store, is_printable};

const WORD: &str = "ready";
static PATTERNS: LazyLock<[Pattern; 4]> =
    LazyLock::new(|| [WORD, "^> $", r"a\n\nb", r"(?-u)\b\d+\b"].map(|text| Pattern::new(text).unwrap()));

pub fn check(input: &[u8]) {
    let ([pattern, echoes, length, pause_at], rest) = numbers(input);
    let ([typed, bytes], pattern, echoes) = (fields(rest), pattern % PATTERNS.len(), echoes as u8 % 3);
    let watch = |length: usize| {
        let mut watcher = Watcher::new(PATTERNS[pattern].clone(), 0, &text(typed), echoes);
        let mut store = Store::new(NO_CAP);
        for chunk in chunks(bytes, &[length]) {
            store.write(Stream::Stdout, chunk);
            let [log, _] = store.logs(false);
            while watcher.position() < log.end() {
                let before = watcher.position();
                let found = watcher.advance(&log, pause_at as u64).unwrap();
                assert!((before + 1..=log.end()).contains(&watcher.position()));
                if let Some(line) = found {
                    assert!(line.chars().count() <= 200 && is_printable(&line), "{line:?}");
                    return true;
                }
            }
        }
        false
    };
    let is_found = watch(length.max(bytes.len() / 8));
    if pattern == 0 && echoes == 0 {
        assert_eq!(is_found, watch(usize::MAX));
        if let Some(plain) = str::from_utf8(bytes).ok().filter(|plain| is_printable(plain)) {
            assert_eq!(is_found, plain.contains(WORD));
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![
        seed(&[0, 0, 3, 4], &[b"", b"not yet\r\nre\x1b[1mady\n"]),
        seed(&[0, 2, 2, 0], &[b"echo ready\n", b"echo ready\r\n> echo ready\r\n\r\nready\r\n"]),
    ];
    seeds.extend((0..).zip(SAMPLES).map(|(pattern, sample)| seed(&[pattern, 1, 9, 20], &[b"vi\r", sample])));
    seeds
}

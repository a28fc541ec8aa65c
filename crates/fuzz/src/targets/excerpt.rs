//! Both streams of any job, cut to a budget.

use stockade_output::{Stream, excerpts, latest, lines_in};

use crate::input::{fields, numbers, seed};
use crate::logs::{NO_CAP, SAMPLES, Store, is_printable, terminal};

pub fn check(input: &[u8]) {
    let ([rows, columns, budget, cursor, cap, repeats, has_ended], rest) = numbers(input);
    let (size, budget) = (terminal(rows, columns), budget * 16);
    let mut store = Store::new(if cap < 128 { NO_CAP } else { cap as u64 * 32 });
    // The middle is repeated, so that a short input can overflow a budget.
    let [stderr, head, middle, tail] = fields(rest);
    let stdout = [head, &middle.repeat(1 + repeats % 16), tail].concat();
    store.write(Stream::Stdout, &stdout);
    store.write(Stream::Stderr, stderr);
    let (logs, cursor) = (store.logs(has_ended % 2 == 1), cursor.min(stdout.len()) as u64);

    let both = excerpts(&logs, [cursor, 0], budget, size).unwrap();
    // The lines that say what was left out are given whatever the budget.
    assert!(both[0].text.len() + both[1].text.len() <= budget.max(256), "{both:?}");
    for ((excerpt, log), from) in both.iter().zip(&logs).zip([cursor, 0]) {
        assert!(is_printable(&excerpt.text), "{excerpt:?}");
        assert!(excerpt.end <= log.end() && from + excerpt.omitted_bytes <= excerpt.end, "{excerpt:?}");
    }
    let stretch = size.map(|size| lines_in(&logs[0], cursor..logs[0].end() / 2, budget, size).unwrap().text);
    for text in stretch.into_iter().chain([latest(&logs[0], cursor, budget).unwrap()]) {
        assert!(text.len() <= budget.max(256) && is_printable(&text), "{text:?}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let failure = format!("panicked at x\n{} error: y {}\n", "a".repeat(90), "b".repeat(90));
    let mut seeds = vec![seed(&[0, 0, 90, 0, 0, 15, 1], &[b"", b"start\n", failure.as_bytes(), b"end"])];
    for sample in SAMPLES {
        seeds.push(seed(&[0, 0, 20, 0, 0, 15, 1], &[b"warning\n", b"start\n", sample, b"end"]));
        seeds.push(seed(&[5, 30, 0, 3, 128, 15, 0], &[b"", b"> ", sample, b"\x1b["]));
    }
    seeds
}

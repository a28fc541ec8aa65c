//! Pages of a growing log fit their budget and join exactly.

use stockade_output::{Stream, page};

use crate::input::{fields, numbers, seed, text};
use crate::logs::{NO_CAP, SAMPLES, Store};

pub fn check(input: &[u8]) {
    let ([budget, cap], rest) = numbers(input);
    let (budget, parts) = (budget + 4, fields::<2>(rest));
    let bytes = parts.concat();
    let mut store = Store::new(if cap < 64 { NO_CAP } else { cap.max(bytes.len() / 4) as u64 });
    let (mut joined, mut cursor, mut has_gap) = (String::new(), 0, false);
    for (part, has_ended) in parts.into_iter().zip([false, true]) {
        store.write(Stream::Stdout, part);
        let [log, _] = store.logs(has_ended);
        has_gap |= log.missing(0) > 0;
        loop {
            let page = page(&log, cursor, budget).unwrap();
            assert!(page.text.len() <= budget && page.range.start >= cursor);
            assert_eq!(page.text, text(&bytes[page.range.start as usize..page.range.end as usize]));
            assert!(page.range.end > cursor || !page.has_more, "{page:?}");
            // Right after lost bytes, what may be the rest of a character is passed over.
            let resumed = page.gap.as_ref().map_or(cursor, |gap| gap.end);
            assert!(page.range.start <= resumed + if has_gap { 3 } else { 0 }, "{page:?}");
            joined += &page.text;
            cursor = page.range.end;
            if !page.has_more {
                break;
            }
        }
    }
    assert_eq!(cursor, bytes.len() as u64);
    if !has_gap {
        assert_eq!(joined, text(&bytes));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let split = seed(&[0, 0], &[b"a\xf0\x9f", b"\x98\x80b"]);
    SAMPLES.iter().map(|sample| seed(&[3, 64], &[sample, sample])).chain([split]).collect()
}

//! Reading a stream in pieces that join exactly.

use std::io;
use std::ops::Range;

use crate::{Log, utf8};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    pub text: String,
    /// The bytes that `text` stands for. The next page starts at its end.
    pub range: Range<u64>,
    /// Bytes from the cursor on that are not stored, and were passed over.
    pub gap: Option<Range<u64>>,
    pub has_more: bool,
}

/// At most `budget` bytes of text from `cursor`, ending on a character boundary and before any gap.
pub fn page(log: &Log, cursor: u64, budget: usize) -> io::Result<Page> {
    let end = log.end().max(cursor);
    let run = log.runs(cursor).into_iter().next().unwrap_or(end..end);
    let gap = (run.start > cursor).then_some(cursor..run.start);
    let budget = budget.max(utf8::MAX_CHAR as usize);

    let read_to = run.end.min(run.start.saturating_add(budget as u64 + 2 * utf8::MAX_CHAR));
    let bytes = log.read(run.start..read_to)?;
    let may_grow = read_to == log.end() && !log.is_complete();
    let usable = if may_grow { utf8::complete_length(&bytes) } else { bytes.len() };
    let skipped =
        if starts_inside_character(log, run.start)? { utf8::partial_start(&bytes[..usable]) } else { 0 };
    let length = utf8::fitting_prefix(&bytes[skipped..usable], budget);

    let start = run.start + skipped as u64;
    Ok(Page {
        text: String::from_utf8_lossy(&bytes[skipped..skipped + length]).into(),
        range: start..start + length as u64,
        gap,
        has_more: skipped + length < usable || read_to < log.end(),
    })
}

fn starts_inside_character(log: &Log, cursor: u64) -> io::Result<bool> {
    match log.runs(cursor.saturating_sub(utf8::MAX_CHAR)).into_iter().find(|run| run.contains(&cursor)) {
        Some(run) if run.start < cursor => {
            let before = log.read(run.start..cursor)?;
            let whole = utf8::complete_length(&before);
            let next = log.read(cursor..cursor + 1)?;
            let joined = [&before[whole..], &next].concat();
            Ok(whole < before.len()
                && str::from_utf8(&joined).err().and_then(|error| error.error_len()).is_none())
        }
        // After a gap there is no telling.
        _ => Ok(cursor > 0),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, stored};

    fn mixed_bytes() -> impl Strategy<Value = Vec<u8>> {
        let piece = prop_oneof![
            any::<String>().prop_map(String::into_bytes),
            prop::collection::vec(any::<u8>(), 0..9)
        ];
        prop::collection::vec(piece, 0..9).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn pages_fit_their_budget_and_join_exactly(bytes in mixed_bytes(), budget in 4..40usize) {
            let (_folder, [log, _]) = stored([&bytes, b""], 1 << 20);
            let (mut joined, mut cursor) = (String::new(), 0);
            loop {
                let page = page(&log, cursor, budget).unwrap();
                prop_assert!(page.text.len() <= budget);
                prop_assert_eq!(page.range.start, cursor);
                joined += &page.text;
                cursor = page.range.end;
                if !page.has_more {
                    break;
                }
            }
            prop_assert_eq!(joined, String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn a_cursor_inside_a_character_moves_to_the_next() {
        let (_folder, [log, _]) = stored(["a😀b".as_bytes(), b""], 1 << 20);
        for cursor in 2..5 {
            assert_eq!(
                page(&log, cursor, 99).unwrap(),
                Page { text: "b".into(), range: 5..6, gap: None, has_more: false }
            );
        }
    }

    #[test]
    fn a_cursor_into_rotated_output_names_the_gap() {
        let (_folder, [log, _]) = stored([&[b'x'; 10_000], b""], 800);
        assert_eq!(page(&log, 0, 999).unwrap().range, 0..100);
        let page = page(&log, 100, 999).unwrap();
        assert_eq!((page.gap, page.range), (Some(100..9300), 9300..10_000));
    }
}

//! Finds the lines, among those that a result leaves out, that say what went wrong.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::LazyLock;

use crate::search::{self, Hit};
use crate::{Log, Pattern};

/// All that a job stores by default.
const MAX_SCANNED: u64 = 64 << 20;

/// Of lines that differ only in their numbers, as those of a retry loop do.
const MAX_ALIKE: usize = 5;

/// Each kind of line, and a clue that it always holds. Clues are found many times faster, but only while
/// they spell out few enough words for `regex` to use its vector search: each `(?i)` letter doubles a word.
const FAILURE_LINES: &[(&str, &str)] = &[
    // Compilers and linkers: `error:`, `error[E0308]:`, `error TS2322:`, `fatal:`.
    (r"\b(?i:error|fatal)(\[\w+\]| [A-Z]+\d+)?:", "(?i:rro|fat)"),
    (r"undefined reference to", "undefined r"),
    // Test runners and log levels.
    (r"\b(FAILED|FAIL|FAILURE|ERROR|FATAL|PANIC)\b", "FAIL|RRO|FAT|PANI"),
    (r"^E  ", "E  "),
    (r"^ *not ok \d", "t ok"),
    (r"^ *(?u:[✕✗✖●]) ", "(?u:[✕✗✖●]) "),
    (r"[Aa]ssertion[^\n]{0,200} failed", "ssertion"),
    // Tracebacks and crashes.
    (r"^Traceback \(most recent", "Traceback"),
    (r#"^  File "[^"\n]*", line \d"#, r#"", line"#),
    (r"\w(Error|Exception)(: | \[|$)", "rro|Exception"),
    (r"panicked at |^panic: |Segmentation fault", "panic|Segmentation"),
    // Build tools.
    (r"^npm (ERR!|error)", "ERR!|rro"),
    (r"make(\[\d+\])?: \*\*\*", r": \*\*\*"),
];

pub(super) static FAILURE: LazyLock<Option<Pattern>> = LazyLock::new(|| {
    let (lines, clues): (Vec<_>, Vec<_>) = FAILURE_LINES.iter().copied().unzip();
    let any = |choices: Vec<&str>| Pattern::new(&format!("(?-u){}", choices.join("|"))).ok();
    Some(Pattern { clue: Some(any(clues)?.regex), ..any(lines)? })
});

#[derive(Debug, Default)]
pub(super) struct Failures {
    pub lines: Vec<Hit>,
    /// There are more than fit.
    pub overflowed: bool,
}

/// The first distinct failure lines in `range` that fit in `room` bytes.
pub(super) fn find(log: &Log, range: Range<u64>, mut room: usize) -> io::Result<Failures> {
    let (mut found, mut seen) = (Failures::default(), HashSet::new());
    let mut alike = HashMap::<String, usize>::new();
    let Some(pattern) = &*FAILURE else { return Ok(found) };
    search::scan(log, range, pattern, MAX_SCANNED, |hit, next_line| {
        let count = alike.entry(hit.text.replace(|c: char| c.is_ascii_digit(), "")).or_default();
        *count += 1;
        if *count > MAX_ALIKE {
            found.overflowed = true;
            return ControlFlow::Continue(());
        }
        // Rust puts the place of an error, and the message of a panic, on the next line.
        let has_detail = hit.text.contains("panicked at ") || hit.text.starts_with("error");
        let detail = has_detail.then(next_line).flatten();
        let detail =
            detail.filter(|next| !hit.text.starts_with("error") || next.text.trim_start().starts_with("-->"));
        // As the detail of the hit before, which may show another part of a long line.
        let is_listed = found.lines.last().is_some_and(|last| hit.range.start < last.range.end);
        if is_listed || !seen.insert((hit.text.clone(), detail.as_ref().map(|next| next.text.clone()))) {
            return ControlFlow::Continue(());
        }
        let lines: Vec<Hit> = [hit].into_iter().chain(detail).collect();
        match room.checked_sub(lines.iter().map(|line| line.to_string().len()).sum()) {
            Some(left) => room = left,
            None => {
                found.overflowed = true;
                return ControlFlow::Break(());
            }
        }
        found.lines.extend(lines);
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::string::string_regex;

    use super::*;
    use crate::testing::{seeded, stored};

    /// The generator knows no assertions, so they are left to where the text is put.
    fn failure_line() -> impl Strategy<Value = String> {
        prop::sample::select(FAILURE_LINES).prop_flat_map(|(line, _)| {
            let line = line.replace(r"[^\n]", "[a-z ]").replace(r#"[^"\n]"#, "[a-z/]");
            string_regex(&format!("(?-u){}", line.replace(r"\b", "").replace(['^', '$'], ""))).unwrap()
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_kind_of_failure_holds_its_clue(lines in prop::collection::vec(failure_line(), 8)) {
            for line in lines {
                let text = format!("fine\n{line}\n");
                let (_folder, logs) = stored([text.as_bytes(), b""], 1 << 20);
                let found = find(&logs[0], 0..text.len() as u64, 9999).unwrap();
                prop_assert_eq!(found.lines.len(), 1, "{}", line);
            }
        }
    }
}

//! Finding lines in a stored log.

use std::borrow::Cow;
use std::fmt;
use std::io;
use std::ops::{ControlFlow, Range};

use anstream::adapter::StripBytes;

use crate::{Log, Pattern, utf8};

const CHUNK: u64 = 1 << 20;
/// The longest match that is still found across the pieces of an endless line.
pub(crate) const MAX_MATCH: usize = 8 << 10;
/// How much of a long line is shown, and how much of that comes before the match.
const SHOWN: usize = 300;
const LEAD: usize = 100;
/// One call to `grep` reads no more than this.
const MAX_GREPPED: u64 = 256 << 20;

/// A line that was found, or the part of a long one around the match.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hit {
    pub text: String,
    pub range: Range<u64>,
}

impl fmt::Display for Hit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "[cursor={}] {}", self.range.start, self.text)
    }
}

impl Hit {
    /// `at` is where the match starts once the line's escapes are gone.
    fn new(line: &[u8], cursor: u64, at: usize) -> Self {
        let plain = without_escapes(line);
        // Earlier frames of a progress display were drawn over.
        let frame = memchr::memrchr(b'\r', &plain[..at]).map_or(0, |last| last + 1);
        let mut part = frame..plain.len();
        if part.len() > SHOWN {
            part.start = at.saturating_sub(LEAD).clamp(frame, plain.len() - SHOWN);
            part.start += utf8::partial_start(&plain[part.start..]);
            part.end =
                part.start + utf8::complete_length(&plain[part.start..plain.len().min(part.start + SHOWN)]);
        }
        let shown = printable(&plain[part.clone()]);
        let text = format!(
            "{}{shown}{}",
            if part.start > frame { "…" } else { "" },
            if part.end < plain.len() { "…" } else { "" }
        );
        let offset = |position| cursor + raw_position(line, plain.len(), position) as u64;
        Self { text, range: offset(part.start)..offset(part.end) }
    }
}

/// One line without its end, and with a space for each control character.
pub(crate) fn printable(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    line.trim_end_matches(['\r', '\n']).replace(|c: char| c.is_control() && c != '\t', " ")
}

fn without_escapes(line: &[u8]) -> Cow<'_, [u8]> {
    match memchr::memchr(0x1b, line) {
        None => line.into(),
        Some(_) => StripBytes::new().strip_next(line).flatten().copied().collect::<Vec<_>>().into(),
    }
}

/// Maps a position in the line without its escapes, which is `plain_length` long, back to the line.
fn raw_position(line: &[u8], plain_length: usize, mut position: usize) -> usize {
    if position == plain_length {
        return line.len();
    }
    if position == 0 || plain_length == line.len() {
        return position;
    }
    for piece in StripBytes::new().strip_next(line) {
        match position.checked_sub(piece.len()) {
            Some(left) => position = left,
            None => return piece.as_ptr().addr() - line.as_ptr().addr() + position,
        }
    }
    line.len()
}

/// Calls `visit` with each matching line, and a way to get the line after it. Reads at most
/// `most` bytes. Returns the cursor to go on from: after a break, that of the line it broke at.
pub(crate) fn scan(
    log: &Log,
    range: Range<u64>,
    pattern: &Pattern,
    mut most: u64,
    mut visit: impl FnMut(Hit, &dyn Fn() -> Option<Hit>) -> ControlFlow<()>,
) -> io::Result<u64> {
    for run in log.runs(range.start) {
        let (mut cursor, end) = (run.start, run.end.min(range.end));
        while cursor < end {
            if most == 0 {
                return Ok(cursor);
            }
            let mut bytes = log.read(cursor..end.min(cursor + CHUNK))?;
            let mut step = bytes.len();
            if cursor + (step as u64) < end {
                step = memchr::memrchr(b'\n', &bytes).map_or(step - MAX_MATCH, |last| last + 1);
                bytes.truncate(if bytes[step - 1] == b'\n' { step } else { bytes.len() });
            }
            if let ControlFlow::Break(stopped) = scan_chunk(&bytes, cursor, step, pattern, &mut visit) {
                return Ok(stopped);
            }
            cursor += step as u64;
            most = most.saturating_sub(step as u64);
        }
    }
    Ok(range.end.max(range.start))
}

/// Matches that start past `step` are left for the next chunk, which holds them too.
fn scan_chunk(
    bytes: &[u8],
    cursor: u64,
    step: usize,
    Pattern { regex, clue }: &Pattern,
    visit: &mut impl FnMut(Hit, &dyn Fn() -> Option<Hit>) -> ControlFlow<()>,
) -> ControlFlow<u64> {
    let line_at = |start: usize| {
        &bytes[start..memchr::memchr(b'\n', &bytes[start..]).map_or(bytes.len(), |n| start + n + 1)]
    };
    // Searching many lines at once is far faster, while no escape can sit inside a match.
    let mut can_leap = memchr::memchr(0x1b, bytes).is_none();
    let mut start = 0;
    while start < bytes.len() {
        if can_leap {
            let Some(found) = clue.as_ref().unwrap_or(regex).find_at(bytes, start) else { break };
            start += memchr::memrchr(b'\n', &bytes[start..found.start()]).map_or(0, |last| last + 1);
            // Leaping on with a pattern that spans lines would read the same bytes again and again.
            can_leap = !found.as_bytes().contains(&b'\n');
        }
        let line = line_at(start);
        let next = start + line.len();
        let plain = without_escapes(line);
        let body = plain.strip_suffix(b"\n").unwrap_or(&plain);
        let found = regex.find(body.strip_suffix(b"\r").unwrap_or(body));
        if let Some(found) = found.filter(|found| start + found.start() < step) {
            let next_line = || (next < bytes.len()).then(|| Hit::new(line_at(next), cursor + next as u64, 0));
            visit(Hit::new(line, cursor + start as u64, found.start()), &next_line)
                .map_break(|()| cursor + start as u64)?;
        }
        start = next;
    }
    ControlFlow::Continue(())
}

/// Up to `each` bytes from both ends of a log, without escapes, for reading error messages in.
pub fn plain_ends(log: &Log, each: u64) -> io::Result<String> {
    let runs = log.runs(0);
    let head = runs.first().map_or(0..0, |run| run.start..run.end.min(run.start + each));
    let tail =
        runs.last().map_or(0..0, |run| run.start.max(run.end.saturating_sub(each)).max(head.end)..run.end);
    let separator = if head.end == tail.start { "" } else { "\n" };
    let bytes = [&log.read(head)?[..], separator.as_bytes(), &log.read(tail)?, b"\n"].concat();
    Ok(String::from_utf8_lossy(&without_escapes(&bytes)).into())
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Matches {
    /// One line for each match, with its cursor.
    pub text: String,
    pub next_cursor: u64,
    pub has_more: bool,
}

/// The matching lines from `cursor` on: as many as fit in `budget`, and always one.
pub fn grep(log: &Log, cursor: u64, pattern: &Pattern, budget: usize) -> io::Result<Matches> {
    let mut text = String::new();
    let mut shown_to = cursor;
    let stopped = scan(log, cursor..log.end(), pattern, MAX_GREPPED, |hit, _| {
        let line = hit.to_string();
        if !text.is_empty() && text.len() + line.len() > budget {
            return ControlFlow::Break(());
        }
        text += &line;
        shown_to = hit.range.end;
        ControlFlow::Continue(())
    })?;
    let has_more = stopped < log.end();
    // A line that is still being written may yet match, so the next search starts with it.
    let last = log.runs(shown_to.max(stopped.saturating_sub(MAX_MATCH as u64))).pop();
    let next_cursor = match last.filter(|run| !has_more && !log.is_complete() && run.end == stopped) {
        Some(run) => run.start + memchr::memrchr(b'\n', &log.read(run)?).map_or(0, |last| last as u64 + 1),
        None => stopped,
    };
    Ok(Matches { text, next_cursor, has_more })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::stored;

    fn found(bytes: &[u8], pattern: &str) -> String {
        let (_folder, [log, _]) = stored([bytes, b""], 64 << 20);
        grep(&log, 0, &Pattern::new(pattern).unwrap(), 4096).unwrap().text
    }

    #[test]
    fn lines_are_matched_without_their_colours_or_line_ends() {
        assert_eq!(found(b"ok\r\n\x1b[31merror\x1b[0m: x\r\n", "^error: x$"), "[cursor=4] error: x\n");
        assert_eq!(found(b"a\nb\na b", r"a\sb"), "[cursor=4] a b\n");
        assert_eq!(found(b"\x1b[1ma\r\n\r\nb\r\n", "^$"), "[cursor=7] \n");
    }

    #[test]
    fn a_match_in_an_endless_line_is_found_once_wherever_it_lies() {
        for at in [CHUNK as usize - MAX_MATCH - 3, CHUNK as usize - MAX_MATCH + 3, CHUNK as usize - 3] {
            let text =
                found(["x".repeat(at), "needle".into(), "x".repeat(20_000)].concat().as_bytes(), "needle");
            assert!(text.lines().count() == 1 && text.contains("xneedlex") && text.len() < 400, "{text}");
        }
    }
}

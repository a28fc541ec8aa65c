//! The lines of a log that lie next to a cursor, as ranges of bytes.
//!
//! One call reads a bounded amount. A line that is longer comes in pieces, and what is not stored counts as one line.

use std::io;
use std::ops::Range;

use crate::{Log, utf8};

const READ: u64 = 32 << 10;

/// The nearest comes first.
pub(super) fn after(log: &Log, cursor: u64) -> io::Result<Vec<Range<u64>>> {
    let run = log.runs(cursor).into_iter().next().unwrap_or(log.end()..log.end());
    if run.start > cursor {
        return Ok(vec![Range { start: cursor, end: run.start }]);
    }
    let mut bytes = log.read(cursor..run.end.min(cursor + READ))?;
    if cursor + READ < run.end {
        bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(utf8::complete_length(&bytes), |last| last + 1));
    }
    Ok(split(&bytes, cursor))
}

/// The nearest comes first.
pub(super) fn before(log: &Log, cursor: u64) -> io::Result<Vec<Range<u64>>> {
    let run = log.runs(0).into_iter().rfind(|run| run.start < cursor).unwrap_or(0..0);
    if run.end < cursor {
        return Ok(vec![Range { start: run.end, end: cursor }]);
    }
    let start = run.start.max(cursor.saturating_sub(READ));
    let bytes = log.read(start..cursor)?;
    let cut = match start > run.start {
        true => memchr::memchr(b'\n', &bytes[..bytes.len() - 1])
            .map_or(utf8::partial_start(&bytes), |first| first + 1),
        false => 0,
    };
    Ok(split(&bytes[cut..], start + cut as u64).into_iter().rev().collect())
}

/// Of the line that the byte at `cursor` belongs to, or would if it were written.
pub(super) fn line_start(log: &Log, cursor: u64) -> io::Result<u64> {
    let run = log
        .runs(cursor.saturating_sub(READ / 2))
        .into_iter()
        .find(|run| run.start < cursor && cursor <= run.end);
    let Some(Range { start, .. }) = run else { return Ok(cursor) };
    let bytes = log.read(start..cursor)?;
    Ok(start + memchr::memrchr(b'\n', &bytes).map_or(utf8::partial_start(&bytes), |last| last + 1) as u64)
}

fn split(bytes: &[u8], mut cursor: u64) -> Vec<Range<u64>> {
    let range = |line: &[u8]| {
        cursor += line.len() as u64;
        cursor - line.len() as u64..cursor
    };
    bytes.split_inclusive(|&byte| byte == b'\n').map(range).collect()
}

//! The head and tail of both streams, within one budget.

use std::io;

use crate::{Log, page, utf8};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Excerpt {
    /// With a marker line where bytes were left out.
    pub text: String,
    pub omitted_bytes: u64,
    /// The cursor after the last byte accounted for.
    pub end: u64,
}

/// Excerpts each log from its cursor on. What one stream does not need goes to the other.
pub fn excerpts(logs: &[Log; 2], cursors: [u64; 2], budget: usize) -> io::Result<[Excerpt; 2]> {
    let wanted = [0, 1].map(|index| logs[index].end().saturating_sub(cursors[index]));
    let smaller = usize::from(wanted[1] <= wanted[0]);
    let mut both = [Excerpt::default(), Excerpt::default()];
    both[smaller] = excerpt(&logs[smaller], cursors[smaller], budget / 2)?;
    let left = budget.saturating_sub(both[smaller].text.len()).max(budget / 2);
    both[1 - smaller] = excerpt(&logs[1 - smaller], cursors[1 - smaller], left)?;
    Ok(both)
}

fn excerpt(log: &Log, cursor: u64, budget: usize) -> io::Result<Excerpt> {
    let whole = page(log, cursor, budget)?;
    if !whole.has_more && whole.gap.is_none() {
        return Ok(Excerpt { text: whole.text, omitted_bytes: 0, end: whole.range.end });
    }
    // The end of a log says more about what happened than its start.
    let room = budget.saturating_sub(marker(log, log.end(), log.end()).len());
    let head = if whole.gap.is_none() { Some(page(log, cursor, room * 2 / 5)?) } else { None };
    let (head, head_end) = head.map_or((String::new(), cursor), |head| (head.text, head.range.end));

    let run = log.runs(head_end).pop().filter(|run| run.end == log.end()).unwrap_or(log.end()..log.end());
    let room = room.saturating_sub(head.len());
    let mut start = run.start.max(run.end.saturating_sub(room as u64));
    let tail = loop {
        let tail = page(log, start, room * 3 + utf8::MAX_CHAR as usize)?;
        match tail.text.len().saturating_sub(room) {
            0 => break tail,
            excess => start = tail.range.start + excess.div_ceil(3) as u64,
        }
    };
    let omitted_bytes = tail.range.start - head_end;
    let text = format!("{head}{}{}", marker(log, omitted_bytes, head_end), tail.text);
    Ok(Excerpt { text, omitted_bytes, end: tail.range.end })
}

fn marker(log: &Log, omitted: u64, cursor: u64) -> String {
    format!("\n[… {omitted} bytes omitted: read_output stream={} cursor={cursor} …]\n", log.stream())
}

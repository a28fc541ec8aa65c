//! Turns stored bytes into what a terminal would have shown, cut to a budget.

mod binary;
mod excerpt;
mod failures;
mod lines;
mod rows;
mod selection;
mod stretches;
mod style;
mod transcript;

use std::io;

pub use excerpt::{Excerpt, excerpts, lines_in};
pub use lines::render_text;
pub use transcript::{Hits, Passage, Position, Transcript};

use crate::{Log, utf8};

/// The size of the terminal that the output was written to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

/// The newest output from `cursor` on, in at most `budget` bytes.
pub fn latest(log: &Log, cursor: u64, budget: usize) -> io::Result<String> {
    let Some(run) = log.runs(log.end().saturating_sub(budget as u64).max(cursor)).pop() else {
        return Ok(String::new());
    };
    let bytes = log.read(run)?;
    let text = render_text(&bytes[utf8::partial_start(&bytes)..], None);
    Ok(text[text.ceil_char_boundary(text.len().saturating_sub(budget))..].into())
}

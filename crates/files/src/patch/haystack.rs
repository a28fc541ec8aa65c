//! A file's lines, joined so that one search finds a run of them.

use std::ops::Range;

use memchr::memmem;

use crate::effort::{Effort, Exhausted};

/// The line, from 0, at which something was found.
pub(super) type Search = Result<Option<usize>, Exhausted>;

pub(super) struct Haystack {
    text: Vec<u8>,
    /// The offset of the line end before each line, and of the last.
    starts: Vec<usize>,
    /// The part of a line that is compared.
    key: fn(&[u8]) -> Vec<u8>,
}

impl Haystack {
    pub fn new<'a>(lines: impl Iterator<Item = &'a [u8]>, key: fn(&[u8]) -> Vec<u8>) -> Self {
        let mut haystack = Self { text: vec![b'\n'], starts: vec![0], key };
        for line in lines {
            haystack.text.extend(key(line));
            haystack.starts.push(haystack.text.len());
            haystack.text.push(b'\n');
        }
        haystack
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The first place where `run` lies wholly within these lines.
    pub fn find(&self, run: &[&str], within: Range<usize>, effort: &mut Effort) -> Search {
        self.search(&self.needle(run), within, false, effort)
    }

    pub fn find_last(&self, run: &[&str], within: Range<usize>, effort: &mut Effort) -> Search {
        self.search(&self.needle(run), within, true, effort)
    }

    /// The first of these lines that holds `part`, which is not empty.
    pub fn find_part(&self, part: &str, within: Range<usize>, effort: &mut Effort) -> Search {
        self.search(part.as_bytes(), within, false, effort)
    }

    fn needle(&self, run: &[&str]) -> Vec<u8> {
        Self::new(run.iter().map(|line| line.as_bytes()), self.key).text
    }

    fn search(&self, needle: &[u8], within: Range<usize>, is_backwards: bool, effort: &mut Effort) -> Search {
        let Some(&from) = self.starts.get(within.start) else { return Ok(None) };
        let text = self.text.get(from..=self.starts[within.end.min(self.count())]).unwrap_or_default();
        let found = if is_backwards { memmem::rfind(text, needle) } else { memmem::find(text, needle) };
        effort.searched(found.map_or(text.len(), |at| if is_backwards { text.len() - at } else { at }))?;
        Ok(found.map(|at| self.starts.partition_point(|&start| start <= from + at) - 1))
    }
}

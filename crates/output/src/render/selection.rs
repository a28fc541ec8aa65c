//! Folds repeated lines, and keeps of all the lines only those at either end.

use std::collections::VecDeque;
use std::ops::Range;

use super::lines::{Content, Sink};

/// A line, or a run of equal ones, ready to be shown.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub text: String,
    pub range: Range<u64>,
    /// Its bytes are summarised and not shown.
    pub is_binary: bool,
}

/// Each end holds a budget's worth of text and one entry more, so memory does not grow with the input.
#[derive(Debug)]
pub(super) struct Selection {
    budget: usize,
    pub head: Vec<Entry>,
    pub tail: VecDeque<Entry>,
    head_bytes: usize,
    tail_bytes: usize,
    /// Something between the head and the tail was dropped, or never read.
    pub has_hole: bool,
    /// Only the ends are read, so a run may be longer than was counted.
    pub is_partial: bool,
    run: Option<(Content, Range<u64>, u64)>,
    /// Already shown, as the start of the first line.
    shown_prefix: String,
    /// The bytes before this are only rendered for that prefix.
    cursor: u64,
}

impl Selection {
    pub fn new(budget: usize, shown_prefix: String, cursor: u64) -> Self {
        let (head, tail) = (Vec::new(), VecDeque::new());
        Self {
            budget,
            head,
            tail,
            head_bytes: 0,
            tail_bytes: 0,
            has_hole: false,
            is_partial: false,
            run: None,
            shown_prefix,
            cursor,
        }
    }

    /// What is pushed next does not follow what was pushed last.
    pub fn skip(&mut self) {
        self.end_run();
        (self.tail, self.tail_bytes, self.has_hole) = (VecDeque::new(), 0, true);
    }

    pub fn end_run(&mut self) {
        let Some((content, range, count)) = self.run.take() else { return };
        let text = match content {
            Content::Text(text) => text,
            Content::Binary if range.end <= self.cursor => return,
            Content::Binary => {
                let range = range.start.max(self.cursor)..range.end;
                let text =
                    format!("[binary output: {} bytes at cursor={}]\n", range.end - range.start, range.start);
                return self.keep(Entry { text, range, is_binary: true });
            }
        };
        let text = match count {
            1 => text,
            _ => {
                let least = if self.is_partial { "at least " } else { "" };
                let fold = format!("[the line above appears {least}{count} times in a row]\n");
                // A few short repeats cost less than saying so.
                if (count - 1) * text.len() as u64 > 2 * fold.len() as u64 {
                    text + &fold
                } else {
                    text.repeat(count as usize)
                }
            }
        };
        self.keep(Entry { text, range, is_binary: false });
    }

    fn keep(&mut self, entry: Entry) {
        if self.head_bytes <= self.budget && !self.has_hole {
            self.head_bytes += entry.text.len();
            return self.head.push(entry);
        }
        self.tail_bytes += entry.text.len();
        self.tail.push_back(entry);
        while let Some(dropped) =
            self.tail.pop_front_if(|first| self.tail_bytes - first.text.len() > self.budget)
        {
            self.tail_bytes -= dropped.text.len();
            self.has_hole = true;
        }
    }
}

impl Sink for Selection {
    fn push(&mut self, mut content: Content, range: Range<u64>) {
        if !self.shown_prefix.is_empty() {
            let prefix = std::mem::take(&mut self.shown_prefix);
            if let Content::Text(text) = &mut content
                && text.starts_with(&prefix)
            {
                text.drain(..prefix.len());
            }
        }
        match &mut self.run {
            Some((repeated, covered, count)) if *repeated == content => {
                (covered.end, *count) = (range.end, *count + 1)
            }
            _ => {
                self.end_run();
                self.run = Some((content, range, 1));
            }
        }
    }
}

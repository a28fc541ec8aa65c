//! Merges the lines of a text file, as `git merge-file` does.

mod hunks;
#[cfg(test)]
mod tests;

use std::iter::Peekable;
use std::ops::Range;
use std::vec;

use gix_imara_diff::{Interner, Token};

use hunks::{Hunk, hunks};

/// `None` at a conflict.
pub fn merge_lines(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    let mut lines = Interner::default();
    let [base, ours, theirs]: [Vec<Token>; 3] = texts
        .map(|text| text.split_inclusive(|&byte| byte == b'\n').map(|line| lines.intern(line)).collect());
    let mut sides = [&ours, &theirs].map(|side| Side {
        lines: side,
        hunks: hunks(&base, side, lines.num_tokens()).into_iter().peekable(),
        passed: [0, 0],
    });
    let mut merged = Vec::new();
    let mut write =
        |tokens: &[Token]| tokens.iter().for_each(|&token| merged.extend_from_slice(lines[token]));
    let mut done = 0;
    while let Some(start) = sides.iter_mut().filter_map(|side| Some(side.hunks.peek()?.before.start)).min() {
        let starts = sides.each_ref().map(|side| side.place_of(start));
        // Hunks that overlap or touch stand or fall together.
        let (mut end, mut has_changed) = (start, [false; 2]);
        while let Some((side, hunk)) = (0..2).find_map(|side| Some((side, sides[side].pass_hunk_up_to(end)?)))
        {
            (end, has_changed[side]) = (end.max(hunk.end), true);
        }
        let [ours, theirs] = [0, 1].map(|side| &sides[side].lines[starts[side]..sides[side].place_of(end)]);
        if has_changed == [true; 2] && ours != theirs {
            return None;
        }
        write(&base[done..start]);
        write(if has_changed[0] { ours } else { theirs });
        done = end;
    }
    write(&base[done..]);
    Some(merged)
}

struct Side<'a> {
    lines: &'a [Token],
    hunks: Peekable<vec::IntoIter<Hunk>>,
    /// Where the latest hunk ended, in the base and here.
    passed: [usize; 2],
}

impl Side<'_> {
    /// For a line of the base that lies before the next hunk.
    fn place_of(&self, line: usize) -> usize {
        self.passed[1] + (line - self.passed[0])
    }

    /// Returns the base's lines that the next hunk replaces, if it starts no later than `line`.
    fn pass_hunk_up_to(&mut self, line: usize) -> Option<Range<usize>> {
        let hunk = self.hunks.next_if(|hunk| hunk.before.start <= line)?;
        self.passed = [hunk.before.end, hunk.after.end];
        Some(hunk.before)
    }
}

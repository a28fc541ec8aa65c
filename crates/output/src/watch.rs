//! Watching a growing stream for a pattern.

use std::collections::VecDeque;
use std::io;

use anstream::adapter::StripBytes;

use crate::search::{MAX_MATCH, printable};
use crate::{Log, Pattern};

const CHUNK: u64 = 1 << 20;
const SHOWN: usize = 200;

/// Sees the text without escapes, and with each `\r\n` as `\n`.
#[derive(Debug)]
pub struct Watcher {
    pattern: Pattern,
    cursor: u64,
    escapes: StripBytes,
    /// The latest text, for a match that spans reads.
    window: Vec<u8>,
    /// 1 once the window's first byte is there only to tell `^` and `\b` what came before.
    search_from: usize,
    /// Typed lines that a terminal is about to echo, and that must not pass for the answer.
    /// Each has whether it is a second echo, which a line editor puts after its prompt.
    echoes: VecDeque<(Vec<u8>, bool)>,
}

impl Watcher {
    /// `times` is how often the terminal will show each line of `typed`.
    pub fn new(pattern: Pattern, cursor: u64, typed: &str, times: u8) -> Self {
        let lines = typed.split_inclusive(['\r', '\n']).filter(|line| line.ends_with(['\r', '\n']));
        let lines = lines.map(|line| line.trim_matches(|c: char| c.is_control() || c == ' '));
        let lines = lines.filter(|line| !line.is_empty() && line.len() < MAX_MATCH);
        let echoes =
            (0..times).flat_map(|round| lines.clone().map(move |line| (line.into(), round > 0))).collect();
        Self { pattern, cursor, escapes: StripBytes::new(), window: Vec::new(), search_from: 0, echoes }
    }

    /// The cursor after the last byte looked at.
    pub fn position(&self) -> u64 {
        self.cursor
    }

    /// Looks at up to 1 MiB more. Returns the start of the line with the first match.
    ///
    /// One look never crosses `pause_at`, so [`Self::position`] tells on which side a match ended.
    pub fn advance(&mut self, log: &Log, pause_at: u64) -> io::Result<Option<String>> {
        let Some(run) = log.runs(self.cursor).into_iter().next() else {
            self.cursor = self.cursor.max(log.end());
            return Ok(None);
        };
        if run.start > self.cursor {
            (self.window, self.search_from) = (Vec::new(), 0);
        }
        self.cursor =
            run.end.min(run.start + CHUNK).min(if run.start < pause_at { pause_at } else { u64::MAX });
        let bytes = log.read(run.start..self.cursor)?;
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let body = line.strip_suffix(b"\n").unwrap_or(line);
            self.add(body);
            if body.len() < line.len() {
                self.end_line();
            }
        }

        let text = &self.window[..self.window.len() - self.echo_in_progress()];
        if let Some(found) = self.pattern.regex.find_at(text, self.search_from.min(text.len())) {
            let start = memchr::memrchr2(b'\n', b'\r', &text[..found.start()]).map_or(0, |last| last + 1);
            let line = &text[start.max(found.start().saturating_sub(SHOWN / 2))..];
            let line = &line[..memchr::memchr2(b'\n', b'\r', line).unwrap_or(line.len()).min(SHOWN)];
            return Ok(Some(printable(line)));
        }
        if self.window.len() > MAX_MATCH {
            self.window.drain(..self.window.len() - MAX_MATCH);
            self.search_from = 1;
        }
        Ok(None)
    }

    fn add(&mut self, bytes: &[u8]) {
        let is_movement = |byte: &u8| matches!(byte, b'\t' | b'\r' | 0x0c);
        for piece in bytes.split_inclusive(is_movement) {
            let before = self.window.len();
            self.escapes.strip_next(piece).for_each(|text| self.window.extend(text));
            // The stripper takes one of these to end a sequence, but forgets that at the end of a read.
            if self.window[before..].last().is_some_and(is_movement) {
                self.escapes = StripBytes::new();
            }
        }
    }

    fn end_line(&mut self) {
        // A sequence that was cut off must not swallow the lines after it.
        self.escapes = StripBytes::new();
        while self.window.pop_if(|byte| *byte == b'\r').is_some() {}
        // Only this line is trimmed, or each blank line would go back over all those before it.
        let start = memchr::memrchr(b'\n', &self.window).map_or(0, |last| last + 1);
        let shown = &self.window[..start + self.window[start..].trim_ascii_end().len()];
        let is_echo = |(echo, is_second): &mut (Vec<u8>, bool)| {
            shown.strip_suffix(&echo[..]).is_some_and(|before| !*is_second || !before.ends_with(b"\n"))
        };
        if let Some((echo, _)) = self.echoes.pop_front_if(is_echo) {
            self.window.truncate(shown.len() - echo.len());
        }
        self.window.push(b'\n');
    }

    /// How many of the last bytes could be the start of the next echo.
    fn echo_in_progress(&self) -> usize {
        let Some((echo, _)) = self.echoes.front() else { return 0 };
        let text = self.window.strip_suffix(b"\r").unwrap_or(&self.window);
        let length = (1..=echo.len()).rev().find(|&length| text.ends_with(&echo[..length]));
        length.map_or(0, |length| length + self.window.len() - text.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::stored;

    /// How many bytes had arrived, one at a time, when the pattern matched.
    fn matched_after(output: &str, pattern: &str, typed: &str) -> Option<usize> {
        let mut watcher = Watcher::new(Pattern::new(pattern).unwrap(), 0, typed, 1);
        (1..=output.len()).find(|&length| {
            let (_folder, [log, _]) = stored([&output.as_bytes()[..length], b""], 1 << 20);
            watcher.advance(&log, 0).unwrap().is_some()
        })
    }

    #[test]
    fn a_match_spans_reads_colours_and_lines() {
        assert_eq!(matched_after("RE\x1b[1mADY é\r\nnow", "READY é\nn", ""), Some(15));
    }

    #[test]
    fn a_sequence_that_is_cut_off_swallows_nothing_however_it_is_read() {
        for output in ["\x1b[3\rready", "\x1b\tready", "\x1b[\x0cready"] {
            assert_eq!(matched_after(output, "ready", ""), Some(output.len()));
            assert!(first_match(output.as_bytes(), "ready").is_some());
        }
        assert_eq!(matched_after("\x1b]0;a\tready\x07", "ready", ""), None);
    }

    fn first_match(output: &[u8], pattern: &str) -> Option<String> {
        let (_folder, [log, _]) = stored([output, b""], 64 << 20);
        Watcher::new(Pattern::new(pattern).unwrap(), 0, "typed\n", 1).advance(&log, 0).unwrap()
    }

    /// At a quadratic cost this would take many minutes.
    #[test]
    fn a_match_is_found_after_a_flood_of_blank_lines() {
        let output = "\n".repeat(500_000) + "ready";
        assert_eq!(first_match(output.as_bytes(), "ready").unwrap(), "ready");
    }

    #[test]
    fn the_line_is_shown_without_control_characters() {
        assert_eq!(first_match("a\x0cready\u{9b}b".as_bytes(), "ready").unwrap(), "a ready b");
    }

    #[test]
    fn the_echo_of_what_was_typed_is_not_the_answer() {
        assert_eq!(matched_after("echo OK\r\nOK\r\n", "OK", "echo OK\n"), Some(11));
        assert_eq!(matched_after("\r\nwelcome", "welcome", "a password\n"), Some(9));
    }
}

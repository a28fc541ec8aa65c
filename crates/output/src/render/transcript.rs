//! Both streams as one list of coloured lines, which a person can open at any place and search.

use std::io;
use std::ops::{ControlFlow, Range};

use serde::Serialize;

use super::excerpt::is_in_alternate_screen;
use super::failures::FAILURE;
use super::lines::{Content, Sink, render};
use super::style::Style;
use super::{Size, stretches};
use crate::{Log, Order, Pattern, Stream, search};

const PASSAGE_LINES: usize = 400;
/// How many lines come before the one that was asked for.
const LEAD_LINES: usize = 40;
const MAX_HITS: usize = 10_000;

/// A cursor in each stream.
type Cursors = [u64; 2];

#[derive(Debug)]
pub struct Transcript {
    logs: [Log; 2],
    order: Order,
    terminal: Option<Size>,
}

#[derive(Debug, Clone, Copy)]
pub enum Position {
    End,
    After(Cursors),
    Before(Cursors),
    Around(Stream, u64),
}

/// Lines that follow each other. The passages before `start` and after `next` join it exactly.
#[derive(Debug, Serialize)]
pub struct Passage {
    pub lines: Vec<TranscriptLine>,
    pub start: Cursors,
    /// It lies before any line that is unfinished, so the next passage has that line again.
    pub next: Cursors,
    pub has_later: bool,
}

#[derive(Debug, Serialize)]
pub struct TranscriptLine {
    pub stream: Stream,
    /// The cursor of its first byte.
    pub cursor: u64,
    /// Each a text, and its style in words.
    pub spans: Vec<(String, String)>,
    pub is_failure: bool,
}

#[derive(Debug, Serialize)]
pub struct Hits {
    /// One for each matching line, in the order of the lines.
    pub hits: Vec<(Stream, u64)>,
    pub has_more: bool,
}

impl Transcript {
    pub fn new(logs: [Log; 2], order: Order, terminal: Option<Size>) -> Self {
        Self { logs, order, terminal }
    }

    pub fn passage(&self, position: Position) -> io::Result<Passage> {
        let ends = self.logs.each_ref().map(Log::end);
        let within = |cursors: Cursors| [0, 1].map(|index| cursors[index].min(ends[index]));
        let onward = |start| Ok::<_, io::Error>((start, self.pass(start, PASSAGE_LINES, false)?));
        let (start, end) = match position {
            Position::End => (self.pass(ends, PASSAGE_LINES, true)?, ends),
            Position::Before(end) => (self.pass(within(end), PASSAGE_LINES, true)?, within(end)),
            Position::After(start) => onward(within(start))?,
            Position::Around(stream, cursor) => {
                let [out, err] = within(self.order.lengths_at(stream, cursor, ends));
                let at =
                    [stretches::line_start(&self.logs[0], out)?, stretches::line_start(&self.logs[1], err)?];
                (self.pass(at, LEAD_LINES, true)?, onward(at)?.1)
            }
        };
        let (mut lines, mut next) = (Vec::new(), end);
        for (index, log) in self.logs.iter().enumerate() {
            lines.extend(self.lines(log, start[index]..end[index])?);
            if end[index] == log.end() && !log.is_complete() {
                next[index] = stretches::line_start(log, end[index])?.max(start[index]);
            }
        }
        lines.sort_by_key(|line| self.order.rank(line.stream, line.cursor));
        Ok(Passage { lines, start, next, has_later: end != ends })
    }

    /// The lines that match, or with no pattern those that say what went wrong.
    pub fn find(&self, pattern: Option<&Pattern>) -> io::Result<Hits> {
        let mut hits = Vec::new();
        for (log, pattern) in self.logs.iter().zip([pattern.or(FAILURE.as_ref()); 2].into_iter().flatten()) {
            let most = hits.len() + MAX_HITS;
            search::scan(log, 0..log.end(), pattern, u64::MAX, |hit, _| {
                hits.push((log.stream(), hit.range.start));
                if hits.len() > most { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        hits.sort_by_key(|&(stream, cursor)| self.order.rank(stream, cursor));
        let has_more = hits.len() > MAX_HITS;
        hits.truncate(MAX_HITS);
        Ok(Hits { hits, has_more })
    }

    /// Moves over up to `count` lines, as they were written.
    fn pass(&self, mut at: Cursors, count: usize, backwards: bool) -> io::Result<Cursors> {
        let next_to = if backwards { stretches::before } else { stretches::after };
        let [out, err] = [next_to(&self.logs[0], at[0])?, next_to(&self.logs[1], at[1])?];
        let mut ahead = [out, err].map(|stretches| stretches.into_iter().peekable());
        for _ in 0..count {
            let ranks =
                [0, 1].map(|index| Some(self.order.rank(Stream::BOTH[index], ahead[index].peek()?.start)));
            // One stream has more than was read, and that may come before the other's next line.
            let limit = |index: usize| if backwards { 0 } else { self.logs[index].end() };
            if (0..2).any(|index| ranks[index].is_none() && at[index] != limit(index)) {
                break;
            }
            let ranks = ranks.into_iter().flatten();
            let Some((_, index, _)) = (if backwards { ranks.max() } else { ranks.min() }) else { break };
            at[index] =
                ahead[index].next().map_or(at[index], |line| if backwards { line.start } else { line.end });
        }
        Ok(at)
    }

    fn lines(&self, log: &Log, range: Range<u64>) -> io::Result<Vec<TranscriptLine>> {
        let mut painter = Painter { stream: log.stream(), lines: Vec::new(), styles: Vec::new() };
        let terminal = self.terminal.filter(|_| log.stream() == Stream::Stdout);
        let mut cursor = range.start;
        for run in log.runs(range.start).into_iter().chain(std::iter::once(range.end..range.end)) {
            let (start, end) = (run.start.min(range.end), run.end.min(range.end));
            if start > cursor {
                painter.remark(cursor, format!("[{} bytes are not stored]", start - cursor));
            }
            if start < end {
                let is_alternate = terminal.is_some() && is_in_alternate_screen(log, start)?;
                render(&log.read(start..end)?, start, terminal, is_alternate, &mut painter);
            }
            cursor = end;
        }
        Ok(painter.lines)
    }
}

struct Painter {
    stream: Stream,
    lines: Vec<TranscriptLine>,
    /// One for each character of the line that is to come.
    styles: Vec<Style>,
}

impl Painter {
    fn remark(&mut self, cursor: u64, text: String) {
        let spans = vec![(text, "remark".into())];
        self.lines.push(TranscriptLine { stream: self.stream, cursor, spans, is_failure: false });
    }
}

impl Sink for Painter {
    fn paint(&mut self, styles: impl Iterator<Item = Style>) {
        self.styles.extend(styles);
    }

    fn push(&mut self, content: Content, range: Range<u64>) {
        let Content::Text(text) = content else {
            return self.remark(range.start, format!("[binary output: {} bytes]", range.end - range.start));
        };
        let text = text.strip_suffix('\n').unwrap_or(&text);
        let styles = self.styles.drain(..).chain(std::iter::repeat(Style::default()));
        let mut spans: Vec<(String, Style)> = Vec::new();
        for (character, style) in text.chars().zip(styles) {
            match spans.last_mut().filter(|(_, last)| *last == style) {
                Some((span, _)) => span.push(character),
                None => spans.push((character.into(), style)),
            }
        }
        self.lines.push(TranscriptLine {
            stream: self.stream,
            cursor: range.start,
            spans: spans.into_iter().map(|(text, style)| (text, style.words())).collect(),
            is_failure: FAILURE.as_ref().is_some_and(|failure| failure.regex.is_match(text.as_bytes())),
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::LogWriter;
    use crate::testing::seeded;

    fn written(writes: &[(Stream, String)], cap: u64, is_over: bool) -> Transcript {
        let folder = tempfile::tempdir().unwrap();
        let open = || std::fs::File::open(folder.path()).unwrap();
        let mut writer = LogWriter::new(open().into(), cap);
        writes.iter().for_each(|(stream, text)| writer.write(*stream, text.as_bytes()));
        let logs = Log::open_both(open(), is_over.then(|| writer.produced())).unwrap();
        Transcript::new(logs, Order::read(open()).unwrap(), None)
    }

    fn texts(passage: &Passage) -> Vec<String> {
        passage.lines.iter().map(|line| line.spans.iter().map(|(text, _)| &**text).collect()).collect()
    }

    fn forwards(transcript: &Transcript, start: Cursors) -> Vec<String> {
        let passage = transcript.passage(Position::After(start)).unwrap();
        [texts(&passage), if passage.has_later { forwards(transcript, passage.next) } else { vec![] }]
            .concat()
    }

    fn backwards(transcript: &Transcript, position: Position) -> Vec<String> {
        let passage = transcript.passage(position).unwrap();
        let earlier =
            (passage.start != [0; 2]).then(|| backwards(transcript, Position::Before(passage.start)));
        [earlier.unwrap_or_default(), texts(&passage)].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, ..seeded() })]

        #[test]
        fn passages_join_in_the_order_of_writing_from_any_place(
            turns in prop::collection::vec((0..2usize, 1..300usize, 0..400usize), 1..12),
            wanted: prop::sample::Index,
        ) {
            let each = turns.iter().flat_map(|&(stream, count, width)| vec![(Stream::BOTH[stream], width); count]);
            let writes: Vec<_> = each.enumerate().map(|(n, (stream, width))| (stream, format!("{n}.{}\n", "é".repeat(width)))).collect();
            let lines: Vec<&str> = writes.iter().map(|(_, line)| line.trim_end()).collect();
            let transcript = written(&writes, 64 << 20, true);
            prop_assert_eq!(&forwards(&transcript, [0; 2]), &lines);
            prop_assert_eq!(&backwards(&transcript, Position::End), &lines);

            let wanted = wanted.index(lines.len());
            let found = transcript.find(Some(&Pattern::new(&format!(r"^{wanted}\.")).unwrap())).unwrap().hits;
            let around = transcript.passage(Position::Around(found[0].0, found[0].1)).unwrap();
            prop_assert!(texts(&around).iter().any(|line| line == lines[wanted]));
            let parts = [backwards(&transcript, Position::Before(around.start)), texts(&around), forwards(&transcript, around.next)];
            prop_assert_eq!(&parts.concat(), &lines);
        }
    }

    #[test]
    fn colours_survive_redrawing_and_failures_are_marked() {
        let text =
            "\x1b[32mwait\r\x1b[1;31merror\x1b[m: \x1b[38;5;21;48;2;0;200;0mx\x1b[38:2::9:9:9;49;4my\n";
        let passage =
            written(&[(Stream::Stderr, text.into())], 1 << 20, true).passage(Position::End).unwrap();
        let spans: Vec<_> = passage.lines[0].spans.iter().map(|(text, style)| (&**text, &**style)).collect();
        assert_eq!(spans, [("error", "red bold"), (": ", ""), ("x", "blue on-green"), ("y", "underlined")]);
        assert!(passage.lines[0].is_failure);
    }

    #[test]
    fn an_unfinished_line_comes_again_while_the_job_lives() {
        let writes = [(Stream::Stdout, "one\ntw".into())];
        let next = [false, true]
            .map(|is_over| written(&writes, 1 << 20, is_over).passage(Position::End).unwrap().next);
        assert_eq!(next, [[4, 0], [6, 0]]);
    }

    #[test]
    fn what_was_rotated_out_is_named_and_an_endless_line_is_whole() {
        let rotated = written(&[(Stream::Stdout, "123456789\n".repeat(1000))], 800, true);
        for lines in [forwards(&rotated, [0; 2]), backwards(&rotated, Position::End)] {
            assert_eq!((lines.len(), &*lines[10]), (81, "[9200 bytes are not stored]"));
        }
        let endless = written(&[(Stream::Stdout, "€".repeat(100_000))], 64 << 20, true);
        for lines in [forwards(&endless, [0; 2]), backwards(&endless, Position::End)] {
            assert_eq!(lines.concat(), "€".repeat(100_000));
        }
    }
}

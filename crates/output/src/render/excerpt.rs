//! Both streams within one budget: their heads, their tails, and the failures in between.

use std::io;
use std::ops::Range;

use super::Size;
use super::failures::{self, Failures};
use super::lines::{render, render_text};
use super::selection::{Entry, Selection};
use crate::{Log, utf8};

/// Only this much of each end is rendered, which bounds the work however long the output is.
const WINDOW: u64 = 1 << 20;
/// How far back to look for the start of the row that a terminal's cursor is on.
const LOOK_BACK: u64 = 4096;
/// A piece of a line that is shorter than this is not worth showing.
const MIN_PIECE: usize = 256;
const RESUMES: &str = "[… the end of the output follows …]\n";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Excerpt {
    /// With a marker line where bytes were left out.
    pub text: String,
    pub omitted_bytes: u64,
    /// The cursor after the last byte accounted for.
    pub end: u64,
    /// From this cursor on the program was painting its terminal, so the screen says more than `text`.
    pub painting_from: Option<u64>,
}

/// Excerpts each log from its cursor on. What one stream does not need goes to the other.
///
/// `terminal` is the size of the terminal that standard output was, if it was one.
pub fn excerpts(
    logs: &[Log; 2],
    cursors: [u64; 2],
    budget: usize,
    terminal: Option<Size>,
) -> io::Result<[Excerpt; 2]> {
    let both = [
        Rendered::new(&logs[0], cursors[0]..settled_end(&logs[0])?, budget, terminal)?,
        Rendered::new(&logs[1], cursors[1]..settled_end(&logs[1])?, budget, None)?,
    ];
    let wanted = [both[0].wanted(), both[1].wanted()];
    let smaller = usize::from(wanted[1] <= wanted[0]);
    let mut excerpts = [Excerpt::default(), Excerpt::default()];
    excerpts[smaller] = both[smaller].cut(budget / 2)?;
    let left = budget.saturating_sub(excerpts[smaller].text.len()).max(budget / 2);
    excerpts[1 - smaller] = both[1 - smaller].cut(left)?;
    Ok(excerpts)
}

/// The lines that a terminal showed in one stretch of its output.
pub fn lines_in(log: &Log, range: Range<u64>, budget: usize, terminal: Size) -> io::Result<Excerpt> {
    Rendered::new(log, range, budget, Some(terminal))?.cut(budget)
}

struct Rendered<'a> {
    log: &'a Log,
    range: Range<u64>,
    size: Option<Size>,
    selection: Selection,
    painting_from: Option<u64>,
}

/// One end of the output, and the cursor at its inner edge.
struct End {
    text: String,
    edge: u64,
    summarised: u64,
}

impl<'a> Rendered<'a> {
    fn new(log: &'a Log, range: Range<u64>, budget: usize, size: Option<Size>) -> io::Result<Self> {
        let (cursor, range) = (range.start, range.start..range.end.max(range.start));
        let runs: Vec<_> = log
            .runs(cursor)
            .into_iter()
            .filter(|run| run.start <= range.end)
            .map(|run| run.start..run.end.min(range.end))
            .collect();
        let first = runs.first().filter(|run| run.start == cursor).cloned().unwrap_or(cursor..cursor);
        let is_whole = first == range && range.end - range.start <= 2 * WINDOW;
        let head = cursor..if is_whole { range.end } else { first.end.min(cursor + WINDOW).max(cursor) };

        // Line editors move about in a row that began with a prompt which was returned earlier.
        let is_alternate =
            |cursor| if size.is_some() { is_in_alternate_screen(log, cursor) } else { Ok(false) };
        let began_alternate = is_alternate(cursor)?;
        let mut bytes = if size.is_some() && !head.is_empty() && !began_alternate {
            row_before(log, cursor)?
        } else {
            Vec::new()
        };
        let mut selection = Selection::new(budget, render_text(&bytes, size), cursor);
        selection.is_partial = !is_whole;
        let start = cursor - bytes.len() as u64;
        bytes.extend(log.read(head.clone())?);
        if !is_whole {
            bytes.truncate(
                memchr::memrchr(b'\n', &bytes).map_or(utf8::complete_length(&bytes), |last| last + 1),
            );
        }
        let mut painting_from = render(&bytes, start, size, began_alternate, &mut selection);

        if !is_whole {
            selection.skip();
            let last =
                runs.last().filter(|run| run.end == range.end).cloned().unwrap_or(range.end..range.end);
            let start = last.start.max(range.end.saturating_sub(WINDOW)).max(head.end).min(range.end);
            let bytes = log.read(start..range.end)?;
            let line_start =
                memchr::memchr(b'\n', &bytes).map(|first| first + 1).filter(|&at| at < bytes.len() / 2);
            let skipped = line_start.unwrap_or(utf8::partial_start(&bytes));
            let start = start + skipped as u64;
            let in_tail = render(&bytes[skipped..], start, size, is_alternate(start)?, &mut selection);
            painting_from = in_tail.map(|from| painting_from.unwrap_or(from));
        }
        selection.end_run();
        Ok(Self { log, range, size, selection, painting_from })
    }

    fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.selection.head.iter().chain(&self.selection.tail)
    }

    fn wanted(&self) -> usize {
        if self.selection.has_hole { usize::MAX } else { self.entries().map(|entry| entry.text.len()).sum() }
    }

    fn cut(&self, budget: usize) -> io::Result<Excerpt> {
        let mut excerpt =
            Excerpt { end: self.range.end, painting_from: self.painting_from, ..Excerpt::default() };
        if self.wanted() <= budget {
            excerpt.text = self.entries().map(|entry| &*entry.text).collect();
            excerpt.omitted_bytes = self.entries().map(summarised).sum();
            return Ok(excerpt);
        }
        // The end of a log says more about what happened than its start.
        let room = budget.saturating_sub(self.marker(self.range.end, self.range.end, "").len() + 1);
        let head = self.head(room * 3 / 10)?;
        let room = room - head.text.len();
        let failure_room = (room * 3 / 5).saturating_sub(failure_heading(true).len() + RESUMES.len());
        let mut failures =
            failures::find(self.log, head.edge..self.tail(room * 2 / 5, head.edge)?.edge, failure_room)?;
        let heading = failure_heading(failures.overflowed);
        let spent = if failures.lines.is_empty() { 0 } else { heading.len() + listing(&failures).len() };
        let tail = self.tail(room - spent, head.edge)?;
        failures.lines.retain(|line| line.range.end <= tail.edge);

        let kept: u64 = failures.lines.iter().map(|line| line.range.end - line.range.start).sum();
        let omitted = tail.edge - head.edge - kept;
        let marker = self.marker(omitted, head.edge, if failures.lines.is_empty() { "" } else { heading });
        let line_end = if head.text.is_empty() || head.text.ends_with('\n') { "" } else { "\n" };
        excerpt.text = [&head.text, line_end, &marker, &listing(&failures), &tail.text].concat();
        excerpt.omitted_bytes = omitted + head.summarised + tail.summarised;
        Ok(excerpt)
    }

    fn head(&self, room: usize) -> io::Result<End> {
        let mut end = End { text: String::new(), edge: self.range.start, summarised: 0 };
        for entry in &self.selection.head {
            let left = room - end.text.len();
            if entry.text.len() <= left {
                end.text += &entry.text;
                (end.edge, end.summarised) =
                    (entry.range.end.max(end.edge), end.summarised + summarised(entry));
                continue;
            }
            if is_worth_cutting(entry, left, room) {
                let bytes =
                    self.log.read(end.edge..entry.range.end.clamp(end.edge, end.edge + left as u64))?;
                let mut length = utf8::complete_length(&bytes);
                end.text += &self.fit(left, |excess| {
                    length = utf8::complete_length(&bytes[..length.saturating_sub(excess)]);
                    &bytes[..length]
                });
                end.edge += length as u64;
            }
            break;
        }
        Ok(end)
    }

    /// Reaches no further back than `floor`.
    fn tail(&self, room: usize, floor: u64) -> io::Result<End> {
        let (mut parts, mut left) = (Vec::new(), room);
        let mut end = End { text: String::new(), edge: self.range.end, summarised: 0 };
        let candidates = if self.selection.has_hole { self.selection.tail.len() } else { usize::MAX };
        for entry in self.entries().rev().take(candidates) {
            if entry.text.len() <= left && entry.range.start >= floor {
                left -= entry.text.len();
                parts.push(entry.text.clone());
                (end.edge, end.summarised) =
                    (entry.range.start.min(end.edge), end.summarised + summarised(entry));
                continue;
            }
            if is_worth_cutting(entry, left, room) {
                let start =
                    end.edge.saturating_sub(left as u64).max(entry.range.start).max(floor).min(end.edge);
                let bytes = self.log.read(start..end.edge)?;
                let mut skipped = 0;
                parts.push(self.fit(left, |excess| {
                    skipped = (skipped + excess).min(bytes.len());
                    skipped += utf8::partial_start(&bytes[skipped..]);
                    &bytes[skipped..]
                }));
                end.edge = start + skipped as u64;
            }
            break;
        }
        end.text = parts.iter().rev().map(String::as_str).collect();
        Ok(end)
    }

    /// Renders ever shorter pieces until one fits. `shorten` drops that many more bytes.
    fn fit<'b>(&self, room: usize, mut shorten: impl FnMut(usize) -> &'b [u8]) -> String {
        let (mut excess, mut least) = (0, 1);
        loop {
            let bytes = shorten(excess);
            let text = render_text(bytes, self.size);
            if text.len() <= room {
                return text;
            }
            // What is dropped may not have shown at all, so the least step doubles.
            excess = (bytes.len() - bytes.len() * room / text.len()).max(least);
            least *= 2;
        }
    }

    fn marker(&self, omitted: u64, cursor: u64, heading: &str) -> String {
        format!(
            "[… {omitted} bytes omitted: read_output stream={} cursor={cursor} …]\n{heading}",
            self.log.stream()
        )
    }
}

fn failure_heading(overflowed: bool) -> &'static str {
    if overflowed {
        "[… the first of its lines that look like failures; grep finds the rest …]\n"
    } else {
        "[… but for these lines, which look like failures …]\n"
    }
}

fn listing(failures: &Failures) -> String {
    let lines = failures.lines.iter().map(ToString::to_string);
    lines.chain((!failures.lines.is_empty()).then(|| RESUMES.into())).collect()
}

fn summarised(entry: &Entry) -> u64 {
    if entry.is_binary { entry.range.end - entry.range.start } else { 0 }
}

fn is_worth_cutting(entry: &Entry, left: usize, room: usize) -> bool {
    !entry.is_binary && (left >= MIN_PIECE || left == room)
}

/// The end of the log, less a character or an escape sequence that is still arriving.
fn settled_end(log: &Log) -> io::Result<u64> {
    let Some(last) =
        log.runs(log.end().saturating_sub(32)).pop().filter(|run| run.end == log.end() && !log.is_complete())
    else {
        return Ok(log.end());
    };
    let bytes = log.read(last.clone())?;
    let unfinished = memchr::memrchr(0x1b, &bytes).filter(|&escape| match &bytes[escape + 1..] {
        [] => true,
        [b'[', rest @ ..] => rest.iter().all(|byte| matches!(byte, 0x20..=0x3f)),
        _ => false,
    });
    Ok(last.start + unfinished.unwrap_or(utf8::complete_length(&bytes)) as u64)
}

pub(super) fn is_in_alternate_screen(log: &Log, cursor: u64) -> io::Result<bool> {
    let run = log.runs(cursor.saturating_sub(WINDOW)).into_iter().rfind(|run| run.start < cursor);
    let bytes = log.read(run.map_or(cursor..cursor, |run| run.start..run.end.min(cursor)))?;
    let mut switches = memchr::memmem::rfind_iter(&bytes, b"\x1b[?").filter_map(|at| {
        ["1049", "1047", "47"]
            .iter()
            .find_map(|mode| bytes[at + 3..].strip_prefix(mode.as_bytes())?.first().copied())
    });
    Ok(switches.next() == Some(b'h'))
}

fn row_before(log: &Log, cursor: u64) -> io::Result<Vec<u8>> {
    let run = log.runs(cursor.saturating_sub(LOOK_BACK)).into_iter().find(|run| run.contains(&cursor));
    let mut bytes = log.read(run.map_or(cursor, |run| run.start)..cursor)?;
    match memchr::memrchr(b'\n', &bytes) {
        Some(last) => drop(bytes.drain(..=last)),
        None if (bytes.len() as u64) < cursor => bytes.clear(),
        None => {}
    }
    // What a full-screen program drew is no prompt.
    if render(&bytes, 0, Some(Size { rows: u16::MAX, columns: u16::MAX }), false, &mut String::new())
        .is_some()
    {
        bytes.clear();
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, stored};

    fn terminal_bytes() -> impl Strategy<Value = Vec<u8>> {
        let known =
            ["\n", "\r", "\x1b[2A", "\x1b[999C", "\x1b[K", "\x1b[J", "\x1b[H", "\x1b[3P", "\x1b7", "\x1b8"];
        let more = ["\x1b[?1049h", "\x1b[?1049l", "error: x\n", "panicked at \n", "😀", "\x1b]"];
        let piece = prop_oneof![
            4 => prop::sample::select([&known[..], &more].concat()).prop_map(|text| text.as_bytes().to_vec()),
            2 => "[a-z ]{0,400}".prop_map(String::into_bytes),
            1 => prop::collection::vec(any::<u8>(), 0..80),
        ];
        prop::collection::vec((piece, 1..4usize), 0..120)
            .prop_map(|all| all.iter().flat_map(|(p, n)| p.repeat(*n)).collect())
    }

    #[test]
    fn a_line_that_is_both_a_detail_and_a_failure_is_listed_once() {
        // Counted twice, its escapes would be more bytes than were left out.
        let (start, escapes, end) = ("a".repeat(150), "\x1b[m".repeat(5000), "b".repeat(200));
        let failure = format!("panicked at x\n{start}{escapes} error: y {end}\n");
        let filler = |name: &str| (0..500).map(|n| format!("{name} {n}\n")).collect::<String>();
        let text = [filler("head"), failure, filler("tail")].concat();
        let (_folder, logs) = stored([text.as_bytes(), b""], 1 << 20);
        let [excerpt, _] = excerpts(&logs, [0, 0], 4000, None).unwrap();
        assert_eq!(excerpt.text.matches("error: y").count(), 1, "{}", excerpt.text);
    }

    #[test]
    fn data_before_the_cursor_is_not_counted_again() {
        let (_folder, logs) = stored([&[1; 100], b""], 1 << 20);
        let [excerpt, _] = excerpts(&logs, [60, 0], 999, Some(Size { rows: 5, columns: 30 })).unwrap();
        assert_eq!((&*excerpt.text, excerpt.omitted_bytes), ("[binary output: 40 bytes at cursor=60]\n", 40));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_output_fits_its_budget_with_no_escapes(
            bytes in terminal_bytes(), budget in 200..3000usize, cap in 2000..40_000u64, cursor in 0..500u64, tty: bool,
        ) {
            let (_folder, logs) = stored([&bytes, b""], cap);
            let size = tty.then_some(Size { rows: 5, columns: 30 });
            let [excerpt, _] = excerpts(&logs, [cursor, 0], budget, size).unwrap();
            prop_assert!(excerpt.text.len() <= budget);
            prop_assert!(!excerpt.text.contains(['\x1b', '\r', '\0']));
            prop_assert!(excerpt.omitted_bytes <= bytes.len() as u64);
        }

        #[test]
        fn every_byte_of_plain_text_is_shown_or_counted(
            lines in prop::collection::vec("(error: )?[a-zé]{0,700}", 1..60), budget in 200..5000usize, crlf: bool,
        ) {
            let ending = if crlf { "\x07\n" } else { "\n" };
            let text: String = lines.iter().enumerate().map(|(n, line)| format!("{line}{n}{ending}")).collect();
            let (_folder, logs) = stored([text.as_bytes(), b""], 1 << 20);
            let [excerpt, _] = excerpts(&logs, [0, 0], budget, None).unwrap();

            let shown = excerpt.text.lines().filter(|line| !line.starts_with("[…"));
            let shown: usize = shown.map(|line| line.rsplit("] ").next().unwrap().trim_matches('…').len() + ending.len()).sum();
            // A line that was cut is given a line end that it did not have.
            let cut_lines = excerpt.text.lines().filter(|line| !line.ends_with(|c: char| c.is_ascii_digit() || c == ']'));
            let slack = (cut_lines.count() + 2) * ending.len() * usize::from(excerpt.omitted_bytes > 0);
            let accounted = shown + excerpt.omitted_bytes as usize;
            prop_assert!((text.len()..=text.len() + slack).contains(&accounted), "{accounted} of {}", text.len());
        }
    }
}

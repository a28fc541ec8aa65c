//! Finds each hunk's place in a file, and applies it.

use std::cell::OnceCell;
use std::ops::Range;

use memchr::memmem;
use stockade_policy::{ErrorCode, Refusal};

use crate::text::{self, BOM, LOOSENESS, Line};

#[derive(Debug, Default)]
pub(super) struct Hunk<'a> {
    /// Where it starts in the patch, from 1.
    pub line: usize,
    /// Lines that come before it, each after the last.
    pub anchors: Vec<&'a str>,
    /// Where it says that it is, from 0.
    pub start: Option<usize>,
    /// Each with its sign.
    pub lines: Vec<(char, &'a str)>,
    pub at_end: bool,
    /// Before it, and after it.
    pub lacks_newline: [bool; 2],
}

impl Hunk<'_> {
    fn old(&self) -> impl Iterator<Item = &str> {
        self.lines
            .iter()
            .filter(|(sign, _)| *sign != '+')
            .map(|(_, line)| line.trim_start_matches('\u{feff}'))
    }
}

/// Lines joined so that one search finds a run of them.
struct Haystack {
    text: Vec<u8>,
    /// The offset of the line end before each line, and of the last.
    starts: Vec<usize>,
    key: fn(&[u8]) -> Vec<u8>,
}

impl Haystack {
    fn new<'a>(lines: impl Iterator<Item = &'a [u8]>, key: fn(&[u8]) -> Vec<u8>) -> Self {
        let mut haystack = Self { text: vec![b'\n'], starts: vec![0], key };
        for line in lines {
            haystack.text.extend(key(line));
            haystack.starts.push(haystack.text.len());
            haystack.text.push(b'\n');
        }
        haystack
    }

    /// The first or the last place where the hunk's old lines lie wholly within these lines.
    fn find(&self, hunk: &Hunk<'_>, within: Range<usize>, is_backwards: bool) -> Option<usize> {
        let needle = Self::new(hunk.old().map(str::as_bytes), self.key).text;
        let from = *self.starts.get(within.start)?;
        let text = self.text.get(from..=self.starts[within.end.min(self.starts.len() - 1)])?;
        let at = if is_backwards { memmem::rfind(text, &needle) } else { memmem::find(text, &needle) }?;
        self.starts.binary_search(&(from + at)).ok()
    }

    fn locate(&self, hunk: &Hunk<'_>, from: usize, expected: Option<usize>) -> Option<usize> {
        let (count, length) = (self.starts.len() - 1, hunk.old().count());
        if hunk.at_end || length == 0 && expected.is_none() && hunk.anchors.is_empty() {
            return self.find(hunk, count.checked_sub(length)?.max(from)..count, false);
        }
        let Some(expected) = expected.map(|expected| expected.clamp(from, count)) else {
            return self.find(hunk, from..count, false);
        };
        let later = self.find(hunk, expected..count, false);
        let earlier =
            (later != Some(expected)).then(|| self.find(hunk, from..expected + length, true)).flatten();
        earlier.into_iter().chain(later).min_by_key(|at| at.abs_diff(expected))
    }
}

fn without_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

pub(super) fn apply(
    name: &str,
    file: &[u8],
    hunks: &[Hunk<'_>],
    notes: &mut Vec<String>,
) -> Result<Vec<u8>, Refusal> {
    if hunks.is_empty() {
        return Ok(file.into());
    }
    // A patch that has the mark in its lines decides what becomes of it.
    let spells_mark = hunks[0].lines.iter().any(|(_, line)| line.starts_with('\u{feff}'));
    let body = file.strip_prefix(BOM).unwrap_or(file);
    let lines: Vec<&[u8]> = body.split_inclusive(|&byte| byte == b'\n').collect();
    let places = place(name, body, &lines, hunks, notes)?;

    let mut out = file[..if spells_mark { 0 } else { file.len() - body.len() }].to_vec();
    let (mut done, mut ends_line) = (0, body.is_empty() || body.ends_with(b"\n"));
    let mut result: Vec<Line> = Vec::new();
    let kept = |line: &[u8]| {
        (without_end(line).to_vec(), [&b"\r\n"[..], b"\n"].into_iter().find(|end| line.ends_with(end)))
    };
    for (hunk, place) in hunks.iter().zip(places) {
        result.extend(lines[done..place].iter().map(|line| kept(line)));
        done = place;
        let spells_ends = hunk.lines.iter().any(|(_, line)| line.ends_with('\r'));
        for run in hunk.lines.chunk_by(|(one, _), (other, _)| (*one == ' ') == (*other == ' ')) {
            let side =
                |left_out: char| run.iter().filter(move |(sign, _)| *sign != left_out).map(|(_, line)| *line);
            let [old, new] = ['+', '-'].map(|left_out| {
                side(left_out).map(|line| line.strip_suffix('\r').unwrap_or(line)).collect::<Vec<_>>()
            });
            let original = &lines[done..done + old.len()];
            let has_mark = run.iter().any(|(_, line)| line.starts_with('\u{feff}'));
            let mut made = text::rewrite(if has_mark { &[] } else { original }, &old, &new);
            for ((_, end), line) in made.iter_mut().zip(side('-')).filter(|_| spells_ends && run[0].0 != ' ')
            {
                *end = Some(if line.ends_with('\r') { b"\r\n" } else { b"\n" });
            }
            result.extend(made);
            done += old.len();
        }
        if hunk.lacks_newline != [false; 2] {
            ends_line = !hunk.lacks_newline[1];
        }
    }
    result.extend(lines[done..].iter().map(|line| kept(line)));

    // A new line ends as the one before it does.
    let mut usual: &[u8] = if text::is_crlf_at(body, 0) { b"\r\n" } else { b"\n" };
    for (index, (line, end)) in result.iter().enumerate() {
        usual = end.unwrap_or(usual);
        out.extend(line);
        out.extend(if ends_line || index + 1 < result.len() { usual } else { b"" });
    }
    Ok(out)
}

/// The line, from 0, at which each hunk starts.
fn place(
    name: &str,
    file: &[u8],
    lines: &[&[u8]],
    hunks: &[Hunk<'_>],
    notes: &mut Vec<String>,
) -> Result<Vec<usize>, Refusal> {
    let exact = Haystack::new(lines.iter().copied(), |line| without_end(line).into());
    let loose = OnceCell::new();
    let loose = || {
        loose.get_or_init(|| {
            Haystack::new(lines.iter().copied(), |line| text::loose(line.trim_ascii_end()).into())
        })
    };
    let mismatch = |hunk: &Hunk<'_>, problem: String| {
        Refusal::new(
            ErrorCode::PatchMismatch,
            format!("No file was changed. The hunk at line {} of the patch {problem}", hunk.line),
        )
    };
    let (mut places, mut from, mut drift, mut inexact) = (Vec::new(), 0, 0isize, Vec::new());
    for hunk in hunks {
        for anchor in &hunk.anchors {
            let is_whole = |line: &&[u8]| line.trim_ascii() == anchor.as_bytes();
            let is_part = |line: &&[u8]| memmem::find(line, anchor.as_bytes()).is_some();
            let found =
                lines[from..].iter().position(is_whole).or_else(|| lines[from..].iter().position(is_part));
            let problem = || {
                format!(
                    "has the anchor {anchor:.80?}, which is not in {name} after line {from}. {}",
                    text::nearest(file, anchor)
                )
            };
            from += found.ok_or_else(|| mismatch(hunk, problem()))? + 1;
        }
        // Models often repeat the anchor as the first line of context.
        let repeats_anchor = !hunk.anchors.is_empty()
            && hunk
                .old()
                .next()
                .is_some_and(|first| first.as_bytes().trim_ascii() == lines[from - 1].trim_ascii());
        from -= usize::from(repeats_anchor);
        let expected = hunk.start.map(|start| start.saturating_add_signed(drift));
        let found = exact.locate(hunk, from, expected).map(|at| (at, &exact));
        let Some((at, haystack)) =
            found.or_else(|| loose().locate(hunk, from, expected).map(|at| (at, loose())))
        else {
            let hint = match exact.find(hunk, 0..lines.len(), false) {
                Some(at) if hunk.at_end => format!("Its lines are at line {}, and not at the end.", at + 1),
                Some(at) => format!(
                    "Its lines are at line {}, before its anchor or the hunk above it. Put hunks in the file's order.",
                    at + 1
                ),
                None => text::nearest(file, &hunk.old().collect::<Vec<_>>().join("\n")),
            };
            return Err(mismatch(hunk, format!("does not match {name}. {hint}")));
        };
        inexact.extend((!std::ptr::eq(haystack, &exact)).then(|| (at + 1).to_string()));
        drift = hunk.start.map_or(drift, |start| (at as isize).saturating_sub_unsigned(start));
        from = at + hunk.old().count();
        places.push((at, haystack));
    }

    for (index, (hunk, (at, haystack))) in hunks.iter().zip(&places).enumerate() {
        let is_pinned =
            hunk.at_end || hunk.start.is_some() || !hunk.anchors.is_empty() || hunk.old().next().is_none();
        let until = places.get(index + 1).map_or(lines.len(), |(next, _)| *next);
        if let Some(other) = (!is_pinned).then(|| haystack.find(hunk, at + 1..until, false)).flatten() {
            return Err(mismatch(
                hunk,
                format!(
                    "fits {name} at both line {} and line {}. Add context, or an anchor after `@@`.",
                    at + 1,
                    other + 1
                ),
            ));
        }
    }
    if !inexact.is_empty() {
        notes.push(format!(
            "In {name}, the match at line {:.100} was not exact: it differs in {LOOSENESS}.",
            inexact.join(", ")
        ));
    }
    Ok(places.into_iter().map(|(at, _)| at).collect())
}

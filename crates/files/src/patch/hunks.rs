//! Applies hunks to a file's bytes.

use stockade_output::Masker;
use stockade_policy::Refusal;

use super::place::place;
use crate::effort::Effort;
use crate::text::{self, BOM, Line};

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
    pub fn old(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|(sign, _)| *sign != '+').map(|(_, line)| *line)
    }

    /// The lines before it and after it, each without the CR of its line end.
    fn sides(&self) -> [Vec<&str>; 2] {
        [('+', self.lacks_newline[0]), ('-', self.lacks_newline[1])].map(|(left_out, lacks_newline)| {
            let mut side: Vec<&str> =
                self.lines.iter().filter(|(sign, _)| *sign != left_out).map(|(_, line)| *line).collect();
            let ended = side.len().saturating_sub(lacks_newline.into());
            side[..ended].iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
            side
        })
    }

    /// What becomes of `original`, the file's lines that it matched.
    fn rewrite(&self, original: &[&[u8]], effort: &mut Effort) -> Vec<Line> {
        let spells_ends = self.lines.iter().any(|(_, line)| line.ends_with('\r'));
        let ([old, new], mut done, mut result) = (self.sides(), 0, Vec::<Line>::new());
        for run in self.lines.chunk_by(|(one, _), (other, _)| (*one == ' ') == (*other == ' ')) {
            let side = |left_out: char| run.iter().filter(move |(sign, _)| *sign != left_out);
            let (from, to) = (done..done + side('+').count(), result.len()..result.len() + side('-').count());
            done = from.end;
            result.extend(text::rewrite(&original[from.clone()], &old[from], &new[to.clone()], effort));
            if spells_ends && run[0].0 != ' ' {
                for ((_, end), (_, line)) in result[to].iter_mut().zip(side('-')) {
                    *end = Some(if line.ends_with('\r') { b"\r\n" } else { b"\n" });
                }
            }
        }
        result
    }
}

pub(super) fn apply(
    name: &str,
    file: &[u8],
    hunks: &[Hunk<'_>],
    masker: &Masker,
    notes: &mut Vec<String>,
    effort: &mut Effort,
) -> Result<Vec<u8>, Refusal> {
    let Some(first) = hunks.first() else { return Ok(file.into()) };
    // To a patch that spells the byte order mark it is text like any other. The rest never see it.
    let spells_mark = first.old().next().is_some_and(|line| line.as_bytes().starts_with(BOM));
    let body = file.strip_prefix(BOM).filter(|_| !spells_mark).unwrap_or(file);
    let lines: Vec<&[u8]> = text::lines(body).collect();
    let places = place(name, body, &lines, hunks, masker, notes, effort)?;

    let (mut result, mut done, mut ends_line) = (Vec::new(), 0, body.is_empty() || body.ends_with(b"\n"));
    let kept = |line: &&[u8]| {
        let (text, end) = text::split_end(line);
        (text.to_vec(), end)
    };
    for (hunk, place) in hunks.iter().zip(places) {
        result.extend(lines[done..place].iter().map(kept));
        done = place + hunk.old().count();
        result.extend(hunk.rewrite(&lines[place..done], effort));
        if hunk.lacks_newline != [false; 2] {
            ends_line = !hunk.lacks_newline[1];
        }
    }
    result.extend(lines[done..].iter().map(kept));

    let adds_mark = !body.starts_with(BOM) && result.first().is_some_and(|(line, _)| line.starts_with(BOM));
    let mut out = file[..if adds_mark { 0 } else { file.len() - body.len() }].to_vec();
    // A new line ends as the one before it does.
    let mut usual: &[u8] = if text::is_crlf_at(body, 0) { b"\r\n" } else { b"\n" };
    for (index, (line, end)) in result.iter().enumerate() {
        usual = end.unwrap_or(usual);
        out.extend(line);
        out.extend(if ends_line || index + 1 < result.len() { usual } else { b"" });
    }
    Ok(out)
}

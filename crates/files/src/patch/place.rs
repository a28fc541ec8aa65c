//! Finds each hunk's place in a file.

use std::cell::LazyCell;

use stockade_output::Masker;
use stockade_policy::{ErrorCode, Refusal};

use super::haystack::{Haystack, Search};
use super::{Hunk, quoted};
use crate::effort::{Effort, Exhausted};
use crate::nearest::nearest;
use crate::text::{self, LOOSENESS};

/// The line, from 0, at which each hunk starts.
pub(super) fn place(
    name: &str,
    file: &[u8],
    lines: &[&[u8]],
    hunks: &[Hunk<'_>],
    masker: &Masker,
    notes: &mut Vec<String>,
    effort: &mut Effort,
) -> Result<Vec<usize>, Refusal> {
    let haystack = |key| Haystack::new(lines.iter().copied(), key);
    let exact = haystack(|line| without_end(line).into());
    let loose = LazyCell::new(|| haystack(|line| text::loose(line.trim_ascii_end()).into()));
    let trimmed = LazyCell::new(|| haystack(|line| line.trim_ascii().into()));

    let (mut places, mut from, mut drift, mut inexact) = (Vec::new(), 0, 0isize, Vec::new());
    for hunk in hunks {
        for anchor in &hunk.anchors {
            let found = match trimmed.find(&[anchor], from..lines.len(), effort)? {
                None => trimmed.find_part(anchor, from..lines.len(), effort)?,
                whole => whole,
            };
            let Some(at) = found else {
                let (anchor, hint) = (quoted(anchor), nearest(file, anchor, masker));
                let problem =
                    format!("has the anchor {anchor}, which is not in {name} after line {from}. {hint}");
                return Err(mismatch(hunk, &problem));
            };
            from = at + 1;
        }
        let old: Vec<&str> = hunk.old().collect();
        // Models often repeat the anchor as the first line of context.
        let repeats_anchor = !hunk.anchors.is_empty()
            && old.first().is_some_and(|first| first.as_bytes().trim_ascii() == lines[from - 1].trim_ascii());
        from -= usize::from(repeats_anchor);

        let expected = hunk.start.map(|start| start.saturating_add_signed(drift));
        let (at, haystack) = if let Some(at) = locate(&exact, hunk, from, expected, effort)? {
            (at, &exact)
        } else if let Some(at) = locate(&loose, hunk, from, expected, effort)? {
            inexact.push((at + 1).to_string());
            (at, &*loose)
        } else {
            let hint = match exact.find(&old, 0..lines.len(), effort)? {
                Some(at) if hunk.at_end => format!("Its lines are at line {}, and not at the end.", at + 1),
                Some(at) => format!(
                    "Its lines are at line {}, before its anchor or the hunk above it. Put hunks in the file's order.",
                    at + 1
                ),
                None => nearest(file, &old.join("\n"), masker),
            };
            return Err(mismatch(hunk, &format!("does not match {name}. {hint}")));
        };
        drift = hunk.start.map_or(drift, |start| (at as isize).saturating_sub_unsigned(start));
        from = at + old.len();
        places.push((at, haystack));
    }

    check_unique(name, hunks, &places, effort)?;
    if !inexact.is_empty() {
        notes.push(format!(
            "In {name}, the match at line {:.100} was not exact: it differs in {LOOSENESS}.",
            inexact.join(", ")
        ));
    }
    Ok(places.into_iter().map(|(at, _)| at).collect())
}

/// A hunk's line has lost its LF already, so a CR goes even without one.
fn without_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The place from `from` on that is nearest to `expected`, or else the first.
fn locate(
    haystack: &Haystack,
    hunk: &Hunk<'_>,
    from: usize,
    expected: Option<usize>,
    effort: &mut Effort,
) -> Search {
    let (count, old) = (haystack.count(), hunk.old().collect::<Vec<_>>());
    if hunk.at_end || old.is_empty() && expected.is_none() && hunk.anchors.is_empty() {
        return haystack.find(&old, count.saturating_sub(old.len()).max(from)..count, effort);
    }
    let Some(expected) = expected.map(|expected| expected.clamp(from, count)) else {
        return haystack.find(&old, from..count, effort);
    };
    let earlier = haystack.find_last(&old, from..expected + old.len(), effort)?;
    // Only a nearer one would win.
    let until = earlier.map_or(count, |at| expected + (expected - at) + old.len());
    let later = haystack.find(&old, expected..until, effort)?;
    Ok(earlier.into_iter().chain(later).min_by_key(|at| at.abs_diff(expected)))
}

/// A hunk that has only its lines to go by must not fit a second time before the next one.
fn check_unique(
    name: &str,
    hunks: &[Hunk<'_>],
    places: &[(usize, &Haystack)],
    effort: &mut Effort,
) -> Result<(), Refusal> {
    for (index, (hunk, (at, haystack))) in hunks.iter().zip(places).enumerate() {
        let old: Vec<&str> = hunk.old().collect();
        let is_pinned = hunk.at_end || hunk.start.is_some() || !hunk.anchors.is_empty() || old.is_empty();
        let until = places.get(index + 1).map_or(haystack.count(), |(next, _)| *next);
        if !is_pinned && let Some(other) = haystack.find(&old, at + 1..until, effort)? {
            let (one, other) = (at + 1, other + 1);
            let problem = format!(
                "fits {name} at both line {one} and line {other}. Add context, or an anchor after `@@`."
            );
            return Err(mismatch(hunk, &problem));
        }
    }
    Ok(())
}

fn mismatch(hunk: &Hunk<'_>, problem: &str) -> Refusal {
    Refusal::new(
        ErrorCode::PatchMismatch,
        format!("No file was changed. The hunk at line {} of the patch {problem}", hunk.line),
    )
}

impl From<Exhausted> for Refusal {
    fn from(_: Exhausted) -> Self {
        Self::new(
            ErrorCode::TooLarge,
            "Placing its hunks takes too much searching. Make their lines and anchors exact, or send it in parts.",
        )
    }
}

//! The lines in which two texts differ.
//!
//! Where several answers are right, the choice decides whether two changes touch. So this is git's algorithm, for as
//! many lines as that is sure to be quick.

use std::ops::Range;

use gix_imara_diff::{Algorithm, Diff, InternedInput, NoSliderHeuristic, Token};

/// Of both texts, from their first difference to their last.
pub(super) const MAX_COMPARED_LINES: usize = 250_000;
/// At worst, comparing that many lines takes about as many steps as this for each.
const MAX_STEPS_A_LINE: usize = 512;

pub(super) struct Hunk {
    pub before: Range<usize>,
    pub after: Range<usize>,
}

/// In order, with an unchanged line between any two. All tokens are less than `kinds`.
pub(super) fn hunks(before: &[Token], after: &[Token], kinds: u32) -> Vec<Hunk> {
    let whole = trimmed([before, after], Hunk { before: 0..before.len(), after: 0..after.len() });
    if whole.before.len() + whole.after.len() <= MAX_COMPARED_LINES {
        return compare(before, after, kinds);
    }
    let (mut all, mut steps_left) = (Vec::new(), MAX_COMPARED_LINES * MAX_STEPS_A_LINE);
    let mut start = [0, 0];
    for end in anchors([before, after], kinds).into_iter().chain([[before.len(), after.len()]]) {
        let part = trimmed([before, after], Hunk { before: start[0]..end[0], after: start[1]..end[1] });
        start = end.map(|line| line + 1);
        let lines = part.before.len() + part.after.len();
        match steps_left.checked_sub(lines * lines.min(MAX_STEPS_A_LINE)) {
            _ if lines == 0 => {}
            Some(left) if lines > 2 => {
                steps_left = left;
                all.extend(compare_part([before, after], &part));
            }
            // One hunk for all of it is still right, and at worst conflicts with more.
            _ => all.push(part),
        }
    }
    all
}

fn compare(before: &[Token], after: &[Token], kinds: u32) -> Vec<Hunk> {
    let mut diff = Diff::default();
    diff.compute_with(Algorithm::Myers, before, after, kinds);
    // Git's merges do without the heuristic that its diffs use.
    diff.postprocess_with(before, after, NoSliderHeuristic);
    let range = |lines: Range<u32>| lines.start as usize..lines.end as usize;
    diff.hunks().map(|hunk| Hunk { before: range(hunk.before), after: range(hunk.after) }).collect()
}

fn compare_part([before, after]: [&[Token]; 2], part: &Hunk) -> impl Iterator<Item = Hunk> {
    // Numbered afresh, since each comparison makes a table as long as its greatest token.
    let mut input = InternedInput::default();
    input.update_before(before[part.before.clone()].iter().map(|token| token.0));
    input.update_after(after[part.after.clone()].iter().map(|token| token.0));
    let within = |part: &Range<usize>, lines: Range<usize>| part.start + lines.start..part.start + lines.end;
    compare(&input.before, &input.after, input.interner.num_tokens()).into_iter().map(move |hunk| Hunk {
        before: within(&part.before, hunk.before),
        after: within(&part.after, hunk.after),
    })
}

/// Without the lines that both sides of it start with, or end with.
fn trimmed([before, after]: [&[Token]; 2], part: Hunk) -> Hunk {
    let (before, after) = (&before[part.before.clone()], &after[part.after.clone()]);
    let is_same = |(one, other): &(&Token, &Token)| one == other;
    let head = before.iter().zip(after).take_while(is_same).count();
    let tail = before[head..].iter().rev().zip(after[head..].iter().rev()).take_while(is_same).count();
    let trim = |lines: Range<usize>| lines.start + head..lines.end - tail;
    Hunk { before: trim(part.before), after: trim(part.after) }
}

/// The places of lines that each text has once: as many of them as are in the same order in both.
fn anchors(texts: [&[Token]; 2], kinds: u32) -> Vec<[usize; 2]> {
    let (mut counts, mut places) = (vec![[0u8; 2]; kinds as usize], vec![0; kinds as usize]);
    for (side, text) in texts.into_iter().enumerate() {
        for (place, token) in text.iter().map(|token| token.0 as usize).enumerate() {
            (counts[token][side], places[token]) = (counts[token][side].saturating_add(1), place);
        }
    }
    let lines = texts[0].iter().map(|token| token.0 as usize).enumerate();
    let pairs: Vec<[usize; 2]> = lines
        .filter(|&(_, token)| counts[token] == [1, 1])
        .map(|(place, token)| [place, places[token]])
        .collect();

    // For each length, the pair that ends a rising run of that length soonest.
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::with_capacity(pairs.len()));
    for (at, pair) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end][1] < pair[1]);
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = at,
            None => ends.push(at),
        }
    }
    let longest = std::iter::successors(ends.last().copied(), |&at| previous[at]);
    let mut anchors: Vec<_> = longest.map(|at| pairs[at]).collect();
    anchors.reverse();
    anchors
}

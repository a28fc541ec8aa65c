//! Comparing a model's text with a file's bytes, and putting new text in without disturbing the rest.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

pub(crate) const BOM: &[u8] = b"\xef\xbb\xbf";
pub(crate) const LOOSENESS: &str =
    "trailing space, line ends, typographic quotes or bytes that are not UTF-8";
const SHOWN_LINES: usize = 12;

/// Each character as a model is shown it, with its offset.
fn characters(bytes: &[u8]) -> impl Iterator<Item = (usize, char)> {
    let mut offset = 0;
    bytes.utf8_chunks().flat_map(move |chunk| {
        let (start, end) = (offset, offset + chunk.valid().len());
        offset = end + chunk.invalid().len();
        let valid = chunk.valid().char_indices().map(move |(at, character)| (start + at, character));
        valid.chain((offset > end).then_some((end, char::REPLACEMENT_CHARACTER)))
    })
}

fn straightened(character: char) -> char {
    match character {
        '‘' | '’' | '‚' | '‛' => '\'',
        '“' | '”' | '„' | '‟' => '"',
        other => other,
    }
}

/// The characters that a loose match compares. A line end takes in the space before it.
pub(crate) fn loose_characters(bytes: &[u8]) -> impl Iterator<Item = (usize, char)> {
    let mut offset = 0;
    bytes.split_inclusive(|&byte| byte == b'\n').flat_map(move |line| {
        let (start, has_end) = (offset, line.ends_with(b"\n"));
        offset += line.len();
        let body = if has_end { line.trim_ascii_end() } else { line };
        let end = has_end.then_some((start + body.len(), '\n'));
        characters(body).map(move |(at, character)| (start + at, straightened(character))).chain(end)
    })
}

pub(crate) fn loose(bytes: &[u8]) -> String {
    loose_characters(bytes).map(|(_, character)| character).collect()
}

/// Whether the line at `offset` ends in CRLF, or the one before it if it has no end.
pub(crate) fn is_crlf_at(file: &[u8], offset: usize) -> bool {
    let end =
        memchr::memchr(b'\n', &file[offset..]).map(|at| offset + at).or_else(|| memchr::memrchr(b'\n', file));
    end.is_some_and(|end| file[..end].ends_with(b"\r"))
}

/// A line without its end, and that end if the file gave it one.
pub(crate) type Line = (Vec<u8>, Option<&'static [u8]>);

/// Does to `original` what turns `old` into `new`. Each of its lines loosely matches that of `old`, and what
/// the two texts share keeps its bytes.
pub(crate) fn rewrite(original: &[&[u8]], old: &[&str], new: &[&str]) -> Vec<Line> {
    let deadline = Instant::now() + Duration::from_millis(200);
    let mut lines = Vec::new();
    for (tag, from, to) in similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline))
        .iter()
        .map(similar::DiffOp::as_tag_tuple)
    {
        for (index, line) in new[to.clone()].iter().enumerate() {
            let counterpart = (tag == DiffTag::Equal || from.len() == to.len()).then_some(from.start + index);
            lines.push(match counterpart.and_then(|at| original.get(at).zip(old.get(at))) {
                Some((original, old)) => {
                    let end = [&b"\r\n"[..], b"\n"].into_iter().find(|end| original.ends_with(end));
                    (reword(&original[..original.len() - end.map_or(0, <[u8]>::len)], old, line), end)
                }
                None => (line.as_bytes().into(), None),
            });
        }
    }
    lines
}

fn reword(original: &[u8], old: &str, new: &str) -> Vec<u8> {
    let [(old, old_space), (new, new_space)] =
        [old, new].map(|line| line.split_at(line.trim_ascii_end().len()));
    let (body, space) = original.split_at(original.trim_ascii_end().len());
    let shared = |one: &mut dyn Iterator<Item = char>, other: &mut dyn Iterator<Item = char>| {
        one.zip(other).take_while(|(a, b)| a == b).count()
    };
    let [old_length, new_length] = [old, new].map(|line| line.chars().count());
    let head = shared(&mut old.chars(), &mut new.chars());
    let tail = shared(&mut old.chars().rev(), &mut new.chars().rev()).min(old_length.min(new_length) - head);
    let offset = |bytes, index| characters(bytes).nth(index).map_or(bytes.len(), |(at, _)| at);
    let middle = &new.as_bytes()[offset(new.as_bytes(), head)..offset(new.as_bytes(), new_length - tail)];
    let space = if old_space == new_space { space } else { new_space.as_bytes() };
    [&body[..offset(body, head)], middle, &body[offset(body, old_length - tail)..], space].concat()
}

pub(crate) fn line_number(file: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &file[..offset]).count() + 1
}

/// The place that is most like `wanted`, with its white space shown, as the end of a message.
pub(crate) fn nearest(file: &[u8], wanted: &str) -> String {
    let squeezed =
        |line: &str| line.chars().filter(|c| !c.is_whitespace()).map(straightened).collect::<String>();
    let wanted: Vec<&str> = wanted.lines().collect();
    let keys: Vec<String> = wanted.iter().map(|line| squeezed(line)).collect();
    let places: HashMap<&str, usize> = keys
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, key)| !key.is_empty())
        .map(|(at, key)| (&**key, at))
        .collect();
    let longest = places.iter().max_by_key(|(key, at)| (key.len(), **at));
    let text = String::from_utf8_lossy(file);

    // Each line that resembles one of the wanted votes for where they would start.
    let mut votes = HashMap::<usize, usize>::new();
    for (number, line) in text.lines().map(squeezed).enumerate() {
        let alike = |key: &str| {
            let head = line.bytes().zip(key.bytes()).take_while(|(a, b)| a == b).count();
            let tail = line.bytes().rev().zip(key.bytes().rev()).take_while(|(a, b)| a == b).count();
            if line.contains(key) { key.len() } else { (head + tail).min(key.len() - 1) }
        };
        let partly = || {
            longest
                .map(|(key, &at)| (at, alike(key), key.len()))
                .filter(|(_, shared, whole)| 2 * shared > *whole)
        };
        if let Some((at, weight, _)) = places.get(&*line).map(|&at| (at, line.len() + 1, 0)).or_else(partly) {
            *votes.entry(number.saturating_sub(at)).or_default() += weight;
        }
    }
    let Some((start, _)) =
        votes.into_iter().max_by_key(|&(start, weight)| (weight, std::cmp::Reverse(start)))
    else {
        return "Nothing like it is there: read the file again.".into();
    };
    let found = text.lines().enumerate().skip(start).take(wanted.len());
    let differing = found.clone().zip(&wanted).position(|((_, line), wanted)| line != *wanted).unwrap_or(0);
    let visible = |(number, line): (usize, &str)| {
        let cut = if line.chars().count() > 200 { "…" } else { "" };
        format!(
            "\n{:>5}|{}{cut}",
            number + 1,
            format!("{line:.200}").replace('\t', "→").replace(' ', "·").replace('\u{a0}', "⍽")
        )
    };
    let shown: String = found.skip(differing.saturating_sub(2)).take(SHOWN_LINES).map(visible).collect();
    format!(
        "The nearest match starts at line {}, shown with → for a tab and · for a space:{shown}",
        start + 1
    )
}

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: 500, rng_seed, failure_persistence: None, ..Default::default() }
}

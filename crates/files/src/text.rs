//! Comparing a model's text with a file's bytes, and putting new text in without disturbing the rest.

use similar::{DiffOp, DiffTag};

use crate::effort::Effort;

pub(crate) const BOM: &[u8] = b"\xef\xbb\xbf";
pub(crate) const LOOSENESS: &str =
    "trailing space, line ends, typographic quotes or bytes that are not UTF-8";

pub(crate) fn is_utf16(start: &[u8]) -> bool {
    start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff")
}

/// Each with its end.
pub(crate) fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

/// A line's text and its end. A CR alone is text.
pub(crate) fn split_end(line: &[u8]) -> (&[u8], Option<&'static [u8]>) {
    let split = |end: &'static [u8]| Some((line.strip_suffix(end)?, Some(end)));
    split(b"\r\n").or_else(|| split(b"\n")).unwrap_or((line, None))
}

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

pub(crate) fn straightened(character: char) -> char {
    match character {
        '‘' | '’' | '‚' | '‛' => '\'',
        '“' | '”' | '„' | '‟' => '"',
        other => other,
    }
}

/// The characters that a loose match compares. A line end takes in the space before it.
pub(crate) fn loose_characters(bytes: &[u8]) -> impl Iterator<Item = (usize, char)> {
    let mut offset = 0;
    lines(bytes).flat_map(move |line| {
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
pub(crate) fn rewrite(original: &[&[u8]], old: &[&str], new: &[&str], effort: &mut Effort) -> Vec<Line> {
    let mut lines = Vec::new();
    for (tag, from, to) in effort.diff(old, new).iter().map(DiffOp::as_tag_tuple) {
        for (index, line) in new[to.clone()].iter().enumerate() {
            let counterpart = (tag == DiffTag::Equal || from.len() == to.len()).then_some(from.start + index);
            lines.push(match counterpart.and_then(|at| original.get(at).zip(old.get(at))) {
                Some((original, old)) => {
                    let (original, end) = split_end(original);
                    (reword(original, old, line), end)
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

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: 500, rng_seed, failure_persistence: None, ..Default::default() }
}

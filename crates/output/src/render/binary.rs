//! Tells data from text, line by line, so that a message after a dump is not lost with it.

const SAMPLE: usize = 4096;
/// Shorter lines say too little to start a run of data.
const MIN_LINE: usize = 32;
/// Data holds this many printable bytes in a row only by rare chance.
const MIN_TEXT: usize = 5;

/// `in_run` says that the line before was data.
pub(super) fn is_binary(line: &[u8], in_run: bool) -> bool {
    let sample = &line[..line.len().min(SAMPLE)];
    let strange: usize = sample
        .utf8_chunks()
        .map(|chunk| chunk.invalid().len() + chunk.valid().bytes().filter(is_strange).count())
        .sum();
    if in_run {
        strange * 10 > sample.len() || line.len() < MIN_TEXT
    } else {
        line.len() >= MIN_LINE && strange * 3 > sample.len()
    }
}

/// Where text starts that follows data on the same line.
pub(super) fn trailing_text(line: &[u8]) -> usize {
    let valid = line
        .utf8_chunks()
        .last()
        .filter(|chunk| chunk.invalid().is_empty())
        .map_or("", |chunk| chunk.valid());
    let length = valid.bytes().rev().take_while(|byte| !is_strange(byte)).count();
    if length >= MIN_TEXT { line.len() - length } else { line.len() }
}

fn is_strange(byte: &u8) -> bool {
    matches!(byte, 0..=6 | 0x0e..=0x1a | 0x1c..=0x1f)
}

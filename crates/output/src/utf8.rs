//! Where bytes can be cut without splitting a character.

/// The longest that a character can be.
pub(crate) const MAX_CHAR: u64 = 4;

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// The length of `bytes` without a last character that more bytes could complete.
pub(crate) fn complete_length(bytes: &[u8]) -> usize {
    let last_start = bytes.iter().rposition(|&byte| !is_continuation(byte)).unwrap_or(0);
    match str::from_utf8(&bytes[last_start..]) {
        Err(error) if error.error_len().is_none() => last_start,
        _ => bytes.len(),
    }
}

/// How many bytes at the start are the end of a character that began earlier.
pub(crate) fn partial_start(bytes: &[u8]) -> usize {
    bytes.iter().take(MAX_CHAR as usize - 1).take_while(|&&byte| is_continuation(byte)).count()
}

/// How many of the first bytes make at most `budget` bytes of text.
///
/// An invalid byte grows to a three-byte replacement character.
pub(crate) fn fitting_prefix(bytes: &[u8], mut budget: usize) -> usize {
    let mut length = 0;
    for chunk in bytes.utf8_chunks() {
        let valid = chunk.valid().floor_char_boundary(budget);
        length += valid;
        match (budget - valid).checked_sub(char::REPLACEMENT_CHARACTER.len_utf8()) {
            Some(left) if valid == chunk.valid().len() => budget = left,
            _ => break,
        }
        length += chunk.invalid().len();
    }
    length
}

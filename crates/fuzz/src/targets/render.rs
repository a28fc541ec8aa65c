//! Any bytes, as the lines that a pipe or a terminal would show.

use stockade_output::render_text;

use crate::input::{numbers, seed};
use crate::logs::{SAMPLES, is_printable, terminal};

pub fn check(input: &[u8]) {
    let ([rows, columns], bytes) = numbers(input);
    let text = render_text(bytes, terminal(rows, columns));
    assert!(is_printable(&text), "{text:?}");
    assert!(text.len() <= (1 << 20) + 32 * bytes.len(), "{} bytes", text.len());
    if let Some(plain) = str::from_utf8(bytes).ok().filter(|plain| rows == 0 && is_printable(plain)) {
        assert_eq!(text, plain);
        // An escape takes it off the fast path, and must change nothing else.
        assert_eq!(render_text(&[bytes, b"\x1b[m"].concat(), None), plain);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    SAMPLES.iter().flat_map(|sample| [seed(&[0, 0], &[sample]), seed(&[4, 12], &[sample])]).collect()
}

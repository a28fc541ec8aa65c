//! Masks a secret that a server sends back. It keeps the length, so the framing around it stays right.
//!
//! What it holds back never depends on how much of a secret the text has. A command that has a server return its
//! guesses would otherwise learn the secret byte by byte, from where the stream is cut or stalls.

use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hyper::body::Bytes;
use memchr::memmem::Finder;

const MASK: u8 = b'*';
/// A shorter one is in any download by chance.
const MIN_MASKED: usize = 8;

/// One stream's.
#[derive(Debug, Clone, Default)]
pub struct EchoMask {
    forms: Arc<[Finder<'static>]>,
    /// How far back a secret can start that has not ended yet.
    reach: usize,
    /// That much of the stream's end, as it came.
    recent: Vec<u8>,
    /// As much of that as has not been passed on, masked so far.
    held: Bytes,
}

impl EchoMask {
    /// Each value is also sought as it shows in a Basic login, and as a URL or JSON would have it.
    pub fn new<'a>(values: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut forms = Vec::new();
        for value in values {
            let in_url = percent_encoding::percent_encode(value, ESCAPED_IN_URL).to_string();
            let in_json = String::from_utf8_lossy(value).replace('\\', r"\\").replace('"', "\\\"");
            forms.extend([value.to_vec(), in_url.into(), in_json.replace('/', r"\/").into(), in_json.into()]);
            // Base64 takes three bytes at a time, so what comes before decides which of these it is.
            let whole_groups = |rest: &[u8]| STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]).into_bytes();
            forms.extend((0..3).filter_map(|skipped| value.get(skipped..)).map(whole_groups));
        }
        forms.retain(|form| form.len() >= MIN_MASKED);
        forms.sort();
        forms.dedup();
        let reach = forms.iter().map(|form| form.len() - 1).max().unwrap_or(0);
        Self {
            forms: forms.iter().map(|form| Finder::new(form).into_owned()).collect(),
            reach,
            ..Self::default()
        }
    }

    fn places<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
        self.forms.iter().flat_map(move |form| {
            // A secret that ends as it begins can overlap another find, and its rest would then show.
            let next = move |&last: &usize| form.find(&text[last + 1..]).map(|at| last + 1 + at);
            std::iter::successors(form.find(text), next).map(|at| at..at + form.needle().len())
        })
    }

    /// For a text that is no part of the stream. `None` if it holds no secret.
    pub fn whole(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.places(text).fold(None, |masked, place| {
            let mut masked = masked.unwrap_or_else(|| text.to_vec());
            masked[place].fill(MASK);
            Some(masked)
        })
    }

    /// Returns what can be passed on now. If more may follow at once, it holds back a word that the chunk ends in.
    pub fn feed(&mut self, chunk: Bytes, may_hold: bool) -> Bytes {
        let (before, passed) = (self.recent.len(), self.recent.len() - self.held.len());
        let seam = [&self.recent[..], &chunk[..chunk.len().min(self.reach)]].concat();
        let within = self.places(&chunk).map(|place| place.start + before..place.end + before);
        let places = Vec::from_iter(self.places(&seam).chain(within));
        let end = if chunk.len() < self.reach { &seam[..] } else { &chunk };
        self.recent = end[end.len().saturating_sub(self.reach)..].into();

        let mut shown = chunk;
        if !(places.is_empty() && self.held.is_empty()) {
            let mut masked = [&self.held[..], &shown].concat();
            for place in places {
                masked[place.start.saturating_sub(passed)..place.end.saturating_sub(passed)].fill(MASK);
            }
            shown = masked.into();
        }
        let word = self.recent.iter().rev().take_while(|byte| may_hold && is_of_word(**byte)).count();
        self.held = shown.split_off(shown.len().saturating_sub(word));
        shown
    }

    /// Gives up waiting. If a secret has begun there, only its rest is masked.
    pub fn release(&mut self) -> Bytes {
        std::mem::take(&mut self.held)
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }
}

/// An event or a message usually ends in some other byte.
fn is_of_word(byte: u8) -> bool {
    byte.is_ascii_graphic() && !br#""'<>[]{}"#.contains(&byte)
}

const ESCAPED_IN_URL: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    const SECRET: &str = "key/0123456789+abcdef";

    fn mask() -> EchoMask {
        EchoMask::new([SECRET.as_bytes()].into_iter())
    }

    #[test]
    fn wherever_the_stream_is_cut_all_of_it_is_masked() {
        let text = format!("key/01 {SECRET} and k{SECRET}{SECRET} key/0123");
        for size in 1..=text.len() {
            let mut mask = mask();
            let mut shown = Vec::from_iter(
                text.as_bytes().chunks(size).flat_map(|chunk| mask.feed(Bytes::copy_from_slice(chunk), true)),
            );
            shown.extend(mask.release());
            assert_eq!(
                String::from_utf8(shown).unwrap(),
                text.replace(SECRET, &"*".repeat(SECRET.len())),
                "{size}"
            );
        }
    }

    #[test]
    fn a_right_guess_at_its_start_is_treated_as_a_wrong_one_is() {
        for length in 1..SECRET.len() {
            let passed = |guess: &str| mask().feed(format!("see {guess}").into(), true);
            assert_eq!(passed(&SECRET[..length]), passed(&"x".repeat(length)));
        }
    }

    #[test]
    fn an_event_is_not_held_up_and_what_follows_a_released_start_is_masked() {
        let mut mask = mask();
        assert_eq!(mask.feed("data: key/01\n\n".into(), true), "data: key/01\n\n");
        assert_eq!(mask.feed("key/01".into(), false), "key/01");
        assert_eq!(mask.feed("23456789+abcdef".into(), false), "*".repeat(15));
    }

    #[test]
    fn its_usual_encodings_are_masked() {
        let logins = ["a:", "ab:", "abc:"].map(|user| STANDARD.encode(format!("{user}{SECRET}")));
        for text in
            logins.iter().map(String::as_str).chain(["key%2F0123456789%2Babcdef", r"key\/0123456789+abcdef"])
        {
            assert!(
                mask().whole(text.as_bytes()).unwrap().iter().filter(|byte| **byte == MASK).count() >= 20,
                "{text}"
            );
        }
        assert_eq!(mask().whole(b"key/0123456789+abcdeX"), None);
    }
}

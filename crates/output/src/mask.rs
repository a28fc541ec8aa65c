//! Replaces secrets in a stream before it is stored, wherever the chunks happen to end.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use memchr::memmem::Finder;

/// This much of what may be a secret's start is let through when a terminal falls silent, so that a
/// prompt or an echo that merely ends the same way is not held back.
const MAX_RELEASED: usize = 3;

/// A line of a secret is masked on its own from this length. Shorter ones, such as `}`, are everywhere.
const MIN_LINE: usize = 16;

/// What stands in for the value of this variable.
pub fn secret_marker(name: &str) -> String {
    format!("[secret:{name}]")
}

/// One way in which a secret can show.
#[derive(Debug)]
struct Form {
    finder: Finder<'static>,
    marker: String,
    /// How much of its start a lull lets through.
    releasable: usize,
}

impl Form {
    fn continues(&self, start: &[u8]) -> bool {
        self.finder.needle().len() > start.len() && self.finder.needle().starts_with(start)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Masker {
    /// Longest first, so that a secret which holds another is masked whole.
    secrets: Arc<[Form]>,
    /// The stream's end, while it could be the start of a secret.
    held: Vec<u8>,
    /// How much of `held` has been passed on already.
    released: usize,
}

impl Masker {
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        Self::with_withheld(secrets, [])
    }

    /// Most jobs never print a `withheld` value, and many print how one starts, such as `postgres://`. So a lull
    /// lets half of one through.
    pub fn with_withheld<'a>(
        secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        withheld: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Self {
        let mut all = Vec::new();
        let withheld = withheld.into_iter().map(|value| (value, true));
        for ((name, value), is_withheld) in secrets.into_iter().map(|value| (value, false)).chain(withheld) {
            // `echo $X` drops the line end that a value read from a file has, and a terminal adds `\r`.
            let value = value.trim_ascii();
            let on_terminal = value.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
            // An unquoted `$X` has each run of white space turned into one space.
            let words = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            let unquoted = words.collect::<Vec<_>>().join(&b' ');
            let mut forms = BTreeSet::from([value, &on_terminal, &unquoted]);
            // A page of a file, a search and `head` each show only some of its lines.
            let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
            forms.extend(lines.filter(|line| line.len() >= MIN_LINE));
            let forms = forms.into_iter().filter(|form| !form.is_empty());
            all.extend(forms.map(|form| Form {
                finder: Finder::new(form).into_owned(),
                marker: secret_marker(name),
                releasable: if is_withheld { form.len() / 2 } else { MAX_RELEASED },
            }));
        }
        all.sort_by_key(|form| Reverse(form.finder.needle().len()));
        Self { secrets: all.into(), ..Self::default() }
    }

    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// Whether a marker stands in this text.
    pub fn marks(&self, bytes: &[u8]) -> bool {
        self.secrets.iter().any(|form| memchr::memmem::find(bytes, form.marker.as_bytes()).is_some())
    }

    pub fn holds_secret(&self, bytes: &[u8]) -> bool {
        self.secrets.iter().any(|form| form.finder.find(bytes).is_some())
    }

    /// Masks a text that is no part of the stream. If it was cut short, so may a secret at its end be.
    pub fn mask(&self, text: &str) -> String {
        let Some(cut) = text.strip_suffix('…') else { return self.mask_whole(text) };
        let mut fresh = Self { secrets: self.secrets.clone(), ..Self::default() };
        String::from_utf8_lossy(&fresh.feed(cut.as_bytes())).into_owned() + "…"
    }

    /// Masks a text that is no part of the stream, and was not cut.
    pub fn mask_whole(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask_bytes(text.as_bytes())).into()
    }

    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        Self { secrets: self.secrets.clone(), held: bytes.into(), released: 0 }.finish()
    }

    /// Returns what can be passed on now.
    pub fn feed<'a>(&mut self, chunk: &'a [u8]) -> Cow<'a, [u8]> {
        if self.held.is_empty() && !self.holds_secret(chunk) && self.unsure_from(chunk, 0).is_none() {
            return chunk.into();
        }
        self.held.extend(chunk);
        self.advance(false).into()
    }

    /// Returns the rest, once the stream has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.advance(true)
    }

    pub fn can_release(&self) -> bool {
        let mut begun = self.secrets.iter().filter(|form| form.continues(&self.held));
        // What is held can have a whole shorter secret in it.
        self.released < self.held.len()
            && begun.all(|form| self.held.len() <= form.releasable)
            && (self.held.len() <= MAX_RELEASED || !self.holds_secret(&self.held))
    }

    /// If the secret does follow, the rest of it is still masked.
    pub fn release(&mut self) -> Vec<u8> {
        if !self.can_release() {
            return Vec::new();
        }
        self.held[std::mem::replace(&mut self.released, self.held.len())..].into()
    }

    /// The first place, at `from` or later, from which the rest could be the start of a secret.
    fn unsure_from(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let longest = self.secrets.first().map_or(0, |form| form.finder.needle().len());
        (from.max(bytes.len().saturating_sub(longest))..bytes.len())
            .find(|&start| self.secrets.iter().any(|form| form.continues(&bytes[start..])))
    }

    fn advance(&mut self, is_over: bool) -> Vec<u8> {
        let bytes = &self.held;
        let unsure_from = |from: usize| self.unsure_from(bytes, from).filter(|_| !is_over);
        let next = |index: usize, from: usize| {
            self.secrets[index].finder.find(&bytes[from..]).map(|at| Reverse((from + at, index)))
        };
        // Where each secret comes next.
        let mut found: BinaryHeap<_> = (0..self.secrets.len()).filter_map(|index| next(index, 0)).collect();

        let (mut out, mut done, mut unsure) = (Vec::with_capacity(bytes.len()), 0, unsure_from(0));
        while let Some(Reverse((start, index))) = found.pop()
            && unsure.is_none_or(|unsure| start < unsure)
        {
            let Form { finder, marker, .. } = &self.secrets[index];
            if start >= done {
                out.extend(&bytes[done.max(self.released).min(start)..start]);
                out.extend(marker.as_bytes());
                done = start + finder.needle().len();
                unsure =
                    unsure.and_then(|unsure| if unsure < done { unsure_from(done) } else { Some(unsure) });
            }
            found.extend(next(index, done));
        }
        let end = unsure.unwrap_or(bytes.len());
        out.extend(&bytes[done.max(self.released).min(end)..end]);
        self.released = self.released.saturating_sub(end);
        self.held.drain(..end);
        out
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn masker() -> Masker {
        Masker::new([("SHORT", &b"abab"[..]), ("LONG", b"ababc\n")])
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn chunks_change_nothing_and_no_secret_gets_through(chunks in prop::collection::vec("(ab|a|b|c|x){0,4}", 0..12)) {
            let mut stream = masker();
            let mut out: Vec<u8> = chunks.iter().flat_map(|chunk| stream.feed(chunk.as_bytes()).into_owned()).collect();
            out.extend(stream.finish());
            let out = String::from_utf8(out).unwrap();
            prop_assert!(!out.contains("abab"), "{}", out);
            prop_assert_eq!(out.replace("[secret:SHORT]", "abab").replace("[secret:LONG]", "ababc"), chunks.concat());
        }
    }

    #[test]
    fn a_secret_of_several_lines_is_masked_on_one() {
        assert_eq!(
            Masker::new([("KEY", &b"first\n  second\n"[..])]).mask("<first second>"),
            "<[secret:KEY]>"
        );
    }

    #[test]
    fn each_long_line_of_a_secret_is_masked_alone() {
        let masker = Masker::new([("KEY", &b"{\r\n  0123456789abcdef\r\n  0123456789\r\n}"[..])]);
        assert_eq!(masker.mask_whole("2:0123456789abcdef\n} 0123456789"), "2:[secret:KEY]\n} 0123456789");
    }

    #[test]
    fn a_secret_is_masked_right_after_one_that_overlaps_it() {
        let masker = Masker::new([("A", &b"xa"[..]), ("B", b"aa")]);
        assert_eq!(masker.mask_whole("xaaa"), "[secret:A][secret:B]");
    }

    #[test]
    fn a_lull_lets_through_half_of_a_withheld_value_and_no_other_secret_within_it() {
        let url = ("URL", &b"postgres://app:decoy@db/app"[..]);
        let released = |secrets: &[(&'static str, &'static [u8])], start: &str| {
            let mut stream = Masker::with_withheld(secrets.iter().copied(), [url]);
            assert!(stream.feed(start.as_bytes()).is_empty());
            stream.release()
        };
        assert_eq!(released(&[], "postgres"), b"postgres");
        assert_eq!(released(&[], "postgres://app:dec"), b"");
        assert_eq!(released(&[("USER", b"gres")], "postgres"), b"");
    }

    #[test]
    fn a_released_start_is_not_repeated_and_the_rest_is_masked() {
        for (rest, expected) in [("abc.", "[secret:LONG]."), ("x", "x")] {
            let mut stream = masker();
            assert_eq!((&*stream.feed(b"> ab"), &*stream.release()), (&b"> "[..], &b"ab"[..]));
            assert_eq!(&*stream.feed(rest.as_bytes()), expected.as_bytes());
        }
    }
}

//! Finding a secret in files without having kept it.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stockade_blobs::Hash;

/// Odd, so that multiplying by it loses nothing. Stored fingerprints depend on it.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
const FORMAT: u32 = 1;
/// How much is searched at a time.
const STRIDE: usize = 64 << 10;

/// Enough to recognise a value, and too little to recover one that cannot be guessed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    version: u32,
    name: String,
    length: usize,
    /// The top bits of its rolling hash, which rule out nearly every place in a file.
    hint: u16,
    salt: u64,
    hash: Hash,
}

impl Fingerprint {
    /// Each has its own salt, so use [`Self::matches`] to learn whether a value is known. An empty one is never found.
    pub fn of(name: &str, value: &[u8]) -> Self {
        let salt = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), name);
        let hint = hint(value.iter().fold(0, |hash, byte| roll(hash, *byte)));
        Self {
            version: FORMAT,
            name: name.into(),
            length: value.len(),
            hint,
            salt,
            hash: salted(salt, value),
        }
    }

    /// One from a newer Stockade may be made otherwise, and would then find nothing.
    pub(crate) fn is_understood(&self) -> bool {
        self.version == FORMAT
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn matches(&self, value: &[u8]) -> bool {
        value.len() == self.length && salted(self.salt, value) == self.hash
    }

    /// `sums` has the rolling hash of each prefix of `text`.
    fn is_in(&self, text: &[u8], sums: &[u64]) -> bool {
        let Some(ends) = sums.get(self.length..).filter(|_| self.length > 0) else { return false };
        let shift = BASE.wrapping_pow(self.length as u32);
        // A long run of one byte must not cost a SHA-256 for each.
        let mut rejected = None;
        sums.iter().zip(ends).enumerate().any(|(start, (before, end))| {
            let hash = end.wrapping_sub(before.wrapping_mul(shift));
            hint(hash) == self.hint
                && rejected.replace(hash) != Some(hash)
                && self.matches(&text[start..start + self.length])
        })
    }
}

fn roll(hash: u64, byte: u8) -> u64 {
    hash.wrapping_add(byte.into()).wrapping_mul(BASE)
}

fn hint(hash: u64) -> u16 {
    (hash >> 48) as u16
}

fn salted(salt: u64, value: &[u8]) -> Hash {
    Hash(Sha256::new().chain_update(salt.to_le_bytes()).chain_update(value).finalize().into())
}

/// Searches texts that come in pieces. Its memory depends only on the longest secret.
pub(crate) struct Scanner<'a> {
    secrets: &'a [Fingerprint],
    /// The end of what came before, in which a secret may have begun.
    text: Vec<u8>,
    sums: Vec<u64>,
}

impl<'a> Scanner<'a> {
    pub fn new(secrets: &'a [Fingerprint]) -> Self {
        Self { secrets, text: Vec::new(), sums: Vec::new() }
    }

    /// Starts a new text. Returns the name of a secret that is in it.
    pub fn start(&mut self, piece: &[u8]) -> Option<&'a str> {
        self.text.clear();
        self.go_on(piece)
    }

    pub fn go_on(&mut self, piece: &[u8]) -> Option<&'a str> {
        let longest = self.secrets.iter().map(|secret| secret.length).max()?;
        piece.chunks(STRIDE).find_map(|piece| {
            self.text.drain(..self.text.len().saturating_sub(longest));
            self.text.extend(piece);
            self.sums.clear();
            self.sums.push(0);
            let mut sum = 0;
            self.sums.extend(self.text.iter().map(|byte| {
                sum = roll(sum, *byte);
                sum
            }));
            self.secrets.iter().find(|secret| secret.is_in(&self.text, &self.sums)).map(Fingerprint::name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_wherever_the_text_is_cut_and_a_near_miss_is_not() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut bytes = |count| Vec::from_iter((0..random.usize(count)).map(|_| random.u8(..3)));
            let (value, other, text) = (bytes(1..9), bytes(30..60), bytes(0..400));
            let secrets = [Fingerprint::of("OTHER", &other), Fingerprint::of("KEY", &value)];
            let mut scanner = Scanner::new(&secrets);
            let found = text.chunks(random.usize(1..50)).find_map(|piece| scanner.go_on(piece));
            assert_eq!(found, text.windows(value.len()).any(|window| window == value).then_some("KEY"));
        }
    }

    #[test]
    fn a_fingerprint_survives_storage_and_does_not_hold_its_value() {
        let json = serde_json::to_string(&Fingerprint::of("KEY", b"hunter2-hunter2")).unwrap();
        assert!(!json.contains("hunter2") && !json.contains(&Hash::of(b"hunter2-hunter2").to_string()));
        let secrets = [serde_json::from_str(&json).unwrap(), Fingerprint::of("EMPTY", b"")];
        let mut scanner = Scanner::new(&secrets);
        assert_eq!(scanner.start(b"a hunter2-hunter2 b"), Some("KEY"));
        assert_eq!([scanner.start(b"hunter2-"), scanner.start(b"hunter2")], [None, None]);
    }
}

//! A bearer credential.

use std::fmt;
use std::sync::Arc;

use subtle::ConstantTimeEq;

#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Below this a token is not worth the name, and is found by chance in other variables.
    pub const SHORTEST: usize = 16;

    pub fn generate() -> std::io::Result<Self> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self(hex::encode(bytes).into()))
    }

    /// `None` if a header could not carry it. Space around it, as a file leaves, is dropped.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a variable's value would give it away.
    pub(super) fn is_revealed_by(&self, value: &str) -> bool {
        value.trim() == &*self.0 || self.0.len() >= Self::SHORTEST && value.contains(&*self.0)
    }
}

/// In a time that does not tell how much of it was right.
impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}

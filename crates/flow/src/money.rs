//! Prices, token counts, and sums that do not drift.

use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

/// In millionths of a millionth of a dollar, so that a token's price is a whole number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usd(pub u64);

impl Usd {
    pub const ZERO: Self = Self(0);

    pub fn of(dollars: f64) -> Self {
        Self((dollars * 1e12).round() as u64)
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e12
    }

    pub fn split(self, ways: usize) -> Self {
        Self(self.0 / ways.max(1) as u64)
    }

    fn for_tokens(tokens: u64, per_million: f64) -> Self {
        Self(tokens.saturating_mul((per_million * 1e6).round() as u64))
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Stops at zero.
impl Sub for Usd {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// Of input that no cache is involved in.
    pub input: f64,
    /// Of output, reasoning included.
    pub output: f64,
    /// By default that of input.
    pub cache_read: Option<f64>,
    /// By default a quarter above that of input.
    pub cache_write: Option<f64>,
}

impl Default for Price {
    /// High enough that an unknown model is not underestimated.
    fn default() -> Self {
        Self::new(15.0, 75.0)
    }
}

impl Price {
    /// With the default prices for the cache.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: None, cache_write: None }
    }

    /// In the order of [`Usage::counts`].
    pub(crate) fn rates(&self) -> [f64; 4] {
        let (read, write) =
            (self.cache_read.unwrap_or(self.input), self.cache_write.unwrap_or(self.input * 1.25));
        [self.input, read, write, self.output]
    }

    pub(crate) fn of(&self, usage: Usage) -> Usd {
        usage
            .counts()
            .into_iter()
            .zip(self.rates())
            .fold(Usd::ZERO, |sum, (tokens, rate)| sum + Usd::for_tokens(tokens, rate))
    }

    /// The most that this much input can cost, however the cache treats it.
    pub(crate) fn worst_input(&self, tokens: u64) -> Usd {
        Usd::for_tokens(tokens, self.rates()[..3].iter().copied().fold(0.0, f64::max))
    }

    pub(crate) fn of_output(&self, tokens: u64) -> Usd {
        Usd::for_tokens(tokens, self.output)
    }

    pub(crate) fn output_within(&self, money: Usd) -> u64 {
        money.0.checked_div(self.of_output(1).0).unwrap_or(u64::MAX)
    }
}

/// Tokens, as the server reported them. None is counted twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    /// Input that came from the cache.
    pub cache_read_tokens: u64,
    /// Input that went into the cache.
    pub cache_write_tokens: u64,
}

impl Usage {
    fn counts(self) -> [u64; 4] {
        [self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens]
    }

    pub(crate) fn total(self) -> u64 {
        self.counts().into_iter().fold(0, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let (own, other) = (self.counts(), other.counts());
        [self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens] =
            std::array::from_fn(|kind| own[kind].saturating_add(other[kind]));
    }
}

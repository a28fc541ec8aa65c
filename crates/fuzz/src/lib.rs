//! Fuzz targets for the code that reads what a model, a command or another process wrote.
//!
//! `cargo test` runs each on its seeds and on fixed mutations of them. `scripts/fuzz` runs them under libFuzzer.

mod input;
mod logs;
mod targets;
#[cfg(test)]
mod tests;

pub use targets::TARGETS;

pub struct Target {
    pub name: &'static str,
    /// Panics if an invariant does not hold for this input.
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

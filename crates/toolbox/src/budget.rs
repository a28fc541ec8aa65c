//! How much a result may hold.

const BYTES_PER_TOKEN: u64 = 4;
const DEFAULT_TOKENS: u64 = 2048;
const MAX_TOKENS: u64 = 16_384;
pub(crate) const MAX_BUDGET: usize = (MAX_TOKENS * BYTES_PER_TOKEN) as usize;

/// In bytes.
pub(crate) fn budget(tokens: Option<u64>, notes: &mut Vec<String>) -> usize {
    (clamp("max_output_tokens", tokens.unwrap_or(DEFAULT_TOKENS), MAX_TOKENS, notes) * BYTES_PER_TOKEN)
        as usize
}

pub(crate) fn clamp(name: &str, asked: u64, most: u64, notes: &mut Vec<String>) -> u64 {
    if asked > most {
        notes.push(format!("{name} was clamped from {asked} to {most}."));
    }
    asked.min(most)
}

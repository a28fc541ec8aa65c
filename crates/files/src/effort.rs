//! Bounds the parts of one call whose cost can grow faster than its input.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp};

/// What one edit or patch may still spend, over all its files and hunks.
#[derive(Debug)]
pub(crate) struct Effort {
    diff_time: Duration,
    search_bytes: usize,
}

/// The call has searched all the bytes that it may.
#[derive(Debug)]
pub(crate) struct Exhausted;

impl Effort {
    pub fn new() -> Self {
        Self::searching(1 << 30)
    }

    pub fn searching(search_bytes: usize) -> Self {
        Self { diff_time: Duration::from_millis(500), search_bytes }
    }

    pub fn searched(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.search_bytes = self.search_bytes.checked_sub(bytes).ok_or(Exhausted)?;
        Ok(())
    }

    /// Once the time is used up the diff is still right, but no longer the shortest.
    pub fn diff(&mut self, old: &[&str], new: &[&str]) -> Vec<DiffOp> {
        // Context must keep its bytes however late it is.
        if old == new {
            return vec![DiffOp::Equal { old_index: 0, new_index: 0, len: old.len() }];
        }
        let start = Instant::now();
        let diff =
            similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(start + self.diff_time));
        self.diff_time = self.diff_time.saturating_sub(start.elapsed());
        diff
    }
}

//! Tells whether a file or a folder has changed, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A file's times move in steps of a few milliseconds.
const CLOCK_STEP: Duration = Duration::from_millis(25);

/// The default one is of something that does not exist.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// An inode's number alone is soon used again.
    pub identity: (u64, Option<SystemTime>),
    pub modified: Option<SystemTime>,
    length: u64,
    /// It is so new that another change could leave the same time.
    is_fresh: bool,
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let Ok(found) = path.symlink_metadata() else { return Self::default() };
        let modified = found.modified().ok();
        let is_fresh =
            modified.is_some_and(|time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()) < CLOCK_STEP);
        Self { identity: (found.ino(), found.created().ok()), modified, length: found.len(), is_fresh }
    }

    pub fn exists(&self) -> bool {
        *self != Self::default()
    }

    /// Whether what was read under the `earlier` stamp still holds.
    pub(super) fn confirms(&self, earlier: &Self) -> bool {
        self == earlier && !earlier.is_fresh
    }
}

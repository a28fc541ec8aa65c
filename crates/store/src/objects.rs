//! Plain objects beside the index, for flows that run on many machines. Nothing lists them, so no writer waits for another.
//!
//! They lie in one folder for each month, a **generation**, and a run keeps to the one that it began in. So a whole
//! generation can be removed without asking who needs what.

use std::io::{self, Read};
use std::time::SystemTime;

use stockade_blobs::Hash;

/// In a generation: an object for each run whose results have not been collected.
pub const OPEN_RUNS: &str = "open";

/// Keys are paths with `/`, and start with a generation.
pub trait Objects: Send + Sync {
    fn has(&self, key: &str) -> io::Result<bool>;

    /// It appears only if `content` has that hash and size.
    fn put(&self, key: &str, content: &mut dyn Read, expected: (Hash, u64)) -> io::Result<()>;

    fn open(&self, key: &str, size: u64) -> Box<dyn Read + '_>;

    /// The names in a folder.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    fn remove(&self, key: &str) -> io::Result<()>;
}

/// Such as `2026-03`.
pub fn generation_at(time: SystemTime) -> String {
    format!("{:.7}", humantime::format_rfc3339_seconds(time).to_string())
}

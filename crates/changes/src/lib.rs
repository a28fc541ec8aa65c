//! What changed in a workspace, and taking it back.
//!
//! A [`Snapshot`] follows the workspace and yields [`Entry`]s: a path, with what it was and what it became.
//! They are stored as a [`Change`], whose contents are blobs. A [`Transaction`] applies entries wholly or not
//! at all, for the file tools and for undo alike.
//!
//! This crate is internal to `stockade` and has no stable API.

mod diff;
pub mod disk;
mod entry;
mod ignores;
mod node;
mod only_copies;
mod raw_path;
mod record;
mod snapshot;
mod summary;
mod transaction;
mod undo;

pub use diff::{DiffOptions, hunks, write_diff};
pub use entry::Entry;
pub use ignores::Ignores;
pub use node::{Content, Gap, Kind, Node};
pub use only_copies::{file_clock, spare_only_copies};
pub use record::{Change, Header};
pub use snapshot::{Bounds, Findings, Scanned, Snapshot};
pub use summary::{ChangeCounts, Changes, describe_gaps};
pub use transaction::{Failure, Step, Transaction, is_draft};
pub use undo::reverse;

/// Larger files are noticed, and not copied.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

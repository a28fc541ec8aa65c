//! What changed in a workspace, and taking it back.
//!
//! A [`Snapshot`] follows the workspace and yields [`Entry`]s: a path, with what it was and what it became.
//! They are stored as a [`Change`], whose contents are blobs, and a run of changes adds up to a [`Span`].
//! A [`Transaction`] applies entries wholly or not at all, for the file tools and for undo alike.
//!
//! This crate is internal to `stockade` and has no stable API.

mod compare;
mod diff;
mod entry;
mod gap;
mod git;
mod ignores;
mod node;
pub mod raw_path;
mod record;
mod snapshot;
mod span;
mod summary;
mod transaction;
mod undo;

pub use compare::{Differences, compare};
pub use diff::{DiffOptions, find_renames, hunks, write_diff};
pub use entry::Entry;
pub use gap::{Gap, describe_gaps};
pub use git::{Head, git_folder, gitlinks, is_tracked};
pub use ignores::Ignores;
pub use node::{Content, Kind, Node};
pub use record::{Change, Header, Origin};
pub use snapshot::{Bounds, Findings, LeftOut, Scanned, Snapshot};
pub use span::{Net, Span};
pub use summary::{ChangeCounts, Changes, summarize};
pub use transaction::{Obstacle, Step, Transaction, TransactionOutcome, is_draft, sync_files, sync_together};
pub use undo::{Conflict, Reversal, reverse};

/// Larger files are noticed, and not copied.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

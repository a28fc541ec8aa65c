//! Files by name, over immutable blobs in a folder or an S3 bucket.
//!
//! A tenant has one index of records, which is only ever replaced whole and only if nobody else has replaced
//! it. A blob is in place before the index names it, so a kill at any moment leaves the old file or the new.
//!
//! This crate is internal to `stockade` and has no stable API, apart from what that re-exports.

mod access;
mod driver;
mod index;
mod links;
mod location;
mod objects;
mod path;
mod progress;
mod site;
mod storage;
mod store;
mod upload;

pub use index::{Maker, StoredFile};
pub use links::{Expected, Link};
pub use objects::{OPEN_RUNS, Objects, generation_at};
pub use progress::Transfer;
pub use site::{Access, Site};
pub use storage::{Problem, Synced};
pub use store::Store;

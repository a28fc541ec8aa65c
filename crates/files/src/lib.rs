//! Reads, searches and drafts changes to files, in process and as a command of the session would see them.
//!
//! Nothing here writes to the workspace: a [`WriteDraft`] ends as the steps of a transaction.
//!
//! This crate is internal to `stockade` and has no stable API.

mod draft;
mod edit;
mod effort;
mod encoding;
mod form;
mod nearest;
pub mod parsers;
mod patch;
mod picture;
mod read;
mod search;
mod text;
mod view;

pub use draft::WriteDraft;
pub use edit::edit;
pub use encoding::{Label, TextFile};
pub use patch::Patch;
pub use picture::Image;
pub use read::{Page, Reading, read};
pub use search::{Query, search};
pub use text::shared_ends;
pub use view::View;

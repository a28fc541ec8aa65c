//! Forks: making them, merging their work, and clearing them away.
//!
//! A fork is an overlay. Its upper layer has its own changes, and the `layers` below are copies of its parent's files
//! that never change. So those are also the starting point that a `merge` compares with. This crate reads and writes
//! layers, and mounts nothing. The `roots` of image sessions are made of layers in the same way.
//!
//! This crate is internal to `stockade` and has no stable API.

mod create;
mod layers;
mod line;
mod merge;
pub mod parsers;
mod removal;
mod roots;
mod stored;

pub use create::{Created, Parent, check_names, create};
pub use layers::{Copied, LayerStore, OnProgress};
pub use line::depth;
pub use merge::{
    Branch, Delivery, Destination, ForkNames, Merge, MergeConflict, Work, doubt_merges, merge_file,
    unmerged_work,
};
pub use removal::{collect_garbage, remove_session};
pub use roots::{
    RootsHold, create_without_workspace, give_back_strays, remove_root, remove_unused_roots,
    serve_chore_if_asked,
};

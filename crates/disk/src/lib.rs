//! Reaching files by paths that hold no link, so that planting one leads nowhere.
//!
//! A fork's files are not at their paths on the host. [`Overlays`] finds them in their layers, which is enough to read
//! them. A write has to go through the kernel's overlay, and [`Mounted`] has the way there.
//!
//! This crate is internal to `stockade` and has no stable API.

mod calls;
mod mounted;
mod overlays;
mod removal;
pub mod stack;

pub use calls::*;
pub use mounted::Mounted;
pub use overlays::{Overlays, Placement};
pub use removal::{make_readable, remove_tree, space_of};
pub use stack::{Item, Stack};

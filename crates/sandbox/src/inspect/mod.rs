//! What the kernel shows of a running job.

mod blocked;
mod ports;
pub(crate) mod tree;

pub use blocked::{BRIEF, Reading, is_reading};
pub use ports::listeners;
pub use tree::Process;

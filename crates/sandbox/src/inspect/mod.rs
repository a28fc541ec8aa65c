//! What the kernel shows of a running job.

mod blocked;
mod ports;
mod sockets;
pub(crate) mod tree;

pub use blocked::{BRIEF, Reading, is_reading};
pub use ports::listeners;
pub use sockets::{Descriptor, find_connection};
pub use tree::Process;

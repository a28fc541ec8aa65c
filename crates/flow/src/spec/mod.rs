//! What a flow is, and reading and checking one.

mod check;
mod file;
mod flow;
pub(crate) mod template;
pub(crate) mod variables;
mod verify;

use check::faults;
pub use check::{Placement, check};
pub use file::{Fault, read_flow, read_schema};
pub(crate) use flow::AGENTS;
pub use flow::{Api, Flow, McpServer, Model, Output, Step};
pub(crate) use verify::{Script, Verify};

//! What the sandbox API does beyond the tools. It is for programs, so output and files come whole and raw.

mod builtins;
mod input;
mod jobs;

pub use builtins::{Files, connect};
pub use input::{resize, send_input};
pub use jobs::{follow_job, start_job};

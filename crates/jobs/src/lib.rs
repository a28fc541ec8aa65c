//! Jobs that outlive whoever started them.
//!
//! A caller asks its session's keeper for a supervisor, which records the job, runs it and keeps its
//! output. From then on any process can follow the job through the state folder and the
//! supervisor's socket.
//!
//! This crate is internal to `stockade` and has no stable API.

mod client;
pub mod keeper;
pub mod probe;
mod protocol;
mod supervisor;

pub use client::{BorrowedFiles, Interrupt, Job, Launcher, Passthrough, Wake};
pub use protocol::{Delivery, NotLaunched, TerminalState};
// For the fuzzer.
#[doc(hidden)]
pub use protocol::{Control, Hello, Launch, Update};

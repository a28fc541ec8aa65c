//! Runs one command behind the kernel's walls, and ends everything that it started.
//!
//! A [`Sandbox`] is built before its command is known: an init process raises the walls and forks
//! the process that will become the command. All of Stockade's `unsafe` code is in [`sys`].
//!
//! This crate is internal to `stockade` and has no stable API.

mod command;
mod error;
mod handle;
mod init;
mod layout;
mod session;
#[allow(unsafe_code)]
pub mod sys;
pub mod tree;
mod walls;

pub use command::{Command, ExecError, Inherited};
pub use error::SetupError;
pub use handle::{Event, Exit, Sandbox};
pub use layout::{Layout, Snapshot};
pub use session::SessionNamespaces;
pub use walls::Confinement;

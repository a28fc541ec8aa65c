//! The caller's side: launching jobs and following them.

mod fork;
mod interrupt;
mod job;
mod launcher;
mod sharing;

pub use fork::BorrowedFork;
pub use interrupt::Interrupt;
pub use job::{Job, Wake};
pub use launcher::{Launcher, Passthrough};

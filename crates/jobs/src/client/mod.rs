//! The caller's side: launching jobs and following them.

mod borrowed;
mod interrupt;
mod job;
mod launcher;
mod sharing;

pub use borrowed::BorrowedFiles;
pub use interrupt::Interrupt;
pub use job::{Job, Wake};
pub use launcher::{Launcher, Passthrough};

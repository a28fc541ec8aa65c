//! Git's configuration as text: reading it, editing it, and which of its keys are harmless. It does no I/O.
//!
//! This crate is internal to `stockade` and has no stable API.

mod config;
mod harmless;
mod logins;

pub use config::{BadConfig, Change, Key, Settings, Values, edit, read_past_errors};
pub use harmless::{Vetting, is_destination, is_preference};
pub use logins::without_logins;

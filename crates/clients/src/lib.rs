//! The agent clients that Stockade knows, and their settings.
//!
//! A profile says what one client's settings must hold. [`connect`] brings them there and keeps a ledger
//! of its edits, [`disconnect`] plays the ledger backwards, and [`inspect`] compares without editing.
//! A [`Wrapping`] is what a client needs in order to run inside the sandbox.
//!
//! This crate is internal to `stockade` and has no stable API.

mod client;
mod connect;
mod disconnect;
mod document;
mod error;
mod files;
mod inspect;
mod ledger;
pub mod parsers;
mod profile;
mod project;
mod report;
mod terminal;
mod wrapping;

pub use client::Client;
pub use connect::connect;
pub use disconnect::disconnect;
pub use error::Error;
pub use inspect::{Connection, inspect};
pub use project::{connected, project_programs, project_settings};
pub use report::Report;
pub use terminal::Terminal;
pub use wrapping::{Key, Route, Wrapping};

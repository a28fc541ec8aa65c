//! What a session sees: the configuration in force, and the files that a confined command may read and change.
//!
//! Both follow from a caller's [`Inputs`] and the host's files. [`load_config`] and [`draw`] work them out afresh. A
//! [`Cache`] keeps them until the kernel reports a change to something that they were worked out from.
//!
//! This crate is internal to `stockade` and has no stable API.

mod cache;
mod config;
mod host;
mod inputs;
mod layout;
pub mod parsers;
mod policy;
mod refusals;

pub use cache::{Answer, Cache, Query, View, unique_stamp};
pub use config::{Settings, load_config, read_config_file};
pub use inputs::{CONFIG_FILE, Inputs, PROJECT_MARKERS, Sources, Workspace};
pub use layout::{check_exists, draw, relevant_variables};
pub use policy::FilePolicy;
pub use refusals::{beyond_landlock, misconfigured, no_session};
pub use stockade_journal::DEFAULT_SESSION;

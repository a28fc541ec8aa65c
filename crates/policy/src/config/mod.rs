//! The settings in force, and the files that they come from.

mod file;
mod layers;
mod narrowing;
mod saved;
mod settings;
mod units;

pub use file::ConfigFile;
pub use layers::image_named_in;
pub use narrowing::Narrowing;
pub use settings::{
    Approvals, BackendChoice, Config, Environment, Limits, OnOutputLimit, Pipefail, Reads, StoreConfig,
};

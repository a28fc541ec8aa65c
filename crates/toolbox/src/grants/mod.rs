//! Permissions that a person saves, so that nobody is asked for them again. No tool leads here.

mod denied;
mod listing;
mod registries;
mod saving;

pub use denied::{JobDenial, denial_of, latest_denial};
pub use listing::{SavedGrant, saved_grants};
pub(crate) use saving::Saving;
pub use saving::{forget_grants, save_grants};

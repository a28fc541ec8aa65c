//! What a person is asked, and what they have allowed.

mod json;
pub(crate) mod pending;
pub(crate) mod question;
pub mod saved_grants;
pub mod saved_rules;
pub mod trust;

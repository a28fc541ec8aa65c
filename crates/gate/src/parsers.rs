//! What reads outside input, for the fuzzer.

pub use crate::inspection::Credentials;
pub use crate::no_proxy::covers;
pub use crate::proxy::{authorization_for, readdress, status_of};

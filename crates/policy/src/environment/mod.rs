//! The variables that a command starts with.

mod credentials;
mod gate;
mod image;
mod steady;
mod variables;
mod withheld;

pub use gate::{AUTHORITY_VARIABLES, CREDENTIAL_HEADERS, GateSecret, OVERRIDING_AUTHORITY_VARIABLES};
pub use image::ImageVariables;
pub(crate) use steady::bound_variables;
pub use steady::steady;
pub use variables::secrets;
pub(crate) use variables::{base, complete};
pub use withheld::{Credentials, Withheld};

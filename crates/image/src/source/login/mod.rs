//! What a registry asks for, and what the user has to answer with. Nothing here does any I/O.

mod challenge;
mod docker_config;

pub use challenge::Challenge;
pub use docker_config::{Login, Saved, saved_login};

//! What reads outside input, for the fuzzer.

use std::path::Path;

use stockade_api::Refusal;
use stockade_disk::Stack;

pub use crate::source::login::{Challenge, Login, Saved, saved_login};

/// Unpacks a plain tar in this process, as if there were only root.
pub fn unpack(tar: &[u8], into: &Path, below: Stack) -> Result<(), Refusal> {
    let unpacked = crate::layer::unpack(tar, into, below);
    unpacked.map(drop).map_err(|error| error.refusal("The layer was not unpacked"))
}

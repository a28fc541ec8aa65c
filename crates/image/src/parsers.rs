//! What reads outside input, for the fuzzer.

use std::path::{Path, PathBuf};

use stockade_api::Refusal;
use stockade_disk::Stack;

use crate::oci;
pub use crate::source::login::{Challenge, Login, Saved, saved_login};

/// Unpacks a plain tar in this process, as if there were only root.
pub fn unpack(tar: &[u8], into: &Path, below: Stack) -> Result<(), Refusal> {
    let unpacked = crate::layer::unpack(tar, into, below);
    unpacked.map(drop).map_err(|error| error.refusal("The layer was not unpacked"))
}

/// `None` unless it is one image's manifest. Otherwise that, as Stockade would write it.
pub fn rewrite_manifest(json: &[u8]) -> Option<Vec<u8>> {
    let _ = oci::parse::<oci::Config>("its configuration", json);
    match oci::Document::parse(json).ok()? {
        oci::Document::Manifest(manifest) => Some(manifest.to_json()),
        oci::Document::Index(_) => None,
    }
}

/// The path of each entry of a tar. It writes nothing.
pub fn tar_paths(tar: &[u8]) -> Option<Vec<PathBuf>> {
    let mut reader = crate::layer::tar::Reader::new(tar);
    std::iter::from_fn(|| reader.next().transpose()).map(|entry| Some(entry.ok()?.path)).collect()
}

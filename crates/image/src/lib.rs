//! OCI images: getting them, keeping them, unpacking them for an overlay, and making new ones from sessions.
//!
//! A **blob** is a file of an image as it was sent, named by its digest. A **layer** is a blob of changes to files,
//! and also the folder that it is unpacked into. A **draft** is the folder of one piece of work that is under way.
//!
//! This crate is internal to `stockade` and has no stable API.

mod chores;
mod commit;
mod error;
mod export;
mod images;
mod layer;
mod limits;
mod oci;
pub mod parsers;
mod pattern;
mod progress;
mod pull;
mod reference;
mod secrets;
mod source;
mod store;

pub use chores::serve_chore_if_asked;
pub use commit::Commit;
pub use images::Images;
pub use layer::OWNER;
pub use limits::MAX_LAYERS;
pub use pattern::ImagePattern;
pub use progress::OnProgress;
pub use reference::Reference;
pub use secrets::Fingerprint;
pub use store::Hold;

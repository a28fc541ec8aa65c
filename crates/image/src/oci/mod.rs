//! The documents that describe an image, in OCI's format and in Docker's, which differs only in its media types.

mod digest;
mod documents;
pub(crate) mod media;
mod platform;

pub(crate) use digest::Digest;
pub(crate) use documents::{Config, Descriptor, Document, Index, Manifest, REF_NAME, parse};
pub(crate) use platform::Platform;

//! What pulling, listing, committing, exporting and removing OCI images return.

use serde::{Deserialize, Serialize};

/// An image that is stored under a name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageSummary {
    /// Its name in full, as `--image` takes it.
    pub reference: String,
    /// The digest of its configuration, as in `sha256:…`.
    pub id: String,
    /// How many layers it has.
    pub layers: u64,
    /// The size of its layers, as they came and unpacked. Other images may share some of it.
    pub bytes: u64,
    /// When it was last pulled or committed, in RFC 3339.
    pub time: String,
    /// Whether it was committed here, and so cannot be pulled again.
    pub committed: bool,
    /// The sessions, of any workspace, whose root it is.
    pub sessions: Vec<ImageSession>,
}

/// A session that uses an image.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageSession {
    /// What `--session` takes.
    pub name: String,
    /// Its workspace's path. `None` if that cannot be read.
    pub workspace: Option<String>,
}

/// The stored images.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageList {
    /// In the order of their references.
    pub images: Vec<ImageSummary>,
}

/// What removing an image did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageRemoval {
    /// The names that are gone.
    pub removed: Vec<String>,
    /// The disk space that this freed.
    pub bytes: u64,
    /// The sessions that still use the image. Its files stay until they are dropped.
    pub sessions: Vec<ImageSession>,
}

/// An image that was written as an OCI layout.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageExport {
    /// Its name in the store.
    pub reference: String,
    /// The digest of its configuration.
    pub id: String,
    /// The copy, as `oci:DIR:latest`, which Podman, skopeo and `--image` take.
    pub layout: String,
    /// The size of its blobs.
    pub bytes: u64,
}

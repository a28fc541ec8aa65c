//! The store's own files. Each is `[1, record]` in JSON.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stockade_journal::found;

use crate::error::{Error, Result};
use crate::layer::Size;
use crate::oci::{Descriptor, Digest};
use crate::source::Stamp;

const FORMAT: u32 = 1;

/// Which image a reference stands for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Naming {
    pub reference: String,
    pub manifest: Digest,
    pub origin: Origin,
    /// When it was stored, in RFC 3339.
    pub time: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Registry,
    /// With no stamp, the file was too new for a change to show.
    File(Option<Stamp>),
    Commit,
}

impl Naming {
    pub fn new(reference: String, image: &Image, origin: Origin) -> Self {
        let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        Self { reference, manifest: image.manifest.digest, origin, time }
    }
}

/// All that is needed of an image's manifest and configuration, so that a new session reads neither.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Image {
    pub manifest: Descriptor,
    pub config: Descriptor,
    /// The lowest first.
    pub layers: Vec<Layer>,
    pub environment: Vec<String>,
    pub working_folder: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub blob: Descriptor,
    pub diff_id: Digest,
}

impl Image {
    pub fn id(&self) -> String {
        self.config.digest.to_string()
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.layers.iter().map(|layer| &layer.blob).chain([&self.config, &self.manifest])
    }

    /// Each layer's **chain id**, which stands for it together with all below it. The lowest comes first.
    pub fn chains(&self) -> Vec<Digest> {
        let link = |below: &mut Option<Digest>, Layer { diff_id, .. }: &Layer| {
            *below =
                Some(below.map_or(*diff_id, |below| Digest::of(format!("{below} {diff_id}").as_bytes())));
            *below
        };
        self.layers.iter().scan(None, link).collect()
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Unpacked {
    /// The one that it came from, which is thus known to hold this layer.
    pub blob: Digest,
    pub size: Size,
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let unusable = |cause: &str| Error::State(format!("{}: {cause}", path.display()));
    let json = found(fs::read(path)).map_err(|error| unusable(&error.to_string()))?;
    let parse = |json: Vec<u8>| match serde_json::from_slice(&json) {
        Ok((FORMAT, record)) => Ok(record),
        _ => Err(unusable("it is corrupt, or from a newer Stockade")),
    };
    json.map(parse).transpose()
}

/// Only into a draft, since it is not atomic.
pub(crate) fn write(path: &Path, record: &impl Serialize) -> io::Result<()> {
    fs::write(path, serde_json::to_vec(&(FORMAT, record))?)
}

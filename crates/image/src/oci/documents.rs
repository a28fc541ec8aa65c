//! Only the fields that are used. A document is stored as it came, so the rest are not lost.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Digest, Platform, media};
use crate::error::{Error, Result, quoted};

/// The annotation that is a tag in a layout.
pub(crate) const REF_NAME: &str = "org.opencontainers.image.ref.name";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, skip_serializing)]
    pub platform: Option<Platform>,
    #[serde(default, skip_serializing)]
    pub annotations: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    pub fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        Self { media_type: media_type.into(), digest, size, platform: None, annotations: None }
    }

    pub fn of(media_type: &str, content: &[u8]) -> Self {
        Self::new(media_type, Digest::of(content), content.len() as u64)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(name).map(|value| &**value)
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Index {
    pub manifests: Option<Vec<Descriptor>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub(crate) struct Manifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

impl Manifest {
    pub fn to_json(&self) -> Vec<u8> {
        let Self { config, layers } = self;
        json!({"schemaVersion": 2, "mediaType": media::MANIFEST, "config": config, "layers": layers})
            .to_string()
            .into()
    }
}

#[derive(Debug)]
pub(crate) enum Document {
    Index(Vec<Descriptor>),
    Manifest(Manifest),
}

impl Document {
    /// Its fields say which it is, since they are under its digest and a `Content-Type` is not.
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Either {
            schema_version: u32,
            manifests: Option<Vec<Descriptor>>,
            config: Option<Descriptor>,
            layers: Option<Vec<Descriptor>>,
        }
        match parse("the manifest", json)? {
            Either { schema_version: 2, manifests: Some(manifests), config: None, layers: None } => {
                Ok(Self::Index(manifests))
            }
            Either { schema_version: 2, manifests: None, config: Some(config), layers } => {
                Ok(Self::Manifest(Manifest { config, layers: layers.unwrap_or_default() }))
            }
            Either { schema_version: 2, .. } => {
                Err(Error::Corrupt("the manifest is not either an index or one image".into()))
            }
            Either { schema_version, .. } => Err(Error::Unsupported(format!(
                "its manifest has schema version {schema_version}, and only 2 is read. `skopeo copy --format oci` \
                 converts it"
            ))),
        }
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Config {
    pub os: Option<String>,
    pub architecture: Option<String>,
    pub config: Option<Settings>,
    pub rootfs: RootFs,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Settings {
    pub env: Option<Vec<String>>,
    pub working_dir: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct RootFs {
    /// The digest of each layer's tar, uncompressed.
    #[serde(default)]
    pub diff_ids: Vec<Digest>,
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Error::Corrupt(format!("{what} cannot be read ({})", quoted(error.to_string()))))
}

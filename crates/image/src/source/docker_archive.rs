//! What `docker save` writes. It has no manifest of OCI's kind, so one is made up.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use stockade_api::name_some;
use stockade_blobs::Hash;

use super::files::Files;
use super::{Intake, Source};
use crate::error::{Error, Result};
use crate::layer::Compression;
use crate::limits::MAX_LAYERS;
use crate::oci::{self, Config, Descriptor, Digest, Manifest, media};
use crate::reference::Reference;

const LIST_FILE: &str = "manifest.json";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

pub(super) struct DockerArchive {
    files: Files,
    manifest: Manifest,
    names: HashMap<Digest, String>,
}

impl DockerArchive {
    pub fn open(files: Files, tag: Option<&str>) -> Result<Self> {
        let saved = choose(oci::parse(LIST_FILE, &files.read(LIST_FILE)?)?, tag)?;
        let json = files.read(&saved.config)?;
        let config = Descriptor::of(media::CONFIG, &json);
        if digest_in(&saved.config).is_some_and(|named| named != config.digest) {
            return Err(Error::Corrupt("its configuration does not have the digest in its name".into()));
        }
        let diff_ids = oci::parse::<Config>("its configuration", &json)?.rootfs.diff_ids;
        let (listed, known) = (saved.layers.len(), diff_ids.len());
        if listed > MAX_LAYERS {
            return Err(Error::TooLarge(format!("it has {listed} layers, more than {MAX_LAYERS}")));
        }
        if listed != known {
            return Err(Error::Corrupt(format!("it has {listed} layers, and its configuration {known}")));
        }
        let layers = saved.layers.iter().zip(diff_ids).map(|(name, diff_id)| describe(&files, name, diff_id));
        let layers = layers.collect::<Result<Vec<_>>>()?;
        let mut names: HashMap<_, _> = layers.iter().map(|layer| layer.digest).zip(saved.layers).collect();
        names.insert(config.digest, saved.config);
        Ok(Self { files, manifest: Manifest { config, layers }, names })
    }
}

fn choose(mut all: Vec<Saved>, tag: Option<&str>) -> Result<Saved> {
    let tags = name_some(&Vec::from_iter(all.iter().flat_map(|saved| saved.repo_tags.iter().flatten())));
    if let Some(tag) = tag {
        let parse = |text: &str| text.parse::<Reference>().ok();
        let is_wanted = |its: &String| parse(its).is_some_and(|its| Some(its) == parse(tag));
        all.retain(|saved| saved.repo_tags.iter().flatten().any(is_wanted));
    }
    match all.pop() {
        Some(only) if all.is_empty() => Ok(only),
        Some(_) => {
            Err(Error::Invalid(format!("the archive has several images. Add :NAME:TAG, one of {tags}")))
        }
        None => Err(Error::NotFound(format!("the archive has no such image. Its names are: {tags}"))),
    }
}

fn describe(files: &Files, name: &str, diff_id: Digest) -> Result<Descriptor> {
    let (content, mut start) = (files.open(name)?, Vec::new());
    let size = content.remaining;
    content.take(4).read_to_end(&mut start)?;
    let compression = Compression::of(&start);
    let digest = match (compression, digest_in(name)) {
        (Compression::None, _) => diff_id,
        // An older archive names its layers otherwise, and some tools name them by their diff id.
        (_, Some(named)) if name.starts_with("blobs/") => named,
        _ => Digest(Hash::of_reader(files.open(name)?)?.0),
    };
    Ok(Descriptor::new(compression.media_type(), digest, size))
}

fn digest_in(name: &str) -> Option<Digest> {
    let stem = Path::new(name).file_stem()?.to_str()?;
    stem.strip_prefix("sha256:").unwrap_or(stem).parse().ok().map(Digest)
}

impl Source for DockerArchive {
    fn top(&self) -> Result<Vec<u8>> {
        Ok(self.manifest.to_json())
    }

    fn copy(&self, blob: &Descriptor, intake: &mut Intake) -> Result<()> {
        let name = self.names.get(&blob.digest);
        let name =
            name.ok_or_else(|| Error::Corrupt(format!("the archive does not hold {}", blob.digest)))?;
        intake.take_all(self.files.open(name)?)
    }
}

//! From a source's top document to the one image that runs here, checked against the limits.

use std::path::Path;

use super::{Intake, Source};
use crate::error::{Error, Result, quoted};
use crate::layer::cleaned;
use crate::limits::*;
use crate::oci::{self, Config, Descriptor, Document, Manifest, Platform, media};
use crate::progress::Progress;
use crate::store::{Image, Layer};

/// An image, with the content of its two small blobs.
pub(crate) struct Description {
    pub image: Image,
    pub manifest: Vec<u8>,
    pub config: Vec<u8>,
}

pub(crate) fn describe(source: &dyn Source, progress: &Progress) -> Result<Description> {
    let mut json = source.top()?;
    for _ in 0..=MAX_INDEXES {
        match Document::parse(&json)? {
            Document::Index(entries) => {
                let chosen = Platform::host().choose(entries)?;
                check_bytes("its manifest", chosen.size, MAX_MANIFEST_BYTES)?;
                let chosen = Descriptor::new(media::MANIFEST, chosen.digest, chosen.size);
                json = Intake::read(source, &chosen, progress)?;
            }
            Document::Manifest(manifest) => {
                let in_oci_terms = checked(&manifest)?;
                let config = Intake::read(source, &in_oci_terms.config, progress)?;
                // Tools that read layouts want OCI's media types. The image's id is the same under both.
                let is_oci = types(&manifest).eq(types(&in_oci_terms));
                let json = if is_oci { json } else { in_oci_terms.to_json() };
                return Description::new(in_oci_terms, json, config);
            }
        }
    }
    Err(Error::TooLarge(format!("its indexes are nested more than {MAX_INDEXES} deep")))
}

fn types(manifest: &Manifest) -> impl Iterator<Item = &String> {
    manifest.layers.iter().chain([&manifest.config]).map(|blob| &blob.media_type)
}

/// The same, with OCI's media types.
fn checked(Manifest { config, layers }: &Manifest) -> Result<Manifest> {
    let no_image = |what: &str, blob: &Descriptor| {
        let kind = quoted(&blob.media_type);
        Error::Unsupported(format!("it is not an image that can be run: {what} has the type \"{kind}\""))
    };
    if ![media::CONFIG, media::DOCKER_CONFIG].contains(&&*config.media_type) {
        return Err(no_image("its configuration", config));
    }
    check_bytes("its configuration", config.size, MAX_CONFIG_BYTES)?;
    match layers.len() {
        0 => return Err(Error::Unsupported("it has no layers, and so nothing to run".into())),
        1..=MAX_LAYERS => {}
        count => return Err(Error::TooLarge(format!("it has {count} layers, more than {MAX_LAYERS}"))),
    }
    let check_layer = |layer: &Descriptor| {
        check_bytes("a layer", layer.size, MAX_LAYER_BYTES)?;
        let media_type = media::of_layer(&layer.media_type).ok_or_else(|| no_image("a layer", layer))?;
        Ok(Descriptor::new(media_type, layer.digest, layer.size))
    };
    let layers = layers.iter().map(check_layer).collect::<Result<Vec<_>>>()?;
    check_bytes("the image", layers.iter().map(|layer| layer.size).sum(), MAX_IMAGE_BYTES)?;
    let contradicts =
        |one: &&Descriptor| layers.iter().any(|it| it.digest == one.digest && it.size != one.size);
    if let Some(layer) = layers.iter().find(contradicts) {
        return Err(Error::Corrupt(format!("its manifest gives {} two sizes", layer.digest)));
    }
    Ok(Manifest { config: Descriptor::new(media::CONFIG, config.digest, config.size), layers })
}

impl Description {
    pub fn new(parsed: Manifest, manifest: Vec<u8>, config: Vec<u8>) -> Result<Self> {
        let Config { os, architecture, config: settings, rootfs } = oci::parse("its configuration", &config)?;
        let host = Platform::host();
        let or_hosts =
            |its: Option<String>, hosts: &str| its.filter(|its| !its.is_empty()).unwrap_or(hosts.into());
        let (os, architecture) = (or_hosts(os, &host.os), or_hosts(architecture, &host.architecture));
        let platform = Platform { os, architecture, variant: None };
        if !host.runs(&platform) {
            return Err(host.refuse([&platform]));
        }
        let (listed, known) = (parsed.layers.len(), rootfs.diff_ids.len());
        if listed != known {
            return Err(Error::Corrupt(format!(
                "its manifest has {listed} layers, and its configuration {known}"
            )));
        }

        let settings = settings.unwrap_or_default();
        let mut environment = settings.env.unwrap_or_default();
        // No process could be given the others.
        environment
            .retain(|variable| variable.find('=').is_some_and(|at| at > 0) && !variable.contains('\0'));
        let folder = settings.working_dir.filter(|folder| !folder.is_empty());
        let bytes = environment.iter().chain(&folder).map(|text| text.len() as u64 + 1).sum();
        check_bytes("its environment", bytes, MAX_SETTINGS_BYTES)?;
        let folder = folder.map(|folder| cleaned(folder.as_ref())).transpose();
        let image = Image {
            manifest: Descriptor::of(media::MANIFEST, &manifest),
            config: parsed.config,
            layers: (parsed.layers.into_iter().zip(rootfs.diff_ids))
                .map(|(blob, diff_id)| Layer { blob, diff_id })
                .collect(),
            environment,
            working_folder: (folder.map_err(|error| error.within("its working folder"))?)
                .map(|folder| Path::new("/").join(folder)),
        };
        Ok(Self { image, manifest, config })
    }
}

//! Images that are made by hand.

use std::collections::BTreeMap;
use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use stockade_blobs::Hash;

use crate::support::Scratch;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", Hash::of(bytes))
}

pub fn header(kind: u8, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::new(kind));
    header.set_mode(if kind == b'5' { 0o755 } else { 0o644 });
    header.set_size(size);
    header.set_cksum();
    header
}

/// A tar that ends after one header.
pub fn lone_header(kind: u8, size: u64) -> Vec<u8> {
    let mut header = header(kind, size);
    header.set_path("name").unwrap();
    header.set_cksum();
    header.as_bytes().into()
}

/// Each entry is `FOLDER/`, `FILE=CONTENT`, `LINK -> TARGET` or `HARD_LINK => TARGET`. No name is checked.
pub fn tar(entries: &[&str]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for entry in entries {
        let forms = [(" -> ", b'2'), (" => ", b'1'), ("=", b'0')];
        let parsed = forms.iter().find_map(|(mark, kind)| Some((*kind, entry.split_once(mark)?)));
        let (kind, (path, rest)) = parsed.unwrap_or((b'5', (entry, "")));
        let (target, content) = if kind == b'0' { ("", rest) } else { (rest, "") };
        for (kind, text) in [(b'L', path), (b'K', target), (kind, content)] {
            tar.append(&header(kind, text.len() as u64), text.as_bytes()).unwrap();
        }
    }
    tar.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[derive(Clone)]
pub struct Built {
    pub config: Value,
    /// Their blobs.
    pub layers: Vec<Vec<u8>>,
}

impl Built {
    pub fn of(layers: &[&[&str]]) -> Self {
        Self::of_tars(layers.iter().map(|entries| tar(entries)).collect())
    }

    pub fn of_tars(tars: Vec<Vec<u8>>) -> Self {
        let architecture = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": {"Env": ["PATH=/bin", "broken"], "WorkingDir": "app/../srv"},
            "rootfs": {"type": "layers", "diff_ids": Vec::from_iter(tars.iter().map(|tar| digest(tar)))},
        });
        Self { config, layers: tars.iter().map(|tar| gzip(tar)).collect() }
    }

    pub fn id(&self) -> String {
        digest(self.config.to_string().as_bytes())
    }

    pub fn manifest(&self) -> Vec<u8> {
        let layers =
            self.layers.iter().map(|blob| descriptor("application/vnd.oci.image.layer.v1.tar+gzip", blob));
        let config =
            descriptor("application/vnd.oci.image.config.v1+json", self.config.to_string().as_bytes());
        format!("{:#}", json!({"schemaVersion": 2, "config": config, "layers": Vec::from_iter(layers)}))
            .into()
    }

    /// By their digests.
    pub fn blobs(&self) -> BTreeMap<String, Vec<u8>> {
        let blobs = self.layers.iter().cloned().chain([self.config.to_string().into(), self.manifest()]);
        blobs.map(|blob| (digest(&blob), blob)).collect()
    }

    /// Writes a layout under `outside/`, and returns its reference.
    pub fn layout(&self, scratch: &Scratch, name: &str) -> String {
        for (digest, blob) in self.blobs() {
            scratch.write(&blob_path(name, &digest), blob);
        }
        let mut entry = descriptor(MANIFEST, &self.manifest());
        entry["annotations"] = json!({"org.opencontainers.image.ref.name": "v1"});
        scratch.write(&format!("outside/{name}/index.json"), json!({"manifests": [entry]}).to_string());
        format!("oci:{}:v1", scratch.path("outside").join(name).display())
    }
}

pub fn blob_path(layout: &str, digest: &str) -> String {
    format!("outside/{layout}/blobs/{}", digest.replace(':', "/"))
}

pub fn descriptor(media_type: &str, blob: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(blob), "size": blob.len()})
}

//! Which of an index's images runs here.

use std::fmt;

use serde::Deserialize;
use stockade_api::name_some;

use super::{Descriptor, media};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Platform {
    pub os: String,
    pub architecture: String,
    pub variant: Option<String>,
}

impl Platform {
    pub fn host() -> Self {
        Self { os: "linux".into(), architecture: go_name(std::env::consts::ARCH).into(), variant: None }
    }

    pub fn runs(&self, other: &Self) -> bool {
        self.os == other.os && self.architecture == go_name(&other.architecture)
    }

    /// Takes the lowest variant, which every processor of the family runs. An entry that names no platform comes last.
    pub fn choose(&self, mut entries: Vec<Descriptor>) -> Result<Descriptor> {
        entries.retain(is_image);
        let fitting = entries.iter().filter(|entry| entry.platform.as_ref().is_none_or(|its| self.runs(its)));
        let chosen = fitting.min_by_key(|entry| {
            (entry.platform.is_none(), entry.platform.as_ref().and_then(|its| its.variant.as_deref()))
        });
        chosen.cloned().ok_or_else(|| self.refuse(entries.iter().filter_map(|entry| entry.platform.as_ref())))
    }

    pub fn refuse<'a>(&self, offered: impl IntoIterator<Item = &'a Self>) -> Error {
        match Vec::from_iter(offered.into_iter().map(Self::to_string)) {
            offered if offered.is_empty() => Error::NotFound("its index lists no image".into()),
            offered => Error::Unsupported(format!(
                "it is for the platform {}, and this machine is {self}. Use an image that was built for {self}",
                name_some(&offered)
            )),
        }
    }
}

/// Indexes also list attestations and signatures.
fn is_image(entry: &Descriptor) -> bool {
    (entry.media_type.is_empty() || media::DOCUMENTS.contains(&&*entry.media_type))
        && entry.annotation("vnd.docker.reference.type").is_none()
        && entry.platform.as_ref().is_none_or(|platform| platform.os != "unknown")
}

fn go_name(architecture: &str) -> &str {
    match architecture {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.os, self.architecture)?;
        self.variant.iter().try_for_each(|variant| write!(formatter, "/{variant}"))
    }
}

#[test]
fn the_plainest_image_for_the_platform_is_chosen_and_attestations_are_not_offered() {
    let platform = |text: &str| {
        let mut parts = text.split('/').map(String::from);
        Platform { os: parts.next().unwrap(), architecture: parts.next().unwrap(), variant: parts.next() }
    };
    let entries = ["unknown/unknown", "windows/amd64", "linux/amd64/v3", "linux/amd64", "linux/arm64/v8"]
        .map(|text| Descriptor { platform: Some(platform(text)), ..Descriptor::of(media::MANIFEST, b"") });
    let choose =
        |host| platform(host).choose(entries.to_vec()).map(|entry| entry.platform.unwrap().to_string());
    assert_eq!(choose("linux/amd64").unwrap(), "linux/amd64");
    assert_eq!(choose("linux/arm64").unwrap(), "linux/arm64/v8");
    let refused = choose("linux/s390x").unwrap_err().to_string();
    assert!(refused.contains("platform windows/amd64, linux/amd64/v3, linux/amd64, linux/arm64/v8, and"));
}

//! An OCI image layout.

use stockade_api::name_some;

use super::files::Files;
use super::{Intake, Source};
use crate::error::{Error, Result};
use crate::limits::{MAX_MANIFEST_BYTES, check_bytes};
use crate::oci::{self, Descriptor, Digest, Index, Platform, REF_NAME};
use crate::progress::Progress;

pub(crate) const INDEX_FILE: &str = "index.json";

pub(crate) fn blob_name(digest: Digest) -> String {
    format!("blobs/sha256/{}", digest.hex())
}

pub(super) struct Layout<'a> {
    pub files: Files,
    pub tag: Option<&'a str>,
    pub progress: &'a Progress,
}

impl Source for Layout<'_> {
    fn top(&self) -> Result<Vec<u8>> {
        let index: Index = oci::parse(INDEX_FILE, &self.files.read(INDEX_FILE)?)?;
        let mut entries = index.manifests.unwrap_or_default();
        let mut tags: Vec<String> =
            entries.iter().filter_map(|entry| entry.annotation(REF_NAME)).map(String::from).collect();
        tags.sort();
        tags.dedup();
        match self.tag {
            Some(tag) if tags.iter().any(|its| its == tag) => {
                entries.retain(|entry| entry.annotation(REF_NAME) == Some(tag));
            }
            Some(_) if tags.is_empty() => {
                return Err(Error::NotFound("the layout has no tags. Leave the tag out".into()));
            }
            Some(_) => {
                return Err(Error::NotFound(format!(
                    "the layout has no such tag. It has {}",
                    name_some(&tags)
                )));
            }
            None if tags.len() > 1 && entries.iter().any(|entry| entry.digest != entries[0].digest) => {
                let tags = name_some(&tags);
                return Err(Error::Invalid(format!(
                    "the layout has several images. Add :TAG, one of {tags}"
                )));
            }
            None if entries
                .iter()
                .any(|entry| entry.platform.is_none() && entry.digest != entries[0].digest) =>
            {
                return Err(Error::Invalid(
                    "the layout has several images, and no tags that tell them apart".into(),
                ));
            }
            None => {}
        }
        let chosen = Platform::host().choose(entries)?;
        check_bytes("its manifest", chosen.size, MAX_MANIFEST_BYTES)?;
        Intake::read(self, &chosen, self.progress)
    }

    fn copy(&self, blob: &Descriptor, intake: &mut Intake) -> Result<()> {
        match self.files.open(&blob_name(blob.digest)) {
            Err(Error::NotFound(cause)) => Err(Error::Corrupt(cause)),
            content => intake.take_all(content?),
        }
    }
}

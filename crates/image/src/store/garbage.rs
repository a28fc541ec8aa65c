//! Removing what no name, no session and no live draft needs.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use stockade_journal::Dir;
use stockade_journal::image::image_users;

use super::{BLOBS, DRAFTS, Draft, Image, LAYERS, MANIFESTS, Store};
use crate::error::Result;

/// A hold is only ever kept for a few writes.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

impl Store {
    /// Returns the bytes freed. Others are kept waiting only while the garbage is moved aside.
    pub fn collect_garbage(&self) -> Result<u64> {
        if [MANIFESTS, BLOBS, LAYERS, DRAFTS].iter().all(|folder| self.dir.lacks(folder)) {
            return Ok(0);
        }
        // Dead drafts go first, since a full disk has no room for the folder below.
        // One that cannot be removed is met again below, after all else has gone.
        let mut bytes = self.remove_dead_drafts().unwrap_or(0);
        let alone = self.hold_alone(LOCK_PATIENCE)?;
        let (dead, pins) = Draft::survey(self, &alone)?;
        let mut garbage = self.garbage(pins)?;
        for file in garbage.extract_if(.., |path| path.is_file()) {
            bytes += stockade_disk::remove_tree(&file)?;
        }
        let bin = (!garbage.is_empty()).then(|| Draft::new(self, &alone)).transpose()?;
        if let Some(bin) = &bin {
            for (number, layer) in garbage.iter().enumerate() {
                fs::rename(layer, bin.path(number.to_string()))?;
            }
        }
        drop(alone);
        bin.iter().chain(&dead).try_fold(bytes, |bytes, draft| Ok(bytes + draft.remove()?))
    }

    /// What killed pulls and commits have left. It hardly waits for others, as there will be another chance.
    pub fn remove_dead_drafts(&self) -> Result<u64> {
        let (dead, _) = Draft::survey(self, &self.hold_alone(Duration::from_millis(100))?)?;
        dead.iter().map(Draft::remove).sum()
    }

    /// Records come before what they refer to, so a removal that is cut short leaves no image with a part missing.
    fn garbage(&self, pins: Vec<Image>) -> Result<Vec<PathBuf>> {
        let sessions = image_users(&Dir::existing(&self.state)?)?;
        let used: HashSet<&str> = sessions.iter().map(|user| &*user.image.image.id).collect();
        let named: HashSet<_> = self.namings()?.iter().map(|naming| naming.manifest).collect();
        let mut kept = self.images()?;
        kept.retain(|image| named.contains(&image.manifest.digest) || used.contains(&*image.id()));
        kept.extend(pins);

        let all_users = self.all_in(LAYERS)?;
        let layers_of_sessions = sessions.iter().flat_map(|user| &user.image.image.layers);
        let mut needed: HashSet<PathBuf> =
            layers_of_sessions.filter_map(|files| Some(self.state.join(files.parent()?))).collect();
        for image in &kept {
            needed.insert(self.image_path(image.manifest.digest));
            needed.extend(image.blobs().map(|blob| self.blob_path(blob.digest)));
            for chain in image.chains() {
                needed.extend(all_users.iter().map(|users| users.join(chain.hex())));
            }
        }
        let mut garbage = Vec::new();
        for folder in [MANIFESTS, BLOBS].map(PathBuf::from).iter().chain(&all_users) {
            garbage.extend(self.all_in(folder)?.into_iter().filter(|path| !needed.contains(path)));
        }
        Ok(garbage)
    }
}

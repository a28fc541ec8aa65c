//! A workspace's layers: folders of files that never change once they have their names.

mod attributes;
mod capture;
mod manifest;
mod pass;
mod squash;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::XattrFlags;
use stockade_disk::{Stack, remove_tree};
use stockade_journal::fork::LAYERS;
use stockade_journal::{Dir, Layer};

pub(crate) use attributes::Attributes;
pub(crate) use capture::Source;
pub use capture::{Copied, OnProgress};
pub(crate) use manifest::Manifest;

/// The start of the name of whatever is not finished, or is on its way out.
const DRAFT: &str = "draft-";
/// With more, syncing the whole disk once is quicker than syncing each file.
const FEW_FILES: u64 = 64;
/// Files and folders together.
pub(crate) const MOST_SYNCED_SINGLY: usize = 2 * FEW_FILES as usize;
/// On a layer's top: about how much disk space it takes.
const WEIGHT: &str = "user.stockade.bytes";

/// Holds the lock under which forks are made, merged and dropped.
#[derive(Debug)]
pub struct LayerStore {
    dir: Dir,
    workspace_dir: PathBuf,
}

/// A folder that is removed unless it gets a name.
#[derive(Debug)]
pub struct Draft {
    pub path: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        // The next holder of the lock tries again.
        let _ = remove_tree(&self.path);
    }
}

impl LayerStore {
    pub fn lock(workspace_dir: &Dir) -> io::Result<Self> {
        let dir = workspace_dir.open_or_create(LAYERS)?.lock()?;
        for left in dir.names()?.iter().filter(|name| name.starts_with(DRAFT)) {
            let _ = remove_tree(&dir.path().join(left));
        }
        Ok(Self { dir, workspace_dir: workspace_dir.path().into() })
    }

    pub(crate) fn dir(&self) -> &Dir {
        &self.dir
    }

    pub fn draft(&self) -> io::Result<Draft> {
        Ok(self.open_draft()?.0)
    }

    pub(crate) fn open_draft(&self) -> io::Result<(Draft, Dir)> {
        let dir = self.dir.create(&format!("{DRAFT}{}", random()?))?;
        Ok((Draft { path: dir.path().into() }, dir))
    }

    pub(crate) fn path(&self, layer: Layer) -> PathBuf {
        layer.path(&self.workspace_dir)
    }

    pub(crate) fn has_all(&self, layers: &[Layer]) -> bool {
        layers.iter().all(|&layer| self.path(layer).is_dir())
    }

    pub(crate) fn stack(&self, layers: &[Layer]) -> Stack {
        Stack(layers.iter().map(|&layer| self.path(layer)).collect())
    }

    /// Makes a draft a layer. `written` is all in it that has to be synced, or `None` if that is a lot.
    pub(crate) fn finish(
        &self,
        draft: Draft,
        bytes: u64,
        written: Option<Vec<PathBuf>>,
    ) -> io::Result<Layer> {
        // A top that its owner cannot write goes without, and counts as light.
        let _ = rustix::fs::lsetxattr(&draft.path, WEIGHT, &bytes.to_le_bytes(), XattrFlags::empty());
        match written {
            Some(few) if few.len() <= MOST_SYNCED_SINGLY => {
                stockade_changes::sync_together(&few.into_iter().collect())?
            }
            _ => rustix::fs::syncfs(&self.dir)?,
        }
        loop {
            let layer = Layer(random()? as u32);
            if self.dir.lacks(&layer.0.to_string()) {
                return std::fs::rename(&draft.path, self.path(layer)).map(|()| layer);
            }
        }
    }

    fn weight(&self, layer: Layer) -> u64 {
        let mut bytes = [0; 8];
        rustix::fs::lgetxattr(self.path(layer), WEIGHT, &mut bytes).map_or(0, |_| u64::from_le_bytes(bytes))
    }

    /// Removes all others, and returns the bytes freed.
    pub(crate) fn retain(&self, needed: &HashSet<Layer>) -> io::Result<u64> {
        let all = self.dir.names()?.into_iter().filter_map(|name| name.parse().ok().map(Layer));
        all.filter(|layer| !needed.contains(layer)).map(|layer| self.discard(&self.path(layer))).sum()
    }

    /// Takes a folder away at once, and then frees its space.
    pub(crate) fn discard(&self, folder: &Path) -> io::Result<u64> {
        let aside = self.set_aside(folder)?;
        remove_tree(&aside.path)
    }

    pub(crate) fn set_aside(&self, folder: &Path) -> io::Result<Draft> {
        let path = self.dir.path().join(format!("{DRAFT}{}", random()?));
        std::fs::rename(folder, &path).map(|()| Draft { path })
    }
}

pub(crate) fn random() -> io::Result<u64> {
    getrandom::u64().map_err(io::Error::other)
}

/// Has an error name the file that it is about.
pub(crate) fn about<T>(path: &Path, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result
        .map_err(Into::into)
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

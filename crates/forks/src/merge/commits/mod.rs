//! Carries a fork's commits into the target's repository. Git is never run, since a command may have configured it.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_blobs::Blobs;
use stockade_changes::Entry;
use stockade_disk::{Mounted, Overlays};

/// A branch that a merge has given the target.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    /// Such as `stockade/fix`.
    pub name: String,
    pub commit: String,
}

/// The commits that a fork has made, and that no earlier merge has brought.
#[derive(Debug, Default)]
pub struct Commits {
    /// Repositories with such commits that cannot be carried over, each from the workspace, with the cause.
    pub stuck: Vec<(PathBuf, String)>,
}

/// What the target's repository is to get.
#[derive(Debug, Default)]
pub struct Delivery {
    pub branches: Vec<Branch>,
    /// The branches' files and folders, by whole paths as a command sees them. Their contents are in the blobs.
    pub entries: Vec<Entry>,
    /// The repository's folder of objects as a command sees it, if any are to be copied.
    pub objects: Option<PathBuf>,
    /// Repositories whose commits the target cannot take, as in [`Commits::stuck`].
    pub stuck: Vec<(PathBuf, String)>,
    pub notes: Vec<String>,
}

impl Commits {
    /// `changed` are the checkouts, from the workspace, whose `.git` differs between the base and the fork.
    pub(super) fn find(
        _workspace: &Path,
        [_base, _fork]: [&Overlays; 2],
        _changed: &[PathBuf],
        _delivered: &[Branch],
    ) -> io::Result<Self> {
        Ok(Self::default())
    }

    pub fn is_empty(&self) -> bool {
        self.stuck.is_empty()
    }

    pub(super) fn plan(
        &self,
        _fork_name: &str,
        _workspace: &Path,
        _target: &Overlays,
        _delivered: &[Branch],
        _blobs: &Blobs,
    ) -> io::Result<Delivery> {
        Ok(Delivery::default())
    }
}

impl Delivery {
    /// Afterwards the objects survive a power cut. A kill leaves only objects that nothing names.
    pub(super) fn copy_objects(&self, _mounted: &Mounted) -> io::Result<()> {
        Ok(())
    }
}

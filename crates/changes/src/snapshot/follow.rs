//! Which of a folder's names the snapshot follows.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, OFlags};
use stockade_disk as disk;

use crate::gap::Gap;

pub(crate) const MAX_DEPTH: usize = 100;

/// What git tracks is followed in each case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Follow {
    #[default]
    All,
    /// It has too many files of its own.
    Folders,
    OnlyTracked(Gap),
}

impl Follow {
    pub fn takes(self, is_folder: bool, is_tracked: impl FnOnce() -> bool) -> bool {
        self == Self::All || self == Self::Folders && is_folder || is_tracked()
    }

    pub fn gap(self) -> Option<Gap> {
        match self {
            Self::All => None,
            Self::Folders => Some(Gap::TooManyFiles),
            Self::OnlyTracked(gap) => Some(gap),
        }
    }

    /// Whether the folders in it are left out with it.
    pub fn is_inherited(self) -> bool {
        matches!(self, Self::OnlyTracked(_))
    }
}

/// An open folder, with its names in order.
pub(super) struct FolderListing {
    pub folder: OwnedFd,
    pub names: Vec<(PathBuf, FileType)>,
}

impl FolderListing {
    pub fn open(parent: impl AsFd, name: &Path) -> io::Result<Self> {
        let folder = disk::open_at(parent, name, OFlags::DIRECTORY)?;
        let mut names = disk::list(&folder)?;
        for (name, kind) in names.iter_mut().filter(|(_, kind)| *kind == FileType::Unknown) {
            let stat = rustix::fs::statat(&folder, &*name, AtFlags::SYMLINK_NOFOLLOW);
            *kind = stat.map_or(*kind, |stat| disk::kind(&stat));
        }
        Ok(Self { folder, names })
    }

    pub fn has(&self, name: impl AsRef<OsStr>) -> bool {
        self.names.binary_search_by(|(listed, _)| listed.as_os_str().cmp(name.as_ref())).is_ok()
    }
}

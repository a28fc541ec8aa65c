//! What a confined command sees of the file system.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, Stat};
use serde::{Deserialize, Serialize};

/// Every path is absolute, and only a protected or pinned one may end in a link.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub workspace: PathBuf,
    pub workspace_writable: bool,
    /// The host folder that appears as `/tmp`.
    pub tmp: PathBuf,
    /// Stays readable even where `/tmp` or `/dev` would cover it.
    pub home: Option<PathBuf>,
    /// Folders that appear empty.
    pub hidden: Vec<PathBuf>,
    /// Paths in the workspace that cannot be changed, removed or replaced.
    pub protected: Vec<PathBuf>,
    /// Paths in the workspace that can be changed, and not removed or replaced.
    pub pinned: Vec<PathBuf>,
}

/// Which files a layout's paths led to, so that a sandbox built ahead can be told to be stale.
#[derive(Debug)]
pub struct Snapshot(Vec<(PathBuf, Option<Pinned>)>);

#[derive(Debug)]
struct Pinned {
    /// Keeps the inode number from being given to another file.
    _file: OwnedFd,
    identity: Identity,
}

type Identity = (u64, u64, u32, Option<(i64, u64)>);

impl Layout {
    pub fn snapshot(&self) -> Snapshot {
        let paths = [&self.workspace, &self.tmp].into_iter().chain(&self.home).chain(&self.hidden);
        Snapshot(
            paths.chain(&self.protected).chain(&self.pinned).map(|path| (path.clone(), pin(path))).collect(),
        )
    }
}

impl Snapshot {
    pub fn is_current(&self) -> bool {
        self.0.iter().all(|(path, pinned)| {
            rustix::fs::lstat(path).ok().map(|stat| identity(&stat))
                == pinned.as_ref().map(|then| then.identity)
        })
    }
}

fn pin(path: &Path) -> Option<Pinned> {
    let file =
        rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()?;
    Some(Pinned { identity: identity(&rustix::fs::fstat(&file).ok()?), _file: file })
}

fn identity(stat: &Stat) -> Identity {
    // A file that was unlinked and linked again has lost the mount that protected it.
    let is_folder = FileType::from_raw_mode(stat.st_mode).is_dir();
    (stat.st_dev, stat.st_ino, stat.st_uid, (!is_folder).then_some((stat.st_ctime, stat.st_ctime_nsec)))
}

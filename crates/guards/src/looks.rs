//! Looks at files in a way that can be checked later with far fewer system calls.
//!
//! A missing name is remembered by its folder, whose change time moves when any name comes or goes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};
use stockade_disk as disk;

/// Bounds the work that a job can make for its supervisor.
const MAX_LOOKS: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Signature {
    pub kind: FileType,
    inode: u64,
    size: i64,
    changed_ns: i64,
}

impl Signature {
    pub fn of(path: &Path) -> Option<Self> {
        let stat = rustix::fs::lstat(path).ok()?;
        Some(Self {
            kind: disk::kind(&stat),
            inode: stat.st_ino,
            size: stat.st_size,
            changed_ns: disk::times(&stat)[1],
        })
    }

    /// Whether any further change would give another.
    pub fn is_settled(&self) -> bool {
        disk::is_settled(self.changed_ns)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Looks {
    seen: HashMap<PathBuf, Option<Signature>>,
    is_unsettled: bool,
    pub is_cut_short: bool,
}

impl Looks {
    /// Whether every look would find the same.
    pub fn hold(&self) -> bool {
        !self.is_unsettled && self.seen.iter().all(|(path, then)| Signature::of(path) == *then)
    }

    /// What has this name, in a folder that is no link.
    pub fn entry(&mut self, path: &Path) -> Option<Signature> {
        self.remember(path.parent()?).filter(|folder| folder.kind.is_dir())?;
        let found = Signature::of(path)?;
        // What is in a folder counts only once something is looked up there.
        if found.kind.is_dir() { Some(found) } else { self.remember(path) }
    }

    /// The same from `top` down, but a link on the way is returned in its place.
    pub fn find(&mut self, top: &Path, within: &Path) -> Option<(PathBuf, Signature)> {
        let (mut path, mut found) = (top.to_owned(), None::<Signature>);
        for name in within {
            if found.is_none_or(|above| !above.kind.is_symlink()) {
                path.push(name);
                found = Some(self.entry(&path)?);
            }
        }
        Some((path, found?))
    }

    pub fn names(&mut self, folder: &Path) -> Vec<OsString> {
        let is_folder = self.remember(folder).is_some_and(|found| found.kind.is_dir());
        let listed =
            is_folder.then(|| disk::list(disk::open(folder, OFlags::DIRECTORY)?)).and_then(Result::ok);
        listed.into_iter().flatten().map(|(name, _)| name.into_os_string()).collect()
    }

    fn remember(&mut self, path: &Path) -> Option<Signature> {
        if let Some(known) = self.seen.get(path) {
            return *known;
        }
        if self.seen.len() >= MAX_LOOKS {
            self.is_cut_short = true;
            return None;
        }
        let found = Signature::of(path);
        self.is_unsettled |= found.is_some_and(|found| !found.is_settled());
        self.seen.insert(path.into(), found);
        found
    }
}

//! A workspace as it was last seen, with a copy of each file.

mod cache;
mod scan;
#[cfg(test)]
mod tests;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_blobs::{Blobs, Hash};

use crate::{Entry, Gap, Ignores, Node};
use cache::{Cache, Stamp};
use scan::Scan;
use watcher::Watcher;

#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    /// Folders and links count too.
    pub files: usize,
    pub bytes: u64,
    /// A workspace up to this size is looked over whole after any change. That also catches a write
    /// through a hard link that came and went in between, of which inotify says nothing.
    pub small: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { files: 200_000, bytes: 2 << 30, small: 500 }
    }
}

/// What has happened since the last look. Paths start at the workspace.
#[derive(Debug, Default)]
pub struct Findings {
    pub entries: Vec<Entry>,
    /// Places that were touched, and that have no entries.
    pub gaps: BTreeMap<PathBuf, Gap>,
    /// The inodes that have left a path, even if an equal file is there now.
    pub displaced: Vec<u64>,
}

/// How far a look has come.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Scanned {
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone)]
struct Seen {
    node: Node,
    /// As [`crate::disk::times`], with the second zero if a later write could leave it as it is.
    times: [i64; 2],
    watch: Option<i32>,
    is_ignored: bool,
}

#[derive(Debug, Default)]
struct Folder {
    entries: BTreeMap<Box<OsStr>, Seen>,
    ignores: Ignores,
    /// Until it has been listed, what turns up in it is not new.
    is_listed: bool,
    has_repository: bool,
}

#[derive(Debug)]
pub struct Snapshot {
    root: PathBuf,
    /// The root's inode, and its watch.
    top: Option<(u64, Option<i32>)>,
    blobs: Blobs,
    bounds: Bounds,
    folders: BTreeMap<PathBuf, Folder>,
    /// Folders with names that were left out, so that an unknown name there may be an old one.
    partial: BTreeSet<PathBuf>,
    hidden: BTreeSet<PathBuf>,
    watcher: Watcher,
    cache: Cache,
    files: usize,
    bytes: u64,
    is_behind: bool,
    /// The disk space of the contents that it has let go of.
    pub released: u64,
    /// Whether its cache is out of date.
    pub is_unsaved: bool,
}

impl Snapshot {
    /// The first [`Self::look`] takes it, and finds nothing changed.
    pub fn new(root: PathBuf, blobs: Blobs, cache: &Path, bounds: Bounds) -> Self {
        let cache =
            if blobs.root().exists() { Cache::load(cache).unwrap_or_default() } else { Cache::default() };
        Self {
            root,
            top: None,
            blobs,
            bounds,
            folders: BTreeMap::new(),
            partial: BTreeSet::new(),
            hidden: BTreeSet::new(),
            watcher: Watcher::new(),
            cache,
            files: 0,
            bytes: 0,
            is_behind: false,
            released: 0,
            is_unsaved: false,
        }
    }

    pub fn is_taken(&self) -> bool {
        !self.folders.is_empty()
    }

    /// Whether the last look had to leave something out.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Readable when [`Self::drain`] has work.
    pub fn events(&self) -> Option<BorrowedFd<'_>> {
        self.watcher.descriptor()
    }

    /// Keeps the kernel's queue from overflowing.
    pub fn drain(&mut self) {
        self.watcher.drain();
    }

    /// Brings it up to date. What is `hidden` is neither read nor reported.
    pub fn look(&mut self, hidden: &BTreeSet<PathBuf>, progress: &mut dyn FnMut(Scanned)) -> Findings {
        let mut toggled = BTreeSet::new();
        if self.hidden != *hidden {
            toggled.extend(self.hidden.symmetric_difference(hidden).cloned());
            self.hidden = hidden.clone();
        }
        let (dirty, cached) = (self.watcher.take(), self.cache.known.len());
        let findings = Scan::new(self, &dirty, &toggled, progress).run();
        // What the cache named and the workspace no longer has may be garbage now.
        self.released += u64::from(cached > 0 && self.is_unsaved);
        self.cache = Cache::default();
        findings
    }

    /// Where a change would go unseen.
    pub fn blind_spots(&self) -> impl Iterator<Item = (PathBuf, Gap)> {
        self.partial.iter().map(|folder| (folder.clone(), Gap::TooManyFiles))
    }

    fn kept(&self) -> impl Iterator<Item = (Stamp, Hash)> {
        self.folders.values().flat_map(|folder| folder.entries.values()).filter_map(|seen| {
            seen.node
                .blob()
                .map(|(hash, size)| (Stamp { inode: seen.node.inode, size, times: seen.times }, hash))
        })
    }

    pub fn save(&mut self, cache: &Path) -> io::Result<()> {
        self.is_unsaved = false;
        Cache::save(cache, self.kept())
    }

    /// The blobs that it counts on, whatever has become of its saved copy.
    pub fn blobs(&self) -> impl Iterator<Item = Hash> {
        self.kept().map(|(_, hash)| hash).chain(self.cache.known.iter().map(|&(_, hash)| Hash(hash)))
    }

    /// The blobs that a saved one needs.
    pub fn blobs_of(cache: &Path) -> io::Result<impl Iterator<Item = Hash> + use<>> {
        Ok(Cache::load(cache)?.known.into_iter().map(|(_, hash)| Hash(hash)))
    }
}

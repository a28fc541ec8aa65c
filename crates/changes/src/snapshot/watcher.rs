//! Collects from inotify the paths that may have changed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::disk;

/// Past this many, a scan is as quick and needs no memory.
const MAX_DIRTY: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Folder,
    /// Only its top is watched, to be able to say that it was touched.
    IgnoredFolder,
    /// A write through another of its hard links tells its own folder nothing.
    LinkedFile,
}

#[derive(Debug, Default)]
pub(super) struct Dirty {
    pub paths: BTreeSet<PathBuf>,
    pub ignored: BTreeSet<PathBuf>,
    /// Events were lost, or there is no watching.
    pub everything: bool,
}

#[derive(Debug)]
pub(super) struct Watcher {
    /// `None` once it could not be relied on.
    events: Option<OwnedFd>,
    /// The kernel has one watch for an inode, by however many paths it is known.
    watches: HashMap<i32, Vec<(PathBuf, Role)>>,
    dirty: Dirty,
}

impl Watcher {
    pub fn new() -> Self {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self { events, watches: HashMap::new(), dirty: Dirty::default() }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.events.as_ref().map(AsFd::as_fd)
    }

    /// Gives the watches back to the user's other programs.
    pub fn give_up(&mut self) {
        (self.events, self.watches) = (None, HashMap::new());
    }

    /// Watches `name` in `folder`, in place of the `earlier` watch of that path.
    pub fn watch(
        &mut self,
        folder: impl AsFd,
        name: &Path,
        path: &Path,
        role: Role,
        earlier: Option<i32>,
    ) -> Option<i32> {
        let changes = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB;
        // Closing is the only sign of a write through a mapping.
        let flags = changes | WatchFlags::CLOSE_WRITE | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        let added = inotify::add_watch(self.events.as_ref()?, disk::path_of(folder).join(name), flags);
        self.unwatch(earlier.filter(|&earlier| Ok(earlier) != added), path);
        match added {
            Ok(watch) => {
                let paths = self.watches.entry(watch).or_insert_with(|| Vec::with_capacity(1));
                paths.retain(|(known, _)| known != path);
                paths.push((path.into(), role));
                return Some(watch);
            }
            // Its folder tells when it comes back, or becomes readable.
            Err(Errno::NOENT | Errno::ACCESS) => {}
            Err(_) => self.give_up(),
        }
        None
    }

    pub fn unwatch(&mut self, watch: Option<i32>, path: &Path) {
        let Some((watch, events)) = watch.zip(self.events.as_ref()) else { return };
        let paths = self.watches.entry(watch).or_default();
        paths.retain(|(known, _)| known != path);
        if paths.is_empty() {
            self.watches.remove(&watch);
            let _ = inotify::remove_watch(events, watch);
        }
    }

    /// Reads the queue until it is empty, or for a bounded time if something keeps filling it.
    pub fn drain(&mut self) {
        let Some(events) = &self.events else { return };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        for _ in 0..MAX_DIRTY {
            let event = match reader.next() {
                Ok(event) if !event.events().intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) => {
                    event
                }
                Err(Errno::AGAIN) => return,
                Ok(_) | Err(_) => break,
            };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            for (path, role) in self.watches.get(&event.wd()).into_iter().flatten() {
                match (role, name) {
                    _ if self.dirty.paths.len() >= MAX_DIRTY => self.dirty.everything = true,
                    (Role::Folder, Some(name)) => _ = self.dirty.paths.insert(path.join(name)),
                    (Role::IgnoredFolder, Some(_)) => _ = self.dirty.ignored.insert(path.clone()),
                    (Role::LinkedFile, _) => _ = self.dirty.paths.insert(path.clone()),
                    (_, None) => {}
                }
            }
        }
        self.dirty.everything = true;
    }

    pub fn take(&mut self) -> Dirty {
        self.drain();
        self.dirty.everything |= self.events.is_none();
        std::mem::take(&mut self.dirty)
    }
}

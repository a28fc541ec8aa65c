//! Collects from inotify the paths that may have changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use stockade_disk as disk;

use super::mounts::Mounts;

/// Past this many, a scan is as quick and needs no memory.
const MAX_DIRTY: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WatchRole {
    Folder,
    /// A folder below one that is left out, whose path it goes by.
    LeftOut,
    /// A write through another of its hard links tells its own folder nothing.
    LinkedFile,
}

#[derive(Debug, Default)]
pub(super) struct Dirty {
    /// Each with whether the first that was heard of it is that it was made.
    pub paths: BTreeMap<PathBuf, bool>,
    /// The folders that are left out, and were touched below their tops.
    pub left_out: BTreeSet<PathBuf>,
    /// The folders that have gained or lost a folder.
    pub reshaped: BTreeSet<PathBuf>,
    /// At most how many names have gone.
    pub removals: usize,
    /// Events do not tell all: some were lost, a mount has changed, or there is no watching.
    pub everything: bool,
    pub has_lost_events: bool,
}

#[derive(Debug)]
pub(super) struct FileWatcher {
    /// `None` once it could not be relied on.
    events: Option<OwnedFd>,
    /// The kernel has one watch for an inode, by however many paths it is known.
    watches: HashMap<i32, Vec<(PathBuf, WatchRole)>>,
    mounts: Option<Mounts>,
    dirty: Dirty,
}

/// Before Linux 6.5, a write through an overlay is not reported in its upper layer.
pub(super) fn hears_through_overlays() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let version: Vec<u32> = release.split(['.', '-']).take(2).map_while(|part| part.parse().ok()).collect();
    version[..] >= [6, 5][..]
}

impl FileWatcher {
    pub fn new(workspace: &Path) -> Self {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self {
            events,
            watches: HashMap::new(),
            mounts: Mounts::open(workspace).ok(),
            dirty: Dirty::default(),
        }
    }

    /// How many watches all of this user's programs may have together.
    pub fn users_limit(&self) -> usize {
        let read = |file| std::fs::read_to_string(file).ok()?.trim().parse().ok();
        ["/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches"]
            .into_iter()
            .filter_map(read)
            .min()
            .unwrap_or(0)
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
        role: WatchRole,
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
            Err(_) if role == WatchRole::LeftOut => {}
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
                self.dirty.add(path, *role, name, event.events());
            }
        }
        self.dirty.has_lost_events = true;
    }

    pub fn take(&mut self) -> Dirty {
        self.drain();
        // With no word of the mounts, only a whole look is safe.
        let is_remounted = self.mounts.as_mut().is_none_or(|mounts| mounts.have_changed().unwrap_or(true));
        self.dirty.everything = self.dirty.has_lost_events || self.events.is_none() || is_remounted;
        std::mem::take(&mut self.dirty)
    }
}

impl Dirty {
    fn add(&mut self, path: &Path, role: WatchRole, name: Option<&OsStr>, kind: ReadFlags) {
        match (role, name) {
            _ if self.paths.len() >= MAX_DIRTY => return self.has_lost_events = true,
            (WatchRole::Folder, Some(name)) => {
                _ = self.paths.entry(path.join(name)).or_insert(kind.contains(ReadFlags::CREATE))
            }
            (WatchRole::LeftOut, Some(_)) => _ = self.left_out.insert(path.into()),
            (WatchRole::LinkedFile, _) => _ = self.paths.insert(path.into(), false),
            (_, None) => return,
        }
        let (has_gone, is_folder) =
            (kind.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM), kind.contains(ReadFlags::ISDIR));
        if is_folder && (has_gone || kind.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO)) {
            self.reshaped.insert(path.into());
        }
        let is_tree = is_folder && kind.contains(ReadFlags::MOVED_FROM);
        self.removals = self.removals.saturating_add(if is_tree { usize::MAX } else { has_gone.into() });
    }
}

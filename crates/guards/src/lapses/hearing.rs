//! Hears, in their order, of the renames and writes that reach guarded names.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use stockade_journal::Session;

/// A user has about 128 inotify instances, which editors need too. So only this many jobs of a workspace get one.
const SEATS: usize = 8;
/// A job that writes without end must not hold its supervisor.
const MAX_EVENTS_AT_ONCE: usize = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    RenamedTo,
    Created,
    Written,
}

pub(super) struct Hearing {
    inotify: OwnedFd,
    folders: HashMap<i32, PathBuf>,
    _seat: File,
}

impl Hearing {
    pub fn start<'a>(session: &Session, files: impl Iterator<Item = &'a Path>) -> Option<Self> {
        let seats = session.workspace_dir.open_or_create("seats").ok()?;
        let all = (0..SEATS)
            .filter_map(|number| seats.file(&number.to_string(), OFlags::RDWR | OFlags::CREATE).ok());
        let _seat = all.into_iter().find(|seat| seat.try_lock().is_ok())?;
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let wanted = WatchFlags::MOVED_TO | WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::EXCL_UNLINK;
        let watch = |folder: &Path| Some((inotify::add_watch(&inotify, folder, wanted).ok()?, folder.into()));
        let folders = files.filter_map(Path::parent).map(watch).collect::<Option<_>>()?;
        Some(Self { inotify, folders, _seat })
    }

    /// Returns false if some events were missed.
    pub fn read(&self, mut hear: impl FnMut(&Path, Event)) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut is_whole) = (inotify::Reader::new(&self.inotify, &mut buffer), true);
        for _ in 0..MAX_EVENTS_AT_ONCE {
            let Ok(event) = reader.next() else { return is_whole };
            let flags = event.events();
            is_whole &= !flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::IGNORED);
            let kind = match flags {
                _ if flags.contains(ReadFlags::MOVED_TO) => Event::RenamedTo,
                _ if flags.contains(ReadFlags::CREATE) => Event::Created,
                _ => Event::Written,
            };
            if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                hear(&folder.join(OsStr::from_bytes(name.to_bytes())), kind);
            }
        }
        false
    }
}

impl AsFd for Hearing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

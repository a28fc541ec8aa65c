//! Waits for something to change in some folders.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use stockade_sandbox::sys::Poll;

/// A user's inotify instances and watches can run out. A wait then ends this soon.
const WITHOUT_EVENTS: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub struct FolderWatch(Option<OwnedFd>);

impl FolderWatch {
    /// A folder that does not exist is passed over.
    pub(crate) fn new(folders: impl IntoIterator<Item = (PathBuf, WatchFlags)>) -> Self {
        let watch_all = |events: &OwnedFd| {
            let mut added =
                folders.into_iter().map(|(folder, changes)| inotify::add_watch(events, folder, changes));
            added.all(|added| matches!(added, Ok(_) | Err(Errno::NOENT)))
        };
        Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().filter(watch_all))
    }

    /// It can return with nothing changed.
    pub fn wait(&self, deadline: Instant, interrupt: Option<BorrowedFd<'_>>) {
        let mut poll = Poll::default();
        self.0.iter().for_each(|events| _ = poll.readable(events, ()));
        interrupt.iter().for_each(|interrupt| _ = poll.readable(interrupt, ()));
        let soon = deadline.min(Instant::now() + WITHOUT_EVENTS);
        let _ = poll.wait(Some(if self.0.is_some() { deadline } else { soon }));
        self.0.iter().for_each(|events| _ = rustix::io::read(events, &mut [0; 16 << 10]));
    }
}

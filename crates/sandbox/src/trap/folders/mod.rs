//! Lets a job rename any folder of an overlay.
//!
//! An overlay refuses, with `EXDEV`, to rename a folder that has a part in a lower layer. Its `redirect_dir` option
//! would lift that, but cannot be combined with `userxattr`. So such a folder is rebuilt under the same name, wholly
//! in the upper layer, while the call waits. The rename itself is then the caller's own, with all of its checks.
//!
//! The rebuilding has the job's mounts, Landlock domain and capabilities. It is no wall, and nothing here needs to
//! hold against a caller that changes a path in between.

mod attributes;
mod copy_up;
mod parallel;
mod rename;
mod replace;
mod walk;

use std::io;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use rustix::io::Errno;

use super::arguments::RenameArguments;
use super::caller::Caller;
use crate::sys::{Trap, Trapped};
use crate::walls::with_right_to_trace;
use rename::{Place, Rename};
use walk::{Purpose, walk};

/// The overlay syncs each file that it copies, and those that are synced together share the wait.
pub(super) const COPYING_THREADS: usize = 32;
const RETRY_LOCK: Duration = Duration::from_millis(5);

/// Every trapped call comes here, so the common ones take few system calls.
pub(super) fn may_need_rebuilding(trapped: &Trapped) -> bool {
    let caller = Caller(trapped.thread);
    RenameArguments::of(trapped).is_some_and(|arguments| {
        rename::may_move_overlays_folder(caller, arguments)
            && Rename::read(caller, arguments)
                .is_ok_and(|rename| rename.lower_folders().is_ok_and(|folders| !folders.is_empty()))
    })
}

/// Whether it succeeds or fails, the same files are at the same paths afterwards.
pub(super) fn rebuild(trap: &Trap, trapped: &Trapped, threads: usize) -> io::Result<()> {
    let arguments = RenameArguments::of(trapped).ok_or(Errno::NOSYS)?;
    let is_wanted = || if trap.is_waiting(trapped) { Ok(()) } else { Err(Errno::INTR.into()) };
    let _lock = lock(&is_wanted)?;
    let rename = with_right_to_trace(|| Rename::read(Caller(trapped.thread), arguments))?;
    is_wanted()?;
    rename.lower_folders()?.into_iter().try_for_each(|top| rebuild_tree(trap, top, threads, &is_wanted))
}

/// Fails once the caller has stopped waiting, as it does when its job is stopped.
type IsWanted<'a> = &'a dyn Fn() -> io::Result<()>;

fn rebuild_tree(trap: &Trap, top: &Place, threads: usize, is_wanted: IsWanted<'_>) -> io::Result<()> {
    let top = (top.parent.as_fd(), &*top.name);
    if replace::can_move(trap, top)? {
        return Ok(());
    }
    // This is the slow part and the one that takes space, and it changes nothing that a job can see.
    copy_up::copy_tree(trap, top, threads, is_wanted)?;
    // One folder at a time, from the bottom. The tree is whole in between, so the work can end there.
    let has_lower_part =
        |folder: walk::Entry<'_>| Ok(!copy_up::is_wholly_upper(folder)? && !replace::can_move(trap, folder)?);
    walk(top, Purpose::Change, has_lower_part, |parent, folder| {
        is_wanted()?;
        replace::replace(trap, parent, folder)
    })
}

/// One rebuild at a time in a session, whose jobs share their network and so the names of abstract sockets. A lock
/// on a folder could be one that the caller itself holds.
fn lock(is_wanted: IsWanted<'_>) -> io::Result<UnixDatagram> {
    let name = SocketAddr::from_abstract_name(super::REBUILDER.to_bytes())?;
    loop {
        match UnixDatagram::bind_addr(&name) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => is_wanted()?,
            bound => return bound,
        }
        std::thread::sleep(RETRY_LOCK);
    }
}

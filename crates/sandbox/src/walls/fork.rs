//! Puts a fork's folders in the place of the host's, and mounts an image.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::thread::UnshareFlags;
use stockade_disk::Stack;

use super::mount::{PLAIN, Tree, visit};
use super::overlays::{is_mount_point, mount_overlay, try_overlay};
use super::view::detach;
use crate::error::{SetupError, Step};
use crate::{Layout, SessionNamespaces, sys};

const OVERLAY_FIX: &str = "A fork or an image needs Linux 5.12 or later, and a state folder on a local disk that has \
    extended attributes and is no overlay itself. In a container, set STOCKADE_STATE_DIR to a folder on a volume.";

/// From here on this process, and any sandbox that it builds, finds the fork's files at their paths. Call it from the
/// session's user namespace. Returns the folders of [`Layout::mounted_overlays`].
pub fn enter_overlays(session: &SessionNamespaces, layout: &Layout) -> Result<Vec<OwnedFd>, SetupError> {
    if layout.fork.is_empty() && layout.image.is_none() {
        return Ok(Vec::new());
    }
    leave_hosts_mounts()?;
    let enter = |(path, stack): (PathBuf, &Stack)| {
        let (tree, place) = (mount_in(session, stack)?, layout.fork.mounted_at(&path));
        let step = format_args!("put the session's files at {}", place.display());
        tree.attach_at(&place)
            .step(step)
            .map_err(|error| error.fix("Make that folder again. It may be empty."))
    };
    layout.mounted_overlays().map(enter).collect()
}

/// Tries what [`enter_overlays`] needs of the machine, in an empty folder. Only a process with one thread can.
pub fn check_forks_work(scratch: &Path) -> Result<(), SetupError> {
    let session = SessionNamespaces::create(None)?;
    session.enter_user_only()?;
    leave_hosts_mounts()?;
    try_overlay(scratch).step("mount an overlay").map_err(|error| error.fix(OVERLAY_FIX))
}

fn leave_hosts_mounts() -> Result<(), SetupError> {
    sys::unshare(UnshareFlags::NEWNS).step("create a mount namespace").and_then(|()| detach())
}

fn mount_in(session: &SessionNamespaces, stack: &Stack) -> Result<Tree, SetupError> {
    let mounted = visit(session.mounts.as_fd(), || mount_once(stack)).flatten();
    mounted.step("mount the session's files").map_err(|error| error.fix(OVERLAY_FIX))
}

/// Call it from the session's mount namespace.
pub(super) fn mount_once(stack: &Stack) -> io::Result<Tree> {
    let (upper, lower) = stack.0.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (work, merged) = (upper.with_extension("work"), stack.mount_point());
    [upper, &work, &merged].into_iter().try_for_each(fs::create_dir_all)?;
    let lock = File::open(&work)?;
    lock.lock()?;
    if !is_mount_point(&merged)? {
        mount_overlay(lower, upper, &work, &merged)?;
    }
    Tree::copy_of(merged, PLAIN)
}

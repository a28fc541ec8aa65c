//! Has the overlay copy a tree's files to its upper layer, each in its place.
//!
//! The kernel does the copying, so content, owner, mode, times and attributes are kept, open descriptors follow, and
//! a file is copied wholly or not at all.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, Statx, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::Errno;

use super::parallel::in_parallel;
use super::walk::{
    Entry, Folder, Identity, Purpose, identity, is_folder, is_mount, look, names, path_of, time, walk,
};
use super::{IsWanted, attributes};
use crate::sys::Trap;

const NEW_LINK: &CStr = c".stockade-link";

/// Whether the folder is known to have no part in a lower layer. It is copied up, without its entries.
pub(super) fn is_wholly_upper(folder: Entry<'_>) -> io::Result<bool> {
    let found = look(folder)?;
    if is_mount(&found) {
        return Err(Errno::BUSY.into());
    }
    // An overlay gives a merged folder one link. On Btrfs every folder has one, so that alone proves nothing.
    Ok(found.stx_nlink > 1 && copy(folder, &found)? && look(folder)?.stx_nlink > 1)
}

pub(super) fn copy_tree(
    trap: &Trap,
    top: Entry<'_>,
    threads: usize,
    is_wanted: IsWanted<'_>,
) -> io::Result<()> {
    let enters = |folder: Entry<'_>| Ok(!is_wholly_upper(folder)?);
    // No file is copied for a tree that cannot be rebuilt.
    let mut linked: HashMap<Identity, Linked> = HashMap::new();
    walk(top, Purpose::Read, enters, |_, folder| {
        attributes::check_owner(folder)?;
        each_file(folder, is_wanted, |_, found| {
            if found.stx_nlink > 1 {
                linked.entry(identity(found)).or_default().names += 1;
            }
            Ok(())
        })
    })?;
    linked.retain(|_, file| file.names > 1);
    let copy_later =
        |(folder, name, found): (OwnedFd, CString, Statx)| match copy((folder.as_fd(), &name), &found) {
            // It is gone, or its folder is locked again and it will be copied when it is moved.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) =>
            {
                Ok(())
            }
            copied => copied.map(drop),
        };
    in_parallel(threads, copy_later, |submit| {
        walk(top, if linked.is_empty() { Purpose::Read } else { Purpose::Change }, enters, |_, folder| {
            each_file(folder, is_wanted, |entry, found| match linked.get_mut(&identity(found)) {
                Some(file) => file.copy(trap, entry, found),
                None => submit((entry.0.try_clone_to_owned()?, entry.1.into(), *found)),
            })
        })
    })
}

/// Fails at a mount point, which could not be moved.
fn each_file(
    folder: &Folder,
    is_wanted: IsWanted<'_>,
    mut visit: impl FnMut(Entry<'_>, &Statx) -> io::Result<()>,
) -> io::Result<()> {
    for (name, _) in names(folder.as_fd())? {
        is_wanted()?;
        let entry = (folder.as_fd(), &*name);
        let visited = match look(entry) {
            Ok(found) if is_mount(&found) => Err(Errno::BUSY.into()),
            Ok(found) if is_folder(&found) => Ok(()),
            Ok(found) => visit(entry, &found),
            Err(error) => Err(error.into()),
        };
        // It may have been removed since.
        visited.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// Any change has a file copied, and setting its access time to what it is can undo nobody's work. That is only for
/// its owner to do, so the answer is whether it was done. Another's file is copied when it is moved.
fn copy((folder, name): Entry<'_>, found: &Statx) -> io::Result<bool> {
    let last_modification = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
    let times = Timestamps { last_access: time(found.stx_atime), last_modification };
    match rustix::fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::PERM) => Ok(false),
        done => Ok(done.map(|()| true)?),
    }
}

/// A file with several names in the tree. The overlay would make a copy for each.
#[derive(Default)]
struct Linked {
    /// How many are yet to be met.
    names: usize,
    copy: Option<OwnedFd>,
}

impl Linked {
    fn copy(&mut self, trap: &Trap, entry: Entry<'_>, found: &Statx) -> io::Result<()> {
        self.names = self.names.saturating_sub(1);
        let Some(first) = &self.copy else {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            if copy(entry, found)? {
                self.copy = Some(rustix::fs::openat(entry.0, entry.1, flags, Mode::empty())?);
            }
            return Ok(());
        };
        // The names of a file that was in the upper layer all along still share it.
        if identity(&look((first.as_fd(), c""))?) != identity(found) {
            rustix::fs::linkat(CWD, path_of(first.as_fd()), entry.0, NEW_LINK, AtFlags::SYMLINK_FOLLOW)?;
            let renamed = trap.rename((entry.0, NEW_LINK), entry, RenameFlags::empty());
            let _ = trap.unlink((entry.0, NEW_LINK), 0);
            renamed?;
        }
        self.copy.take_if(|_| self.names == 0);
        Ok(())
    }
}

//! A supervisor's reach into its sandbox's mounts.
//!
//! A guard is a mount on one of the host's files. The kernel takes it away when the host replaces that file.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags};
use rustix::thread::UnshareFlags;

use super::mount::{READ_ONLY, locate, visit};
use super::{covers, view};
use crate::{Access, Layout, sys};

#[derive(Debug)]
pub struct Inside {
    namespace: OwnedFd,
    root: OwnedFd,
    mount_table: OwnedFd,
}

impl Inside {
    /// For the reaper, once its mounts are made.
    pub(super) fn own() -> io::Result<Self> {
        let open = |name| File::open(Path::new("/proc/self").join(name)).map(OwnedFd::from);
        Ok(Self { namespace: open("ns/mnt")?, root: locate("/")?, mount_table: open("mountinfo")? })
    }

    pub(crate) fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        [self.namespace.as_fd(), self.root.as_fd(), self.mount_table.as_fd()]
    }

    pub(crate) fn from_descriptors(descriptors: Vec<OwnedFd>) -> Option<Self> {
        let [namespace, root, mount_table] = descriptors.try_into().ok()?;
        Some(Self { namespace, root, mount_table })
    }

    /// Polls as urgent, once, after any mount has come or gone.
    pub fn mount_table(&self) -> &OwnedFd {
        &self.mount_table
    }

    /// Opens what a command finds at `path`. It follows no link, and waits for no FIFO.
    pub fn open(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let waiting = if flags.contains(OFlags::PATH) { OFlags::empty() } else { OFlags::NONBLOCK };
        let mode = if flags.contains(OFlags::CREATE) { 0o644.into() } else { Mode::empty() };
        let flags = flags | waiting | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        Ok(rustix::fs::openat2(&self.root, path, flags, mode, resolve)?.into())
    }

    /// Where [`Self::open`] finds the changes to the [`Access::Sketch`] at `path`.
    pub fn sketch(path: &Path) -> PathBuf {
        covers::sketch(path)
    }

    /// Whether something is mounted at `path`. `None` if nothing has that name.
    pub fn is_covered(&self, path: &Path) -> Option<bool> {
        let file = self.open(path, OFlags::PATH).ok()?;
        let found = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::empty()).ok()?;
        Some(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    /// Mounts the layout's rule for `path` again, and the rules below it that this leaves uncovered.
    pub fn put_back(&self, layout: &Layout, path: &Path) -> io::Result<()> {
        // There is no way back into the host's mount namespace, but there is one into a copy of it.
        sys::unshare(UnshareFlags::NEWNS)?;
        let mount = || {
            rustix::process::fchdir(&self.root)?;
            rustix::process::chroot(".")?;
            let mut unsealed = Vec::new();
            for (path, access) in layout.rules.get_key_value(path).into_iter().chain(layout.rules_below(path))
            {
                if self.is_covered(path).map_or(*access == Access::Scratch, |is_covered| !is_covered) {
                    unsealed.extend(view::mount_again(layout, path, access)?);
                }
            }
            unsealed.iter().try_for_each(|tmpfs| sys::set_mount_attributes(tmpfs, READ_ONLY, false))
        };
        visit(self.namespace.as_fd(), mount)?
    }
}

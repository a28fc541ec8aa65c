//! Mount operations that follow no link, since commands can plant links where we mount.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

use crate::sys;

pub(super) const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
pub(super) const NO_SUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
pub(super) const PLAIN: MountAttrFlags = NO_SUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);

/// A mount that is not attached anywhere yet.
pub(super) struct Tree(OwnedFd);

impl Tree {
    /// Copies what is mounted at and below `place`.
    pub fn copy(place: impl AsFd, attributes: MountAttrFlags) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH
            | OpenTreeFlags::AT_RECURSIVE;
        let tree = rustix::mount::open_tree(place, "", flags)?;
        sys::set_mount_attributes(&tree, attributes)?;
        Ok(Self(tree))
    }

    pub fn copy_of(path: impl AsRef<Path>, attributes: MountAttrFlags) -> io::Result<Self> {
        Self::copy(locate(path)?, attributes)
    }

    pub fn new(filesystem: &str, options: &[(&str, &str)], attributes: MountAttrFlags) -> io::Result<Self> {
        let context = rustix::mount::fsopen(filesystem, FsOpenFlags::FSOPEN_CLOEXEC)?;
        for &(key, value) in options {
            rustix::mount::fsconfig_set_string(&context, key, value)?;
        }
        rustix::mount::fsconfig_create(&context)?;
        Ok(Self(rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?))
    }

    pub fn attach(self, place: impl AsFd) -> io::Result<()> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(rustix::mount::move_mount(&self.0, "", place, "", flags)?)
    }

    pub fn attach_at(self, path: impl AsRef<Path>) -> io::Result<()> {
        self.attach(locate(path)?)
    }
}

/// Mounts `path` onto itself. A mount point cannot be removed, renamed or replaced.
pub(super) fn pin(path: impl AsRef<Path>, attributes: MountAttrFlags) -> io::Result<()> {
    let place = locate(path)?;
    Tree::copy(&place, attributes)?.attach(&place)
}

/// Opens the very thing at `path`, even if that is a link, and fails on a link before it.
pub(super) fn locate(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path.as_ref(), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Opens the folder at `path`, making it where the new `/tmp` or `/dev` has covered the host's.
pub(super) fn mount_point(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = locate("/")?;
    for name in path.iter().skip(1) {
        let open = || rustix::fs::openat(&folder, name, flags, Mode::empty());
        folder = match open() {
            Err(problem @ (Errno::NOENT | Errno::NOTDIR)) => {
                if problem == Errno::NOTDIR {
                    // An earlier job left something else here. Moving it aside loses nothing.
                    rustix::fs::renameat(
                        &folder,
                        name,
                        &folder,
                        Path::new(name).with_added_extension("displaced"),
                    )?;
                }
                match rustix::fs::mkdirat(&folder, name, Mode::from(0o755)) {
                    Ok(()) | Err(Errno::EXIST) => open(),
                    Err(error) => Err(error),
                }
            }
            opened => opened,
        }?;
    }
    Ok(folder)
}

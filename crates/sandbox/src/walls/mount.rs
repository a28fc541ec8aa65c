//! Mount operations that follow no link, since commands can plant links where we mount.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::sys;

pub(super) const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
pub(super) const NO_SUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
pub(super) const PLAIN: MountAttrFlags = NO_SUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);

const COPY: OpenTreeFlags =
    OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC).union(OpenTreeFlags::AT_RECURSIVE);

/// A mount that is not attached anywhere yet.
pub(super) struct Tree(OwnedFd);

impl Tree {
    /// Copies what is mounted at and below `place`.
    pub fn copy(place: impl AsFd, attributes: MountAttrFlags) -> io::Result<Self> {
        let tree = rustix::mount::open_tree(place, "", COPY | OpenTreeFlags::AT_EMPTY_PATH)?;
        sys::set_mount_attributes(&tree, attributes, true)?;
        Ok(Self(tree))
    }

    pub fn copy_of(path: impl AsRef<Path>, attributes: MountAttrFlags) -> io::Result<Self> {
        Self::copy(locate(path)?, attributes)
    }

    /// Keeps the attributes that it has, and mounts no automount.
    pub fn copy_entry(folder: impl AsFd, name: &OsStr) -> io::Result<Self> {
        let flags = COPY | OpenTreeFlags::AT_SYMLINK_NOFOLLOW | OpenTreeFlags::AT_NO_AUTOMOUNT;
        Ok(Self(rustix::mount::open_tree(folder, name, flags)?))
    }

    /// An option with no value is a flag.
    pub fn new(filesystem: &str, options: &[(&str, &str)], attributes: MountAttrFlags) -> io::Result<Self> {
        let context = rustix::mount::fsopen(filesystem, FsOpenFlags::FSOPEN_CLOEXEC)?;
        for &(key, value) in options {
            match value {
                "" => rustix::mount::fsconfig_set_flag(&context, key)?,
                _ => rustix::mount::fsconfig_set_string(&context, key, value)?,
            }
        }
        rustix::mount::fsconfig_create(&context)?;
        Ok(Self(rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?))
    }

    pub fn into_root(self) -> OwnedFd {
        self.0
    }

    pub fn kind(&self) -> io::Result<FileType> {
        Ok(FileType::from_raw_mode(rustix::fs::fstat(&self.0)?.st_mode))
    }

    /// Returns the mount's root. A mount point cannot be removed, renamed or replaced.
    pub fn attach(self, place: impl AsFd) -> io::Result<OwnedFd> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        rustix::mount::move_mount(&self.0, "", place, "", flags)?;
        Ok(self.0)
    }

    pub fn attach_at(self, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
        self.attach(locate(path)?)
    }

    pub fn attach_entry(self, folder: impl AsFd, name: &OsStr) -> io::Result<()> {
        Ok(rustix::mount::move_mount(&self.0, "", folder, name, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }
}

/// Runs `action` in another mount namespace.
pub(super) fn visit<T>(namespace: BorrowedFd<'_>, action: impl FnOnce() -> T) -> io::Result<T> {
    let own = File::open("/proc/self/ns/mnt")?;
    move_into_link_name_space(namespace, Some(LinkNameSpaceType::Mount))?;
    let result = action();
    move_into_link_name_space(own.as_fd(), Some(LinkNameSpaceType::Mount))?;
    Ok(result)
}

/// Opens the very thing at `path`, even if that is a link, and fails on a link before it.
pub(super) fn locate(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path.as_ref(), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Opens `path`, making it and the folders above it where one of our mounts has covered the host's.
pub(super) fn mount_point(path: &Path, is_folder: bool) -> io::Result<OwnedFd> {
    let is_right = |place: &OwnedFd| {
        rustix::fs::fstat(place).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir() == is_folder)
    };
    if let Some(place) = locate(path).ok().filter(is_right) {
        return Ok(place);
    }
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = mount_point(parent, true)?;
    let open = || {
        rustix::fs::openat(&parent, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
    };
    if open().is_ok_and(|place| !is_right(&place)) {
        // An earlier job left something else here. Moving it aside loses nothing, and another
        // sandbox that is being built may do so first.
        let _ =
            rustix::fs::renameat(&parent, name, &parent, Path::new(name).with_added_extension("displaced"));
    }
    let made = if is_folder {
        rustix::fs::mkdirat(&parent, name, Mode::from(0o755))
    } else {
        rustix::fs::mknodat(&parent, name, FileType::RegularFile, Mode::from(0o600), 0)
    };
    match made {
        Ok(()) | Err(Errno::EXIST) => Ok(open()?),
        Err(error) => Err(error.into()),
    }
}

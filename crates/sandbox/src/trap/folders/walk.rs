//! Visits a tree's folders from the bottom up, and leaves their modes and times as they were.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{
    AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Statx, StatxAttributes, StatxFlags, StatxTimestamp,
    Timespec, Timestamps,
};
use rustix::io::Errno;

/// A folder, and a name in it.
pub(super) type Entry<'a> = (BorrowedFd<'a>, &'a CStr);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Change,
}

/// Calls `visit` with each folder's parent and the folder. Below the top it enters only those that `enters` wants,
/// and never a mount. It takes a descriptor for each level, and no stack.
pub(super) fn walk(
    top: Entry<'_>,
    purpose: Purpose,
    enters: impl Fn(Entry<'_>) -> io::Result<bool>,
    mut visit: impl FnMut(BorrowedFd<'_>, &mut Folder) -> io::Result<()>,
) -> io::Result<()> {
    let open = |entry: Entry<'_>| {
        let folder = Folder::open(entry, purpose)?;
        io::Result::Ok((names(folder.as_fd())?, folder))
    };
    let mut levels = vec![open(top)?];
    while let Some((unseen, folder)) = levels.last_mut() {
        if let Some((name, kind)) = unseen.pop() {
            let entry = (folder.as_fd(), &*name);
            let is_subfolder = matches!(kind, FileType::Directory | FileType::Unknown)
                && look(entry).is_ok_and(|found| is_folder(&found));
            if is_subfolder && enters(entry)? {
                let below = open(entry)?;
                levels.push(below);
            }
        } else if let Some((_, mut folder)) = levels.pop() {
            visit(levels.last().map_or(top.0, |(_, parent)| parent.as_fd()), &mut folder)?;
        }
    }
    Ok(())
}

/// An open folder that its owner may use for the purpose, even if it was read-only. Dropping it undoes that.
pub(super) struct Folder {
    /// A folder that has taken its place goes here, and gets its mode and times.
    pub descriptor: OwnedFd,
    pub name: CString,
    pub before: Statx,
    purpose: Purpose,
    was_unlocked: bool,
}

impl Folder {
    pub fn open(entry: Entry<'_>, purpose: Purpose) -> io::Result<Self> {
        let located = open_within(entry, OFlags::PATH)?;
        let before = look((located.as_fd(), c""))?;
        let needed = if purpose == Purpose::Change { Mode::RWXU } else { Mode::RUSR | Mode::XUSR };
        let was_unlocked = !mode(&before).contains(needed);
        let mut folder = Self { descriptor: located, name: entry.1.into(), before, purpose, was_unlocked };
        if was_unlocked {
            rustix::fs::chmod(path_of(folder.as_fd()), mode(&before) | needed)?;
        }
        folder.descriptor = open_folder((folder.as_fd(), c"."))?;
        Ok(folder)
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.purpose == Purpose::Change {
            let (last_access, last_modification) = (time(self.before.stx_atime), time(self.before.stx_mtime));
            let _ = rustix::fs::futimens(&self.descriptor, &Timestamps { last_access, last_modification });
        }
        if self.was_unlocked {
            let _ = rustix::fs::chmod(path_of(self.as_fd()), mode(&self.before));
        }
    }
}

/// For calls that take no `O_PATH` descriptor.
pub(super) fn path_of(descriptor: BorrowedFd<'_>) -> String {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd())
}

pub(super) fn open_folder(entry: Entry<'_>) -> Result<OwnedFd, Errno> {
    open_within(entry, OFlags::RDONLY)
}

fn open_within((parent, name): Entry<'_>, flags: OFlags) -> Result<OwnedFd, Errno> {
    let within = ResolveFlags::NO_XDEV | ResolveFlags::NO_SYMLINKS;
    rustix::fs::openat2(parent, name, flags | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty(), within)
}

pub(super) fn names(folder: BorrowedFd<'_>) -> io::Result<Vec<(CString, FileType)>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
            names.push((entry.file_name().into(), entry.file_type()));
        }
    }
    Ok(names)
}

/// It follows no link at the end. With an empty name it looks at the descriptor's own file.
pub(super) fn look((folder, name): Entry<'_>) -> Result<Statx, Errno> {
    let flags =
        AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    rustix::fs::statx(folder, name, flags, StatxFlags::BASIC_STATS | StatxFlags::MNT_ID)
}

pub(super) fn is_folder(found: &Statx) -> bool {
    FileType::from_raw_mode(found.stx_mode.into()).is_dir()
}

pub(super) fn is_mount(found: &Statx) -> bool {
    found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
}

pub(super) type Identity = (u32, u32, u64);

pub(super) fn identity(found: &Statx) -> Identity {
    (found.stx_dev_major, found.stx_dev_minor, found.stx_ino)
}

pub(super) fn mode(found: &Statx) -> Mode {
    Mode::from_raw_mode(found.stx_mode.into())
}

pub(super) fn time(stamp: StatxTimestamp) -> Timespec {
    Timespec { tv_sec: stamp.tv_sec, tv_nsec: stamp.tv_nsec.into() }
}

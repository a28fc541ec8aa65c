//! What a copy keeps of a file besides its content.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, Stat, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use stockade_disk as disk;

/// The kernel's limit, of a value and of a list of names.
const MAX_EXTENDED_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attributes {
    /// With the file's type.
    pub mode: u32,
    owner: (u32, u32),
    modified: (i64, u32),
}

impl Attributes {
    pub fn of(stat: &Stat) -> Self {
        Self {
            mode: stat.st_mode,
            owner: (stat.st_uid, stat.st_gid),
            modified: (stat.st_mtime, stat.st_mtime_nsec as u32),
        }
    }

    /// Without the set-id bits, which were for another owner.
    pub fn for_root(self) -> Self {
        let mode = if self.owner == (0, 0) { self.mode } else { self.mode & !0o6000 };
        Self { mode, owner: (0, 0), ..self }
    }

    pub fn give(&self, file: impl AsFd) -> io::Result<()> {
        // First, since a new owner clears the set-id bits.
        self.give_owner(|user, group| rustix::fs::fchown(&file, user, group))?;
        rustix::fs::fchmod(&file, Mode::from_raw_mode(self.mode))?;
        Ok(rustix::fs::futimens(&file, &self.times())?)
    }

    /// With the extended attributes of `original`, where that can still be read.
    pub fn give_folder(&self, folder: &Path, original: &Path) -> io::Result<()> {
        let folder = disk::open(folder, OFlags::DIRECTORY)?;
        disk::open(original, OFlags::DIRECTORY).iter().for_each(|original| copy_extended(original, &folder));
        // Without these rights, nothing could be read of the layer.
        Self { mode: self.mode | 0o500, ..*self }.give(folder)
    }

    pub fn give_link(&self, link: &Path) -> io::Result<()> {
        self.give_owner(|user, group| {
            rustix::fs::chownat(CWD, link, user, group, AtFlags::SYMLINK_NOFOLLOW)
        })?;
        Ok(rustix::fs::utimensat(CWD, link, &self.times(), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Only root has other ids than its own in a sandbox, and an overlay cannot change a file whose ids it lacks.
    fn give_owner(
        &self,
        give: impl FnOnce(Option<Uid>, Option<Gid>) -> rustix::io::Result<()>,
    ) -> io::Result<()> {
        if self.owner == (0, 0) || !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        match give(Some(Uid::from_raw(self.owner.0)), Some(Gid::from_raw(self.owner.1))) {
            Err(Errno::PERM | Errno::INVAL) => Ok(()),
            given => Ok(given?),
        }
    }

    fn times(&self) -> Timestamps {
        let modified = Timespec { tv_sec: self.modified.0, tv_nsec: self.modified.1.into() };
        Timestamps { last_access: modified, last_modification: modified }
    }
}

/// As `cp -a` does, it passes over those that cannot be set. An overlay's own marks would hide or move files.
pub(super) fn copy_extended(from: impl AsFd, to: impl AsFd) {
    // Few files have any, and no name fits in one byte.
    if rustix::fs::flistxattr(&from, &mut [0u8]) != Err(Errno::RANGE) {
        return;
    }
    let (mut names, mut value) = (vec![0u8; MAX_EXTENDED_BYTES], vec![0u8; MAX_EXTENDED_BYTES]);
    let length = rustix::fs::flistxattr(&from, &mut names[..]).unwrap_or(0);
    let is_ordinary = |name: &&[u8]| {
        name.starts_with(b"system.posix_acl")
            || name.starts_with(b"user.")
                && *name != super::WEIGHT.as_bytes()
                && !name.starts_with(disk::stack::MARKS.as_bytes())
    };
    for name in names[..length].split(|&byte| byte == 0).filter(is_ordinary) {
        if let Ok(length) = rustix::fs::fgetxattr(&from, name, &mut value[..]) {
            let _ = rustix::fs::fsetxattr(&to, name, &value[..length], XattrFlags::empty());
        }
    }
}

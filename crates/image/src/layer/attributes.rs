//! A file's owner, mode, time and extended attributes, between a tar and the disk.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{AtFlags, Gid, Mode, Stat, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;
use stockade_disk::kind;
use stockade_sandbox::LAST_ID;

/// The attribute that has `UID:GID` for a file whose owner cannot be real here.
pub const OWNER: &str = "user.stockade.owner";
/// The kernel's limit, for a value and for the list of names.
const MAX_XATTR_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Attributes {
    pub mode: u32,
    /// The user and the group.
    pub owner: [u32; 2],
    /// Seconds and nanoseconds.
    pub modified: (i64, u32),
    pub extended: Vec<(String, Vec<u8>)>,
}

/// Whether it is the image's own. The overlay would obey its marks, and the other kinds speak of the host.
pub(super) fn is_portable(name: &str) -> bool {
    let is_ours = [stockade_disk::stack::MARKS, "user.stockade."].iter().any(|start| name.starts_with(start));
    name == "security.capability" || (name.starts_with("user.") && !is_ours)
}

impl Attributes {
    /// Of a folder that no layer describes.
    pub fn of_plain_folder() -> Self {
        Self { mode: 0o755, ..Self::default() }
    }

    /// As the image means them. `file` may be opened with `O_PATH`. Also tells whether it is a mount point.
    pub fn read(file: impl AsFd, stat: &Stat) -> io::Result<(Self, bool)> {
        let mut attributes = Self {
            mode: stat.st_mode & 0o7777,
            owner: [stat.st_uid, stat.st_gid],
            modified: (stat.st_mtime, stat.st_mtime_nsec as u32),
            extended: Vec::new(),
        };
        let (path, mut is_mount_point) = (stockade_disk::path_of(&file), false);
        let can_have_any = kind(stat).is_file() || kind(stat).is_dir();
        let names = can_have_any.then(|| sized(|buffer| rustix::fs::listxattr(&path, buffer))).transpose()?;
        for name in names.flatten().unwrap_or_default().split(|byte| *byte == 0).flat_map(str::from_utf8) {
            is_mount_point |= name == stockade_sandbox::MOUNT_POINT_MARK;
            if name != OWNER && !is_portable(name) {
                continue;
            }
            match sized(|buffer| rustix::fs::getxattr(&path, name, buffer))? {
                // Once the file has been given to another user, the note is out of date.
                Some(note) if name == OWNER && attributes.owner == root() => {
                    attributes.owner = parse_owner(&note).unwrap_or(attributes.owner);
                }
                Some(value) if name != OWNER => attributes.extended.push((name.into(), value)),
                _ => {}
            }
        }
        attributes.extended.sort();
        Ok((attributes, is_mount_point))
    }

    /// For a regular file or a folder.
    pub fn apply(&self, file: BorrowedFd, has_real_users: bool) -> io::Result<()> {
        let [user, group] = self.owner_on_disk(has_real_users);
        // First, since it clears the setuid bit and capabilities.
        rustix::fs::fchown(file, Some(Uid::from_raw(user)), Some(Gid::from_raw(group)))?;
        if ![[user, group], [0, 0]].contains(&self.owner) {
            let note = format!("{}:{}", self.owner[0], self.owner[1]);
            rustix::fs::fsetxattr(file, OWNER, note.as_bytes(), XattrFlags::empty())?;
        }
        for (name, value) in self.extended.iter().filter(|(name, _)| is_portable(name)) {
            // File systems differ in how many they hold, and the image runs without them.
            let _ = rustix::fs::fsetxattr(file, name, value, XattrFlags::empty());
        }
        rustix::fs::fchmod(file, Mode::from_raw_mode(self.mode))?;
        Ok(rustix::fs::futimens(file, &times(self.modified))?)
    }

    /// For a link or a FIFO, which can have no extended attributes. A link's mode means nothing, and is left.
    pub fn apply_at(&self, folder: BorrowedFd, name: &OsStr, has_real_users: bool) -> io::Result<()> {
        let [user, group] = self.owner_on_disk(has_real_users);
        let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        rustix::fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?;
        if !kind(&rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?).is_symlink() {
            rustix::fs::chmodat(folder, name, Mode::from_raw_mode(self.mode), AtFlags::empty())?;
        }
        Ok(rustix::fs::utimensat(folder, name, &times(self.modified), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Takes away what `apply` may have given a folder before.
    pub fn clear(folder: BorrowedFd) -> io::Result<()> {
        let names = sized(|buffer| rustix::fs::flistxattr(folder, buffer))?.unwrap_or_default();
        let names = names.split(|byte| *byte == 0).flat_map(str::from_utf8);
        Ok(names
            .filter(|name| *name == OWNER || is_portable(name))
            .try_for_each(|name| rustix::fs::fremovexattr(folder, name))?)
    }

    /// Of what a stack has at `path`.
    pub fn at(path: &Path) -> io::Result<Self> {
        let file = stockade_disk::open(path, rustix::fs::OFlags::PATH)?;
        Ok(Self::read(&file, &rustix::fs::fstat(&file)?)?.0)
    }

    fn owner_on_disk(&self, has_real_users: bool) -> [u32; 2] {
        if has_real_users && self.owner.iter().all(|id| *id <= LAST_ID) { self.owner } else { root() }
    }
}

/// In a chore these are 0.
fn root() -> [u32; 2] {
    static IDS: std::sync::OnceLock<[u32; 2]> = std::sync::OnceLock::new();
    *IDS.get_or_init(|| [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()])
}

pub(super) fn times((seconds, nanoseconds): (i64, u32)) -> Timestamps {
    let time = Timespec { tv_sec: seconds, tv_nsec: nanoseconds.into() };
    Timestamps { last_access: time, last_modification: time }
}

fn parse_owner(note: &[u8]) -> Option<[u32; 2]> {
    let (user, group) = str::from_utf8(note).ok()?.split_once(':')?;
    Some([user.parse().ok()?, group.parse().ok()?])
}

/// `None` if there is no such attribute, or the file system has none at all.
fn sized(read: impl Fn(&mut [u8]) -> rustix::io::Result<usize>) -> io::Result<Option<Vec<u8>>> {
    for size in [256, MAX_XATTR_BYTES] {
        let mut buffer = vec![0; size];
        match read(&mut buffer) {
            Err(Errno::RANGE) => {}
            Err(Errno::NODATA | Errno::OPNOTSUPP) => break,
            length => {
                buffer.truncate(length?);
                return Ok(Some(buffer));
            }
        }
    }
    Ok(None)
}

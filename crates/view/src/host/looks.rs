//! The system calls behind each look. Their results can be compared, so a look can be checked by repeating it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use stockade_disk::Overlays;

/// What a name in a folder stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Node {
    inode: (u64, u64),
    owner: (u32, u32),
    pub mode: u32,
    /// A link's target.
    pub target: Option<PathBuf>,
    /// Shows that a file was unlinked and linked again. A folder cannot be, and its time moves with its entries.
    changed: Option<(i64, i64)>,
}

impl Node {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    /// Whether it differs in nothing but its time.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.inode, self.owner, self.mode) == (other.inode, other.owner, other.mode)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub name: OsString,
    pub kind: FileType,
    inode: u64,
}

pub(crate) fn node(path: &Path) -> Result<Node> {
    let stat = rustix::fs::lstat(path)?;
    let kind = FileType::from_raw_mode(stat.st_mode);
    let target = kind.is_symlink().then(|| rustix::fs::readlink(path, Vec::new())).transpose()?;
    Ok(Node {
        inode: (stat.st_dev, stat.st_ino),
        owner: (stat.st_uid, stat.st_gid),
        mode: stat.st_mode,
        target: target.map(|target| OsString::from_vec(target.into_bytes()).into()),
        changed: (!kind.is_dir()).then_some((stat.st_ctime, stat.st_ctime_nsec as i64)),
    })
}

/// The file's kind, and its start if it is a regular one.
pub(super) fn content(path: &Path, most: u64) -> Result<(FileType, Vec<u8>)> {
    // A command can leave a FIFO here, which an ordinary `open` would wait on for ever.
    let file = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode);
    let mut bytes = Vec::new();
    if kind.is_file() {
        bytes.reserve(4 << 10);
        let read = File::from(file).take(most).read_to_end(&mut bytes);
        read.map_err(errno)?;
    }
    Ok((kind, bytes))
}

/// In the order of their names.
pub(super) fn entries(folder: &Path) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in Dir::new(rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let kind = match entry.file_type() {
            FileType::Unknown => node(&folder.join(name)).map_or(FileType::Unknown, |node| node.kind()),
            known => known,
        };
        entries.push(Entry { name: name.into(), kind, inode: entry.ino() });
    }
    entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    Ok(entries)
}

pub(super) fn layered_entries(overlays: &Overlays, folder: &Path) -> Result<Vec<Entry>> {
    let listed = overlays.folder(folder).and_then(|stack| stack.list()).map_err(errno)?;
    Ok(listed.into_iter().map(|(name, kind)| Entry { name: name.into(), kind, inode: 0 }).collect())
}

pub(super) fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::NOMEM)
}

/// The size of a folder that can be listed.
pub(super) fn folder_size(folder: &Path) -> Result<u64> {
    rustix::fs::access(folder, rustix::fs::Access::READ_OK)?;
    Ok(rustix::fs::stat(folder)?.st_size as u64)
}

/// Where Unix sockets are bound. A path through `/proc` meant something only to the process that gave it.
pub(super) fn bound_sockets(table: &Path) -> Result<BTreeSet<PathBuf>> {
    let (_, table) = content(table, u64::MAX)?;
    let table = String::from_utf8_lossy(&table);
    let paths = table.lines().filter_map(|line| line.find(" /").map(|at| Path::new(&line[at + 1..])));
    Ok(paths.filter(|path| !path.starts_with("/proc")).map(PathBuf::from).collect())
}

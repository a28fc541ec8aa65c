//! What is at a path.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, OFlags, Stat};
use serde::{Deserialize, Serialize};
use stockade_blobs::{Blobs, Hash};
use stockade_disk::{self as disk, Item, Stack};

use crate::gap::Gap;
use crate::{MAX_FILE_BYTES, raw_path};

/// A file up to this size is read once, into memory.
const SMALL_FILE: u64 = 1 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Node {
    pub kind: Kind,
    pub mode: u32,
    /// Restored where that is allowed. A new owner alone is no change.
    pub owner: Option<(u32, u32)>,
    /// Tells a file that was rewritten from one that was replaced. 0 is a file yet to be made.
    pub inode: u64,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        (&self.kind, self.mode) == (&other.kind, other.mode)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File { size: u64, content: Content },
    Link(#[serde(with = "raw_path")] PathBuf),
    Folder,
    Pipe,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Kept(Hash),
    NotKept { why: Gap, modified_ns: i64 },
}

impl Node {
    pub(crate) fn new(kind: Kind, stat: &Stat) -> Self {
        Self {
            kind,
            mode: stat.st_mode & 0o7777,
            owner: Some((stat.st_uid, stat.st_gid)),
            inode: stat.st_ino,
        }
    }

    /// One that this process is to make.
    pub fn planned(kind: Kind, mode: u32) -> Self {
        Self { kind, mode, owner: None, inode: 0 }
    }

    /// `None` for nothing, a socket or a device. A file's content is hashed, and with `blobs` kept.
    pub fn observe(path: &Path, blobs: Option<&Blobs>) -> io::Result<Option<Self>> {
        Self::observe_as(path, blobs, [])
    }

    /// The same, and it reads a file that is as large as one of the `expected`. Only a merge keeps such files.
    pub fn observe_as<'a>(
        path: &Path,
        blobs: Option<&Blobs>,
        expected: impl IntoIterator<Item = &'a Self>,
    ) -> io::Result<Option<Self>> {
        let Some(stat) = disk::stat(path)? else { return Ok(None) };
        let limit = expected
            .into_iter()
            .filter_map(Self::blob)
            .fold(MAX_FILE_BYTES, |most, (_, size)| most.max(size));
        Self::of_item(&Item { path: path.into(), stat, folder: Stack::default() }, blobs, limit)
    }

    /// The same for what is in a stack, and for a file of up to `limit` bytes.
    pub fn of_item(item: &Item, blobs: Option<&Blobs>, limit: u64) -> io::Result<Option<Self>> {
        if disk::kind(&item.stat).is_file() {
            return Ok(Some(read_file(&item.path, &item.stat, blobs, limit).0));
        }
        Ok(Kind::of_other(CWD, &item.path, &item.stat)?.map(|kind| Self::new(kind, &item.stat)))
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    /// The hash and size of a file that was kept.
    pub fn blob(&self) -> Option<(Hash, u64)> {
        match self.kind {
            Kind::File { size, content: Content::Kept(hash) } => Some((hash, size)),
            _ => None,
        }
    }

    pub fn gap(&self) -> Option<Gap> {
        match self.kind {
            Kind::File { content: Content::NotKept { why, .. }, .. } => Some(why),
            _ => None,
        }
    }
}

impl Kind {
    /// For anything but a regular file.
    pub(crate) fn of_other(folder: impl AsFd, path: &Path, stat: &Stat) -> io::Result<Option<Self>> {
        Ok(Some(match disk::kind(stat) {
            FileType::Directory => Self::Folder,
            FileType::Fifo => Self::Pipe,
            FileType::Symlink => {
                let target =
                    rustix::fs::readlinkat(disk::open_at(folder, path, OFlags::PATH)?, "", Vec::new())?;
                Self::Link(std::ffi::OsString::from_vec(target.into_bytes()).into())
            }
            _ => return Ok(None),
        }))
    }

    pub(crate) fn not_kept(why: Gap, stat: &Stat) -> Self {
        Self::File {
            size: stat.st_size as u64,
            content: Content::NotKept { why, modified_ns: disk::times(stat)[0] },
        }
    }
}

/// Also returns the status of what was opened, which can be newer than `listed`.
pub(crate) fn read_file(path: &Path, listed: &Stat, blobs: Option<&Blobs>, limit: u64) -> (Node, Stat) {
    let (stat, content) = match disk::open_file(CWD, path, OFlags::RDONLY) {
        Ok((_, stat)) if stat.st_size as u64 > limit => (stat, Err(Gap::LargeFile)),
        Ok((file, stat)) => (stat, read_content(&file, stat.st_size as u64, blobs)),
        Err(_) if listed.st_size as u64 > limit => (*listed, Err(Gap::LargeFile)),
        Err(_) => (*listed, Err(Gap::Unreadable)),
    };
    let kind = content.map_or_else(
        |why| Kind::not_kept(why, &stat),
        |(hash, size)| Kind::File { size, content: Content::Kept(hash) },
    );
    (Node::new(kind, &stat), stat)
}

fn read_content(mut file: &File, size: u64, blobs: Option<&Blobs>) -> Result<(Hash, u64), Gap> {
    // It may be growing. What is added later is a change of its own.
    if let Some(blobs) = blobs.filter(|_| size <= SMALL_FILE) {
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(size).read_to_end(&mut bytes).map_err(|_| Gap::Unreadable)?;
        return Ok((blobs.put_bytes(&bytes).map_err(|_| Gap::NotStored)?, bytes.len() as u64));
    }
    let (hash, size) = Hash::of_reader(file.take(size)).map_err(|_| Gap::Unreadable)?;
    match blobs.filter(|blobs| !blobs.has(hash, size)) {
        Some(blobs) => file.rewind().and_then(|()| blobs.put(file.take(size))).map_err(|_| Gap::NotStored),
        None => Ok((hash, size)),
    }
}

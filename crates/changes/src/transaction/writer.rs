//! Makes files, folders, links and FIFOs from their nodes, and syncs them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use stockade_blobs::Blobs;
use stockade_disk as disk;
use stockade_sandbox::sys::start_writeback;

use super::names::place;
use crate::node::{Kind, Node};

/// With more, syncing whole file systems once is quicker than syncing each file.
pub(super) const FEW_FILES: usize = 64;

pub(super) struct NodeWriter<'a> {
    blobs: &'a Blobs,
    /// `None` if there are many.
    unsynced: Option<Vec<File>>,
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let file = disk::open(path, OFlags::PATH)?;
    let stat = rustix::fs::fstat(&file)?;
    if disk::kind(&stat) != FileType::Symlink && stat.st_mode & 0o7777 != mode {
        rustix::fs::chmod(disk::path_of(&file), mode.into())?;
    }
    Ok(())
}

impl<'a> NodeWriter<'a> {
    pub fn new(blobs: &'a Blobs, files: usize) -> Self {
        Self { blobs, unsynced: (files <= FEW_FILES).then(Vec::new) }
    }

    /// Fails if something is at `path`. A folder gets its mode later, once nothing more has to be written in it.
    pub fn create(&mut self, path: &Path, wanted: &Node) -> io::Result<()> {
        let (parent, name) = place(path)?;
        let file = match &wanted.kind {
            Kind::Folder => {
                rustix::fs::mkdirat(&parent, name, Mode::RWXU)?;
                None
            }
            Kind::Link(target) => {
                rustix::fs::symlinkat(target, &parent, name)?;
                None
            }
            Kind::Pipe => {
                rustix::fs::mkfifoat(&parent, name, Mode::RUSR)?;
                Some(File::from(disk::open_at(&parent, name, OFlags::RDONLY)?))
            }
            Kind::File { .. } => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = File::from(rustix::fs::openat(&parent, name, flags, Mode::RUSR | Mode::WUSR)?);
                self.fill(&file, wanted)?;
                Some(file)
            }
        };
        set_owner(&parent, name, wanted)?;
        file.map_or(Ok(()), |file| Ok(rustix::fs::fchmod(&file, wanted.mode.into())?))
    }

    /// Truncates last, so that a write in place which is cut off leaves only old and new bytes.
    pub fn fill(&mut self, mut file: &File, wanted: &Node) -> io::Result<()> {
        let (hash, size) = wanted.blob().ok_or_else(|| io::Error::other("its content was not kept"))?;
        file.rewind()?;
        stockade_blobs::copy(self.blobs.open(hash)?, file)?;
        file.set_len(size)?;
        if let Some(unsynced) = &mut self.unsynced {
            start_writeback(file);
            unsynced.push(file.try_clone()?);
        }
        Ok(())
    }

    /// Makes what has been written last. All of it lies in these folders.
    pub fn sync_contents(&mut self, folders: &BTreeSet<&Path>) -> io::Result<()> {
        match &mut self.unsynced {
            Some(files) => files.drain(..).try_for_each(|file| file.sync_data()),
            None => sync_disks(folders),
        }
    }

    /// Makes the names in these folders last, too.
    pub fn sync_names(&mut self, folders: &BTreeSet<&Path>) -> io::Result<()> {
        self.sync_contents(folders)?;
        let each = folders.iter().filter(|_| self.unsynced.is_some());
        each.filter_map(|folder| open_to_sync(folder)).try_for_each(|folder| Ok(rustix::fs::fsync(folder?)?))
    }
}

fn sync_disks(folders: &BTreeSet<&Path>) -> io::Result<()> {
    let mut disks = BTreeMap::new();
    for folder in folders.iter().filter_map(|folder| open_to_sync(folder)) {
        let folder = folder?;
        disks.entry(rustix::fs::fstat(&folder)?.st_dev).or_insert(folder);
    }
    disks.into_values().try_for_each(|disk| Ok(rustix::fs::syncfs(disk)?))
}

/// `None` for one that has been removed, or that cannot be listed and so cannot be synced.
fn open_to_sync(folder: &Path) -> Option<rustix::io::Result<OwnedFd>> {
    match disk::open(folder, OFlags::DIRECTORY) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => None,
        opened => Some(opened),
    }
}

/// Where that is allowed. What has had none keeps the one that the kernel chose.
fn set_owner(parent: &OwnedFd, name: &Path, wanted: &Node) -> io::Result<()> {
    let Some((user, group)) = wanted.owner else { return Ok(()) };
    let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
    match rustix::fs::chownat(parent, name, user, group, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::PERM | Errno::INVAL | Errno::OPNOTSUPP) => Ok(()),
        changed => Ok(changed?),
    }
}

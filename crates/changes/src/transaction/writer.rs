//! Makes one path into what a step wants of it.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use stockade_blobs::Blobs;

use super::Step;
use crate::{Kind, Node, disk};

pub(super) struct Writer<'a> {
    pub blobs: &'a Blobs,
    /// The name that a file has until it is whole.
    pub draft: &'a str,
    pub syncs: bool,
}

/// A path's folder, and its name there.
pub(super) fn place(path: &Path) -> io::Result<(OwnedFd, &Path)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((disk::open(parent, OFlags::PATH | OFlags::DIRECTORY)?, name.as_ref()))
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let file = disk::open(path, OFlags::PATH)?;
    let stat = rustix::fs::fstat(&file)?;
    if disk::kind(&stat) != FileType::Symlink && stat.st_mode & 0o7777 != mode {
        rustix::fs::chmod(disk::path_of(&file), mode.into())?;
    }
    Ok(())
}

impl Writer<'_> {
    /// Removes what a rename could not replace.
    pub fn clear(&self, path: &Path, wanted: Option<&Node>) -> io::Result<()> {
        let Some(stat) = disk::stat(path)? else { return Ok(()) };
        let is_folder = disk::kind(&stat) == FileType::Directory;
        if wanted.is_some_and(|wanted| wanted.is_folder() == is_folder) {
            return Ok(());
        }
        let (parent, name) = place(path)?;
        match rustix::fs::unlinkat(
            &parent,
            name,
            if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() },
        ) {
            // Someone else has put something in it.
            Err(Errno::NOTEMPTY) if wanted.is_none() => Ok(()),
            removed => removed.map_err(io::Error::from).and_then(|()| self.sync(&parent)),
        }
    }

    /// A folder gets its mode later, once nothing more has to be written in it.
    pub fn make(&self, step: &Step, wanted: &Node) -> io::Result<()> {
        let path = &step.entry.path;
        let (parent, name) = place(path)?;
        if wanted.is_folder() {
            return match rustix::fs::mkdirat(&parent, name, Mode::RWXU) {
                Err(Errno::EXIST) => Ok(()),
                made => made
                    .map_err(io::Error::from)
                    .and_then(|()| self.adopt(&parent, name, wanted))
                    .and_then(|()| self.sync(&parent)),
            };
        }
        if step.changes_only_mode() {
            return set_mode(path, wanted.mode);
        }
        if step.in_place {
            set_mode(path, wanted.mode | 0o200)
                .or_else(|error| if wanted.mode & 0o200 == 0 { Err(error) } else { Ok(()) })?;
            self.fill(&disk::open_file(&parent, name, OFlags::WRONLY)?.0, wanted)?;
            return set_mode(path, wanted.mode);
        }
        let made = self
            .make_draft(&parent, wanted)
            .and_then(|()| Ok(rustix::fs::renameat(&parent, self.draft, &parent, name)?));
        made.inspect_err(|_| _ = rustix::fs::unlinkat(&parent, self.draft, AtFlags::empty()))?;
        self.sync(&parent)
    }

    fn make_draft(&self, parent: &OwnedFd, wanted: &Node) -> io::Result<()> {
        let file = match &wanted.kind {
            Kind::Link(target) => {
                rustix::fs::symlinkat(target, parent, self.draft)?;
                return self.adopt(parent, self.draft.as_ref(), wanted);
            }
            Kind::Pipe => {
                rustix::fs::mkfifoat(parent, self.draft, Mode::RUSR)?;
                File::from(disk::open_at(parent, self.draft.as_ref(), OFlags::RDONLY)?)
            }
            _ => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file =
                    File::from(rustix::fs::openat(parent, self.draft, flags, Mode::RUSR | Mode::WUSR)?);
                self.fill(&file, wanted).map(|()| file)?
            }
        };
        self.adopt(parent, self.draft.as_ref(), wanted)?;
        Ok(rustix::fs::fchmod(&file, wanted.mode.into())?)
    }

    /// Truncates last, so that a write in place which is cut off leaves only old and new bytes.
    fn fill(&self, file: &File, wanted: &Node) -> io::Result<()> {
        let (hash, size) = wanted.blob().ok_or_else(|| io::Error::other("its content was not kept"))?;
        stockade_blobs::copy(self.blobs.open(hash)?, file)?;
        file.set_len(size)?;
        if self.syncs { file.sync_data() } else { Ok(()) }
    }

    /// Gives it its owner, where that is allowed. What has had none keeps the one that the kernel chose.
    fn adopt(&self, parent: &OwnedFd, name: &Path, wanted: &Node) -> io::Result<()> {
        let Some((user, group)) = wanted.owner else { return Ok(()) };
        match rustix::fs::chownat(
            parent,
            name,
            Some(Uid::from_raw(user)),
            Some(Gid::from_raw(group)),
            AtFlags::SYMLINK_NOFOLLOW,
        ) {
            Err(Errno::PERM | Errno::INVAL | Errno::OPNOTSUPP) => Ok(()),
            changed => Ok(changed?),
        }
    }

    fn sync(&self, folder: &OwnedFd) -> io::Result<()> {
        // One that cannot be listed cannot be synced.
        let opened =
            self.syncs.then(|| disk::open_at(folder, ".".as_ref(), OFlags::DIRECTORY).ok()).flatten();
        opened.map_or(Ok(()), |folder| Ok(rustix::fs::fsync(folder)?))
    }
}

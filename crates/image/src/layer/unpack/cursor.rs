//! The folders from a new layer's root to where it is being written, held open.
//!
//! Each is opened by one name from the one above, and never through a link. That is what keeps every write inside.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, Stat};
use rustix::io::Errno;
use stockade_disk::stack::{is_opaque, is_whiteout, make_opaque};
use stockade_disk::{Stack, kind};

use crate::error::{Error, Result, quoted};
use crate::layer::attributes::{Attributes, times};
use crate::layer::{Size, paths};

pub(super) struct Cursor {
    root: Folder,
    /// Each lies in the one before.
    inner: Vec<Folder>,
    pub has_real_users: bool,
    pub size: Size,
    size_below: Size,
}

pub(super) struct Folder {
    pub fd: OwnedFd,
    /// From the layer's root.
    pub within: PathBuf,
    pub path: PathBuf,
    /// What shows through from the layers below.
    pub below: Stack,
    /// Writing in a folder changes its time, so this is set as it is left.
    pub modified: (i64, u32),
}

impl Folder {
    /// What the new layer has under this name.
    pub fn own(&self, name: &OsStr) -> Result<Option<Stat>> {
        match rustix::fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(stat?)),
        }
    }

    /// Takes it out of the new layer alone.
    pub fn remove(&self, name: &OsStr) -> Result<()> {
        match rustix::fs::unlinkat(&self.fd, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => Ok(std::fs::remove_dir_all(self.path.join(name))?),
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    fn layers(&self) -> Stack {
        Stack([&self.path].into_iter().chain(&self.below.0).cloned().collect())
    }

    fn leave(self) -> Result<()> {
        Ok(rustix::fs::futimens(&self.fd, &times(self.modified))?)
    }
}

impl Cursor {
    pub fn create(path: &Path, below: Stack, size_below: Size, has_real_users: bool) -> Result<Self> {
        rustix::fs::mkdir(path, Mode::RWXU)?;
        let fd = stockade_disk::open(path, OFlags::DIRECTORY)?;
        let attributes = inherited(&below)?;
        attributes.apply(fd.as_fd(), has_real_users)?;
        let root =
            Folder { fd, within: PathBuf::new(), path: path.into(), below, modified: attributes.modified };
        Ok(Self { root, inner: Vec::new(), has_real_users, size: Size::default(), size_below })
    }

    pub fn here(&self) -> &Folder {
        self.inner.last().unwrap_or(&self.root)
    }

    pub fn here_mut(&mut self) -> &mut Folder {
        self.inner.last_mut().unwrap_or(&mut self.root)
    }

    pub fn count(&mut self, bytes: u64) -> Result<()> {
        self.size.count(bytes, self.size_below)
    }

    /// The whole image so far.
    pub fn layers(&self) -> Stack {
        self.root.layers()
    }

    /// See [`paths::resolve`].
    pub fn resolve(&self, folder: &Path) -> Result<PathBuf> {
        if self.here().within.starts_with(folder) {
            return Ok(folder.into());
        }
        paths::resolve(folder, |path| {
            let open = path.iter().count().checked_sub(1).map_or(Some(&self.root), |at| self.inner.get(at));
            open.filter(|open| open.within == path).map(Folder::layers)
        })
    }

    /// `folder` is resolved. The folders that the new layer lacks are made, like those below.
    pub fn go_to(&mut self, folder: &Path) -> Result<()> {
        while let Some(left) = self.inner.pop_if(|open| !folder.starts_with(&open.within)) {
            left.leave()?;
        }
        folder.iter().skip(self.inner.len()).try_for_each(|name| self.enter(name, None))
    }

    /// With attributes, the layer has an entry for this folder. Without, it only has something in it.
    pub fn enter(&mut self, name: &OsStr, given: Option<&Attributes>) -> Result<()> {
        let here = self.here();
        let (within, path) = (here.within.join(name), here.path.join(name));
        let mut below = here.below.item(name)?.map(|item| item.folder).unwrap_or_default();
        let own = here.own(name)?;
        let existing = own.filter(|stat| kind(stat).is_dir());
        if existing.is_none() {
            if own.is_some_and(|stat| given.is_none() && !is_whiteout(&stat)) {
                return Err(Error::Corrupt(format!(
                    "it puts a file in {}, which is no folder",
                    quoted(&within)
                )));
            }
            own.map(|_| here.remove(name)).transpose()?;
            rustix::fs::mkdirat(&here.fd, name, Mode::RWXU)?;
            // What was there had hidden the folder below, which must stay so.
            if own.is_some() && !below.0.is_empty() {
                make_opaque(&path)?;
            }
        }
        if own.is_some() && !below.0.is_empty() && is_opaque(&path)? {
            below = Stack::default();
        }
        let fd = stockade_disk::open_at(&here.fd, name.as_ref(), OFlags::DIRECTORY)?;
        let modified = existing.map_or((0, 0), |stat| (stat.st_mtime, stat.st_mtime_nsec as u32));
        self.inner.push(Folder { fd, within, path, below, modified });
        match (given, existing) {
            (Some(given), _) => self.describe(given, existing.is_some()),
            (None, None) => {
                self.count(0).and_then(|()| self.describe(&inherited(&self.here().below)?, false))
            }
            (None, Some(_)) => Ok(()),
        }
    }

    /// Gives the current folder its attributes.
    pub fn describe(&mut self, attributes: &Attributes, had_any: bool) -> Result<()> {
        self.here_mut().modified = attributes.modified;
        let folder = self.here().fd.as_fd();
        had_any.then(|| Attributes::clear(folder)).transpose()?;
        Ok(attributes.apply(folder, self.has_real_users)?)
    }

    pub fn finish(mut self) -> Result<Size> {
        self.go_to(Path::new(""))?;
        self.root.leave().map(|()| self.size)
    }
}

fn inherited(below: &Stack) -> Result<Attributes> {
    Ok(below.0.first().map_or_else(|| Ok(Attributes::of_plain_folder()), |folder| Attributes::at(folder))?)
}

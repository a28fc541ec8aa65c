//! What each kind of entry does to a new layer.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use stockade_disk::stack::{is_whiteout, make_opaque};
use stockade_disk::{Item, Stack, kind};

use super::cursor::{Cursor, Folder};
use crate::error::{Error, Result, quoted};
use crate::layer::attributes::{Attributes, times};
use crate::layer::tar::{Entry, Kind};
use crate::layer::{OPAQUE, Size, WHITEOUT, cleaned, paths};
use crate::limits::MAX_LINK_BYTES;
use crate::oci::Digest;

const MAX_DEVICES_REMEMBERED: usize = 1 << 16;

pub(super) struct Tree {
    cursor: Cursor,
    root: PathBuf,
    has_whiteouts: bool,
    /// The paths of those that were left out, so that hard links to them are too.
    devices: HashSet<Digest>,
}

impl Tree {
    pub fn create(root: &Path, below: Stack, size_below: Size, has_real_users: bool) -> Result<Self> {
        let cursor = Cursor::create(root, below, size_below, has_real_users)?;
        Ok(Self { cursor, root: root.into(), has_whiteouts: false, devices: HashSet::new() })
    }

    pub fn finish(self) -> Result<Size> {
        self.cursor.finish()
    }

    /// `fill` writes a regular file's content.
    pub fn add(&mut self, entry: &Entry, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let Entry { path, kind, attributes } = entry;
        self.cursor.count(entry.size())?;
        let path = cleaned(path)?;
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            if *kind != Kind::Folder {
                return Err(Error::Corrupt("its root is no folder".into()));
            }
            self.cursor.go_to(&path)?;
            return self.cursor.describe(attributes, true);
        };
        // AUFS kept its own books in such folders.
        if parent.iter().any(|name| name.as_bytes().starts_with(WHITEOUT.as_bytes())) {
            return Ok(());
        }
        let parent = &self.cursor.resolve(parent)?;
        if let Some(deleted) = name.as_bytes().strip_prefix(WHITEOUT.as_bytes()) {
            return match deleted {
                b"" | b"." | b".." => {
                    Err(Error::Corrupt(format!("the whiteout {} names nothing", quoted(&path))))
                }
                _ if name == OPAQUE => self.cursor.go_to(parent).and_then(|()| self.hide_all_below()),
                _ => self.delete(parent, OsStr::from_bytes(deleted)),
            };
        }
        paths::check(&parent.join(name))?;
        self.cursor.go_to(parent)?;
        match kind {
            Kind::Folder => self.cursor.enter(name, Some(attributes)),
            Kind::File { .. } => self.put_file(name, attributes, fill),
            Kind::Symlink(target) => self.put_symlink(name, target, attributes),
            Kind::Fifo => self.put_fifo(name, attributes),
            Kind::HardLink(target) => self.put_hard_link(parent, name, &cleaned(target)?),
            Kind::Device => {
                if self.devices.len() < MAX_DEVICES_REMEMBERED {
                    self.devices.insert(Digest::of(path.as_os_str().as_bytes()));
                }
                self.leave_out(name)
            }
        }
    }

    /// A later entry takes the place of an earlier one, and never writes through it.
    fn replacing<T>(&self, name: &OsStr, make: impl Fn(&Folder) -> rustix::io::Result<T>) -> Result<T> {
        let here = self.cursor.here();
        match make(here) {
            Err(Errno::EXIST) => here.remove(name).and_then(|()| Ok(make(here)?)),
            made => Ok(made?),
        }
    }

    fn put_file(
        &self,
        name: &OsStr,
        attributes: &Attributes,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let create = |here: &Folder| rustix::fs::openat(&here.fd, name, flags, Mode::RUSR | Mode::WUSR);
        let mut file = File::from(self.replacing(name, create)?);
        fill(&mut file)?;
        Ok(attributes.apply(file.as_fd(), self.cursor.has_real_users)?)
    }

    fn put_symlink(&self, name: &OsStr, target: &Path, attributes: &Attributes) -> Result<()> {
        let bytes = target.as_os_str().as_bytes();
        if !(1..=MAX_LINK_BYTES).contains(&bytes.len()) || bytes.contains(&0) {
            return Err(Error::Corrupt(format!(
                "the link {} has a target that no link can have",
                quoted(name)
            )));
        }
        self.replacing(name, |here| rustix::fs::symlinkat(target, &here.fd, name))?;
        Ok(attributes.apply_at(self.cursor.here().fd.as_fd(), name, self.cursor.has_real_users)?)
    }

    fn put_fifo(&self, name: &OsStr, attributes: &Attributes) -> Result<()> {
        self.replacing(name, |here| rustix::fs::mknodat(&here.fd, name, FileType::Fifo, Mode::empty(), 0))?;
        Ok(attributes.apply_at(self.cursor.here().fd.as_fd(), name, self.cursor.has_real_users)?)
    }

    fn put_hard_link(&mut self, parent: &Path, name: &OsStr, target: &Path) -> Result<()> {
        let own_path = parent.join(name);
        let unusable = || {
            let (link, target) = (quoted(&own_path), quoted(target));
            Error::Corrupt(format!("the hard link {link} leads to {target}, which is no file of the image"))
        };
        let (folder, target_name) = target.parent().zip(target.file_name()).ok_or_else(unusable)?;
        let folder = self.cursor.resolve(folder)?;
        let real = folder.join(target_name);
        let item = match self.cursor.layers().find(&real)? {
            None if self.devices.contains(&Digest::of(target.as_os_str().as_bytes())) => {
                return self.leave_out(name);
            }
            Some(_) if real == own_path => return Ok(()),
            item => item.filter(|item| !kind(&item.stat).is_dir() && !real.starts_with(&own_path)),
        };
        let item = item.ok_or_else(unusable)?;
        // A link to the lower layer's own file would change it for every image that shares that layer.
        if !item.path.starts_with(&self.root) {
            self.cursor.go_to(&folder)?;
            self.copy_up(target_name, &item)?;
            self.cursor.go_to(parent)?;
        }
        let from = stockade_disk::open(&stockade_disk::below(self.root.clone(), &folder), OFlags::PATH)?;
        self.replacing(name, |here| rustix::fs::linkat(&from, target_name, &here.fd, name, AtFlags::empty()))
    }

    fn copy_up(&mut self, name: &OsStr, item: &Item) -> Result<()> {
        self.cursor.count(item.stat.st_size as u64)?;
        let attributes = &Attributes::at(&item.path)?;
        match kind(&item.stat) {
            FileType::Symlink => self.put_symlink(name, &fs::read_link(&item.path)?, attributes),
            FileType::Fifo => self.put_fifo(name, attributes),
            _ => self.put_file(name, attributes, |copy| {
                let (mut original, _) = stockade_disk::open_file(CWD, &item.path, OFlags::RDONLY)?;
                Ok(io::copy(&mut original, copy).map(drop)?)
            }),
        }
    }

    /// No user namespace may make a device. What it would have replaced is still gone.
    fn leave_out(&mut self, name: &OsStr) -> Result<()> {
        self.cursor.here().remove(name)?;
        self.hide_below(name)
    }

    /// A whiteout is about the layers below. What its own layer has under the name stays.
    fn delete(&mut self, parent: &Path, name: &OsStr) -> Result<()> {
        let layers = if self.cursor.here().within == parent {
            self.cursor.here().below.clone()
        } else {
            self.cursor.layers().folder(parent)?
        };
        if layers.0.is_empty() {
            return Ok(());
        }
        self.cursor.go_to(parent)?;
        self.hide_below(name)
    }

    fn hide_below(&mut self, name: &OsStr) -> Result<()> {
        let here = self.cursor.here();
        // The kernel would list a whiteout in a folder that only one layer has.
        if here.below.item(name)?.is_none() {
            return Ok(());
        }
        match here.own(name)? {
            None => {
                rustix::fs::mknodat(&here.fd, name, FileType::CharacterDevice, Mode::empty(), 0)?;
                self.has_whiteouts = true;
                Ok(())
            }
            Some(stat) if kind(&stat).is_dir() => {
                let parent = here.within.clone();
                self.cursor.enter(name, None)?;
                self.hide_all_below()?;
                self.cursor.go_to(&parent)
            }
            Some(_) => Ok(()),
        }
    }

    /// In the current folder.
    fn hide_all_below(&mut self) -> Result<()> {
        let here = self.cursor.here();
        if here.below.0.is_empty() {
            return Ok(());
        }
        // An overlay's root cannot be opaque.
        if here.within.as_os_str().is_empty() {
            return here.below.list()?.iter().try_for_each(|(name, _)| self.hide_below(name.as_os_str()));
        }
        make_opaque(&here.path)?;
        self.has_whiteouts.then(|| remove_whiteouts(&here.path)).transpose()?;
        self.cursor.here_mut().below = Stack::default();
        Ok(())
    }
}

/// From a folder that has come to hide all below it, where they would be listed.
fn remove_whiteouts(top: &Path) -> io::Result<()> {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let folder = stockade_disk::open(&path, OFlags::DIRECTORY)?;
        let before = rustix::fs::fstat(&folder)?;
        for (name, _) in stockade_disk::list(&folder)? {
            match rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW)? {
                stat if is_whiteout(&stat) => rustix::fs::unlinkat(&folder, &name, AtFlags::empty())?,
                stat if kind(&stat).is_dir() => pending.push(path.join(name)),
                _ => {}
            }
        }
        rustix::fs::futimens(&folder, &times((before.st_mtime, before.st_mtime_nsec as u32)))?;
    }
    Ok(())
}

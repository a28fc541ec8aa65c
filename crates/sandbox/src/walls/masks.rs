//! The layers that lie between an overlay's changes and the host's files, and hide names of the host's.
//!
//! A whiteout in a layer hides its name in all layers below. From the top, they hold:
//!
//! - `places`: the copies, and an empty stand-in wherever a sandbox needs a mount point under a masked name.
//! - `lasting` and `passing`: the whiteouts of the layout's two lists.
//!
//! They are in memory, because the kernel refuses a layer that lies inside another, as the state folder does.
//! They change while jobs run, so each step hides a name anew before it takes the earlier cover away.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, RenameFlags};
use rustix::io::Errno;

use super::mount::{PLAIN, Tree};
use super::overlays::is_mount_point;
use crate::{Access, Layout, PathList};

const LAYERS: [&str; 3] = ["places", "lasting", "passing"];

pub(super) struct MaskLayers<'a> {
    host: &'a Path,
    store: &'a Path,
    places: PathBuf,
    lasting: PathBuf,
    passing: PathBuf,
}

impl<'a> MaskLayers<'a> {
    /// Call it from the session's mount namespace, with the store's lock.
    pub fn open(host: &'a Path, store: &'a Path) -> io::Result<Self> {
        let folder = store.join("masks");
        fs::create_dir_all(&folder)?;
        if !is_mount_point(&folder)? {
            Tree::new("tmpfs", &[("mode", "700")], PLAIN)?.attach_at(&folder)?;
        }
        let [places, lasting, passing] = LAYERS.map(|name| folder.join(name));
        [&places, &lasting, &passing].into_iter().try_for_each(fs::create_dir_all)?;
        Ok(Self { host, store, places, lasting, passing })
    }

    pub fn layers(&self) -> [PathBuf; 3] {
        [self.places.clone(), self.lasting.clone(), self.passing.clone()]
    }

    /// A read-only overlay needs two layers.
    pub fn empty_layer(&self) -> io::Result<PathBuf> {
        let empty = self.places.with_file_name("empty");
        fs::create_dir_all(&empty).map(|()| empty)
    }

    pub fn update(&self, layout: &Layout) -> io::Result<()> {
        let (lasting, passing) =
            (self.own(layout, &layout.masks.lasting), self.own(layout, &layout.masks.passing));
        lasting.iter().try_for_each(|name| self.white_out(&self.lasting, name))?;
        passing.iter().try_for_each(|name| self.white_out(&self.passing, name))?;
        self.withdraw(Path::new(""), &passing)?;
        for name in lasting.union(&passing) {
            self.furnish(layout, name)?;
        }
        Ok(())
    }

    /// Those for which this is the nearest overlay, from its top.
    fn own<'list>(&self, layout: &Layout, paths: &'list PathList) -> BTreeSet<&'list Path> {
        let inner =
            layout.rules_below(self.host).filter(|(_, access)| matches!(access, Access::Overlay { .. }));
        let inner: Vec<&PathBuf> = inner.map(|(top, _)| top).collect();
        let is_own = |path: &&Path| !inner.iter().any(|top| path.starts_with(top) && path != top);
        let names = paths.iter().filter(is_own).filter_map(|path| path.strip_prefix(self.host).ok());
        names.filter(|name| name.file_name().is_some()).collect()
    }

    fn white_out(&self, layer: &Path, name: &Path) -> io::Result<()> {
        let make = || rustix::fs::mknodat(CWD, layer.join(name), FileType::CharacterDevice, Mode::empty(), 0);
        let made = match make() {
            Err(Errno::NOENT | Errno::NOTDIR) => {
                self.make_way(name);
                make()
            }
            made => made,
        };
        // A whiteout above the name hides it already.
        made.or_else(
            |error| if matches!(error, Errno::EXIST | Errno::NOTDIR) { Ok(()) } else { Err(error.into()) },
        )
    }

    /// Makes the folders above `name` in every layer. Listing a folder that only one layer has shows its whiteouts.
    fn make_way(&self, name: &Path) {
        let mut folder = PathBuf::new();
        for part in name.parent().into_iter().flatten() {
            folder.push(part);
            let mode = self.host.join(&folder).metadata().map_or(0o700, |found| found.mode());
            for layer in [&self.places, &self.lasting] {
                let _ = DirBuilder::new().mode(0o700).create(layer.join(&folder));
            }
            // The topmost layer's mode is the one that shows.
            let _ = rustix::fs::chmod(self.places.join(&folder), Mode::from_raw_mode(mode));
            let _ = DirBuilder::new().create(self.passing.join(&folder));
        }
    }

    /// Removes, below `folder`, the passing whiteouts that are not `wanted`, and the folders that the host has lost.
    fn withdraw(&self, folder: &Path, wanted: &BTreeSet<&Path>) -> io::Result<()> {
        for entry in fs::read_dir(self.passing.join(folder))? {
            let entry = entry?;
            let name = folder.join(entry.file_name());
            let is_wanted = wanted.contains(&*name);
            let is_hosts = || self.host.join(&name).symlink_metadata().is_ok_and(|found| found.is_dir());
            match (entry.file_type()?.is_dir(), is_wanted) {
                (false, false) => self.uncover(&name, wanted)?,
                (false, true) => self.drop_folder(&name),
                (true, false) if is_hosts() => self.withdraw(&name, wanted)?,
                (true, _) => {
                    fs::remove_dir_all(entry.path())?;
                    is_wanted.then(|| self.white_out(&self.passing, &name)).transpose()?;
                    self.drop_folder(&name);
                }
            }
        }
        Ok(())
    }

    /// Undoes [`Self::make_way`] in the two upper layers.
    fn drop_folder(&self, name: &Path) {
        if fs::remove_dir_all(self.lasting.join(name)).is_ok() {
            let _ = fs::remove_dir_all(self.places.join(name));
        }
    }

    /// A folder that has appeared on the host can lack folders in turn, so its whiteout is swapped for theirs.
    fn uncover(&self, name: &Path, wanted: &BTreeSet<&Path>) -> io::Result<()> {
        let (whiteout, draft) = (self.passing.join(name), self.passing.with_file_name("folder"));
        if !self.lasting.join(name).is_dir() {
            self.evict(name);
            return fs::remove_file(whiteout);
        }
        fs::create_dir_all(&draft)?;
        for below in wanted.iter().filter_map(|below| below.strip_prefix(name).ok()) {
            fs::create_dir_all(draft.join(below).with_file_name(""))?;
            self.white_out(&draft, below)?;
        }
        rustix::fs::renameat_with(CWD, &draft, CWD, whiteout, RenameFlags::EXCHANGE)?;
        fs::remove_file(draft)
    }

    /// Gives a masked name its copy, or the stand-in that this layout mounts something on.
    fn furnish(&self, layout: &Layout, name: &Path) -> io::Result<()> {
        let (path, place) = (self.host.join(name), self.places.join(name));
        if let Some((_, text)) = layout.masks.copies.iter().find(|(copied, _)| *copied == path) {
            if fs::read(&place).ok().as_deref() != Some(text.as_bytes()) {
                let draft = self.places.with_file_name("draft");
                fs::write(&draft, text)?;
                rustix::fs::chmod(&draft, Mode::RUSR | Mode::WUSR)?;
                fs::rename(draft, place)?;
            }
            return Ok(());
        }
        let is_mounted_on = layout.rules.get(&path).is_some_and(|rule| *rule != Access::Hidden)
            || layout.rules_below(&path).next().is_some();
        let wanted = is_mounted_on.then(|| !path.symlink_metadata().is_ok_and(|found| !found.is_dir()));
        match place.symlink_metadata() {
            Ok(found)
                if is_stand_in(&found) && wanted.is_none_or(|is_folder| is_folder == found.is_dir()) =>
            {
                return Ok(());
            }
            Ok(_) => self.evict(name),
            Err(_) => {}
        }
        let made = match wanted {
            None => Ok(()),
            // Where the host has nothing, there is nothing to keep anyone from looking for.
            Some(true) => rustix::fs::mkdir(&place, if path.exists() { Mode::empty() } else { Mode::RWXU }),
            Some(false) => rustix::fs::mknodat(CWD, &place, FileType::RegularFile, Mode::empty(), 0),
        };
        // Below another masked name, the sandbox makes the mount point in a folder of its own.
        made.or_else(|error| {
            if matches!(error, Errno::NOENT | Errno::NOTDIR | Errno::EXIST) {
                Ok(())
            } else {
                Err(error.into())
            }
        })
    }

    /// Removes a stand-in or a copy. While any sandbox has a mount on it, only a removal through the overlay
    /// makes the kernel forget it. That leaves a whiteout among the session's changes, which must go too.
    fn evict(&self, name: &Path) {
        let [seen, changed] = ["merged", "upper"].map(|part| self.store.join(part).join(name));
        let place = self.places.join(name);
        // Deeper down, a link of the session's could lead the removal elsewhere.
        if place.symlink_metadata().is_ok_and(|found| is_stand_in(&found))
            && name.iter().count() == 1
            && changed.symlink_metadata().is_err()
        {
            let _ = fs::remove_file(&seen).or_else(|_| fs::remove_dir(&seen));
            if changed.symlink_metadata().is_ok_and(|found| found.file_type().is_char_device()) {
                let _ = fs::remove_file(changed);
            }
        }
        let _ = fs::remove_file(&place).or_else(|_| fs::remove_dir(&place));
    }
}

fn is_stand_in(found: &fs::Metadata) -> bool {
    found.is_dir() || found.mode() & 0o777 == 0
}

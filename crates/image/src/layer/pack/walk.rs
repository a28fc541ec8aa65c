//! Reads layers of changes as the entries of one tar.
//!
//! A command may swap any folder for a link meanwhile. So all that is written comes from a descriptor that was opened
//! through no link, and what has gone is passed over.

use std::collections::BTreeSet;
use std::collections::hash_map::{self, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;
use stockade_disk::{Stack, kind};

use super::output::Output;
use crate::error::{Error, Result, quoted};
use crate::layer::attributes::Attributes;
use crate::layer::tar::{Entry, Kind};
use crate::layer::{OPAQUE, WHITEOUT, paths};

/// One folder's layers.
#[derive(Default)]
struct Layers {
    changes: Stack,
    /// Those that show through.
    base: Stack,
}

impl Layers {
    fn all(&self) -> Stack {
        Stack([&self.changes.0[..], &self.base.0].concat())
    }
}

struct Walk<'a, 'b, W> {
    output: &'a mut Output<'b, W>,
    graft: Option<(PathBuf, Stack)>,
    image: Stack,
    /// The first path of each file that has several.
    linked: HashMap<(u64, u64), PathBuf>,
}

pub(super) fn write_changes<W: Write>(
    output: &mut Output<W>,
    changes: Stack,
    base: Stack,
    graft: Option<(PathBuf, Stack)>,
) -> Result<()> {
    let root = Layers { changes, base };
    let resolve =
        |path: &Path| paths::resolve(path, |folder| folder.as_os_str().is_empty().then(|| root.all()));
    let graft = graft.map(|(path, changes)| resolve(&path).map(|path| (path, changes))).transpose()?;
    let mut walk = Walk { output, graft, image: root.base.clone(), linked: HashMap::new() };
    let root = walk.with_graft(Path::new(""), root);
    walk.contents(Path::new(""), &root)
}

impl<W: Write> Walk<'_, '_, W> {
    fn with_graft(&self, path: &Path, mut layers: Layers) -> Layers {
        if let Some((_, changes)) = self.graft.as_ref().filter(|(place, _)| place == path) {
            layers.changes.0.splice(..0, changes.0.iter().filter(|layer| layer.exists()).cloned());
        }
        layers
    }

    /// A session has the grafted folder as root's own. What is in it goes back to whom the image has there, or above.
    fn owned_as_in_image(&self, path: &Path, attributes: Attributes) -> io::Result<Attributes> {
        for above in path
            .ancestors()
            .take_while(|above| self.graft.as_ref().is_some_and(|(top, _)| above.starts_with(top)))
        {
            if let Some(item) = self.image.find(above)? {
                let (own, _) = Attributes::read(stockade_disk::open(&item.path, OFlags::PATH)?, &item.stat)?;
                return Ok(Attributes { owner: own.owner, ..attributes });
            }
        }
        Ok(attributes)
    }

    fn contents(&mut self, folder: &Path, layers: &Layers) -> Result<()> {
        let mut names = BTreeSet::new();
        for layer in &layers.changes.0 {
            let folder = stockade_disk::open(layer, OFlags::DIRECTORY).map_err(Into::into);
            let listed = present(folder.and_then(stockade_disk::list))?;
            names.extend(listed.into_iter().flatten().map(|(name, _)| name));
        }
        let rest = self.graft.as_ref().and_then(|(place, _)| place.strip_prefix(folder).ok());
        let towards_graft = rest.and_then(|rest| rest.iter().next()).map(PathBuf::from);
        names.extend(towards_graft.clone());

        let all = layers.all();
        for name in names {
            let path = folder.join(&name);
            let written = self.entry(&path, layers, &all, towards_graft.as_ref() == Some(&name));
            // An error may quote the path. If that holds a secret, the commit is refused for this instead.
            if written.is_err() && self.output.is_fit_to_show(&path)? {
                return written;
            }
        }
        Ok(())
    }

    /// `layers` and `all` are those of the folder that it is in.
    fn entry(&mut self, path: &Path, layers: &Layers, all: &Stack, leads_to_graft: bool) -> Result<()> {
        let name = Path::new(path.file_name().unwrap_or_default());
        let item = present(all.item(name))?.flatten();
        if item.is_some() && name.as_os_str().as_bytes().starts_with(WHITEOUT.as_bytes()) {
            return Err(Error::Unsupported(format!(
                "/{} would be read as a deletion, since its name starts with {WHITEOUT}. Rename it",
                quoted(path)
            )));
        }
        let is_changed = |layer: &PathBuf| layers.changes.0.iter().any(|its| layer.parent() == Some(its));
        match item {
            item if leads_to_graft || item.as_ref().is_some_and(|item| kind(&item.stat).is_dir()) => {
                paths::check(path)?;
                let (changes, base) = item.into_iter().flat_map(|item| item.folder.0).partition(is_changed);
                let inner = Layers { changes: Stack(changes), base: Stack(base) };
                let is_opaque = inner.base.0.is_empty() && !layers.base.folder(name)?.0.is_empty();
                self.folder(path, inner, is_opaque)
            }
            Some(item) if is_changed(&item.path) => self.file(path, &item.path, &layers.base),
            Some(_) => Ok(()),
            None => self.deletion(path, &layers.base),
        }
    }

    fn folder(&mut self, path: &Path, layers: Layers, is_opaque: bool) -> Result<()> {
        let layers = self.with_graft(path, layers);
        let is_graft = self.graft.as_ref().is_some_and(|(place, _)| place == path);
        let read = |top: &PathBuf| {
            let folder = stockade_disk::open(top, OFlags::PATH | OFlags::DIRECTORY)?;
            Attributes::read(&folder, &rustix::fs::fstat(&folder)?)
        };
        let (attributes, is_mount_point) = match layers.all().0.first().map(|top| present(read(top))) {
            None => (Attributes::of_plain_folder(), true),
            Some(read) => match read? {
                Some(read) => read,
                None => return Ok(()),
            },
        };
        let entry = Entry {
            path: path.into(),
            kind: Kind::Folder,
            attributes: self.owned_as_in_image(path, attributes)?,
        };
        match is_mount_point || is_graft || layers.changes.0.is_empty() {
            true => self.output.offer_folder(entry),
            false => self.output.add(&entry, None)?,
        }
        is_opaque.then(|| self.mark(path.join(OPAQUE))).transpose()?;
        self.contents(path, &layers)?;
        self.output.leave_folder(path);
        Ok(())
    }

    /// Anything but a folder.
    fn file(&mut self, path: &Path, source: &Path, base: &Stack) -> Result<()> {
        let opened = stockade_disk::open(source, OFlags::PATH).map_err(Into::into);
        let Some(handle) = present(opened)? else { return Ok(()) };
        let stat = rustix::fs::fstat(&handle)?;
        let (attributes, is_mount_point) = Attributes::read(&handle, &stat)?;
        let attributes = self.owned_as_in_image(path, attributes)?;
        let mut own_kind = match kind(&stat) {
            _ if is_mount_point && stat.st_size == 0 => return Ok(()),
            FileType::RegularFile => Kind::File { size: stat.st_size as u64 },
            FileType::Symlink => Kind::Symlink(
                OsString::from_vec(rustix::fs::readlinkat(&handle, "", Vec::new())?.into()).into(),
            ),
            FileType::Fifo => Kind::Fifo,
            // A socket cannot be stored, but what it replaced is gone.
            _ => return self.deletion(path, base),
        };
        if stat.st_nlink > 1 {
            match self.linked.entry((stat.st_dev, stat.st_ino)) {
                hash_map::Entry::Occupied(first) => own_kind = Kind::HardLink(first.get().clone()),
                hash_map::Entry::Vacant(free) => drop(free.insert(path.into())),
            }
        }
        let has_content = matches!(own_kind, Kind::File { size: 1.. });
        let content = has_content.then(|| File::open(stockade_disk::path_of(&handle))).transpose();
        let content = content.map_err(|error| Error::from(error).within(&quoted(path)))?;
        self.output.add(&Entry { path: path.into(), kind: own_kind, attributes }, content.as_ref())
    }

    /// It says nothing of a name that the base never had.
    fn deletion(&mut self, path: &Path, base: &Stack) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        if base.item(name)?.is_none() {
            return Ok(());
        }
        self.mark(path.with_file_name(OsString::from_iter([WHITEOUT.as_ref(), name])))
    }

    fn mark(&mut self, path: PathBuf) -> Result<()> {
        self.output
            .add(&Entry { path, kind: Kind::File { size: 0 }, attributes: Attributes::default() }, None)
    }
}

/// `None` if it has gone, or a folder on the way is one no longer.
fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        _ => result.map(Some),
    }
}

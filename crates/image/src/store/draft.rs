//! Work that is under way. A draft is alive exactly while its folder is locked.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use stockade_journal::found;
use stockade_sandbox::Users;

use super::{DRAFTS, Hold, Image, Naming, Store, read, write};
use crate::chores::{Remove, have_done};
use crate::error::{Error, Result};
use crate::oci::Digest;

/// The image whose blobs and layers must stay while the draft lives.
const PIN: &str = "pin.json";
const STOP: &str = "stop";

/// It is removed when it is dropped.
#[derive(Debug)]
pub(crate) struct Draft<'a> {
    pub store: &'a Store,
    folder: PathBuf,
    lock: File,
}

impl<'a> Draft<'a> {
    /// The hold keeps it from being taken for dead before it is locked.
    pub fn new(store: &'a Store, _: &Hold) -> Result<Self> {
        let name = format!("{:016x}", getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?);
        let folder = store.path(DRAFTS).join(name);
        make_folders(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        Ok(Self { store, folder, lock })
    }

    /// Takes over those whose processes have died. Returns them, and the pins of the others.
    pub(super) fn survey(store: &'a Store, _alone: &Hold) -> Result<(Vec<Self>, Vec<Image>)> {
        let (mut dead, mut pins) = (Vec::new(), Vec::new());
        for folder in store.all_in(DRAFTS)? {
            let Some(lock) = found(File::open(&folder))? else { continue };
            match lock.try_lock() {
                Ok(()) => dead.push(Self { store, folder, lock }),
                Err(_) => pins.extend(read(&folder.join(PIN))?),
            }
        }
        Ok((dead, pins))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// Whatever of the image is in the store now, or is put there, stays.
    pub fn pin(&self, image: &Image, _: &Hold) -> Result<()> {
        write(&self.path("pin.new"), image)?;
        Ok(fs::rename(self.path("pin.new"), self.path(PIN))?)
    }

    /// A chore gives up once this file exists.
    pub fn stop_file(&self) -> PathBuf {
        self.path(STOP)
    }

    pub fn stop_chores(&self) {
        let _ = File::create(self.stop_file());
    }

    /// Moves a file of the draft into the store. A blob that is whole is kept even if the rest fails.
    pub fn keep_blob(&self, file: &Path, digest: Digest) -> Result<()> {
        File::open(file)?.sync_data()?;
        Ok(put(file, &self.store.blob_path(digest))?)
    }

    /// Stores the image with its new `layers`, each a folder of the draft and its chain id.
    pub fn publish(
        &self,
        image: &Image,
        users: Users,
        layers: &[(PathBuf, Digest)],
        naming: Option<&Naming>,
    ) -> Result<()> {
        if !layers.is_empty() {
            rustix::fs::syncfs(&self.lock)?;
        }
        for (folder, chain) in layers {
            match put(folder, &self.store.layer_path(users, *chain)) {
                // Another pull was first, with the same files.
                Err(error)
                    if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {}
                put => put?,
            }
        }
        let Some(naming) = naming else { return Ok(()) };
        self.put_record(image, &self.store.image_path(image.manifest.digest))?;
        self.put_record(naming, &self.store.naming_path(&naming.reference))
    }

    fn put_record(&self, record: &impl serde::Serialize, path: &Path) -> Result<()> {
        let file = self.path("record.json");
        write(&file, record)?;
        File::open(&file)?.sync_data()?;
        put(&file, path)?;
        Ok(path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())?)
    }

    /// Returns the bytes freed.
    pub(super) fn remove(&self) -> Result<u64> {
        let entries = found(fs::read_dir(&self.folder))?.into_iter().flatten();
        if entries.flatten().any(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            match have_done(Users::available(), &self.store.program, &Remove(self.folder.clone())) {
                // With no user namespace, what is the user's own can still go.
                Err(Error::Chore(_)) => {}
                removed => return removed,
            }
        }
        Ok(stockade_disk::remove_tree(&self.folder)?)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // What stays is a dead draft, for the next pull or `gc`.
        let _ = self.remove();
    }
}

fn put(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), make_folders)?;
    fs::rename(from, to)
}

fn make_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

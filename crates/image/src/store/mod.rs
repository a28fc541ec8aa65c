//! The folder of images.
//!
//! | Path | Holds |
//! | --- | --- |
//! | `names/HASH.json` | A [`Naming`], by the hash of its reference |
//! | `manifests/HEX.json` | An [`Image`], by the digest of its manifest |
//! | `blobs/HEX` | A manifest, a configuration or a layer's tar, by its digest |
//! | `layers/v1/USERS/CHAIN/` | `files/`, as an overlay reads them, and `layer.json`, an [`Unpacked`] |
//! | `drafts/RANDOM/` | A [`Draft`] |
//!
//! Each appears by a rename, once it is checked and on disk, and after all that it refers to.

mod draft;
mod garbage;
mod records;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, OFlags};
use rustix::io::Errno;
use stockade_journal::{Dir, IMAGES, found};
use stockade_sandbox::Users;

use crate::error::{Error, Result};
use crate::oci::{Descriptor, Digest};
use crate::reference::Reference;
pub(crate) use draft::Draft;
pub(crate) use records::{Image, Layer, Naming, Origin, Unpacked, read, write};

const NAMES: &str = "names";
const MANIFESTS: &str = "manifests";
const BLOBS: &str = "blobs";
const LAYERS: &str = "layers/v1";
const DRAFTS: &str = "drafts";
const LOCK: &str = "lock";
/// In a layer's folder.
pub(crate) const FILES: &str = "files";
pub(crate) const LAYER_FILE: &str = "layer.json";

#[derive(Debug)]
pub(crate) struct Store {
    dir: Dir,
    pub state: PathBuf,
    /// What does the chores.
    pub program: PathBuf,
}

/// While it lives, nothing is removed from the store.
#[derive(Debug)]
pub struct Hold(File);

/// A child that another thread has just forked shares the lock until it runs its program.
impl Drop for Hold {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Store {
    pub fn open(state: &Dir, program: &Path) -> io::Result<Self> {
        Ok(Self { dir: state.open_or_create(IMAGES)?, state: state.path().into(), program: program.into() })
    }

    pub fn hold(&self) -> Result<Hold> {
        let file = self.dir.file(LOCK, OFlags::RDWR | OFlags::CREATE)?;
        rustix::io::retry_on_intr(|| rustix::fs::flock(&file, FlockOperation::LockShared))?;
        Ok(Hold(file))
    }

    fn hold_alone(&self, patience: Duration) -> Result<Hold> {
        let (file, start) = (self.dir.file(LOCK, OFlags::RDWR | OFlags::CREATE)?, Instant::now());
        loop {
            match rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) if start.elapsed() > patience => return Err(Error::Busy),
                Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_millis(2)),
                locked => return Ok(locked.map(|()| Hold(file))?),
            }
        }
    }

    fn path(&self, within: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(within)
    }

    /// The paths of all that is in one of its folders.
    fn all_in(&self, folder: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
        let entries = found(fs::read_dir(self.path(folder)))?;
        entries.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
    }

    pub fn blob_path(&self, digest: Digest) -> PathBuf {
        self.path(BLOBS).join(digest.hex())
    }

    pub fn has_blob(&self, blob: &Descriptor) -> bool {
        self.blob_path(blob.digest).metadata().is_ok_and(|stored| stored.len() == blob.size)
    }

    /// For a manifest or a configuration.
    pub fn read_blob(&self, blob: &Descriptor) -> Result<Vec<u8>> {
        let path = self.blob_path(blob.digest);
        let content = found(fs::read(&path))?.filter(|content| Digest::of(content) == blob.digest);
        content.ok_or_else(|| Error::Corrupt(format!("{} is gone, or has changed", path.display())))
    }

    /// From the state folder.
    pub fn layer_place(users: Users, chain: Digest) -> PathBuf {
        [IMAGES, LAYERS, &users.name(), &chain.hex()].iter().collect()
    }

    pub fn layer_path(&self, users: Users, chain: Digest) -> PathBuf {
        self.state.join(Self::layer_place(users, chain))
    }

    pub fn unpacked(&self, users: Users, chain: Digest) -> Result<Option<Unpacked>> {
        read(&self.layer_path(users, chain).join(LAYER_FILE))
    }

    /// The disk space of its blobs, and of its layers for any users.
    pub fn space_of(&self, image: &Image) -> Result<u64> {
        let mut bytes = image.blobs().map(|blob| blob.size).sum();
        for users in self.all_in(LAYERS)? {
            for chain in image.chains() {
                let layer: Option<Unpacked> = read(&users.join(chain.hex()).join(LAYER_FILE))?;
                bytes += layer.map_or(0, |layer| layer.size.bytes);
            }
        }
        Ok(bytes)
    }

    fn naming_path(&self, reference: &str) -> PathBuf {
        self.path(NAMES).join(Digest::of(reference.as_bytes()).hex() + ".json")
    }

    fn image_path(&self, manifest: Digest) -> PathBuf {
        self.path(MANIFESTS).join(manifest.hex() + ".json")
    }

    pub fn find(&self, reference: &Reference) -> Result<Option<(Naming, Image)>> {
        let Some(naming) = read::<Naming>(&self.naming_path(&reference.to_string()))? else {
            return Ok(None);
        };
        Ok(self.image(naming.manifest)?.map(|image| (naming, image)))
    }

    pub fn image(&self, manifest: Digest) -> Result<Option<Image>> {
        read(&self.image_path(manifest))
    }

    pub fn namings(&self) -> Result<Vec<Naming>> {
        self.all_in(NAMES)?.iter().filter_map(|path| read(path).transpose()).collect()
    }

    /// With a name or without.
    pub fn images(&self) -> Result<Vec<Image>> {
        self.all_in(MANIFESTS)?.iter().filter_map(|path| read(path).transpose()).collect()
    }

    /// Returns whether there was such a name. One that cannot be read goes too.
    pub fn forget(&self, reference: &str) -> Result<bool> {
        let was_there = found(fs::remove_file(self.naming_path(reference)))?.is_some();
        // What it kept is removed next, and a power cut must not bring back the name alone.
        was_there.then(|| self.dir.open(NAMES)?.sync()).transpose()?;
        Ok(was_there)
    }
}

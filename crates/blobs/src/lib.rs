//! A folder of immutable files, each named by its SHA-256.
//!
//! A blob appears whole or not at all, and every read checks its hash. Whoever owns the folder must keep
//! [`Blobs::retain`] apart from writers.
//!
//! This crate is internal to `stockade` and has no stable API.

mod hash;

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use stockade_replace::Replacement;

pub use hash::{Hash, Hashing};

const DRAFTS: &str = "drafts";

#[derive(Debug, Clone)]
pub struct Blobs {
    root: PathBuf,
}

impl Blobs {
    /// The folder is made by the first write.
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, hash: Hash) -> PathBuf {
        let name = hash.to_string();
        self.root.join(&name[..2]).join(name)
    }

    /// A power cut can leave a blob that was not synced short, or with holes where its content never arrived.
    pub fn has(&self, hash: Hash, size: u64) -> bool {
        let path = self.path(hash);
        let first_hole = || rustix::fs::seek(File::open(&path).ok()?, rustix::fs::SeekFrom::Hole(0)).ok();
        // Some file systems keep true zeros as holes too.
        let is_right = || self.open(hash).and_then(|mut blob| io::copy(&mut blob, &mut io::sink())).is_ok();
        path.metadata().is_ok_and(|stored| stored.len() == size)
            && (first_hole().is_none_or(|hole| hole >= size) || is_right())
    }

    pub fn put_bytes(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(bytes);
        if !self.has(hash, bytes.len() as u64) {
            self.add(|draft| draft.write_all(bytes).map(|()| (hash, bytes.len() as u64)))?;
        }
        Ok(hash)
    }

    /// Streams, and also returns the size.
    pub fn put(&self, content: impl Read) -> io::Result<(Hash, u64)> {
        let mut content = Hashing::new(content);
        self.add(|draft| copy(&mut content, draft).map(|_| content.so_far()))
    }

    /// Stores what `fill` writes, under the hash and size that it vouches for.
    pub fn add(&self, fill: impl FnOnce(&mut File) -> io::Result<(Hash, u64)>) -> io::Result<(Hash, u64)> {
        let draft = self.root.join(DRAFTS).join(getrandom::u64().map_err(io::Error::other)?.to_string());
        let mut new = with_parent(&draft, || Replacement::begin(&draft, 0o600))?;
        let (hash, size) = fill(&mut new.file)?;
        let path = self.path(hash);
        with_parent(&path, || new.put_at(&path)).map(|()| (hash, size))
    }

    /// Makes a blob survive a power cut.
    pub fn sync(&self, hash: Hash) -> io::Result<()> {
        self.path(hash).ancestors().take(3).try_for_each(|path| File::open(path)?.sync_all())
    }

    pub fn open(&self, hash: Hash) -> io::Result<Hashing<File>> {
        let gone = |error: io::Error| {
            io::Error::new(error.kind(), format!("the stored copy {hash} cannot be read: {error}"))
        };
        Ok(Hashing::verifying(File::open(self.path(hash)).map_err(gone)?, hash))
    }

    pub fn read(&self, hash: Hash) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(hash)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    pub fn is_empty(&self) -> io::Result<bool> {
        let entries = |folder: &Path| match fs::read_dir(folder) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(Vec::new())
            }
            listed => listed?.collect(),
        };
        for shard in entries(&self.root)? {
            if entries(&shard.path())?.iter().any(|file| self.hash_of(file).is_some()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` for a file that is no blob.
    fn hash_of(&self, file: &fs::DirEntry) -> Option<Hash> {
        file.file_name().to_str()?.parse().ok().filter(|&hash| file.path() == self.path(hash))
    }

    /// Removes every other blob, and the drafts of writers that died. Returns the disk space freed.
    pub fn retain(&self, is_needed: impl Fn(Hash) -> bool) -> u64 {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let is_draft = |file: &fs::DirEntry| {
            let name = file.file_name();
            file.path() == self.root.join(DRAFTS).join(&name) && name.to_string_lossy().parse::<u64>().is_ok()
        };
        let remove = |blob: fs::DirEntry| {
            let space = blob.metadata().ok()?.blocks() * 512;
            fs::remove_file(blob.path()).ok().map(|()| space)
        };
        entries(&self.root)
            .flat_map(|shard| entries(&shard.path()))
            .filter(|file| self.hash_of(file).map_or_else(|| is_draft(file), |hash| !is_needed(hash)))
            .filter_map(remove)
            .sum()
    }
}

/// Like [`io::copy`], with a buffer large enough for a disk.
pub fn copy(from: impl Read, mut to: impl Write) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(128 << 10, from), &mut to)
}

fn with_parent<T>(path: &Path, mut action: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match (action(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new().recursive(true).mode(0o700).create(parent).and_then(|()| action())
        }
        (result, _) => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_bytes_are_one_blob_and_a_damaged_one_is_never_returned() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::at(folder.path().join("blobs"));
        let hash = blobs.put_bytes(b"abc").unwrap();
        assert_eq!(hash.to_string(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
        assert_eq!(blobs.put(&b"abc"[..]).unwrap(), (hash, 3));

        let other = blobs.put_bytes(b"other").unwrap();
        assert!(blobs.retain(|needed| needed == hash) > 0);
        assert_eq!((blobs.read(hash).unwrap(), blobs.has(other, 5)), (b"abc".into(), false));

        fs::write(blobs.path(hash), "abd").unwrap();
        assert_eq!(blobs.read(hash).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }

    #[test]
    fn one_whose_content_never_reached_the_disk_is_stored_again() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::at(folder.path().join("blobs"));
        for (content, is_right_as_a_hole) in [([1; 9000], false), ([0; 9000], true)] {
            let hash = blobs.put_bytes(&content).unwrap();
            File::create(blobs.path(hash)).unwrap().set_len(9000).unwrap();
            assert_eq!(blobs.has(hash, 9000), is_right_as_a_hole);
            assert_eq!(blobs.read(blobs.put_bytes(&content).unwrap()).unwrap(), content);
        }
    }
}

//! The hashes that an earlier snapshot found, so that the next needs only a `stat` for each file.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::{fs, iter};

use serde::{Deserialize, Serialize};
use stockade_blobs::{Blobs, Hash};
use stockade_disk::boot_id;
use stockade_replace::Replacement;

const FORMAT: u32 = 1;

/// Changes whenever the file's content does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ContentStamp {
    pub inode: u64,
    pub size: u64,
    pub times: [i64; 2],
}

#[derive(Debug, Default)]
pub(super) struct HashCache {
    /// In order.
    pub known: Vec<(ContentStamp, [u8; 32])>,
    /// Blobs are not synced, so after a restart of the machine each has to be looked for.
    is_from_this_boot: bool,
}

impl HashCache {
    /// One that is missing or damaged is empty, which only costs time.
    pub fn load(file: &Path) -> io::Result<Self> {
        let bytes = match fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let parse = || {
            let ((format, saved_boot), mut rest): ((u32, String), _) =
                postcard::take_from_bytes(&bytes).ok()?;
            let next = || postcard::take_from_bytes(rest).ok().map(|(known, after)| (rest = after, known).1);
            let mut known: Vec<_> = iter::from_fn(next).collect();
            known.sort_unstable();
            (format == FORMAT).then(|| Self {
                known,
                is_from_this_boot: boot_id().is_ok_and(|now| now == saved_boot.trim()),
            })
        };
        Ok(parse().unwrap_or_default())
    }

    pub fn save(file: &Path, known: impl Iterator<Item = (ContentStamp, Hash)>) -> io::Result<()> {
        let mut new = Replacement::begin(file.with_extension("draft"), 0o600)?;
        let mut out = BufWriter::new(&new.file);
        postcard::to_io(&(FORMAT, boot_id()?), &mut out).map_err(io::Error::other)?;
        for (stamp, hash) in known {
            postcard::to_io(&(stamp, hash.0), &mut out).map_err(io::Error::other)?;
        }
        out.flush()?;
        drop(out);
        new.put_at(file)
    }

    pub fn find(&self, stamp: ContentStamp, blobs: &Blobs) -> Option<Hash> {
        let index = self.known.binary_search_by_key(&stamp, |&(known, _)| known).ok()?;
        Some(Hash(self.known[index].1)).filter(|&hash| self.is_from_this_boot || blobs.has(hash, stamp.size))
    }
}

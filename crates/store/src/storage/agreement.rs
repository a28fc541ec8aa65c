//! What each file was when `storage/` and the store last agreed on it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use stockade_blobs::Hash;
use stockade_disk as disk;
use stockade_replace::Replacement;

use crate::access::StoreAccess;
use crate::path::StorePath;

const FORMAT: u32 = 1;

/// Inode, size and two times. While it stays the same, so does the content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileStamp(u64, i64, i64, i64);

impl FileStamp {
    pub fn of(stat: &Stat) -> Self {
        let [modified, changed] = disk::times(stat);
        Self(stat.st_ino, stat.st_size, modified, changed)
    }

    /// `None` for a file so new that another write within the clock's tick would not show.
    pub fn settled(self) -> Option<Self> {
        disk::is_settled(self.3).then_some(self)
    }
}

pub(super) type Agreed = BTreeMap<StorePath, (Hash, Option<FileStamp>)>;

/// Holding it keeps the workspace's pulls and pushes apart.
pub(super) struct Agreement {
    pub agreed: Agreed,
    file: PathBuf,
    /// What the file holds.
    saved: Vec<u8>,
    _lock: File,
}

impl Agreement {
    /// Losing it loses no file: whatever differs then counts as changed on both sides.
    pub fn lock(store: &StoreAccess) -> io::Result<Self> {
        let lock = File::create(store.site.private_folder.join("lock"))?;
        lock.lock()?;
        let name = Hash::of(format!("{}/{}", store.location.address, store.location.workspace).as_bytes());
        let file = store.site.private_folder.join(format!("{:.16}.json", name.to_string()));
        let saved = fs::read(&file).unwrap_or_default();
        let agreed = match serde_json::from_slice(&saved) {
            Ok((FORMAT, agreed)) => agreed,
            _ => Agreed::new(),
        };
        Ok(Self { agreed, file, saved, _lock: lock })
    }

    pub fn base(&self, path: &StorePath) -> Option<Hash> {
        self.agreed.get(path).map(|(hash, _)| *hash)
    }

    pub fn save(self) -> io::Result<()> {
        let bytes = serde_json::to_vec(&(FORMAT, &self.agreed))?;
        if bytes == self.saved {
            return Ok(());
        }
        let mut new = Replacement::begin(self.file.with_extension("draft"), 0o666)?;
        new.file.write_all(&bytes)?;
        new.file.sync_data()?;
        new.put_at(&self.file)
    }
}

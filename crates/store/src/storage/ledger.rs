//! What each file was when `storage/` and the store last agreed on it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use stockade_blobs::Hash;

use crate::Store;
use crate::path::StorePath;

const FORMAT: u32 = 1;

/// Inode, size and two times. While it stays the same, so does the content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(u64, i64, i64, i64);

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let time = |seconds: i64, part| seconds.wrapping_mul(1_000_000_000).wrapping_add(part as i64);
        Self(
            stat.st_ino,
            stat.st_size,
            time(stat.st_mtime, stat.st_mtime_nsec),
            time(stat.st_ctime, stat.st_ctime_nsec),
        )
    }

    /// `None` for a file so new that another write within the clock's tick would not show.
    pub fn settled(self) -> Option<Self> {
        let tick = if self.3 % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos() as i64;
        Some(self).filter(|_| now.saturating_sub(self.3) > tick)
    }
}

pub(super) type Agreed = BTreeMap<StorePath, (Hash, Option<Stamp>)>;

/// Holding it keeps the workspace's pulls and pushes apart.
pub(super) struct Ledger {
    pub agreed: Agreed,
    file: PathBuf,
    _lock: File,
}

impl Ledger {
    /// Losing it loses no file: whatever differs then counts as changed on both sides.
    pub fn lock(store: &Store) -> io::Result<Self> {
        let lock = File::create(store.site.private_folder.join("lock"))?;
        lock.lock()?;
        let name = Hash::of(format!("{}/{}", store.location.address, store.location.workspace).as_bytes());
        let file = store.site.private_folder.join(format!("{:.16}.json", name.to_string()));
        let agreed = match fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            Some((FORMAT, agreed)) => agreed,
            _ => Agreed::new(),
        };
        Ok(Self { agreed, file, _lock: lock })
    }

    pub fn base(&self, path: &StorePath) -> Option<Hash> {
        self.agreed.get(path).map(|(hash, _)| *hash)
    }

    pub fn save(&self) -> io::Result<()> {
        let draft = self.file.with_extension("draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&(FORMAT, &self.agreed))?)?;
        file.sync_data().and_then(|()| fs::rename(draft, &self.file))
    }
}

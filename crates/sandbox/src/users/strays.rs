//! Gives back to the user the **strays**: files on the host that an image's other users have come to own.
//!
//! The user could neither change nor remove them. Finding them takes a walk, so only a job that has named another id
//! pays for one. Before that call goes through, the folders that the job can write are added to a file, and the job
//! holds a shared lock on it from then on. What a crash has left in the file is the next job's to do.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::sweep::{GivenBack, Sweep};
use crate::{Access, Layout};

const FORMAT: &str = "1";
/// Ends an entry that a crash has cut short, and marks it as such. No folder's path ends so.
const VOID: &str = "//\0";
/// Some file systems count in steps of two seconds.
const TICK: i64 = 2;

/// A supervisor, its reaper and the reaper's helpers share the open file, and so its lock and its position.
#[derive(Debug)]
pub struct Strays {
    list: File,
    folders: Vec<PathBuf>,
    /// State folders, in which the images' files keep their owners.
    sealed: Vec<PathBuf>,
}

impl Strays {
    /// `list` is open for reading and appending.
    pub fn new(list: File, folders: Vec<PathBuf>, sealed: Vec<PathBuf>) -> Self {
        Self { list, folders, sealed }
    }

    /// The same, for all of the host that a job with this layout can write.
    pub fn for_layout(list: File, layout: &Layout) -> Self {
        let is_top =
            |path: &&PathBuf| *layout.access(path) == Access::Write && *layout.around(path) != Access::Write;
        Self::new(
            list,
            layout.rules.keys().filter(is_top).map(|path| layout.fork.mounted_at(path)).collect(),
            layout.sealed.clone(),
        )
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { list: self.list.try_clone()?, folders: self.folders.clone(), sealed: self.sealed.clone() })
    }

    /// Whether this job may have made any. Only a write moves the position.
    fn are_expected(&self) -> io::Result<bool> {
        Ok((&self.list).stream_position()? > 0)
    }

    /// Call it before the job can make one.
    pub(crate) fn expect(&self) -> io::Result<()> {
        self.expect_since(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs())
    }

    /// For folders that are Stockade's own.
    pub fn expect_since_ever(&self) -> io::Result<()> {
        self.expect_since(0)
    }

    fn expect_since(&self, time: u64) -> io::Result<()> {
        if self.folders.is_empty() || self.are_expected()? {
            return Ok(());
        }
        self.list.lock_shared()?;
        (&self.list).write_all(entries(&self.folders, time).as_bytes())
    }

    /// Call it from the session's user namespace, at the end of each call and of each job.
    pub fn give_back(&self, is_job_over: bool) -> io::Result<GivenBack> {
        if self.list.metadata()?.len() == 0 {
            return Ok(GivenBack::default());
        }
        let are_own = self.are_expected()?;
        if is_job_over {
            (&self.list).rewind()?;
            self.list.unlock()?;
            if self.list.try_lock().is_ok() {
                let given =
                    self.sweep(BTreeSet::new()).and_then(|given| self.list.set_len(0).map(|()| given));
                return self.list.unlock().and(given);
            }
        }
        // A server that has its data there would lose it.
        if are_own { self.sweep(live_users()?) } else { Ok(GivenBack::default()) }
    }

    fn sweep(&self, spared: BTreeSet<u32>) -> io::Result<GivenBack> {
        let mut bytes = vec![0; self.list.metadata()?.len() as usize];
        self.list.read_exact_at(&mut bytes, 0)?;
        let mut sweep = Sweep::new(spared, &self.sealed);
        for (folder, since) in listed(&String::from_utf8_lossy(&bytes)) {
            sweep.tree(folder, since.saturating_sub(TICK));
        }
        sweep.finish()
    }
}

impl AsFd for Strays {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.list.as_fd()
    }
}

/// What one job appends to the list.
pub fn entries(folders: &[PathBuf], time: u64) -> String {
    let entries = folders.iter().map(|folder| format!("{FORMAT} {time} {}\0", folder.display()));
    format!("{VOID}{}", String::from_iter(entries))
}

/// Each folder of the list, with the time of its first entry. An entry that was cut short could name a folder above
/// the one that was meant, so it is left out.
pub fn listed(list: &str) -> BTreeMap<&Path, i64> {
    let mut folders = BTreeMap::new();
    let entries = list.split_inclusive('\0').filter(|entry| !entry.ends_with(VOID));
    for entry in entries.filter_map(|entry| entry.strip_suffix('\0')) {
        if let [FORMAT, time, folder] = Vec::from_iter(entry.splitn(3, ' '))[..] {
            folders.entry(Path::new(folder)).or_insert(time.parse().unwrap_or(0));
        }
    }
    folders
}

/// The ids by which any process on this machine opens files.
fn live_users() -> io::Result<BTreeSet<u32>> {
    let user_of = |process: fs::DirEntry| {
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().last()?.parse().ok()
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(user_of).collect())
}

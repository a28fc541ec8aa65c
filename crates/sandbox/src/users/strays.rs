//! Gives back to the user the **strays**: files on the host that an image's other users have come to own.
//!
//! The user could neither change nor remove them. Finding them takes a walk, so only a job that has named another id
//! pays for one. Before that call goes through, the folders that the job can write are added to a file, and the job
//! holds a shared lock on it from then on. What a crash has left in the file is the next job's to do.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, Gid, OFlags, Stat, Uid};
use rustix::io::Errno;
use stockade_disk as disk;

use super::LAST_ID;
use crate::{Access, Layout};

const FORMAT: &str = "1";
/// Some file systems count in steps of two seconds.
const TICK: i64 = 2;
/// Both a real user, and what any owner seems to be who has no id here.
const NOBODY: u32 = 65_534;

/// A supervisor, its reaper and the reaper's helpers share the open file, and so its lock and its position.
#[derive(Debug)]
pub struct Strays {
    list: File,
    folders: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct GivenBack {
    pub count: u64,
    /// Their owners still run.
    pub spared: u64,
}

impl Strays {
    /// `list` is open for reading and appending.
    pub fn new(list: File, folders: Vec<PathBuf>) -> Self {
        Self { list, folders }
    }

    /// The same, for all of the host that a job with this layout can write.
    pub fn for_layout(list: File, layout: &Layout) -> Self {
        let is_top =
            |path: &&PathBuf| *layout.access(path) == Access::Write && *layout.around(path) != Access::Write;
        Self::new(list, layout.rules.keys().filter(is_top).map(|path| layout.fork.mounted_at(path)).collect())
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { list: self.list.try_clone()?, folders: self.folders.clone() })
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
        let entries = self.folders.iter().map(|folder| format!("{FORMAT} {time} {}\0", folder.display()));
        (&self.list).write_all(String::from_iter(entries).as_bytes())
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
        let (text, mut folders) = (String::from_utf8_lossy(&bytes), BTreeMap::new());
        for entry in text.split('\0') {
            if let [FORMAT, time, folder] = Vec::from_iter(entry.splitn(3, ' '))[..] {
                folders.entry(Path::new(folder)).or_insert(time.parse().unwrap_or(0) - TICK);
            }
        }
        let mut sweep = Sweep { spared, since: 0, given: GivenBack::default() };
        for (folder, since) in folders {
            sweep.since = since;
            sweep.tree(folder).map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))?;
        }
        Ok(sweep.given)
    }
}

impl AsFd for Strays {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.list.as_fd()
    }
}

struct Sweep {
    spared: BTreeSet<u32>,
    /// What was another's before this time is none of our business: a container engine uses the same ids.
    since: i64,
    given: GivenBack,
}

impl Sweep {
    fn tree(&mut self, top: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (top.parent(), top.file_name()) else {
            return self.below(disk::open_at(CWD, top, OFlags::DIRECTORY)?);
        };
        match disk::open(parent, OFlags::PATH) {
            Err(Errno::NOENT) => Ok(()),
            parent => self.visit(parent?.as_fd(), name.as_ref())?.map_or(Ok(()), |top| self.below(top)),
        }
    }

    fn below(&mut self, top: OwnedFd) -> io::Result<()> {
        let mut open = vec![(disk::list(&top)?, top)];
        while let Some((names, folder)) = open.last_mut() {
            let Some((name, _)) = names.pop() else {
                open.pop();
                continue;
            };
            if let Some(inner) = self.visit(folder.as_fd(), &name)? {
                open.push((disk::list(&inner)?, inner));
            }
        }
        Ok(())
    }

    /// Returns it if it is a folder to look into.
    fn visit(&mut self, folder: BorrowedFd<'_>, name: &Path) -> io::Result<Option<OwnedFd>> {
        let stat = match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT | Errno::ACCESS) => return Ok(None),
            found => found?,
        };
        let is_others = |id| (1..=LAST_ID).contains(&id);
        if stat.st_ctime < self.since {
            if is_others(stat.st_uid) && stat.st_uid != NOBODY {
                return Ok(None);
            }
        } else if is_others(stat.st_uid) || is_others(stat.st_gid) {
            self.take(folder, name, &stat)?;
        }
        match disk::kind(&stat).is_dir().then(|| disk::open_at(folder, name, OFlags::DIRECTORY)) {
            None | Some(Err(Errno::NOENT | Errno::ACCESS | Errno::NOTDIR | Errno::LOOP)) => Ok(None),
            Some(opened) => Ok(Some(opened?)),
        }
    }

    fn take(&mut self, folder: BorrowedFd<'_>, name: &Path, stat: &Stat) -> io::Result<()> {
        let give = |user: Option<u32>, group: Option<u32>| {
            let (user, group) = (user.map(Uid::from_raw), group.map(Gid::from_raw));
            rustix::fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW)
        };
        // Only where nobody is the real owner can that be confirmed.
        let is_stray =
            |id, confirm: &dyn Fn() -> bool| (1..=LAST_ID).contains(&id) && (id != NOBODY || confirm());
        let user = is_stray(stat.st_uid, &|| give(Some(NOBODY), None).is_ok()).then_some(0);
        let group = is_stray(stat.st_gid, &|| give(None, Some(NOBODY)).is_ok()).then_some(0);
        if user.is_some() && self.spared.contains(&stat.st_uid) {
            self.given.spared += 1;
        } else if user.or(group).is_some() {
            match give(user, group) {
                Err(Errno::NOENT) => {}
                given => self.given.count += given.map(|()| 1)?,
            }
        }
        Ok(())
    }
}

/// The ids by which any process on this machine opens files.
fn live_users() -> io::Result<BTreeSet<u32>> {
    let user_of = |process: fs::DirEntry| {
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().last()?.parse().ok()
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(user_of).collect())
}

//! What a layout was built from, so that a sandbox built ahead can be told to be stale.

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, Mode, OFlags, Stat};

use crate::walls::SETTINGS;
use crate::{Access, Layout};

#[derive(Debug)]
pub struct Snapshot {
    /// Each path, whether its entries count too, and what it led to.
    paths: Vec<(PathBuf, bool, Option<Pinned>)>,
    hostname: CString,
    taken: SystemTime,
}

#[derive(Debug)]
struct Pinned {
    /// Keeps the inode number from being given to another file.
    _file: OwnedFd,
    identity: Identity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Identity {
    file: (u64, u64),
    owner: (u32, u32),
    mode: u32,
    changed: Option<Duration>,
}

impl Layout {
    pub fn snapshot(&self) -> Snapshot {
        let taken = SystemTime::now();
        let sources = self.rules.iter().flat_map(|(path, access)| match access {
            Access::System => vec![],
            Access::Private(source) => vec![(source.clone(), false)],
            Access::Cache { store, .. } => vec![(path.clone(), false), (store.clone(), false)],
            _ => vec![(path.clone(), *access == Access::Mirror)],
        });
        // A job can move a mount point in the session's own folders, by renaming a folder above it.
        let mount_points = self.rules.keys().filter_map(|path| match self.rule_for(path.parent()?) {
            (top, Access::Private(source)) => Some(source.join(path.strip_prefix(top).ok()?)),
            _ => None,
        });
        let covered = mount_points.chain(SETTINGS.map(|(_, target)| target.into())).map(|path| (path, false));
        let paths = sources.chain(covered).map(|(path, with_entries)| {
            let pinned = pin(&path, with_entries);
            (path, with_entries, pinned)
        });
        Snapshot { paths: paths.collect(), hostname: hostname(), taken }
    }
}

impl Snapshot {
    /// File times can be this coarse.
    pub const CLOCK_TICK: Duration = Duration::from_millis(20);

    pub fn is_current(&self) -> bool {
        self.hostname == hostname()
            && self.paths.iter().all(|(path, with_entries, pinned)| {
                rustix::fs::lstat(path).ok().map(|stat| identity(&stat, *with_entries))
                    == pinned.as_ref().map(|then| then.identity)
            })
    }

    /// False if a file had changed just before, so that one more change could have left its time as it was.
    pub fn is_settled(&self) -> bool {
        let mut times = self.paths.iter().filter_map(|(.., pinned)| pinned.as_ref()?.identity.changed);
        times.all(|changed| SystemTime::UNIX_EPOCH + changed + Self::CLOCK_TICK < self.taken)
    }
}

fn hostname() -> CString {
    rustix::system::uname().nodename().into()
}

fn pin(path: &Path, with_entries: bool) -> Option<Pinned> {
    let file =
        rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()?;
    Some(Pinned { identity: identity(&rustix::fs::fstat(&file).ok()?, with_entries), _file: file })
}

fn identity(stat: &Stat, with_entries: bool) -> Identity {
    // A file that was unlinked and linked again has lost the mount that protected it.
    let changes_count = with_entries || !FileType::from_raw_mode(stat.st_mode).is_dir();
    let changed = Duration::new(stat.st_ctime.clamp(0, u32::MAX.into()) as u64, stat.st_ctime_nsec as u32);
    Identity {
        file: (stat.st_dev, stat.st_ino),
        owner: (stat.st_uid, stat.st_gid),
        mode: stat.st_mode,
        changed: changes_count.then_some(changed),
    }
}

//! The walk that finds [`super::Strays`], and makes them root's. It runs in the session's user namespace.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Gid, OFlags, Stat, Uid};
use rustix::io::Errno;
use rustix::thread::set_thread_res_uid;
use stockade_disk as disk;

use super::LAST_ID;

/// Both a real user, and what any owner or group seems to be that has no id here.
const NOBODY: u32 = 65_534;

#[derive(Debug, Default)]
pub struct GivenBack {
    pub count: u64,
    /// Their owners still run.
    pub spared: u64,
}

pub(super) struct Sweep {
    spared: BTreeSet<u32>,
    /// Folders that are not entered, by device and inode.
    sealed: Vec<(u64, u64)>,
    /// What was another's before this time is none of our business: a container engine uses the same ids.
    since: i64,
    given: GivenBack,
    first_failure: Option<io::Error>,
}

impl Sweep {
    pub fn new(spared: BTreeSet<u32>, sealed: &[PathBuf]) -> Self {
        let sealed =
            sealed.iter().flat_map(rustix::fs::stat).map(|stat| (stat.st_dev, stat.st_ino)).collect();
        Self { spared, sealed, since: 0, given: GivenBack::default(), first_failure: None }
    }

    /// It goes on past a failure.
    pub fn tree(&mut self, top: &Path, since: i64) {
        self.since = since;
        // Each folder that is being gone through, with the names that are left in it.
        let (mut open, mut path) = (Vec::<(OwnedFd, Vec<_>)>::new(), top.to_owned());
        let mut found = match disk::open(top.parent().unwrap_or(top), OFlags::PATH) {
            Err(Errno::NOENT) => return,
            parent => parent.map_err(Into::into).and_then(|parent| {
                self.visit(parent.as_fd(), top.file_name().unwrap_or(".".as_ref()).as_ref())
            }),
        };
        loop {
            match found.and_then(|folder| {
                folder.map(|folder| disk::list(&folder).map(|names| (folder, names))).transpose()
            }) {
                Ok(Some(folder)) => open.push(folder),
                Ok(None) => _ = path.pop(),
                Err(error) => {
                    self.first_failure
                        .get_or_insert_with(|| io::Error::other(format!("{}: {error}", path.display())));
                    path.pop();
                }
            }
            while open.pop_if(|(_, names)| names.is_empty()).is_some() {
                path.pop();
            }
            let Some((folder, Some((name, _)))) =
                open.last_mut().map(|(folder, names)| (folder, names.pop()))
            else {
                return;
            };
            path.push(&name);
            found = self.visit(folder.as_fd(), &name);
        }
    }

    pub fn finish(self) -> io::Result<GivenBack> {
        self.first_failure.map_or(Ok(self.given), Err)
    }

    /// Returns it if it is a folder to look into.
    fn visit(&mut self, folder: BorrowedFd<'_>, name: &Path) -> io::Result<Option<OwnedFd>> {
        let stat = match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT | Errno::ACCESS) => return Ok(None),
            found => found?,
        };
        let is_old = stat.st_ctime < self.since;
        if is_old && is_others(stat.st_uid) && stat.st_uid != NOBODY
            || self.sealed.contains(&(stat.st_dev, stat.st_ino))
        {
            return Ok(None);
        }
        if !is_old && (is_others(stat.st_uid) || is_others(stat.st_gid)) {
            match disk::open_at(folder, name, OFlags::PATH) {
                Err(Errno::NOENT) => return Ok(None),
                file => self.take(&file?, &stat)?,
            }
        }
        match disk::kind(&stat).is_dir().then(|| disk::open_at(folder, name, OFlags::DIRECTORY)) {
            None | Some(Err(Errno::NOENT | Errno::ACCESS | Errno::NOTDIR | Errno::LOOP)) => Ok(None),
            Some(opened) => Ok(Some(opened?)),
        }
    }

    fn take(&mut self, file: &OwnedFd, &Stat { st_uid: user, st_gid: group, .. }: &Stat) -> io::Result<()> {
        let give = |user: Option<u32>, group: Option<u32>| {
            rustix::fs::chownat(
                file,
                "",
                user.map(Uid::from_raw),
                group.map(Gid::from_raw),
                AtFlags::EMPTY_PATH,
            )
        };
        // Root's powers do not reach a file whose owner or group has no id here.
        let is_in_reach = user != NOBODY && group != NOBODY || give(Some(user), Some(group)).is_ok();
        if !is_in_reach && !is_others(user) {
            return Ok(());
        }
        if is_others(user) && self.spared.contains(&user) {
            self.given.spared += u64::from(is_in_reach);
            return Ok(());
        }
        if !is_in_reach {
            // It has its group from a setgid folder. Its owner can change that, if it is one of the image's users.
            set_thread_res_uid(Uid::ROOT, Uid::from_raw(user), Uid::ROOT)?;
            let regrouped = give(None, Some(0));
            set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?;
            match regrouped {
                Err(Errno::PERM) if user == NOBODY => return Ok(()),
                regrouped => regrouped?,
            }
        }
        give(is_others(user).then_some(0), is_others(group).then_some(0))?;
        self.given.count += 1;
        Ok(())
    }
}

fn is_others(id: u32) -> bool {
    (1..=LAST_ID).contains(&id)
}

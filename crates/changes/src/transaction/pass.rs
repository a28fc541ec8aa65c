//! One pass over a transaction's steps, forwards or back.
//!
//! Nothing is checked and then overwritten, since someone could save in between. A file is first moved to a name
//! that nobody else knows, and is looked at there. If it is not what was expected, it goes back.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, CWD, OFlags, Stat};
use rustix::io::Errno;
use stockade_blobs::{Blobs, Hash};
use stockade_disk as disk;
use stockade_sandbox::sys::Lease;

use super::names::{self, place};
use super::step::Step;
use super::writer::{NodeWriter, set_mode};
use crate::node::Node;
use crate::undo::Conflict;

/// How long a program that has a file open for writing gets to finish its save.
const SAVE_TIME: Duration = Duration::from_millis(300);

/// Why a step could not be made.
#[derive(Debug)]
pub enum Obstacle {
    Conflict(Conflict),
    Error(io::Error),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        Self::Error(error)
    }
}

impl From<Errno> for Obstacle {
    fn from(error: Errno) -> Self {
        Self::Error(error.into())
    }
}

/// A step with its private names.
#[derive(Debug)]
pub(super) struct Move {
    pub step: Step,
    /// Holds the new file while it is being written.
    pub part: PathBuf,
    /// Holds only whole files: the one that is about to take the path, or the one that has left it.
    pub aside: PathBuf,
    /// Like `aside`, in the middle of an exchange that has to be made in steps.
    pub swap: PathBuf,
    pub is_begun: bool,
    /// What had left the path, when that was found to be as expected.
    pub displaced: Option<Stat>,
}

/// Hears of an obstacle at a path, and says whether to give up.
type OnObstacle<'a, E> = &'a mut dyn FnMut(&Path, Obstacle) -> Result<(), E>;

/// `moves` are in the order of their paths. Folders are left open to their owner, and what was displaced stays aside.
pub(super) fn run<E>(moves: &mut [Move], blobs: &Blobs, on_obstacle: OnObstacle<'_, E>) -> Result<(), E> {
    let paths: Vec<PathBuf> = moves.iter().map(|each| each.step.entry.path.clone()).collect();
    let folders: BTreeSet<&Path> = paths.iter().filter_map(|path| path.parent()).collect();
    let top = folders.first().copied().unwrap_or(Path::new("/"));
    let mut writer = NodeWriter::new(blobs, moves.len());
    let mut check =
        |path: &Path, done: Result<(), Obstacle>| done.or_else(|obstacle| on_obstacle(path, obstacle));

    for (each, path) in moves.iter_mut().zip(&paths) {
        check(path, each.open_folder())?;
    }
    for (each, path) in moves.iter_mut().zip(&paths).rev().filter(|(each, _)| each.step.entry.clears()) {
        check(path, each.clear())?;
    }
    for (each, path) in moves.iter_mut().zip(&paths) {
        check(path, each.prepare(&mut writer))?;
    }
    check(top, writer.sync_contents(&folders).map_err(Obstacle::Error))?;
    for (each, path) in moves.iter_mut().zip(&paths) {
        check(path, each.put(&mut writer))?;
    }
    check(top, writer.sync_names(&folders).map_err(Obstacle::Error))?;
    // An `open` that had found a file just before it was moved has got through by now.
    moves.iter().zip(&paths).try_for_each(|(each, path)| check(path, each.look_again()))
}

impl Move {
    fn path(&self) -> &Path {
        &self.step.entry.path
    }

    fn open_folder(&mut self) -> Result<(), Obstacle> {
        if let Some(folder) = self.step.entry.before.as_ref().filter(|before| before.is_folder()) {
            self.is_begun = true;
            set_mode(self.path(), folder.mode | 0o700)?;
        }
        Ok(())
    }

    fn clear(&mut self) -> Result<(), Obstacle> {
        if self.step.entry.before.as_ref().is_some_and(Node::is_folder) {
            let (parent, name) = place(self.path())?;
            return match rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR) {
                // Someone else has put something in it, and it stays for that.
                Err(Errno::NOTEMPTY) if self.step.entry.after.is_none() => Ok(()),
                Err(Errno::NOTEMPTY) => Err(Obstacle::Conflict(Conflict::HoldsOtherFiles)),
                removed => Ok(removed?),
            };
        }
        await_writers(self.path())?;
        names::rename(self.path(), &self.aside).map_err(as_conflict)?;
        self.look_or(|each| names::rename(&each.aside, each.path()))
    }

    fn prepare(&mut self, writer: &mut NodeWriter<'_>) -> Result<(), Obstacle> {
        let entry = &self.step.entry;
        if let Some(folder) = entry.after.as_ref().filter(|after| after.is_folder())
            && !entry.before.as_ref().is_some_and(Node::is_folder)
        {
            match writer.create(&entry.path, folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    disk::open(&entry.path, OFlags::PATH | OFlags::DIRECTORY)
                        .map_err(|_| Obstacle::Conflict(Conflict::ExistsAgain))?;
                }
                created => created?,
            }
            self.is_begun = true;
        }
        // On the way back, the very file that was displaced is waiting there.
        if let Some(wanted) = self.step.drafted()
            && disk::stat(&self.aside)?.is_none()
        {
            writer.create(&self.part, wanted)?;
        }
        Ok(())
    }

    fn put(&mut self, writer: &mut NodeWriter<'_>) -> Result<(), Obstacle> {
        let Some(wanted) = self.step.entry.after.clone().filter(|after| !after.is_folder()) else {
            return Ok(());
        };
        if self.step.changes_only_mode() {
            self.is_begun = true;
            return Ok(set_mode(self.path(), wanted.mode)?);
        }
        if self.step.in_place {
            return self.rewrite(writer, &wanted);
        }
        let is_drafted = disk::stat(&self.part)?.is_some();
        if self.step.entry.before.is_none() || self.step.entry.clears() {
            names::rename(if is_drafted { &self.part } else { &self.aside }, self.path())
                .map_err(as_conflict)?;
            self.is_begun = true;
            return Ok(());
        }
        if is_drafted {
            names::rename(&self.part, &self.aside)?;
        }
        // Waiting here as well keeps the time short in which the path holds what may have to go again.
        await_writers(self.path())?;
        let exchange = |each: &Self| names::exchange(&each.aside, each.path(), &each.swap);
        if let Err(error) = exchange(self) {
            self.is_begun |= disk::stat(&self.swap)?.is_some();
            return Err(as_conflict(error));
        }
        self.look_or(exchange)
    }

    /// Looks at what has just come out of the path.
    fn look_or(&mut self, put_back: impl FnOnce(&Self) -> rustix::io::Result<()>) -> Result<(), Obstacle> {
        let looked = look(&self.aside, self.step.entry.before.as_ref());
        self.is_begun = looked.is_ok() || put_back(self).is_err();
        looked.map(|stat| self.displaced = stat)
    }

    fn look_again(&self) -> Result<(), Obstacle> {
        let Some(earlier) = &self.displaced else { return Ok(()) };
        let stamp = |stat: &Stat| (stat.st_size, disk::times(stat)[0]);
        await_writers(&self.aside)?;
        match disk::stat(&self.aside)? {
            Some(now) if stamp(&now) != stamp(earlier) => Err(Obstacle::Conflict(Conflict::Changed)),
            _ => Ok(()),
        }
    }

    /// For a file that cannot be exchanged. A lease keeps others out instead.
    fn rewrite(&mut self, writer: &mut NodeWriter<'_>, wanted: &Node) -> Result<(), Obstacle> {
        let (path, expected) = (&self.step.entry.path, self.step.entry.before.as_ref());
        await_writers(path)?;
        let locked = expected.map(|node| node.mode).filter(|mode| mode & 0o200 == 0);
        locked.map_or(Ok(()), |mode| set_mode(path, mode | 0o200))?;
        let opened = disk::open_file(CWD, path, OFlags::RDWR);
        locked.map_or(Ok(()), |mode| set_mode(path, mode))?;
        let (file, _) = opened?;
        // A reader is enough to be refused one, and is no reason to stop.
        let _lease = Lease::against_everyone(&file);
        let most = self.step.entry.nodes().filter_map(Node::blob).map(|(_, size)| size).max();
        let now = Some(Hash::of_reader((&file).take(most.unwrap_or(0) + 1))?);
        // Another step may have written it already, through a hard link.
        if now != wanted.blob() {
            if now != expected.and_then(Node::blob) {
                return Err(Obstacle::Conflict(Conflict::Changed));
            }
            self.is_begun = true;
            writer.fill(&file, wanted)?;
        }
        self.is_begun = true;
        Ok(set_mode(path, wanted.mode)?)
    }
}

fn as_conflict(error: Errno) -> Obstacle {
    match error {
        Errno::NOENT => Obstacle::Conflict(Conflict::Removed),
        Errno::EXIST => Obstacle::Conflict(Conflict::ExistsAgain),
        error => error.into(),
    }
}

/// Succeeds if `path` is as expected, and nobody is writing it.
pub(super) fn look(path: &Path, expected: Option<&Node>) -> Result<Option<Stat>, Obstacle> {
    await_writers(path)?;
    let stat = disk::stat(path)?;
    if Node::observe_as(path, None, expected)?.as_ref() == expected {
        Ok(stat)
    } else {
        Err(Obstacle::Conflict(Conflict::Changed))
    }
}

/// What a program goes on to write to a file that has lost its name is lost with it.
fn await_writers(path: &Path) -> Result<(), Obstacle> {
    let deadline = Instant::now() + SAVE_TIME;
    if !disk::stat(path)?.is_some_and(|stat| disk::kind(&stat).is_file()) {
        return Ok(());
    }
    let file = match disk::open_file(CWD, path, OFlags::RDONLY) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(Obstacle::Conflict(Conflict::Removed));
        }
        opened => opened?.0,
    };
    // Where the kernel gives no leases, or a server decides, a refusal says nothing of writers.
    while Lease::against_writers(&file).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        && !disk::is_shared_with_other_machines(&file)
    {
        if Instant::now() >= deadline {
            return Err(Obstacle::Conflict(Conflict::OpenForWriting));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

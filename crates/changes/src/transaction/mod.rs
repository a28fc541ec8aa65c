//! Changes several paths, wholly or not at all, and never over someone else's save.
//!
//! The steps go to a journal first, and every content is a blob by then. A file that is replaced or removed is
//! moved aside, and is deleted only once all steps are done and it has proved to be what the history holds.
//! Transactions on one journal must take turns.

mod journal;
mod names;
mod pass;
mod step;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use stockade_blobs::{Blobs, Hash};
use stockade_disk as disk;
use stockade_sandbox::sys::start_writeback;

use crate::entry::Entry;
use crate::node::Node;
pub use journal::{sync_files, sync_together};
use names::DRAFT;
pub use names::is_draft;
use pass::Move;
pub use pass::Obstacle;
pub use step::Step;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Transaction {
    version: u32,
    blobs: PathBuf,
    /// The start of its private names.
    draft: String,
    /// In the order of their paths.
    steps: Vec<Step>,
    /// What went wrong in taking it back, while there was nobody to tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untold: Vec<String>,
}

/// How a transaction ended. Paths are the host's.
#[derive(Debug, Default)]
pub struct TransactionOutcome {
    /// What stopped it, if it is not whole.
    pub obstacle: Option<(PathBuf, Obstacle)>,
    /// The steps that could not be taken back then, because someone has saved over them or the disk has failed.
    pub standing: BTreeSet<PathBuf>,
    /// Saves that could not go back to their paths, each with the name that it has instead.
    pub rescued: Vec<(PathBuf, PathBuf)>,
    /// What went wrong in clearing up.
    pub faults: Vec<String>,
}

impl Transaction {
    pub fn new(mut steps: Vec<Step>, blobs: &Blobs) -> io::Result<Self> {
        steps.sort_by(|one, other| one.entry.path.cmp(&other.entry.path));
        let draft = format!("{DRAFT}{:08x}", getrandom::u32().map_err(io::Error::other)?);
        Ok(Self { version: journal::FORMAT, blobs: blobs.root().into(), draft, steps, untold: Vec::new() })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.steps.iter().map(|step| &*step.entry.path)
    }

    /// The same with other paths. A journal has those that commands see, which hold in every process.
    #[must_use]
    pub fn moved(mut self, new_path: impl Fn(&Path) -> PathBuf) -> Self {
        self.steps.iter_mut().for_each(|step| step.entry.path = new_path(&step.entry.path));
        self
    }

    pub fn contents(&self) -> impl Iterator<Item = Hash> {
        self.steps.iter().flat_map(|step| step.entry.nodes()).filter_map(Node::blob).map(|(hash, _)| hash)
    }

    /// Whether a power cut could leave it half done. One rename is whole by itself.
    pub fn has_parts(&self) -> bool {
        self.steps.len() > 1 || self.steps.iter().any(|step| step.in_place || step.entry.clears())
    }

    /// The transaction that a killed process left, if there is one.
    pub fn interrupted(journal: &Path) -> io::Result<Option<Self>> {
        match journal::read(journal)? {
            found @ (None | Some(Self { version: 1 | journal::FORMAT, .. })) => Ok(found),
            Some(_) => Err(journal::unreadable()),
        }
    }

    pub fn write_journal(&self, journal: &Path) -> io::Result<()> {
        journal::write(journal, self)
    }

    /// Syncs the journal, the `records` and the contents that are about to be replaced.
    fn sync_journal(&self, journal: &Path, records: &[PathBuf], must_last: bool) -> io::Result<()> {
        if self.steps.len() > writer::FEW_FILES {
            return Ok(rustix::fs::syncfs(std::fs::File::open(journal)?)?);
        }
        let replaced = self.steps.iter().filter(|step| !step.changes_only_mode());
        let blobs =
            replaced.filter_map(|step| Some(self.blobs().path(step.entry.before.as_ref()?.blob()?.0)));
        let all: BTreeSet<PathBuf> = blobs.chain([journal.into()]).chain(records.iter().cloned()).collect();
        if must_last || self.has_parts() {
            return journal::sync_together(&all);
        }
        // One rename is not worth a wait. On the file's own disk, its sync takes these along once they are started.
        all.iter().flat_map(std::fs::File::open).for_each(|file| start_writeback(&file));
        Ok(())
    }

    /// For one whose journal has been written, and is removed afterwards. If it has parts or `must_last`, the `records`
    /// are made to survive a power cut before any step is.
    pub fn apply(&self, journal: &Path, records: &[PathBuf], must_last: bool) -> TransactionOutcome {
        if let Err(error) = self.sync_journal(journal, records, must_last) {
            return TransactionOutcome {
                obstacle: Some((journal.into(), error.into())),
                ..TransactionOutcome::default()
            };
        }
        let mut moves = self.moves();
        let obstacle =
            pass::run(&mut moves, &self.blobs(), &mut |path, obstacle| Err((path.into(), obstacle)));
        self.conclude(&moves, obstacle.err())
    }

    /// Leaves an interrupted transaction whole if it was, and otherwise takes it back.
    pub fn recover(&self) -> TransactionOutcome {
        let (mut moves, mut undone) = (self.moves(), None);
        for each in &mut moves {
            let Entry { path, after, .. } = &each.step.entry;
            // Where version 1 kept its one draft. A failure to remove it costs only its space.
            let _ = names::remove(&path.with_file_name(&self.draft));
            names::settle_exchange(&each.aside, path, &each.swap);
            let [now, aside] =
                [path, &each.aside].map(|at| Node::observe_as(at, None, each.step.entry.nodes()));
            let is_done = now.as_ref().is_ok_and(|now| now == after || are_folders(now, after));
            let has_displaced = aside.is_ok_and(|aside| aside.is_some() && aside != *after);
            each.is_begun = is_done || has_displaced || now.is_ok_and(|now| self.is_halfway(each, &now));
            undone = undone
                .or((!is_done).then(|| (path.clone(), io::Error::from(io::ErrorKind::Interrupted).into())));
        }
        self.conclude(&moves, undone)
    }

    fn blobs(&self) -> Blobs {
        Blobs::at(self.blobs.clone())
    }

    fn moves(&self) -> Vec<Move> {
        let passing = self.steps.iter().filter(|step| !are_folders(&step.entry.before, &step.entry.after));
        let passing: BTreeSet<&Path> = passing.map(|step| &*step.entry.path).collect();
        let each = |(index, step): (usize, &Step)| {
            let (path, name) = (&step.entry.path, format!("{}-{index}", self.draft));
            // A file that is set aside must not keep its folder from being removed.
            let lasting = path.ancestors().find(|folder| !passing.contains(folder) && folder != path);
            Move {
                step: step.clone(),
                part: path.with_file_name(format!("{name}.part")),
                swap: path.with_file_name(format!("{name}.swap")),
                aside: lasting.unwrap_or(path).join(name),
                is_begun: false,
                displaced: None,
            }
        };
        self.steps.iter().enumerate().map(each).collect()
    }

    fn conclude(&self, moves: &[Move], obstacle: Option<(PathBuf, Obstacle)>) -> TransactionOutcome {
        let (is_whole, mut outcome) =
            (obstacle.is_none(), TransactionOutcome { obstacle, ..TransactionOutcome::default() });
        if !is_whole {
            self.take_back(moves, &mut outcome);
        }
        for each in moves.iter().rev() {
            let Entry { path, before, after } = &each.step.entry;
            let cleared = match each.displaced.is_some() && is_whole {
                true => names::remove(&each.aside),
                false => names::remove(&each.part).and_then(|()| {
                    [&each.aside, &each.swap].into_iter().try_for_each(|private| {
                        let rescued = clear_private(private, &each.step.entry)?;
                        outcome.rescued.extend(rescued.map(|name| (path.clone(), name)));
                        Ok(())
                    })
                }),
            };
            outcome.faults.extend(cleared.err().map(|error| format!("{}: {error}", each.aside.display())));
            let folder = if is_whole { after } else { before }
                .as_ref()
                .filter(|node| node.is_folder() && each.is_begun);
            let closed = folder.map_or(Ok(()), |folder| writer::set_mode(path, folder.mode));
            outcome
                .faults
                .extend(closed.err().map(|error| format!("the mode of {}: {error}", path.display())));
        }
        outcome
    }

    /// Leaves alone whatever someone else has changed since.
    fn take_back(&self, moves: &[Move], outcome: &mut TransactionOutcome) {
        let mut back = Vec::new();
        for each in moves {
            let Entry { path, before, after } = &each.step.entry;
            // First, or it would keep a new folder from being removed. `conclude` reports a failure.
            let _ = names::remove(&each.part);
            match each.is_begun.then(|| Node::observe_as(path, None, each.step.entry.nodes())) {
                None => {}
                Some(Ok(now)) if now == *before => {}
                Some(Ok(now)) if now == *after || self.is_halfway(each, &now) => back.push(Move {
                    step: each.step.back_from(now),
                    part: each.part.clone(),
                    aside: each.aside.clone(),
                    swap: each.swap.clone(),
                    is_begun: false,
                    displaced: None,
                }),
                Some(_) => drop(outcome.standing.insert(path.clone())),
            }
        }
        let mut hindered = BTreeSet::new();
        let Ok(()) = pass::run::<Infallible>(&mut back, &self.blobs(), &mut |path, obstacle| {
            hindered.insert(path.to_owned());
            if let Obstacle::Error(error) = obstacle {
                outcome.faults.push(format!("{}: {error}", path.display()));
            }
            Ok(())
        });
        let stands = |entry: &&Entry| {
            hindered.contains(&entry.path)
                && !Node::observe_as(&entry.path, None, entry.nodes()).is_ok_and(|now| now == entry.after)
        };
        outcome
            .standing
            .extend(back.iter().map(|each| &each.step.entry).filter(stands).map(|entry| entry.path.clone()));
    }

    /// Whether this is a state that the step passes through.
    fn is_halfway(&self, each: &Move, now: &Option<Node>) -> bool {
        let step = &each.step;
        match now {
            None => step.entry.clears() || disk::stat(&each.aside).is_ok_and(|aside| aside.is_some()),
            Some(now) if now.is_folder() => step.entry.nodes().any(Node::is_folder),
            Some(now) => step.in_place && Some(now) != step.entry.before.as_ref() && self.is_torn(step),
        }
    }

    /// Whether the file is the start of its new content, followed by the rest of the old.
    fn is_torn(&self, step: &Step) -> bool {
        let compare = || {
            let [old, new] = [&step.entry.before, &step.entry.after]
                .map(|node| self.blobs().read(node.as_ref()?.blob()?.0).ok());
            let (old, new, mut now) = (old?, new?, Vec::new());
            let (file, _) = disk::open_file(rustix::fs::CWD, &step.entry.path, OFlags::RDONLY).ok()?;
            file.take(crate::MAX_FILE_BYTES).read_to_end(&mut now).ok()?;
            let written = now.iter().zip(&new).take_while(|(one, other)| one == other).count();
            Some(now[written..] == *old.get(written..).unwrap_or_default())
        };
        compare().unwrap_or(false)
    }
}

fn are_folders(one: &Option<Node>, other: &Option<Node>) -> bool {
    one.iter().chain(other).filter(|node| node.is_folder()).count() == 2
}

/// Deletes the whole file at a private name, unless the history lacks it. Then it returns its new name.
fn clear_private(private: &Path, entry: &Entry) -> io::Result<Option<PathBuf>> {
    if disk::stat(private)?.is_none() {
        return Ok(None);
    }
    if entry.nodes().any(|known| !known.is_folder() && pass::look(private, Some(known)).is_ok()) {
        return names::remove(private).map(|()| None);
    }
    let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
    let name = &name[..name.floor_char_boundary(200)];
    let mut free = (1..100).map(|number| private.with_file_name(format!("{name}.saved-{number}")));
    free.find(|free| names::rename(private, free).is_ok())
        .map(Some)
        .ok_or_else(|| io::Error::other("it holds a save that could not be given a name"))
}

//! Works out what each of the target's paths has to become. Ours is the target's side, and theirs the fork's.
//!
//! The file at a path and the folder there are merged apart. They conflict only if both are to stay.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_api::MergeSide;
use stockade_blobs::Blobs;
use stockade_changes::{Entry, Gap, Kind, Node};
use stockade_disk::{self as disk, Overlays, Stack};

use super::conflict::MergeConflict;
use super::file::{Merged, file_in, merge_file, pick};
use crate::layers::about;

pub(super) struct ThreeWay<'a> {
    pub workspace: &'a Path,
    pub target: &'a Overlays,
    /// The way by which this process reaches the target's workspace.
    pub way: &'a Path,
    pub base: Stack,
    pub fork: Stack,
    /// Whether the target's policy lets a path be read.
    pub is_readable: &'a dyn Fn(&Path) -> bool,
    pub blobs: &'a Blobs,
    /// Whose whole file is taken at a conflict.
    pub prefer: Option<MergeSide>,
}

/// What the base has at each path, and then ours and theirs.
pub(super) type Versions = BTreeMap<PathBuf, [Option<Node>; 3]>;

/// Paths start at the workspace.
#[derive(Debug, Default)]
pub(super) struct Outcome {
    /// From what the target has to what it is to have.
    pub entries: BTreeMap<PathBuf, Entry>,
    pub conflicts: BTreeMap<PathBuf, MergeConflict>,
    /// One side has removed them, and they are needed for what the other has in them.
    pub kept_folders: BTreeSet<PathBuf>,
    /// The conflicts at which one side was preferred.
    pub settled: BTreeSet<PathBuf>,
}

impl ThreeWay<'_> {
    /// `changes` lead from the base to the fork.
    pub fn merge(&self, changes: &[Entry]) -> io::Result<Outcome> {
        let mut versions = Versions::new();
        for change @ Entry { path, before, after } in changes {
            let mut ours = self.ours(path, change.nodes())?;
            if before.as_ref().map(|node| &node.kind) == after.as_ref().map(|node| &node.kind) {
                // The fork's new mode goes with whatever the target's file holds.
                ours = self.whole(path, &ours)?;
            }
            versions.insert(path.clone(), [before.clone(), ours, after.clone()]);
        }
        let (mut moved, mut outcome) = (self.merge_renamed(&mut versions)?, Outcome::default());
        // Backwards, so that it is known whether a folder will be empty.
        for (path, nodes) in versions.iter().rev() {
            let mut file = moved.remove(path).map_or_else(|| merge_file(nodes.each_ref(), self.blobs), Ok)?;
            let mut ours = nodes[1].clone();
            if let Some(side) = self.prefer.filter(|_| file.is_err()) {
                ours = self.whole(path, &ours)?;
                file = Ok(file_in(if side == MergeSide::Fork { &nodes[2] } else { &ours }).cloned());
                outcome.settled.insert(path.clone());
            }
            let merged = match (file, self.merge_folder(path, nodes, &mut outcome)?) {
                (Ok(Some(_)), Ok(Some(_))) => Err(MergeConflict::Kinds),
                (file, folder) => file.and_then(|file| Ok(file.or(folder?))),
            };
            self.note(path, ours, merged, &mut outcome)?;
        }
        self.add_folders(&mut outcome).map(|()| outcome)
    }

    /// A file over 32 MiB is read only if it may be one of the `expected`.
    fn ours<'n>(
        &self,
        path: &Path,
        expected: impl IntoIterator<Item = &'n Node>,
    ) -> io::Result<Option<Node>> {
        complete(path, Node::observe_as(&self.way.join(path), Some(self.blobs), expected))
    }

    /// Reads our file at `path` however large it is, unless what is `known` of it is all there is.
    pub(super) fn whole(&self, path: &Path, known: &Option<Node>) -> io::Result<Option<Node>> {
        if known.as_ref().and_then(Node::gap).is_none() { Ok(known.clone()) } else { self.read(path) }
    }

    pub(super) fn read(&self, path: &Path) -> io::Result<Option<Node>> {
        let item = |stat| disk::Item { path: self.way.join(path), stat, folder: Stack::default() };
        let found = self.stat(path)?.map(|stat| Node::of_item(&item(stat), Some(self.blobs), u64::MAX));
        complete(path, found.unwrap_or(Ok(None)))
    }

    fn stat(&self, path: &Path) -> io::Result<Option<rustix::fs::Stat>> {
        about(path, disk::stat(&self.way.join(path)))
    }

    fn merge_folder(
        &self,
        path: &Path,
        nodes: &[Option<Node>; 3],
        outcome: &mut Outcome,
    ) -> io::Result<Merged> {
        Ok(match nodes.each_ref().map(|node| node.as_ref().filter(|node| node.is_folder())) {
            [Some(base), Some(ours), Some(theirs)] => match pick([base.mode, ours.mode, theirs.mode]) {
                Some(mode) => Ok(Some(Node { mode, ..ours.clone() })),
                None => Err(MergeConflict::Modes),
            },
            [Some(_), Some(ours), None] if !self.will_be_empty(path, outcome)? => {
                outcome.kept_folders.insert(path.into());
                Ok(Some(ours.clone()))
            }
            // A new mode alone does not keep a folder.
            [Some(_), ..] => Ok(None),
            [None, ours, theirs] => Ok(ours.or(theirs).cloned()),
        })
    }

    fn will_be_empty(&self, folder: &Path, outcome: &Outcome) -> io::Result<bool> {
        let names = disk::open(&self.way.join(folder), OFlags::DIRECTORY)
            .map_err(io::Error::from)
            .and_then(disk::list);
        let goes =
            |name: &Path| outcome.entries.get(&folder.join(name)).is_some_and(|entry| entry.after.is_none());
        Ok(about(folder, names)?.iter().all(|(name, _)| goes(name)))
    }

    fn note(&self, path: &Path, ours: Option<Node>, merged: Merged, outcome: &mut Outcome) -> io::Result<()> {
        let after = match merged {
            Ok(after) if after == ours => return Ok(()),
            // No node stands for a socket or a device.
            Ok(_) if ours.is_none() && self.stat(path)?.is_some() => Err(MergeConflict::Kinds),
            Ok(after) => Ok(after.map(|after| self.in_place_of(path, ours.as_ref(), after)).transpose()?),
            conflict => conflict,
        };
        match after {
            Ok(after) => {
                drop(outcome.entries.insert(path.into(), Entry { path: path.into(), before: ours, after }))
            }
            Err(conflict) => drop(outcome.conflicts.insert(path.into(), conflict)),
        }
        Ok(())
    }

    /// A file stays the same file, with its owner and its attributes. One with hard links is replaced, since its other
    /// names are no part of the merge: the fork may have left them alone, and the policy may protect them.
    fn in_place_of(&self, path: &Path, ours: Option<&Node>, after: Node) -> io::Result<Node> {
        let is_file = |node: &Node| matches!(node.kind, Kind::File { .. });
        let Some(ours) = ours.filter(|ours| is_file(ours) && is_file(&after)) else {
            return Ok(Node { inode: 0, ..after });
        };
        let has_links = self.stat(path)?.is_some_and(|stat| stat.st_nlink > 1);
        Ok(Node { owner: ours.owner, inode: if has_links { 0 } else { ours.inode }, ..after })
    }

    /// A folder that the target has deleted comes back for what the fork has put in it.
    fn add_folders(&self, outcome: &mut Outcome) -> io::Result<()> {
        let arriving = outcome.entries.values().filter(|entry| entry.before.is_none());
        let mut needed: BTreeSet<PathBuf> =
            arriving.filter_map(|entry| entry.path.parent().map(Path::to_owned)).collect();
        while let Some(folder) = needed.pop_last().filter(|folder| folder != Path::new("")) {
            // Whatever else is planned there is the fork's, and so is a folder.
            if outcome.entries.get(&folder).is_some_and(|planned| planned.after.is_some())
                || outcome.conflicts.contains_key(&folder)
                || self.stat(&folder)?.is_some_and(|stat| disk::kind(&stat).is_dir())
            {
                continue;
            }
            let theirs = self.fork.find(&folder)?.map(|item| Node::of_item(&item, None, 0)).transpose()?;
            let merged = theirs.flatten().filter(Node::is_folder).map(Some).ok_or(MergeConflict::Kinds);
            self.note(&folder, None, merged, outcome)?;
            needed.extend(folder.parent().map(Path::to_owned));
            outcome.kept_folders.insert(folder);
        }
        Ok(())
    }
}

/// Fails for a file that should have been read, and could not be.
fn complete(path: &Path, observed: io::Result<Option<Node>>) -> io::Result<Option<Node>> {
    let node = about(path, observed)?;
    match node.as_ref().and_then(Node::gap) {
        Some(Gap::NotStored) => Err(io::ErrorKind::StorageFull.into()),
        Some(Gap::Unreadable) => about(path, Err(io::ErrorKind::PermissionDenied)),
        _ => Ok(node),
    }
}

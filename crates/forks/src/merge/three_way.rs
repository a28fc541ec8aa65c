//! Works out what each of the target's paths has to become. Ours is the target's side, and theirs the fork's.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_blobs::Blobs;
use stockade_changes::{Content, Entry, Gap, Kind, MAX_FILE_BYTES, Node, compare, find_renames};
use stockade_disk::{self as disk, Overlays, Stack};

use super::text::merge_lines;
use crate::layers::about;

/// As git tells text from other files.
const SNIFFED_BYTES: usize = 8000;
/// More new files than this are not searched for one that the target has renamed.
const MAX_RENAME_BYTES: u64 = 256 << 20;

/// Why a path cannot be merged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeConflict {
    Lines,
    NotText,
    BothAdded,
    Modes,
    DeletedHere,
    DeletedInFork,
    RenamedInFork,
    Kinds,
}

impl fmt::Display for MergeConflict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Lines => "both have changed the same lines, or lines next to each other",
            Self::NotText => "both have changed it, and it is no text file of up to 32 MiB",
            Self::BothAdded => "both have added it, and not alike",
            Self::Modes => "both have changed its mode",
            Self::DeletedHere => "the fork has changed it, and it is deleted here",
            Self::DeletedInFork => "the fork has deleted it, and it is changed here",
            Self::RenamedInFork => "the fork has renamed it, and here it is deleted or has another name",
            Self::Kinds => "it is a file, a folder or a link in one, and something else in the other",
        })
    }
}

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
}

/// Paths start at the workspace.
#[derive(Debug, Default)]
pub(super) struct Outcome {
    /// From what the target has to what it is to have.
    pub entries: BTreeMap<PathBuf, Entry>,
    pub conflicts: BTreeMap<PathBuf, MergeConflict>,
}

type Merged = Result<Option<Node>, MergeConflict>;

impl Outcome {
    fn note(&mut self, path: &Path, ours: Option<Node>, merged: Merged) {
        let is_file = |node: &Node| matches!(node.kind, Kind::File { .. });
        match merged {
            Err(conflict) => drop(self.conflicts.insert(path.into(), conflict)),
            Ok(after) if after == ours => {}
            Ok(after) => {
                // A file stays the same file, with its owner and its other names.
                let after =
                    after.map(|after| match ours.as_ref().filter(|ours| is_file(ours) && is_file(&after)) {
                        Some(ours) => Node { owner: ours.owner, inode: ours.inode, ..after },
                        None => Node { inode: 0, ..after },
                    });
                self.entries.insert(path.into(), Entry { path: path.into(), before: ours, after });
            }
        }
    }
}

impl ThreeWay<'_> {
    /// `changes` lead from the base to the fork.
    pub fn merge(&self, changes: &[Entry]) -> io::Result<Outcome> {
        let ours = changes
            .iter()
            .map(|change| self.ours(&change.path, change.nodes()))
            .collect::<io::Result<Vec<_>>>()?;
        let (mut outcome, mut is_done) = (Outcome::default(), vec![false; changes.len()]);
        let is_touched = |at: usize| ours[at] != changes[at].before;
        let is_contested =
            |at: usize| is_touched(at) && changes[at].before.as_ref().and_then(Node::blob).is_some();

        if (0..changes.len()).any(is_contested) {
            let renames = find_renames(&changes.iter().collect::<Vec<_>>(), self.blobs)?;
            for [from, to] in renames.into_iter().filter(|&[from, _]| is_touched(from)) {
                let (base, theirs) = (&changes[from].before, &changes[to].after);
                let merged = match (&ours[from], &ours[to]) {
                    (None, None) => {
                        outcome.note(&changes[from].path, None, Err(MergeConflict::RenamedInFork));
                        Ok(None)
                    }
                    (Some(_), Some(_)) => continue,
                    (moved @ Some(_), None) | (None, moved) => self.nodes([base, moved, theirs])?,
                };
                outcome.note(&changes[from].path, ours[from].clone(), merged.clone().map(|_| None));
                outcome.note(&changes[to].path, ours[to].clone(), merged.or(Ok(ours[to].clone())));
                (is_done[from], is_done[to]) = (true, true);
            }
        }
        let is_lost = |&at: &usize| {
            is_contested(at) && !is_done[at] && ours[at].is_none() && changes[at].after.is_some()
        };
        let lost: Vec<usize> = (0..changes.len()).filter(is_lost).collect();
        for (at, path, moved) in self.renamed_here(changes, &lost)? {
            let merged = self.nodes([&changes[at].before, &moved, &changes[at].after])?;
            outcome.note(&path, moved, merged);
            is_done[at] = true;
        }
        // Backwards, so that it is known whether a folder will be empty.
        for (at, Entry { path, before, after }) in
            changes.iter().enumerate().rev().filter(|(at, _)| !is_done[*at])
        {
            let goes = [before, &ours[at]].map(is_folder) == [true; 2] && !is_folder(after);
            let merged = match (goes, after) {
                (false, _) => self.nodes([before, &ours[at], after])?,
                _ if self.will_be_empty(path, &outcome)? => Ok(after.clone()),
                (true, None) => continue,
                (true, Some(_)) => Err(MergeConflict::Kinds),
            };
            outcome.note(path, ours[at].clone(), merged);
        }
        self.add_folders(&mut outcome).map(|()| outcome)
    }

    fn ours<'n>(
        &self,
        path: &Path,
        expected: impl IntoIterator<Item = &'n Node>,
    ) -> io::Result<Option<Node>> {
        let node = about(path, Node::observe_as(&self.way.join(path), Some(self.blobs), expected))?;
        match node.as_ref().and_then(Node::gap) {
            Some(Gap::NotStored) => Err(io::ErrorKind::StorageFull.into()),
            Some(Gap::Unreadable) => about(path, Err(io::ErrorKind::PermissionDenied)),
            _ => Ok(node),
        }
    }

    fn nodes(&self, [base, ours, theirs]: [&Option<Node>; 3]) -> io::Result<Merged> {
        if let Some(only) = pick([base, ours, theirs]) {
            return Ok(Ok(only.clone()));
        }
        let (ours, theirs) = match (ours, theirs) {
            (Some(ours), Some(theirs)) => (ours, theirs),
            // Only its mode was changed, and nothing in it is left.
            (None, Some(theirs)) if theirs.is_folder() && is_folder(base) => return Ok(Ok(None)),
            (None, Some(theirs)) if theirs.is_folder() => return Ok(Ok(Some(theirs.clone()))),
            (None, _) => return Ok(Err(MergeConflict::DeletedHere)),
            (_, None) => return Ok(Err(MergeConflict::DeletedInFork)),
        };
        let mode = pick([base.as_ref().map(|base| base.mode), Some(ours.mode), Some(theirs.mode)]).flatten();
        let kind = match (base, &ours.kind, &theirs.kind) {
            (_, Kind::Folder, Kind::Folder) => {
                return Ok(Ok(Some(Node { mode: mode.unwrap_or(ours.mode), ..ours.clone() })));
            }
            (_, one, other) if std::mem::discriminant(one) != std::mem::discriminant(other) => {
                Err(MergeConflict::Kinds)
            }
            (None, ..) => Err(MergeConflict::BothAdded),
            (Some(base), ..) => match pick([&base.kind, &ours.kind, &theirs.kind]) {
                Some(kind) => Ok(kind.clone()),
                None => self.contents([base, ours, theirs])?,
            },
        };
        Ok(kind.and_then(|kind| {
            Ok(Some(Node { kind, mode: mode.ok_or(MergeConflict::Modes)?, ..theirs.clone() }))
        }))
    }

    fn contents(&self, nodes: [&Node; 3]) -> io::Result<Result<Kind, MergeConflict>> {
        let mut texts = [Vec::new(), Vec::new(), Vec::new()];
        for (text, node) in texts.iter_mut().zip(nodes) {
            let Some((hash, _)) = node.blob().filter(|&(_, size)| size <= MAX_FILE_BYTES) else {
                return Ok(Err(MergeConflict::NotText));
            };
            *text = self.blobs.read(hash)?;
            if text[..text.len().min(SNIFFED_BYTES)].contains(&0) {
                return Ok(Err(MergeConflict::NotText));
            }
        }
        let Some(merged) = merge_lines(texts.each_ref().map(Vec::as_slice)) else {
            return Ok(Err(MergeConflict::Lines));
        };
        Ok(Ok(Kind::File {
            size: merged.len() as u64,
            content: Content::Kept(self.blobs.put_bytes(&merged)?),
        }))
    }

    /// Finds the `lost` changes' files among those that the target has added. Only this costs a walk over the target.
    fn renamed_here(
        &self,
        changes: &[Entry],
        lost: &[usize],
    ) -> io::Result<Vec<(usize, PathBuf, Option<Node>)>> {
        if lost.is_empty() {
            return Ok(Vec::new());
        }
        let mut entries: Vec<Entry> =
            lost.iter().map(|&at| Entry { after: None, ..changes[at].clone() }).collect();
        let found = compare(self.workspace, self.target, [&self.base, &self.target.folder(self.workspace)?]);
        let is_free = |path: &Path| {
            (self.is_readable)(path) && changes.binary_search_by(|change| (*change.path).cmp(path)).is_err()
        };
        let mut added: Vec<(u64, PathBuf)> = found
            .items
            .into_iter()
            .filter_map(|(path, items)| match items {
                [None, Some(item)] if disk::kind(&item.stat).is_file() && is_free(&path) => {
                    Some((item.stat.st_size as u64, path))
                }
                _ => None,
            })
            .collect();
        added.sort();
        let mut room = MAX_RENAME_BYTES;
        for (size, path) in added {
            let Some(left) = room.checked_sub(size) else { break };
            room = left;
            entries.push(Entry { after: self.ours(&path, []).unwrap_or(None), path, before: None });
        }
        let renames = find_renames(&entries.iter().collect::<Vec<_>>(), self.blobs)?.into_iter();
        Ok(renames
            .map(|[from, to]| (lost[from], entries[to].path.clone(), entries[to].after.clone()))
            .collect())
    }

    fn will_be_empty(&self, folder: &Path, outcome: &Outcome) -> io::Result<bool> {
        let names = disk::open(&self.way.join(folder), OFlags::DIRECTORY)
            .map_err(io::Error::from)
            .and_then(disk::list);
        let goes =
            |name: &Path| outcome.entries.get(&folder.join(name)).is_some_and(|entry| entry.after.is_none());
        Ok(about(folder, names)?.iter().all(|(name, _)| goes(name)))
    }

    /// A folder that the target has deleted comes back for what the fork has put in it.
    fn add_folders(&self, outcome: &mut Outcome) -> io::Result<()> {
        let arriving = outcome.entries.values().filter(|entry| entry.before.is_none());
        for path in arriving.map(|entry| entry.path.clone()).collect::<Vec<_>>() {
            for folder in path.ancestors().skip(1).take_while(|folder| *folder != Path::new("")) {
                let ours = || self.ours(folder, []);
                match outcome.entries.get(folder).map_or_else(ours, |planned| Ok(planned.after.clone()))? {
                    Some(node) if node.is_folder() => break,
                    Some(_) => outcome.note(folder, None, Err(MergeConflict::Kinds)),
                    None => {
                        let theirs =
                            self.fork.find(folder)?.map(|item| Node::of_item(&item, None, 0)).transpose()?;
                        outcome.note(
                            folder,
                            None,
                            theirs.flatten().filter(Node::is_folder).map(Some).ok_or(MergeConflict::Kinds),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}

fn is_folder(node: &Option<Node>) -> bool {
    node.as_ref().is_some_and(Node::is_folder)
}

/// The side that has changed, unless both have and they differ.
fn pick<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if ours == theirs || base == theirs { Some(ours) } else { (base == ours).then_some(theirs) }
}

//! Works out what takes changes back, and whether anything stands in the way.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_blobs::Blobs;
use stockade_disk as disk;

use crate::entry::Entry;
use crate::gap::Gap;
use crate::node::{Kind, Node};
use crate::span::{Net, Span};

/// What has happened to a path, that changing it would destroy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conflict {
    Changed,
    Removed,
    ExistsAgain,
    NowSpecial,
    HoldsOtherFiles,
    LostItsFolder,
    OpenForWriting,
    /// Between these two of the changes that are to be undone.
    ChangedBetween([u64; 2]),
}

impl fmt::Display for Conflict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Changed => "has been changed",
            Self::Removed => "has been removed",
            Self::ExistsAgain => "exists again",
            Self::NowSpecial => "is now a socket or a device",
            Self::HoldsOtherFiles => "is a folder that holds other files",
            Self::LostItsFolder => "cannot return, since its folder is gone",
            Self::OpenForWriting => {
                "is open for writing in a running program, whose next write would be lost"
            }
            Self::ChangedBetween([one, other]) => {
                return write!(
                    formatter,
                    "was also changed by someone else, between changes {one} and {other}"
                );
            }
        })
    }
}

/// Paths start at the workspace.
#[derive(Debug, Default)]
pub struct Reversal {
    /// From what is there now to what was there before, in the order of their paths.
    pub entries: Vec<Entry>,
    /// Each with what has happened to it since.
    pub conflicts: Vec<(PathBuf, Conflict)>,
    /// They are left as they are.
    pub not_covered: Vec<(PathBuf, Gap)>,
}

/// What undoing the span would overwrite is kept in `blobs`.
pub fn reverse(root: &Path, span: &Span, blobs: &Blobs) -> io::Result<Reversal> {
    let (mut reversal, mut planned) = (Reversal::default(), BTreeMap::<&Path, Entry>::new());
    // Backwards, so that it is known whether a folder will be empty.
    for Net { entry, interrupted, .. } in span.differences().rev() {
        let (path, on_disk) = (&*entry.path, root.join(&entry.path));
        // What was overwritten by something that has no copy can return once that is out of the way.
        if entry.is_blocked() && disk::stat(&on_disk)?.is_none() {
            planned.insert(path, restoring(entry, None));
            continue;
        }
        if let Some(gap) = entry.gap() {
            reversal.not_covered.push((path.into(), gap));
            continue;
        }
        let mut now = Node::observe_as(&on_disk, Some(blobs), entry.nodes())
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
        if let (Some(now), Some(before), Some(after)) = (&mut now, &entry.before, &entry.after)
            && now.gap() == Some(Gap::Unreadable)
            && before.kind == after.kind
            && now.inode == after.inode
        {
            // Giving a mode back loses nothing, whatever the file holds by now.
            now.kind = after.kind.clone();
        }
        let is_new_folder = entry.before.is_none()
            && now.iter().chain(&entry.after).filter(|node| node.is_folder()).count() == 2;
        let goes =
            now.as_ref().is_some_and(Node::is_folder) && !entry.before.as_ref().is_some_and(Node::is_folder);
        let is_occupied = goes
            && !will_be_empty(&on_disk, |name| {
                planned.get(&*path.join(name)).is_some_and(|child| child.after.is_none())
            });
        let conflict = match (&now, interrupted) {
            (None, _) if disk::stat(&on_disk)?.is_some() => Conflict::NowSpecial,
            _ if now == entry.before || is_new_folder && is_occupied => continue,
            (Some(_), _) if is_occupied => Conflict::HoldsOtherFiles,
            (_, Some(changes)) if !is_new_folder => Conflict::ChangedBetween(*changes),
            _ if now == entry.after || is_new_folder => {
                planned.insert(path, restoring(entry, now));
                continue;
            }
            (None, _) => Conflict::Removed,
            _ if entry.after.is_none() => Conflict::ExistsAgain,
            _ => Conflict::Changed,
        };
        reversal.conflicts.push((path.into(), conflict));
    }
    for (path, _) in planned.iter().filter(|(_, entry)| entry.after.is_some()) {
        let parent = path.parent().unwrap_or(path);
        let is_there = || disk::open(&root.join(parent), OFlags::PATH | OFlags::DIRECTORY).is_ok();
        if !planned
            .get(parent)
            .map_or_else(is_there, |folder| folder.after.as_ref().is_some_and(Node::is_folder))
        {
            reversal.conflicts.push((path.into(), Conflict::LostItsFolder));
        }
    }
    reversal.conflicts.sort();
    reversal.not_covered.reverse();
    reversal.entries = planned.into_values().collect();
    Ok(reversal)
}

fn will_be_empty(folder: &Path, goes: impl Fn(&Path) -> bool) -> bool {
    let names = disk::open(folder, OFlags::DIRECTORY).map_err(io::Error::from).and_then(disk::list);
    names.is_ok_and(|names| names.iter().all(|(name, _)| goes(name)))
}

/// A file that was replaced is replaced again: its hard links, if it has any, never had the old content.
fn restoring(entry: &Entry, now: Option<Node>) -> Entry {
    let inode = now
        .as_ref()
        .filter(|now| entry.is_same_file() && matches!(now.kind, Kind::File { .. }))
        .map_or(0, |now| now.inode);
    Entry {
        path: entry.path.clone(),
        before: now,
        after: entry.before.clone().map(|before| Node { inode, ..before }),
    }
}

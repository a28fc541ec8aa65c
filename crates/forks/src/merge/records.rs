//! What has been merged into whose files, so that the next merge brings only what is new.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use stockade_blobs::Hash;
use stockade_changes::{Entry, Node, Span, raw_path};
use stockade_disk::Overlays;
use stockade_journal::fork::LAYERS;
use stockade_journal::{Dir, Layer, Session, found};

use super::commits::Branch;
use crate::layers::LayerStore;
use crate::line::{Owner, Point};
use crate::stored;

const MERGES: &str = "merges";
const HOST: &str = "host";
/// Of one fork into one target. Once all of them are undone, a merge starts from the beginning.
const MAX_KEPT: usize = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The fork as it was merged, and then what that held of other forks.
    pub points: Vec<Point>,
    /// It outlasts its point, which goes when the fork is dropped.
    fork: Owner,
    /// The target got all that the fork had, and not only what it had changed.
    is_whole: bool,
    /// The fork's forebears that had been merged before, and whose work it therefore left out.
    pub relies_on: Vec<Owner>,
    unix_ms: u64,
    /// Where it is a change.
    pub session: String,
    pub change_id: Option<u64>,
    /// The sessions and changes of earlier merges whose records have made room for later ones.
    forgotten: Vec<(String, u64)>,
    /// It may have been cut off or undone, and so counts only while its paths are as it left them.
    pub is_doubted: bool,
    paths: Vec<RawPath>,
    left: Hash,
    pub branches: Vec<Branch>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct RawPath(#[serde(with = "raw_path")] PathBuf);

impl Record {
    /// For a merge that is about to write these entries, or has found them written already.
    pub fn new(mut points: Vec<Point>, is_whole: bool, session: &str, entries: &[Entry]) -> Self {
        // The latest of each fork is enough. Otherwise they would multiply as merges go back and forth.
        let (fork, mut seen) = (points.first().and_then(|point| point.of), HashSet::new());
        points.sort_by_key(|point| (point.of != fork, Reverse(point.unix_ns)));
        points.retain(|point| seen.insert(point.of));
        Self {
            points,
            fork,
            is_whole,
            relies_on: Vec::new(),
            unix_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            session: session.into(),
            change_id: None,
            forgotten: Vec::new(),
            is_doubted: true,
            paths: entries.iter().map(|entry| RawPath(entry.path.clone())).collect(),
            left: digest(entries.iter().map(|entry| entry.after.clone())),
            branches: Vec::new(),
        }
    }

    /// The fork as it was merged, if the target got all of that.
    pub fn whole_point(&self) -> Option<&Point> {
        self.points.first().filter(|point| self.is_whole && point.of == self.fork)
    }

    fn stands(&self, workspace: &Path, target: &Overlays) -> bool {
        let now = |RawPath(path): &RawPath| node_in(target, workspace, path);
        !self.is_doubted || digest(self.paths.iter().map(now)) == self.left
    }
}

pub(super) fn node_in(files: &Overlays, workspace: &Path, path: &Path) -> Option<Node> {
    Node::of_item(&files.folder(workspace).ok()?.find(path).ok()??, None, u64::MAX).ok()?
}

fn digest(nodes: impl Iterator<Item = Option<Node>>) -> Hash {
    let all: Vec<_> = nodes.map(|node| node.map(|node| (node.kind, node.mode))).collect();
    Hash::of(&serde_json::to_vec(&all).unwrap_or_default())
}

/// Those that count, oldest first. A later merge of a fork took the earlier ones for granted, and falls with them.
pub(crate) fn standing(all: &[Record], owner: Owner, workspace: &Path, target: &Overlays) -> Vec<Record> {
    let mut fallen = HashSet::new();
    let counts = |record: &&Record| {
        let owners = || record.points.iter().map(|point| point.of).filter(|&of| of != owner);
        let stands = !owners().chain(record.relies_on.iter().copied()).any(|owner| fallen.contains(&owner))
            && record.stands(workspace, target);
        fallen.extend(owners().filter(|_| !stands));
        stands
    };
    all.iter().filter(counts).cloned().collect()
}

/// Adds one, and lets the oldest of its fork go.
pub(crate) fn add(all: &mut Vec<Record>, record: Record) {
    let same_fork: Vec<usize> = (0..all.len()).filter(|&at| all[at].fork == record.fork).collect();
    if same_fork.len() >= MAX_KEPT {
        let Record { session, change_id, forgotten, .. } = all.remove(same_fork[0]);
        all[same_fork[1] - 1]
            .forgotten
            .extend(forgotten.into_iter().chain(change_id.map(|id| (session, id))));
    }
    all.push(record);
}

fn file_name(target: Owner) -> String {
    target.map_or(HOST.into(), |id| id.to_string()) + ".json"
}

fn folder(workspace_dir: &Dir) -> io::Result<Option<Dir>> {
    found(workspace_dir.open_below(LAYERS, MERGES))
}

pub(crate) fn read(store: &LayerStore, target: Owner) -> io::Result<Vec<Record>> {
    found(store.dir().open(MERGES))?
        .map_or(Ok(Vec::new()), |folder| stored::read(&folder, &file_name(target)))
}

/// For the holder of the target's write lock.
pub(crate) fn write(store: &LayerStore, target: Owner, all: &[Record]) -> io::Result<()> {
    stored::write(&store.dir().open_or_create(MERGES)?.lock()?, &file_name(target), all)
}

/// All into whose files something has been merged.
pub(crate) fn targets(store: &LayerStore) -> io::Result<Vec<Owner>> {
    let owner = |name: &String| match name.strip_suffix(".json")? {
        HOST => Some(None),
        id => id.parse().ok().map(Some),
    };
    Ok(store.dir().names_in(MERGES)?.iter().filter_map(owner).collect())
}

/// Call it before these changes of the session are undone, with its write lock.
pub fn doubt_merges(session: &Session, undone: &RangeInclusive<u64>, span: &Span) -> io::Result<()> {
    let Some(folder) = folder(&session.workspace_dir)?.map(|folder| folder.lock()).transpose()? else {
        return Ok(());
    };
    let name = file_name(session.fork.as_ref().map(|fork| fork.id));
    let (mut all, mut has_changed) = (stored::read::<Record>(&folder, &name)?, false);
    let is_undone = |name: &str, id: u64| name == session.name() && undone.contains(&id);
    let paths: HashSet<&Path> = span.differences().map(|net| &*net.entry.path).collect();
    for record in &mut all {
        // It may have found there what it brought, as when two forks have made the same edit.
        let came_after = span.unix_ms.is_some_and(|[first, _]| first <= record.unix_ms)
            && record.paths.iter().any(|RawPath(path)| paths.contains(&**path));
        if record.forgotten.iter().any(|(name, id)| is_undone(name, *id)) {
            // What that one left is no longer known, so nothing can bear this one out.
            (record.is_doubted, record.left, has_changed) = (true, Hash::of(b""), true);
        } else if came_after || record.change_id.is_some_and(|id| is_undone(&record.session, id)) {
            (record.is_doubted, has_changed) = (true, true);
        }
    }
    if has_changed { stored::write(&folder, &name, &all) } else { Ok(()) }
}

/// Forgets all that is not about these forks, and returns the layers that the rest needs.
pub(crate) fn retain(store: &LayerStore, owners: &HashSet<Owner>) -> io::Result<Vec<Layer>> {
    let mut needed = Vec::new();
    for target in targets(store)? {
        let (folder, name) = (store.dir().open(MERGES)?.lock()?, file_name(target));
        let mut all = stored::read::<Record>(&folder, &name)?;
        let count = |all: &[Record]| all.iter().map(|record| record.points.len()).sum::<usize>();
        let before = count(&all);
        all.iter_mut().for_each(|record| record.points.retain(|point| owners.contains(&point.of)));
        all.retain(|record| !record.points.is_empty() && owners.contains(&target));
        match all.len() {
            0 => folder.unlink(&name)?,
            _ if count(&all) < before => stored::write(&folder, &name, &all)?,
            _ => {}
        }
        needed.extend(all.iter().flat_map(|record| &record.points).flat_map(|point| point.layers.concat()));
    }
    Ok(needed)
}

//! Finds, in a fork's layers, what is to travel.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use stockade_blobs::Blobs;
use stockade_changes::{Kind, Node, compare, is_draft};
use stockade_disk::{self as disk, Item, Overlays, Stack};

use super::{Change, Version, can_travel};
use crate::exchange::ObjectId;

const MAX_PATHS: usize = 2_000_000;

#[derive(Default)]
pub(crate) struct Snapshot {
    /// From an empty folder.
    pub changes: Vec<Change>,
    /// Where each content is on this machine.
    pub sources: HashMap<ObjectId, PathBuf>,
    /// Caches, and what means nothing on another machine.
    pub left_out: Vec<PathBuf>,
}

/// Nothing at or below a `hidden` path is read.
pub(crate) fn snapshot(files: &Stack, hidden: &[PathBuf]) -> io::Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    walk([&Stack::default(), files], &mut |path, [_, item]| {
        let Some(item) = item.as_ref().filter(|_| !hidden.iter().any(|hidden| path.starts_with(hidden)))
        else {
            return Ok(false);
        };
        // A fork has a file with no mode in place of one that it could not copy.
        let is_wanted = item.stat.st_mode & 0o400 != 0 && item.folder.item("CACHEDIR.TAG")?.is_none();
        let version = is_wanted.then(|| version_of(path, item, None)).transpose()?.flatten();
        let Some(version) = version else {
            snapshot.left_out.push(path.into());
            return Ok(false);
        };
        snapshot.sources.extend(version.content().map(|id| (id, item.path.clone())));
        snapshot.changes.push(Change {
            path: path.into(),
            before: None,
            after: Some(version),
            is_loose: false,
        });
        Ok(true)
    })?;
    snapshot.changes.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(snapshot)
}

/// From what `base` began with to what `fork` has now. The new contents go to `cache`. Without `takes_ignored`, what is in
/// ignored folders stays behind as at a merge, but for `storage/`.
pub(crate) fn changes_in(
    workspace: &Path,
    [base, fork]: [&Overlays; 2],
    takes_ignored: bool,
    cache: &Blobs,
) -> io::Result<Vec<Change>> {
    let stacks = base.stacks.iter().map(|(path, stack)| (path.clone(), stack.lower()));
    let began = Overlays { stacks: stacks.collect(), placement: base.placement };
    let stacks = [began.folder(workspace)?, fork.folder(workspace)?];
    let merged: BTreeSet<PathBuf> =
        compare(workspace, &[fork, &began], stacks.each_ref()).items.into_keys().collect();

    let mut changes = Vec::new();
    walk(stacks.each_ref(), &mut |path, [before, after]| {
        let is_loose = !merged.contains(path);
        if is_loose && !takes_ignored && !path.starts_with(".git") && !path.starts_with("storage") {
            return Ok(false);
        }
        let read =
            |item: &Option<Item>, cache| item.as_ref().map(|item| version_of(path, item, cache)).transpose();
        let (before, after) = (read(before, None)?.flatten(), read(after, Some(cache))?.flatten());
        let time = |version: &Option<Version>| version.as_ref().map(|version| version.modified_ns);
        if before != after || time(&before) != time(&after) {
            changes.push(Change { path: path.into(), before, after, is_loose });
        }
        Ok(true)
    })?;
    // Even `git status` rewrites the index. That must not replace one that has come with another task's commit.
    if !changes.iter().any(|change| change.path.starts_with(".git") && change.path != Path::new(".git/index"))
    {
        changes.retain(|change| !change.path.starts_with(".git"));
    }
    changes.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(changes)
}

/// `None` for what cannot travel.
fn version_of(path: &Path, item: &Item, cache: Option<&Blobs>) -> io::Result<Option<Version>> {
    let node = Node::of_item(item, cache, u64::MAX)?;
    if let Some(gap) = node.as_ref().and_then(Node::gap) {
        return Err(io::Error::other(format!("{} is {gap}", path.display())));
    }
    let node = node.filter(|node| can_travel(path, &node.kind));
    // Nothing sets a link's time.
    let time = |node: &Node| if matches!(node.kind, Kind::Link(_)) { 0 } else { disk::times(&item.stat)[0] };
    Ok(node.map(|node| Version::new(node.clone(), time(&node))))
}

/// Is given a path with what is there before and after, and returns whether to look inside.
type Visit<'a> = dyn FnMut(&Path, &[Option<Item>; 2]) -> io::Result<bool> + 'a;

/// Visits the paths that are in a layer which the two do not share. So it costs only what has changed.
fn walk(stacks: [&Stack; 2], visit: &mut Visit<'_>) -> io::Result<()> {
    let (mut pending, mut count) = (vec![(PathBuf::new(), stacks.map(Stack::clone))], 0);
    while let Some((folder, [before, after])) = pending.pop() {
        let is_unshared = |layer: &&PathBuf| !(before.0.contains(layer) && after.0.contains(layer));
        let unshared = Stack(before.0.iter().chain(&after.0).filter(is_unshared).cloned().collect());
        for name in unshared.names()?.into_keys().filter(|name| !is_draft(name)) {
            count += 1;
            if count > MAX_PATHS {
                return Err(io::Error::other("there are over 2,000,000 files and folders"));
            }
            let (path, items) = (folder.join(&name), [before.item(&name)?, after.item(&name)?]);
            if visit(&path, &items)? {
                let folders = items.map(|item| item.map(|item| item.folder).unwrap_or_default());
                pending.extend(folders.iter().any(|folder| !folder.0.is_empty()).then_some((path, folders)));
            }
        }
    }
    Ok(())
}

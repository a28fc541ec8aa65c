//! The parts of a workspace that have no copies: naming them, and noticing when they are touched.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rustix::fs::CWD;
use stockade_disk as disk;

use super::follow::FolderListing;
use super::inventory::{Inventory, LeftOutTree};
use super::watcher::WatchRole;
use crate::gap::Gap;
use crate::ignores::Ignores;
use crate::node::Kind;

/// Of the folders that are left out, or an eighth of what the user may watch if that is less.
const MAX_WATCHED: usize = 10_000;

/// What undo does not cover, of one kind and under one name at the workspace's top.
#[derive(Debug, PartialEq, Eq)]
pub struct LeftOut {
    /// The deepest that holds all of it.
    pub path: PathBuf,
    pub gap: Gap,
    /// How many files and bytes, where they have been counted.
    pub size: Option<(u64, u64)>,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, gap, size } = self;
        let path = if path == Path::new("") { Path::new(".") } else { path }.to_string_lossy();
        match size {
            Some((files @ 2.., bytes)) => {
                write!(formatter, "{files} files of {} in {path:.200} ({gap})", ByteSize(*bytes))
            }
            _ => write!(formatter, "{path:.200} ({gap})"),
        }
    }
}

/// All that is left out, with what the user has chosen to ignore last.
pub(super) fn list_left_out(inventory: &Inventory) -> Vec<LeftOut> {
    let folders = inventory.folders.iter().filter_map(|(path, folder)| match inventory.gap_of(path) {
        Some((top, gap)) => (top == path).then(|| (path.clone(), gap, None)),
        None => folder.listed_as.is_none().then(|| (path.clone(), Gap::Unreadable, None)),
    });
    let files =
        inventory.find(|seen| seen.node.gap().is_some()).filter_map(|(path, seen)| match seen.node.kind {
            Kind::File { size, .. } => Some((path, seen.node.gap()?, Some((1, size)))),
            _ => None,
        });
    let mut groups = BTreeMap::<_, LeftOut>::new();
    for (path, gap, size) in folders.chain(files) {
        let is_ignored = matches!(gap, Gap::IgnoredFolder | Gap::Cache);
        let name = if is_ignored { path.clone() } else { path.iter().take(1).collect() };
        let join = |group: &mut LeftOut| {
            group.path = group
                .path
                .iter()
                .zip(&path)
                .take_while(|(one, other)| one == other)
                .map(|(name, _)| name)
                .collect();
            group.size = group.size.zip(size).map(|(one, other)| (one.0 + other.0, one.1 + other.1));
        };
        groups.entry((is_ignored, gap, name)).and_modify(join).or_insert_with(|| LeftOut {
            path: path.clone(),
            gap,
            size,
        });
    }
    groups.into_values().collect()
}

/// `folders` are those that have been found, or have gained or lost a folder.
pub(super) fn watch_left_out(inventory: &mut Inventory, folders: BTreeSet<PathBuf>) {
    if folders.is_empty() {
        return;
    }
    let in_use: usize = inventory
        .trees
        .iter()
        .filter(|(top, _)| !folders.contains(*top))
        .flat_map(|(_, tree)| &tree.watches)
        .map(Vec::len)
        .sum();
    let mut allowed = MAX_WATCHED.min(inventory.watcher.users_limit() / 8).saturating_sub(in_use);
    for top in folders {
        let earlier = inventory.trees.remove(&top).and_then(|tree| tree.watches).unwrap_or_default();
        let mut watches = Vec::new();
        if let Some((found, gap)) = inventory.gap_of(&top)
            && found == top
            && gap != Gap::Cache
            && !can_be_made_again(&top)
        {
            let is_whole = watch_below(inventory, &top, allowed, &mut watches);
            allowed -= if is_whole { watches.len() } else { 0 };
            inventory.trees.insert(top.clone(), LeftOutTree { watches: is_whole.then(|| watches.clone()) });
        }
        let staying = BTreeSet::from_iter(
            inventory.trees.get(&top).into_iter().flat_map(|tree| tree.watches.clone()).flatten(),
        );
        for watch in earlier.into_iter().chain(watches).filter(|watch| !staying.contains(watch)) {
            inventory.watcher.unwatch(Some(watch), &top);
        }
    }
}

/// Returns whether each folder has a watch.
fn watch_below(inventory: &mut Inventory, top: &Path, allowed: usize, watches: &mut Vec<i32>) -> bool {
    let mut pending = Vec::from_iter(
        inventory.folders.get(top).filter(|known| known.follow.is_inherited()).map(|_| top.to_owned()),
    );
    while let Some(path) = pending.pop() {
        let on_disk = inventory.root.join(&path);
        // Before it is listed, so that nothing falls in between. One that is followed has its own.
        if !inventory.folders.contains_key(&path) {
            match inventory.watcher.watch(CWD, &on_disk, top, WatchRole::LeftOut, None) {
                Some(watch) => watches.push(watch),
                None if on_disk.exists() => return false,
                None => continue,
            }
        }
        // On the file systems that count links, each folder in it adds one.
        if disk::stat(&on_disk).is_ok_and(|stat| stat.is_none_or(|stat| stat.st_nlink == 2)) {
            continue;
        }
        let Ok(listing) = FolderListing::open(CWD, &on_disk) else { return false };
        let folders =
            listing.names.into_iter().filter(|(name, kind)| kind.is_dir() && !can_be_made_again(name));
        pending
            .extend(folders.map(|(name, _)| path.join(name)).filter(|path| !inventory.hidden.contains(path)));
        if watches.len() + pending.len() > allowed {
            return false;
        }
    }
    true
}

/// Such as `node_modules`, which has thousands of folders. Only its top is watched.
fn can_be_made_again(folder: &Path) -> bool {
    Ignores::default().cover(folder, true)
}

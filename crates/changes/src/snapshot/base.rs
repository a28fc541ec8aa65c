//! The files that a fork started with.
//!
//! A fork's snapshot holds only the upper layer, so it is taken at once however large the workspace is. The layers
//! below never change, and so still have what a path was before the fork first touched it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_disk::{self as disk, Item, Stack};

use super::inventory::Inventory;
use super::progress::ScanProgress;
use super::walked::Walked;
use crate::MAX_FILE_BYTES;
use crate::compare::Comparison;
use crate::gap::Gap;
use crate::node::{Kind, Node};

#[derive(Debug)]
pub(super) struct Base {
    layers: Stack,
    /// The paths at and below which nothing of it shows any more. That is for good.
    covered: BTreeSet<PathBuf>,
}

impl Base {
    pub fn new(layers: Stack) -> Self {
        Self { layers, covered: BTreeSet::new() }
    }

    fn shows(&self, path: &Path) -> bool {
        !path.ancestors().any(|above| self.covered.contains(above))
    }
}

/// Whether what the upper layer has at `path` hides all that the base has there.
pub(super) fn covers(path: &Path, stat: &rustix::fs::Stat) -> bool {
    !disk::kind(stat).is_dir() || disk::stack::is_opaque(path).unwrap_or(false)
}

/// Turns what a scan has found out about the upper layer into what has become of the fork's files.
pub(super) fn fill_in(inventory: &mut Inventory, walked: &mut Walked, progress: &mut ScanProgress<'_>) {
    let Inventory { base: Some(base), root, tracked, hidden, folders, .. } = inventory else { return };
    let find =
        |path: &Path| base.shows(path).then(|| base.layers.find(path)).transpose().map(Option::flatten);
    let skips = |path: &Path| base.covered.contains(path) || hidden.contains(path);
    let mut comparison = Comparison::new(root, std::slice::from_mut(tracked), &skips);
    let new = walked.before.iter().filter(|(_, before)| before.is_none()).map(|(path, _)| (path, false));
    let covers = walked.covers.iter().filter(|(_, is_news)| *is_news).map(|(path, _)| (path, true));
    for (path, is_covered) in new.chain(covers) {
        let above = path.parent().and_then(|parent| folders.get(parent)).map(|known| known.ignores.clone());
        match find(path) {
            Ok(item) if is_covered => comparison.item(path, [item, None], &above.unwrap_or_default(), None),
            Ok(item) => drop(comparison.found.items.insert(path.clone(), [item, None])),
            Err(_) => drop(walked.gaps.insert(path.clone(), Gap::Unreadable)),
        }
    }
    let found = comparison.found;
    base.covered.extend(walked.covers.drain(..).map(|(path, _)| path));
    walked.gaps.extend(found.gaps);

    let mut room = inventory.bounds.bytes;
    for (path, [item, _]) in found.items {
        // Otherwise the upper layer had it already, and the scan knows what that held.
        let is_new =
            walked.before.get(&path).map_or_else(|| inventory.seen(&path).is_none(), Option::is_none);
        if let Some(item) = item.filter(|_| is_new) {
            walked.before.insert(path, read(inventory, &item, &mut room, progress));
        }
    }
}

fn read(inventory: &Inventory, item: &Item, room: &mut u64, progress: &mut ScanProgress<'_>) -> Option<Node> {
    let (size, not_kept) =
        (item.stat.st_size as u64, |why| Some(Node::new(Kind::not_kept(why, &item.stat), &item.stat)));
    if disk::kind(&item.stat).is_file() && size <= MAX_FILE_BYTES {
        let Some(left) = room.checked_sub(size) else { return not_kept(Gap::TooManyBytes) };
        *room = left;
        progress.add(1, size);
    }
    Node::of_item(item, Some(&inventory.blobs), MAX_FILE_BYTES).unwrap_or_else(|_| not_kept(Gap::Unreadable))
}

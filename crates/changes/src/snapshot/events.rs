//! Works out from the watcher's events what a scan has to visit, and what was touched that it will not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use stockade_disk as disk;

use super::follow::Follow;
use super::inventory::{Inventory, SeenFolder};
use super::walked::Walked;
use super::watcher::Dirty;
use crate::gap::Gap;
use crate::ignores::Ignores;

/// Returns the paths to visit. `toggled` are those that have become hidden or visible.
pub(super) fn sort_events(
    inventory: &mut Inventory,
    dirty: &Dirty,
    toggled: &BTreeSet<PathBuf>,
    walked: &mut Walked,
) -> BTreeSet<PathBuf> {
    let mut starts = BTreeSet::new();
    if inventory.tracked.refresh() {
        let is_cut = |(path, folder): &(&PathBuf, &SeenFolder)| {
            folder.follow != Follow::All && (inventory.tracked.has(path) || !folder.entries.is_empty())
        };
        starts.extend(inventory.folders.iter().filter(is_cut).map(|(path, _)| path.clone()));
    }
    let gap_of = |folder: &Path| inventory.gap_of(folder).map(|(top, gap)| (top.to_owned(), gap));
    let (Walked { gaps, left_out, .. }, unheard) =
        (walked, inventory.trees.keys().filter(|_| dirty.has_lost_events));
    gaps.extend(dirty.left_out.iter().chain(unheard.clone()).filter_map(|top| gap_of(top)));
    left_out.extend(dirty.reshaped.iter().chain(unheard).filter_map(|folder| Some(gap_of(folder)?.0)));

    for (path, &was_created) in &dirty.paths {
        let Some((parent, folder)) = path.parent().and_then(|parent| inventory.folders.get_key_value(parent))
        else {
            continue;
        };
        if inventory.hidden.contains(path) && !toggled.contains(path) {
            gaps.insert(path.clone(), Gap::Hidden);
        }
        if Ignores::are_in(path) || path.ends_with(".git") {
            starts.insert(parent.clone());
        }
        let stat = || rustix::fs::lstat(inventory.root.join(path)).ok();
        let is_folder =
            folder.follow == Follow::Folders && stat().is_some_and(|stat| disk::kind(&stat).is_dir());
        if inventory.seen(path).is_some() || folder.follow.takes(is_folder, || inventory.tracked.had(path)) {
            starts.insert(path.clone());
        } else if let Some((top, gap)) = inventory.gap_of(parent)
            && !gaps.contains_key(top)
            // A file that came and went, as the draft of `sed -i` does, is no change.
            && (!was_created || stat().is_some())
        {
            gaps.insert(top.into(), gap);
        }
    }
    let start_of = |path: &PathBuf| {
        if Ignores::are_in(path) { path.parent().map(Path::to_owned) } else { Some(path.clone()) }
    };
    starts.extend(toggled.iter().filter_map(start_of));
    starts
}

/// Whether the folders that are too crowded are worth counting again.
pub(super) fn may_have_room(
    inventory: &mut Inventory,
    dirty: &Dirty,
    touched: &BTreeMap<PathBuf, Gap>,
) -> bool {
    if inventory.crowding.cut.is_empty() {
        return false;
    }
    inventory.crowding.excess = inventory.crowding.excess.saturating_sub(dirty.removals);
    // Below the top of a folder that has too many to watch, nobody has counted what went.
    let is_uncounted = |(top, gap): (PathBuf, Gap)| gap == Gap::TooManyFiles && touched.contains_key(&top);
    inventory.crowding.excess == 0
        || dirty.everything
        || dirty.paths.keys().any(|path| Ignores::are_in(path))
        || dirty.removals > 0 && inventory.blind_spots().any(is_uncounted)
}

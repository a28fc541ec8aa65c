//! A workspace as it was last seen, with a copy of each file.
//!
//! A look has three stages. `scan` walks what may have changed, `copies` reads the files that it found, the most
//! valuable first, and the two together give the entries. What is followed at all is settled in `follow`.
//! Each stage works on the `inventory`. In a fork, `base` then adds what the files were in the layers below.

mod base;
mod cache;
mod census;
mod copies;
mod copy_totals;
mod events;
mod follow;
mod inventory;
mod left_out;
mod mounts;
mod progress;
mod scan;
#[cfg(test)]
mod tests;
mod walked;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use stockade_blobs::{Blobs, Hash};
use stockade_disk::Overlays;

use crate::entry::Entry;
use crate::gap::Gap;
use crate::node::Node;
use cache::HashCache;
pub(crate) use follow::MAX_DEPTH;
pub use inventory::Bounds;
use inventory::Inventory;
pub use left_out::LeftOut;
use left_out::{list_left_out, watch_left_out};
use progress::ScanProgress;
pub use progress::Scanned;
use scan::Scan;

/// What has happened since the last look. Paths start at the workspace.
#[derive(Debug, Default)]
pub struct Findings {
    pub entries: Vec<Entry>,
    /// Places that were touched, and that have no entries.
    pub gaps: BTreeMap<PathBuf, Gap>,
}

#[derive(Debug)]
pub struct Snapshot {
    inventory: Inventory,
}

impl Snapshot {
    /// The first [`Self::look`] takes it, and finds nothing changed.
    pub fn new(workspace: PathBuf, fork: Overlays, blobs: Blobs, cache: &Path, bounds: Bounds) -> Self {
        Self { inventory: Inventory::new(workspace, fork, blobs, cache, bounds) }
    }

    pub fn is_taken(&self) -> bool {
        self.inventory.is_taken()
    }

    /// Whether its cache is out of date.
    pub fn is_unsaved(&self) -> bool {
        self.inventory.is_unsaved
    }

    /// The disk space of the contents that it has let go of.
    pub fn released(&self) -> u64 {
        self.inventory.released
    }

    /// For after a sweep.
    pub fn forget_released(&mut self) {
        self.inventory.released = 0;
    }

    /// All that is left out, with what the user has chosen to ignore last.
    pub fn left_out(&self) -> Vec<LeftOut> {
        list_left_out(&self.inventory)
    }

    /// The folders in which a change would not even be noticed.
    pub fn blind_spots(&self) -> impl Iterator<Item = (PathBuf, Gap)> {
        self.inventory.blind_spots()
    }

    /// Whether the last look had to leave something out.
    pub fn is_behind(&self) -> bool {
        self.inventory.is_behind
    }

    /// Readable when [`Self::drain`] has work.
    pub fn events(&self) -> Option<BorrowedFd<'_>> {
        self.inventory.watcher.descriptor()
    }

    /// Keeps the kernel's queue from overflowing.
    pub fn drain(&mut self) {
        self.inventory.watcher.drain();
    }

    /// Brings it up to date. What is `hidden` is neither read nor reported.
    pub fn look(&mut self, hidden: &BTreeSet<PathBuf>, progress: &mut dyn FnMut(Scanned)) -> Findings {
        let inventory = &mut self.inventory;
        let mut toggled = BTreeSet::new();
        if inventory.hidden != *hidden {
            toggled.extend(inventory.hidden.symmetric_difference(hidden).cloned());
            inventory.hidden = hidden.clone();
        }
        let (dirty, cached) = (inventory.watcher.take(), inventory.cache.known.len());
        let mut progress = ScanProgress { so_far: Scanned::default(), listener: progress };
        let mut walked = Scan::new(inventory, &dirty, &toggled, &mut progress).run();

        let outranked = copies::copy(inventory, std::mem::take(&mut walked.unread), &mut progress);
        base::fill_in(inventory, &mut walked, &mut progress);
        let entry = |(path, before): (PathBuf, Option<Node>)| {
            let after = inventory.seen(&path).map(|seen| seen.node.clone());
            (before != after).then_some(Entry { path, before, after })
        };
        let entries = walked.before.into_iter().filter_map(entry).collect();
        // Only now, or giving something up would count as a change to it.
        outranked.iter().for_each(|path| inventory.drop_content(path, Gap::TooManyBytes));
        walked.unfollowed.iter().for_each(|path| inventory.forget(path));
        watch_left_out(inventory, walked.left_out);

        // What the cache named and the workspace no longer has may be garbage now.
        inventory.released += u64::from(cached > 0 && inventory.is_unsaved);
        inventory.cache = HashCache::default();
        Findings { entries, gaps: walked.gaps }
    }

    pub fn save(&mut self, cache: &Path) -> io::Result<()> {
        HashCache::save(cache, self.inventory.kept()).map(|()| self.inventory.is_unsaved = false)
    }

    /// The limits that leave something out at present.
    pub fn limits_met(&self) -> impl Iterator<Item = Gap> {
        (!self.inventory.crowding.cut.is_empty())
            .then_some(Gap::TooManyFiles)
            .into_iter()
            .chain(self.inventory.copies.limits_met())
    }

    /// The blobs that it counts on, whatever has become of its saved copy.
    pub fn blobs(&self) -> impl Iterator<Item = Hash> {
        self.inventory
            .kept()
            .map(|(_, hash)| hash)
            .chain(self.inventory.cache.known.iter().map(|&(_, hash)| Hash(hash)))
    }

    /// The blobs that a saved one needs.
    pub fn blobs_of(cache: &Path) -> io::Result<impl Iterator<Item = Hash> + use<>> {
        Ok(HashCache::load(cache)?.known.into_iter().map(|(_, hash)| Hash(hash)))
    }
}

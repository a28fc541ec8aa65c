//! Copies the files that a scan has found. Where not all fit, those that git tracks go first, and then the smallest.

use std::path::{Path, PathBuf};

use stockade_disk as disk;

use super::copy_totals::{CopyTotals, Rank, waiting_size};
use super::inventory::{Inventory, Seen};
use super::progress::ScanProgress;
use crate::MAX_FILE_BYTES;
use crate::gap::Gap;
use crate::node::{Kind, Node, read_file};

/// Copies leave this much of the state disk to jobs, or a tenth of it if that is less.
const SPARED_BYTES: u64 = 1 << 30;
/// A file up to this size may have half of that, so that data cannot take the room that source needs.
const SOURCE_BYTES: u64 = 256 << 10;
/// Files that the disk had no room for are tried again once it has this much more.
const RETRY_AFTER_BYTES: u64 = 1 << 20;

/// A file that has to be read. Until then it is in the snapshot as one that waits for room.
pub(super) struct Unread {
    pub path: PathBuf,
    /// What it held when it last had this size and time.
    pub presumed: Option<Box<Kind>>,
}

/// The state disk's free bytes, and how many of them are spared.
struct DiskRoom {
    free: u64,
    spared: u64,
}

impl DiskRoom {
    fn of(blobs: &Path) -> Self {
        let disk = blobs.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
        let [free, all] =
            disk.map_or([0; 2], |disk| [disk.f_bavail, disk.f_blocks].map(|blocks| blocks * disk.f_frsize));
        Self { free, spared: SPARED_BYTES.min(all / 10) }
    }

    fn take(&mut self, size: u64) -> bool {
        let floor = if size <= SOURCE_BYTES { self.spared / 2 } else { self.spared };
        let left = self.free.checked_sub(size.next_multiple_of(4096)).filter(|&left| left >= floor);
        self.free = left.unwrap_or(self.free);
        left.is_some()
    }
}

/// Returns the files whose copies have to make room.
pub(super) fn copy(
    inventory: &mut Inventory,
    mut unread: Vec<Unread>,
    progress: &mut ScanProgress<'_>,
) -> Vec<PathBuf> {
    if unread.is_empty() && inventory.copies.limits_met().next().is_none() {
        return Vec::new();
    }
    let (mut room, mut outranked) = (DiskRoom::of(inventory.blobs.root()), Vec::new());
    let has_more_room =
        inventory.copies.free_when_refused.take_if(|then| room.free > *then + RETRY_AFTER_BYTES).is_some();
    if has_more_room || must_rank(inventory, &unread) {
        inventory.copies.cutoff = find_cutoff(inventory);
        outranked.extend(
            inventory
                .find(|seen| seen.node.blob().is_some())
                .filter(|(path, _)| !is_wanted(inventory, path))
                .map(|(path, _)| path),
        );
        // One that is in the list twice is read once.
        let waiting = inventory
            .find(|seen| waiting_size(&seen.node).is_some())
            .filter(|(path, _)| is_wanted(inventory, path));
        unread.extend(waiting.map(|(path, _)| Unread { path, presumed: None }));
    }
    // Otherwise they stay in the order of the folders, which is the quickest to read.
    if inventory.copies.waiting_bytes + 4096 * unread.len() as u64 + room.spared > room.free {
        unread.sort_by_cached_key(|file| rank(inventory, &file.path));
    }
    unread.into_iter().for_each(|file| copy_one(inventory, file, &mut room, progress));
    outranked
}

fn rank(inventory: &Inventory, path: &Path) -> Option<Rank> {
    let node = &inventory.seen(path)?.node;
    let size = node.blob().map(|(_, size)| size).or(waiting_size(node))?;
    Some((!inventory.tracked.has(path), size, node.inode))
}

fn is_wanted(inventory: &Inventory, path: &Path) -> bool {
    inventory.copies.cutoff.is_none_or(|cutoff| rank(inventory, path).is_some_and(|rank| rank < cutoff))
}

/// Ranking costs a pass over all files, so it waits until the copies have grown or shrunk by a good deal.
fn must_rank(inventory: &Inventory, unread: &[Unread]) -> bool {
    let (CopyTotals { kept_bytes, waiting_bytes, cutoff, .. }, limit) =
        (&inventory.copies, inventory.bounds.bytes);
    let all_fit = kept_bytes + waiting_bytes <= limit;
    let Some(cutoff) = cutoff else { return !all_fit };
    let wanted = unread.iter().filter_map(|file| rank(inventory, &file.path)).filter(|rank| rank < cutoff);
    all_fit || !(limit / 4 * 3..=limit).contains(&(kept_bytes + wanted.map(|(_, size, _)| size).sum::<u64>()))
}

fn find_cutoff(inventory: &Inventory) -> Option<Rank> {
    let limit = inventory.bounds.bytes;
    if inventory.copies.kept_bytes + inventory.copies.waiting_bytes <= limit {
        return None;
    }
    let mut ranks: Vec<Rank> =
        inventory.find(|_| true).filter_map(|(path, _)| rank(inventory, &path)).collect();
    ranks.sort_unstable();
    let mut total = 0;
    ranks.into_iter().find(|&(_, size, _)| {
        total += size;
        total > limit - limit / 10
    })
}

fn copy_one(
    inventory: &mut Inventory,
    Unread { path, presumed }: Unread,
    room: &mut DiskRoom,
    progress: &mut ScanProgress<'_>,
) {
    let Some((size, watch)) =
        inventory.seen(&path).and_then(|seen| Some((waiting_size(&seen.node)?, seen.watch)))
    else {
        return;
    };
    let on_disk = inventory.root.join(&path);
    let mut seen = match disk::stat(&on_disk).map(|stat| stat.filter(|stat| disk::kind(stat).is_file())) {
        // It has gone since the scan. An event tells of whatever is there now.
        Ok(None) => return drop(inventory.set(&path, None)),
        // Such a file is tried again, and being behind makes that the next look.
        Err(_) => {
            inventory.is_behind = true;
            return inventory.drop_content(&path, Gap::Unreadable);
        }
        Ok(Some(stat)) if !is_wanted(inventory, &path) => {
            Seen::new(Node::new(Kind::not_kept(Gap::TooManyBytes, &stat), &stat), &stat, watch)
        }
        Ok(Some(stat)) if !room.take(size) => {
            Seen::new(Node::new(Kind::not_kept(Gap::NotStored, &stat), &stat), &stat, watch)
        }
        Ok(Some(stat)) => {
            let (node, stat) = read_file(&on_disk, &stat, Some(&inventory.blobs), MAX_FILE_BYTES);
            progress.add(0, size);
            Seen::new(node, &stat, watch)
        }
    };
    match (seen.node.gap(), presumed) {
        // As after `chmod 000`, which leaves the content as it was.
        (Some(_), Some(kind))
            if inventory.seen(&path).is_some_and(|scanned| scanned.times[0] == seen.times[0]) =>
        {
            seen.node.kind = *kind
        }
        (Some(Gap::NotStored), _) => inventory.copies.free_when_refused = Some(room.free),
        _ => {}
    }
    inventory.is_unsaved = true;
    inventory.set(&path, Some(seen));
}

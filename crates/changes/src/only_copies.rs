//! Keeps undo from removing a new file when it cannot bring back what that was made from.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::{Content, Entry, Gap, Kind, Node};

/// The clock that stamps files, which is up to a tick behind the usual one.
pub fn file_clock() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::try_from(clock_gettime(ClockId::RealtimeCoarse)).unwrap_or_default()
}

/// Takes such files out of undo's reach, in a change that began at `since`: all the new ones after
/// `gzip huge.log`, and the one after `mv node_modules/x/file .`.
pub fn spare_only_copies(root: &Path, entries: &mut [Entry], displaced: &HashSet<u64>, since: SystemTime) {
    let has_lost = entries.iter().any(|entry| entry.after.is_none() && entry.gap().is_some());
    let was_moved_in = |path: &Path, inode| {
        let is_older =
            |file: std::fs::Metadata| file.nlink() == 1 && file.created().is_ok_and(|born| born < since);
        !displaced.contains(&inode) && root.join(path).symlink_metadata().is_ok_and(is_older)
    };
    for Entry { path, before, after } in entries {
        if let (None, Some(Node { kind: Kind::File { content: content @ Content::Kept(_), .. }, inode, .. })) =
            (before, after)
            && (has_lost || was_moved_in(path, *inode))
        {
            *content = Content::NotKept { why: Gap::OnlyCopy, modified_ns: 0 };
        }
    }
}

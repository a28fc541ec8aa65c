//! What calls have changed in the workspace.

mod browse;
mod tracking;

pub(crate) use browse::chosen_change;
pub use tracking::Window;

use stockade_changes::Changes;

use crate::text::printable;

const SHOWN_PATHS: usize = 10;

/// It is stored with the undo, and is how a listing tells what has been undone.
pub(crate) fn cause_of_undo(id: u64) -> String {
    format!("undo of change {id}")
}

/// Such as `added a, b; deleted c and 12 more`.
pub(crate) fn in_words(changes: &Changes) -> String {
    let Changes { added, modified, deleted, folders, counts, .. } = changes;
    let kinds = [
        ("added", added, counts.added),
        ("modified", modified, counts.modified),
        ("deleted", deleted, counts.deleted),
        ("folders", folders, counts.folders),
    ];
    let words = kinds.into_iter().filter(|(_, _, count)| *count > 0).map(|(verb, paths, count)| {
        let shown: Vec<String> =
            paths.iter().take(SHOWN_PATHS).map(|path| format!("{:.120}", printable(path))).collect();
        match count - shown.len() as u64 {
            0 => format!("{verb} {}", shown.join(", ")),
            more => format!("{verb} {} and {more} more", shown.join(", ")),
        }
    });
    words.collect::<Vec<_>>().join("; ")
}

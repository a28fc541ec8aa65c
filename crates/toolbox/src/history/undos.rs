//! Tells which changes have been undone, and what of each is left.

use std::ops::RangeInclusive;

use stockade_changes::Header;
use stockade_journal::{ChangeLog, Session};

use super::selection::undone_by;

/// The undos that still stand, among the changes that it has taken.
#[derive(Default)]
pub(super) struct Undos(Vec<Undo>);

struct Undo {
    of: RangeInclusive<u64>,
    restored: Vec<String>,
    /// Of all the changes that it took back.
    not_covered: Vec<String>,
}

impl Undos {
    /// Takes the changes newest first. If this one is undone, returns what that has left as it was.
    pub fn take(&mut self, session: &Session, header: &Header) -> Option<Vec<String>> {
        let id = header.change_id;
        self.0.retain(|undo| *undo.of.start() <= id);
        let own: Vec<&Undo> = self.0.iter().filter(|undo| undo.of.contains(&id)).collect();
        if own.is_empty() {
            self.0.extend(undone_by(header).map(|of| Undo {
                of,
                restored: paths_of(session, header, !header.not_covered.is_empty()),
                not_covered: header.not_covered.clone(),
            }));
            return None;
        }
        // A later change of the same rewind may have made one of this one's files too large to keep.
        let later = || own.iter().flat_map(|undo| &undo.not_covered);
        let paths = paths_of(session, header, later().next().is_some());
        let mut left: Vec<String> =
            later().filter(|gap| is_about(gap, &paths)).chain(&header.not_covered).cloned().collect();
        // Such a file comes back once it is out of the way, and the undo is repeated.
        left.retain(|gap| !own.iter().any(|undo| is_about(gap, &undo.restored)));
        left.sort();
        left.dedup();
        Some(left)
    }
}

/// A gap is a path, and in brackets the cause.
fn is_about(gap: &str, paths: &[String]) -> bool {
    paths.iter().any(|path| gap.strip_prefix(path).is_some_and(|rest| rest.starts_with(" (")))
}

/// They are only read if they are needed, which is seldom.
fn paths_of(session: &Session, header: &Header, are_needed: bool) -> Vec<String> {
    let change = are_needed.then(|| ChangeLog::of(session).read(header.change_id).ok()).flatten();
    change
        .into_iter()
        .flat_map(|change| change.entries)
        .map(|entry| entry.path.to_string_lossy().into())
        .collect()
}

//! Collects what is found to have changed on behalf of one call.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use stockade_blobs::Hash;
use stockade_changes::{Change, Entry, Findings, Gap, Node, describe_gaps, file_clock, spare_only_copies};

use super::protocol::{Call, Tracked};
use crate::Session;

pub(super) struct Account {
    pub session: Session,
    pub call: Call,
    entries: BTreeMap<PathBuf, Entry>,
    gaps: BTreeMap<PathBuf, Gap>,
    notes: Vec<String>,
    /// Files changed while another call was acting too.
    is_shared: bool,
    displaced: HashSet<u64>,
    since: SystemTime,
}

impl Account {
    pub fn new(session: Session, call: Call) -> Self {
        Self {
            session,
            call,
            entries: BTreeMap::new(),
            gaps: BTreeMap::new(),
            notes: Vec::new(),
            is_shared: false,
            displaced: HashSet::new(),
            since: file_clock(),
        }
    }

    pub fn credit(&mut self, findings: Findings) {
        // One record cannot skip over what someone else did to a file in between.
        let is_broken = |new: &Entry| self.entries.get(&new.path).is_some_and(|old| old.after != new.before);
        if findings.entries.iter().any(is_broken) {
            let earlier = self.close(false, []);
            self.notes = earlier.notes;
            self.notes.extend(earlier.change_id.map(|id| format!("Its earlier changes are change {id}.")));
        }
        let is_own = |path: &PathBuf| self.call.hidden.iter().any(|hidden| path.starts_with(hidden));
        self.gaps.extend(findings.gaps.into_iter().filter(|(path, _)| !is_own(path)));
        self.displaced.extend(findings.displaced);
        for mut entry in findings.entries {
            if let Some(earlier) = self.entries.remove(&entry.path) {
                entry.before = earlier.before;
            }
            if entry.before != entry.after {
                self.entries.insert(entry.path.clone(), entry);
            }
        }
    }

    pub fn note_overlap(&mut self) {
        self.is_shared = true;
    }

    pub fn blobs(&self) -> impl Iterator<Item = Hash> {
        self.entries.values().flat_map(Entry::nodes).filter_map(Node::blob).map(|(hash, _)| hash)
    }

    /// Stores what has been collected, and starts afresh.
    pub fn close(
        &mut self,
        between_calls: bool,
        blind_spots: impl IntoIterator<Item = (PathBuf, Gap)>,
    ) -> Tracked {
        let mut entries: Vec<Entry> = std::mem::take(&mut self.entries).into_values().collect();
        spare_only_copies(
            &self.session.workspace,
            &mut entries,
            &std::mem::take(&mut self.displaced),
            self.since,
        );
        let mut gaps: Vec<_> =
            entries.iter().filter_map(|entry| Some((entry.path.clone(), entry.gap()?))).collect();
        self.gaps.extend(blind_spots);
        gaps.extend(std::mem::take(&mut self.gaps));
        let mut tracked = Tracked {
            not_covered: describe_gaps(gaps),
            notes: std::mem::take(&mut self.notes),
            ..Tracked::default()
        };
        if std::mem::take(&mut self.is_shared) {
            let note = "Another command ran at the same time. What changed meanwhile is listed for the later of the two.";
            tracked.notes.push(note.into());
        }
        if entries.is_empty() {
            return tracked;
        }
        let mut change = Change::new(self.call.command.clone(), entries, tracked.not_covered.clone());
        (change.header.job_id, change.header.between_calls) = (self.call.job_id, between_calls);
        match self.session.store_change(&mut change, &self.call.limits) {
            Ok(id) => tracked.change_id = Some(id),
            Err(error) => {
                tracked.notes.push(format!("These changes cannot be undone: they were not stored ({error})."))
            }
        }
        Tracked { changes: Some(change.header.changes), ..tracked }
    }
}

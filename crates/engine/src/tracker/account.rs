//! Collects what is found to have changed on behalf of one call, or of a job between calls.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use stockade_blobs::Hash;
use stockade_changes::{Change, Entry, Findings, Gap, Head, Node, describe_gaps};
use stockade_journal::{ChangeLog, Session, TrackedCall, Uncovered, count_change};

use crate::protocol::Tracked;

const MAX_SHARERS: usize = 5;
const OVERLAP: &str =
    "Another command ran at the same time. What changed meanwhile is listed for the later of the two.";

/// Entries by their paths. Later ones are folded into earlier ones.
#[derive(Debug, Default)]
pub(super) struct Entries(BTreeMap<PathBuf, Entry>);

impl Entries {
    pub fn add(&mut self, entries: impl IntoIterator<Item = Entry>) {
        for mut entry in entries {
            if let Some(earlier) = self.0.remove(&entry.path) {
                entry.before = earlier.before;
            }
            if entry.before != entry.after {
                self.0.insert(entry.path.clone(), entry);
            }
        }
    }

    pub fn take(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.0).into_values().collect()
    }

    pub fn blobs(&self) -> impl Iterator<Item = Hash> {
        self.0.values().flat_map(Entry::nodes).filter_map(Node::blob).map(|(hash, _)| hash)
    }
}

pub(super) struct Account {
    pub session: String,
    pub call: TrackedCall,
    between_calls: bool,
    /// Those that no record holds yet.
    pub entries: Entries,
    /// What has been stored so far. It grows for as long as it is its session's latest.
    stored: Option<Change>,
    /// The ids of the parts that can grow no more.
    earlier: Vec<u64>,
    gaps: BTreeMap<PathBuf, Gap>,
    /// Where HEAD was at the start, once that is known.
    head: Option<Option<Head>>,
    shared_with: BTreeSet<String>,
    /// Some of what it did may be another's by now.
    was_overtaken: bool,
    unstored: Option<io::Error>,
}

impl Account {
    pub fn for_call(session: String, call: TrackedCall, head: Option<Head>) -> Self {
        Self { between_calls: false, head: Some(head), ..Self::for_job(session, call) }
    }

    pub fn for_job(session: String, call: TrackedCall) -> Self {
        Self {
            session,
            call,
            between_calls: true,
            entries: Entries::default(),
            stored: None,
            earlier: Vec::new(),
            gaps: BTreeMap::new(),
            head: None,
            shared_with: BTreeSet::new(),
            was_overtaken: false,
            unstored: None,
        }
    }

    pub fn job(&self) -> (&str, Option<u64>) {
        (&self.session, self.call.origin.job_id)
    }

    /// One agent or person, as far as can be told.
    pub fn owner(&self) -> (&str, Option<&str>) {
        (&self.session, self.call.origin.author.as_deref())
    }

    pub fn is_blank(&self) -> bool {
        self.entries.0.is_empty() && self.gaps.is_empty() && self.stored.is_none() && self.earlier.is_empty()
    }

    /// What it has seen this path become.
    pub fn latest(&self, path: &Path) -> Option<&Entry> {
        let stored = self.stored.as_ref().map_or(&[][..], |change| &change.entries);
        let in_record =
            || stored.binary_search_by(|entry| (*entry.path).cmp(path)).ok().map(|index| &stored[index]);
        self.entries.0.get(path).or_else(in_record)
    }

    /// `head` is where HEAD was before these findings.
    pub fn credit(&mut self, findings: Findings, head: Option<&Head>) {
        self.head.get_or_insert_with(|| head.cloned());
        let is_own = |path: &PathBuf| self.call.hidden.iter().any(|hidden| path.starts_with(hidden));
        self.gaps.extend(findings.gaps.into_iter().filter(|(path, _)| !is_own(path)));
        self.entries.add(findings.entries);
    }

    pub fn share_with(&mut self, other: String) {
        self.shared_with.extend((self.shared_with.len() < MAX_SHARERS).then_some(other));
    }

    pub fn note_overtaken(&mut self) {
        self.was_overtaken = true;
    }

    /// Puts what has been collected into the history.
    pub fn store(&mut self, any_session: &Session, head: Option<&Head>) {
        if !self.entries.0.is_empty() {
            let stored = any_session
                .sibling(&self.session)
                .map_err(io::Error::other)
                .and_then(|session| self.write(&session, head));
            self.unstored = stored.err();
        }
    }

    /// The same, and what comes later is a change of its own, since someone else's comes in between.
    pub fn cut(&mut self, any_session: &Session, head: Option<&Head>) {
        self.store(any_session, head);
        self.earlier.extend(self.stored.take().map(|change| change.header.change_id));
    }

    fn write(&mut self, session: &Session, head: Option<&Head>) -> io::Result<()> {
        let new: Vec<Entry> = self.entries.0.values().cloned().collect();
        if let Some(stored) = self.stored.take() {
            let mut all = Entries::default();
            all.add(stored.entries.into_iter().chain(new.clone()));
            let mut change = self.change(all.take(), head);
            change.header.change_id = stored.header.change_id;
            // Where it cannot be amended, the rest is tried as a change of its own.
            if !change.entries.is_empty() && ChangeLog::of(session).amend(&change).unwrap_or(false) {
                count_change(
                    session,
                    change.header.bytes.saturating_sub(stored.header.bytes),
                    &self.call.limits,
                );
                (self.stored, self.entries) = (Some(change), Entries::default());
                return Ok(());
            }
            self.earlier.push(stored.header.change_id);
        }
        let mut change = self.change(new, head);
        ChangeLog::of(session).store(&mut change, |_| Ok(()))?;
        count_change(session, change.header.bytes, &self.call.limits);
        (self.stored, self.entries) = (Some(change), Entries::default());
        Ok(())
    }

    fn change(&self, entries: Vec<Entry>, head: Option<&Head>) -> Change {
        let not_covered = self.not_covered(&entries);
        let mut change = Change::new(self.call.origin.clone(), entries, not_covered);
        let header = &mut change.header;
        (header.between_calls, header.shared_with) =
            (self.between_calls, self.shared_with.iter().cloned().collect());
        header.head_move = self.head_move(head);
        change
    }

    fn not_covered(&self, entries: &[Entry]) -> Vec<String> {
        let own = entries.iter().filter_map(|entry| Some((entry.path.clone(), entry.gap()?)));
        describe_gaps(own.chain(self.gaps.clone()))
    }

    /// How [`Self::not_covered`] words the folders that tools touch at every run. One that is gone is not among them.
    pub fn standing_gaps(&self, session: &Session) -> Vec<String> {
        let is_standing = |(path, gap): &(PathBuf, Gap)| {
            (*gap == Gap::Cache
                || *gap == Gap::IgnoredFolder
                    && [".venv", "node_modules"].iter().any(|name| path.ends_with(name)))
                && session.overlays.metadata(&session.workspace.join(path)).is_ok_and(|found| found.is_dir())
        };
        describe_gaps(self.gaps.clone().into_iter().filter(is_standing))
    }

    fn head_move(&self, now: Option<&Head>) -> Option<[Head; 2]> {
        let (before, now) = self.head.as_ref()?.as_ref().zip(now).filter(|(before, now)| before != now)?;
        Some([before.clone(), now.clone()])
    }

    /// Stores the rest, and starts afresh. `blind_spots` are where it may have changed something unnoticed.
    pub fn close(
        &mut self,
        any_session: &Session,
        head: Option<&Head>,
        blind_spots: Vec<(PathBuf, Gap)>,
    ) -> Tracked {
        self.store(any_session, head);
        let fresh = Self {
            between_calls: self.between_calls,
            ..Self::for_job(self.session.clone(), self.call.clone())
        };
        let mut closed = std::mem::replace(self, fresh);
        let (mut tracked, lost) = (Tracked::default(), closed.entries.take());
        let has_head_move = closed.stored.as_ref().is_some_and(|change| change.header.head_move.is_some());
        let uncovered = if let Some(error) = closed.unstored.take().filter(|_| !lost.is_empty()) {
            tracked.notes.push(format!("These changes cannot be undone: they were not stored ({error})."));
            (tracked.not_covered, tracked.changes) =
                (closed.not_covered(&lost), Some(stockade_changes::summarize(&lost)));
            closed.earlier.extend(closed.stored.take().map(|change| change.header.change_id));
            vec!["files whose change could not be stored".into()]
        } else if let Some(Change { header, entries }) = closed.stored.take() {
            (tracked.not_covered, tracked.changes, tracked.change_id) =
                (closed.not_covered(&entries), Some(header.changes), Some(header.change_id));
            Vec::new()
        } else {
            tracked.not_covered = closed.not_covered(&[]);
            if closed.earlier.is_empty() { closed.touched(blind_spots) } else { Vec::new() }
        };
        // A change that was stored before HEAD moved does not tell of that.
        let head_move = closed.head_move(head).filter(|_| !has_head_move);
        if !uncovered.is_empty() || head_move.is_some() {
            match any_session.sibling(&closed.session) {
                Ok(session) => ChangeLog::of(&session).note_uncovered(Uncovered {
                    between_calls: closed.between_calls,
                    head_move,
                    ..Uncovered::new(&closed.call.origin, Some(uncovered))
                }),
                Err(refusal) => any_session
                    .log(format_args!("a call that undo does not cover went unrecorded: {refusal}")),
            }
        }
        tracked.notes.extend(closed.notes());
        tracked
    }

    /// For one with no entries: what an undo would wrongly seem to take back.
    fn touched(&self, blind_spots: Vec<(PathBuf, Gap)>) -> Vec<String> {
        let mut touched = describe_gaps(self.gaps.clone().into_iter().filter(|(_, gap)| *gap != Gap::Cache));
        touched.extend(describe_gaps(blind_spots).into_iter().map(|spot| format!("perhaps {spot}")));
        touched.extend(self.was_overtaken.then(|| "perhaps files that are listed for another call".into()));
        touched
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let ids = self.earlier.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
        let others = self.shared_with.iter().cloned().collect::<Vec<_>>().join(" and ");
        let notes = [
            (!ids.is_empty()).then(|| format!("Its earlier changes are change {ids:.200}.")),
            self.was_overtaken.then(|| OVERLAP.into()),
            (!others.is_empty()).then(|| {
                format!(
                    "Active at the same time, and so perhaps the cause of some of these changes: {others}."
                )
            }),
        ];
        notes.into_iter().flatten()
    }
}

//! Changes files for a tool or an undo: one writer at a time, wholly or not at all, and on the record.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use stockade_blobs::Blobs;
use stockade_changes::{Change, Entry, Header, Origin, Step, Transaction, TransactionOutcome};
use stockade_disk::Mounted;
use stockade_journal::{AuditEvent, ChangeLog, History, Session, audit, count_change, unusable};
use stockade_policy::{ErrorCode, Limits, Refusal};

use super::tracking::Tracking;
use crate::protocol::Ask;

const UNDO_KEPT_MS: u64 = 7 * 24 * 3600 * 1000;

/// Holds the workspace's write lock.
#[derive(Debug)]
pub struct Writer<'a> {
    session: &'a Session,
    /// The way to a fork's files.
    mounted: &'a Mounted,
    history: History,
    is_tracked: bool,
    _lock: File,
}

/// What came of a write.
#[derive(Debug)]
pub struct Written {
    /// Of what stands in the workspace. Its id is 0 if no change was stored.
    pub header: Header,
    pub outcome: TransactionOutcome,
}

impl<'a> Writer<'a> {
    /// It first takes back a write that a killed process left half done. Without `is_tracked`, no copy of a file outlasts the writer.
    pub fn lock(session: &'a Session, mounted: &'a Mounted, is_tracked: bool) -> Result<Self, Refusal> {
        let writer = Self::lock_as_it_is(session, mounted, is_tracked)?;
        writer.recover(true).map(|()| writer)
    }

    /// For the engine, when a writer has died. The host's own programs would otherwise meet half of the write until
    /// the next call. Nobody but Stockade sees a fork's files.
    pub(crate) fn take_back_unasked(session: &Session) -> Result<(), Refusal> {
        Writer::lock_as_it_is(session, &Mounted::default(), true)?.recover(false)
    }

    fn lock_as_it_is(session: &'a Session, mounted: &'a Mounted, is_tracked: bool) -> Result<Self, Refusal> {
        if session.overlays.replacing().any(|(folder, _)| mounted.way_to(folder) == *folder) {
            return Err(Refusal::new(
                ErrorCode::Internal,
                "Nothing changed: the fork's files are out of reach.",
            ));
        }
        let history = History::open(session)?;
        let lock = history.lock_writes().map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => {
                Refusal::new(ErrorCode::Conflict, format!("Nothing changed: {error}. Try again."))
            }
            _ => unusable(error),
        })?;
        Ok(Self { session, mounted, history, is_tracked, _lock: lock })
    }

    /// Where the contents of the steps must be.
    pub fn blobs(&self) -> Blobs {
        if self.is_tracked { self.history.blobs() } else { self.history.passing_blobs() }
    }

    /// Only the workspace's files are in the change. After an error, nothing has changed.
    ///
    /// What an undo replaces may exist nowhere else. So its record is synced first, as that of any write with
    /// parts is, and is kept for a while whatever the limits.
    pub fn commit(
        &self,
        steps: Vec<Step>,
        origin: Origin,
        not_covered: Vec<String>,
        is_undo: bool,
        limits: &Limits,
    ) -> Result<Written, Refusal> {
        let (session, journal) = (self.session, self.history.journal_file());
        let in_workspace = |step: &Step| {
            let path = self.in_workspace(&step.entry.path).filter(|_| !step.is_unrecorded)?;
            Some(Entry { path, ..step.entry.clone() })
        };
        let mut change = Change::new(origin, steps.iter().filter_map(in_workspace).collect(), not_covered);
        change.header.kept_until_unix_ms = is_undo.then_some(change.header.unix_ms + UNDO_KEPT_MS);
        let transaction = Transaction::new(steps, &self.blobs()).map_err(unusable)?;
        let claim = self.claim(&transaction).map_err(|error| {
            Refusal::new(
                ErrorCode::Internal,
                format!("Nothing changed: the workspace's tracker did not answer ({error}). Try again."),
            )
        })?;
        let id = self
            .prepare(&transaction, &mut change)
            .inspect_err(|_| _ = std::fs::remove_file(&journal))
            .map_err(unusable)?;
        // Without the writer's note, a write that is taken back after a power cut would keep its record.
        let records = id.map(|id| vec![ChangeLog::of(session).path(id), self.history.writer_file()]);
        let mut outcome = transaction.apply(&journal, &records.unwrap_or_default(), is_undo);
        let change = self.what_stands(session, change, &mut outcome);
        // One that stays is found to be done with, by the next writer.
        let _ = std::fs::remove_file(journal);
        if transaction.has_parts() {
            // If a power cut brought the journal back, a later save of one file would have the others taken back.
            session.or_log("sync the end of a write", self.history.sync());
        }
        let id = id.filter(|_| !change.entries.is_empty());
        let is_known = self.is_tracked || change.entries.is_empty();
        end_claim(
            claim,
            if is_known { Ask::Release(id.map(|id| (session.name().into(), id))) } else { Ask::End },
        );
        id.inspect(|_| count_change(session, change.header.bytes, limits));

        let stands = |path: &&Path| outcome.obstacle.is_none() || outcome.standing.contains(*path);
        let paths: Vec<String> = transaction
            .paths()
            .filter(stands)
            .take(50)
            .map(|path| session.as_seen(self.mounted.path_of(path)).to_string_lossy().into())
            .collect();
        if !paths.is_empty() {
            let audited = audit::append(
                session,
                &AuditEvent::Write { cause: &change.header.origin.cause, change_id: id, paths },
                limits,
            );
            outcome
                .faults
                .extend(audited.err().map(|refusal| format!("the audit log lacks this write. {refusal}")));
        }
        Ok(Written { header: change.header, outcome })
    }

    /// Whoever finds the journal after a crash finds the record too, and no file changes before both are there.
    fn prepare(&self, transaction: &Transaction, change: &mut Change) -> io::Result<Option<u64>> {
        self.history.forget_writer()?;
        transaction
            .clone()
            .moved(|path| self.mounted.path_of(path))
            .write_journal(&self.history.journal_file())?;
        let announce = |id| self.history.note_writer(self.session.name(), id);
        (self.is_tracked && !change.entries.is_empty())
            .then(|| ChangeLog::of(self.session).store(change, announce))
            .transpose()
    }

    fn in_workspace(&self, reached: &Path) -> Option<PathBuf> {
        self.mounted.path_of(reached).strip_prefix(&self.session.workspace).ok().map(Path::to_owned)
    }

    /// Makes the record, if there is one, say no more than what was done.
    fn what_stands(&self, session: &Session, change: Change, outcome: &mut TransactionOutcome) -> Change {
        if outcome.obstacle.is_none() {
            return change;
        }
        let top = self.mounted.way_to(&session.workspace);
        let change = change.narrowed(|entry| outcome.standing.contains(&top.join(&entry.path)));
        let corrected =
            if change.header.change_id > 0 { ChangeLog::of(session).correct(&change) } else { Ok(()) };
        outcome.faults.extend(
            corrected.err().map(|error| format!("the change's record could not be corrected: {error}")),
        );
        change
    }

    fn claim(&self, transaction: &Transaction) -> io::Result<Option<Tracking>> {
        Tracking::claim(
            &self.history,
            transaction.paths().filter_map(|path| self.in_workspace(path)).map(Into::into).collect(),
        )
    }

    /// Returns what went wrong. Only without any is the journal gone.
    fn take_back(&self, journal: &Path, is_heard: bool) -> io::Result<Vec<String>> {
        let Some(mut stored) = Transaction::interrupted(journal)? else { return Ok(Vec::new()) };
        let transaction = stored.clone().moved(|path| self.mounted.way_to(path));
        let claim = self.claim(&transaction)?;
        let mut outcome = transaction.recover();
        if outcome.obstacle.is_some()
            && let Some((name, id)) = self.history.last_writer()
            && let Ok(session) = self.session.sibling(&name)
            && let Ok(change) = ChangeLog::of(&session).read(id)
            // A job has taken the id, if the crash came before the record.
            && change.header.origin.job_id.is_none()
        {
            self.what_stands(&session, change, &mut outcome);
        }
        end_claim(claim, Ask::End);
        let TransactionOutcome { standing, rescued, faults, .. } = outcome;
        let shown = |path: &Path| self.mounted.path_of(path).display().to_string();
        let standing =
            standing.iter().map(|path| format!("{} was written, and has been changed since", shown(path)));
        let rescued =
            rescued.iter().map(|(path, name)| format!("a save of {} is now at {}", shown(path), shown(name)));
        stored.untold.extend(faults.into_iter().chain(standing).chain(rescued));
        if stored.untold.is_empty() {
            // Only space is at stake.
            let _ = std::fs::remove_dir_all(self.history.passing_blobs().root());
            std::fs::remove_file(journal)?;
        } else if !is_heard {
            stored.write_journal(journal)?;
        }
        Ok(stored.untold)
    }

    /// Unless it `is_heard`, what goes wrong is left for the next caller to be told.
    fn recover(&self, is_heard: bool) -> Result<(), Refusal> {
        let journal = self.history.journal_file();
        let faults = self.take_back(&journal, is_heard).unwrap_or_else(|error| vec![error.to_string()]);
        if faults.is_empty() || !is_heard {
            return Ok(());
        }
        // Said once, so that it does not block all further work. If it cannot be moved, it is said again.
        let aside = journal.with_extension("failed");
        let _ = std::fs::rename(&journal, &aside);
        let message = format!(
            "This call did nothing. An earlier write was cut off, and could not be cleanly taken back: {:.1000}. Check the files that {} names, then repeat this call.",
            faults.join("; "),
            aside.display()
        );
        Err(Refusal::new(ErrorCode::FileSystem, message))
    }
}

/// A tracker that fails here has no call to mislead any more.
fn end_claim(claim: Option<Tracking>, ask: Ask) {
    let _ = claim.map(|mut claim| claim.ask(ask, &|_| true));
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        if !self.is_tracked {
            let _ = std::fs::remove_dir_all(self.history.passing_blobs().root());
        }
    }
}

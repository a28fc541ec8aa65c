//! Changes files for a tool or an undo: one writer at a time, wholly or not at all, and on the record.

use std::fs::File;

use stockade_blobs::Blobs;
use stockade_changes::{Change, Entry, Failure, Header, Step, Transaction};
use stockade_policy::{ErrorCode, Limits, Refusal};

use super::Tracking;
use crate::state::{History, unusable};
use crate::{AuditEvent, Session};

/// Holds the workspace's write lock.
#[derive(Debug)]
pub struct Writer<'a> {
    session: &'a Session,
    history: History,
    is_tracked: bool,
    _lock: File,
}

impl Session {
    /// Without `is_tracked`, no copy of a file outlasts the writer.
    pub fn writer(&self, is_tracked: bool) -> Result<Writer<'_>, Refusal> {
        let history = self.history()?;
        let lock = history.lock_writes().map_err(|error| match error.kind() {
            std::io::ErrorKind::TimedOut => {
                Refusal::new(ErrorCode::Conflict, format!("Nothing changed: {error}. Try again."))
            }
            _ => unusable(error),
        })?;
        let writer = Writer { session: self, history, is_tracked, _lock: lock };
        writer.recover().map(|()| writer)
    }

    /// Takes back a write that a killed process left half done, or waits for one that is under way.
    pub fn recover_writes(&self) -> Result<(), Refusal> {
        if self.has_journal() { self.writer(true).map(drop) } else { Ok(()) }
    }

    /// Makes the stored history complete up to now.
    pub fn settle_history(&self) -> Result<(), Refusal> {
        self.recover_writes()?;
        Tracking::claim(&self.history()?, Vec::new());
        Ok(())
    }
}

impl Writer<'_> {
    /// Where the contents of the steps must be.
    pub fn blobs(&self) -> Blobs {
        if self.is_tracked { self.history.blobs() } else { self.history.passing_blobs() }
    }

    /// Returns the header of the change, whose id is 0 if none was stored. Only the workspace's files are in it.
    pub fn commit(
        &self,
        steps: Vec<Step>,
        cause: String,
        not_covered: Vec<String>,
        limits: &Limits,
    ) -> Result<Header, Refusal> {
        let (session, journal) = (self.session, self.history.journal_file());
        let in_workspace = |step: &Step| {
            Some(Entry {
                path: step.entry.path.strip_prefix(&session.workspace).ok()?.into(),
                ..step.entry.clone()
            })
        };
        let mut change = Change::new(cause, steps.iter().filter_map(in_workspace).collect(), not_covered);
        let transaction = Transaction::new(steps, &self.blobs());
        let claim = self.claim(&transaction);
        // The record comes first, so that no crash leaves a change that cannot be undone.
        let id = (self.is_tracked && !change.entries.is_empty())
            .then(|| session.store_change(&mut change, limits));
        let id = id.transpose().map_err(unusable)?;
        let noted = self.history.note_writer(id.map(|id| (session.name.as_str(), id)));
        let applied = noted.map_err(Failure::Unapplied).and_then(|()| transaction.apply(&journal));
        let _ = std::fs::remove_file(journal);
        claim.map(|claim| claim.end(&|_| true));
        let message = match applied {
            Ok(()) => {
                let paths = transaction.paths().take(50).map(|path| path.to_string_lossy().into()).collect();
                let _ = session
                    .audit(&AuditEvent::Write { cause: &change.header.cause, change_id: id, paths }, limits);
                return Ok(change.header);
            }
            Err(Failure::Unapplied(error)) => {
                id.inspect(|&id| session.dir.remove_change(id));
                format!("Nothing changed: {error}.")
            }
            Err(Failure::Stuck(error)) => format!(
                "Some files WERE changed, and could not be put back: {error}. Check them; undo restores them once that is fixed."
            ),
        };
        Err(Refusal::new(ErrorCode::FileSystem, message))
    }

    fn claim(&self, transaction: &Transaction) -> Option<Tracking> {
        let paths = transaction.paths().filter_map(|path| path.strip_prefix(&self.session.workspace).ok());
        Tracking::claim(&self.history, paths.map(Into::into).collect())
    }

    fn recover(&self) -> Result<(), Refusal> {
        let journal = self.history.journal_file();
        let recover = || {
            let Some(transaction) = Transaction::interrupted(&journal)? else { return Ok(()) };
            let claim = self.claim(&transaction);
            if !transaction.recover()?
                && let Some((name, id)) = self.history.last_writer()
                && let Ok(session) = self.session.sibling(&name)
            {
                session.dir.remove_change(id);
            }
            claim.map(|claim| claim.end(&|_| true));
            let _ = std::fs::remove_dir_all(self.history.passing_blobs().root());
            std::fs::remove_file(&journal)
        };
        recover().map_err(|error: std::io::Error| {
            // Said once, so that it does not block all further work.
            let aside = journal.with_extension("failed");
            let _ = std::fs::rename(&journal, &aside);
            let message = format!(
                "An earlier write was cut off, and could not be taken back: {error}. Check the files that {} names, then repeat this call.",
                aside.display()
            );
            Refusal::new(ErrorCode::FileSystem, message)
        })
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        if !self.is_tracked {
            let _ = std::fs::remove_dir_all(self.history.passing_blobs().root());
        }
    }
}

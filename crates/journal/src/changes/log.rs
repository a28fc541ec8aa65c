//! A session's numbered changes.

use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use stockade_changes::{Change, Header, Span};
use stockade_policy::{ErrorCode, Refusal};

use crate::changes::folder::{ChangeFolder, remove_change};
use crate::changes::records::{self, CHANGES, file_name};
use crate::changes::uncovered::{self, UNCOVERED, Uncovered};
use crate::changes::{spans, told};
use crate::disk::dir::found;
use crate::error::unusable;
use crate::session::Session;

/// Storing a change prunes nothing: whoever keeps one counts it with [`crate::count_change`].
#[derive(Debug, Clone, Copy)]
pub struct ChangeLog<'a> {
    session: &'a Session,
}

impl<'a> ChangeLog<'a> {
    pub fn of(session: &'a Session) -> Self {
        Self { session }
    }

    /// Gives it its id, which is also returned. `announce` hears of the id before the record exists.
    pub fn store(self, change: &mut Change, announce: impl FnOnce(u64) -> io::Result<()>) -> io::Result<u64> {
        let folder = ChangeFolder::lock(&self.session.dir)?;
        change.header.change_id = folder.next;
        announce(folder.next).and_then(|()| folder.write(change))?;
        // Should this fail, the next writer finds the record and counts again.
        let _ = folder.use_up_id();
        Ok(folder.next)
    }

    /// Replaces the record that has this change's id, if no later one has been stored. Returns whether it did.
    pub fn amend(self, change: &Change) -> io::Result<bool> {
        let folder = ChangeFolder::lock(&self.session.dir)?;
        if folder.next != change.header.change_id + 1 {
            return Ok(false);
        }
        spans::remove_those_with(&folder.dir, change.header.change_id)?;
        folder.write(change).map(|()| true)
    }

    /// For a write that was taken back, wholly or in part. If it cannot give its id back, that keeps a record, so as
    /// not to be taken for pruned.
    pub fn correct(self, change: &Change) -> io::Result<()> {
        let (folder, id) = (ChangeFolder::lock(&self.session.dir)?, change.header.change_id);
        spans::remove_those_with(&folder.dir, id)?;
        if change.entries.is_empty() && folder.next == id + 1 {
            return folder.dir.unlink(&file_name(id)).and_then(|()| folder.counter.write(&id));
        }
        // On a full disk, no record is better than a false one.
        folder.write(change).inspect_err(|_| folder.dir.remove(&file_name(id)))
    }

    /// All of them. Their ids are not used again.
    pub(crate) fn remove_all(self) -> io::Result<()> {
        records::ids(&self.session.dir)?
            .into_iter()
            .try_for_each(|id| remove_change(&self.session.dir, id))?;
        self.session.dir.unlink(&format!("{CHANGES}/{UNCOVERED}"))
    }

    pub fn path(self, id: u64) -> PathBuf {
        self.session.dir.path().join(CHANGES).join(file_name(id))
    }

    /// The highest id that has been given out, or 0.
    pub fn latest_id(self) -> Result<u64, Refusal> {
        ChangeFolder::lock(&self.session.dir).map(|folder| folder.next - 1).map_err(unusable)
    }

    /// The lowest id from which on no record is missing.
    pub fn oldest_unbroken_id(self) -> Result<u64, Refusal> {
        let (latest, ids) = (self.latest_id()?, records::ids(&self.session.dir).map_err(unusable)?);
        let stored = ids.into_iter().rev().skip_while(|&id| id > latest);
        Ok(latest + 1
            - stored.zip((1..=latest).rev()).take_while(|(id, expected)| id == expected).count() as u64)
    }

    /// Newest first. One that cannot be read is an error in its own entry.
    pub fn headers(self) -> Result<impl Iterator<Item = Result<Header, Refusal>> + use<'a>, Refusal> {
        let ids = records::ids(&self.session.dir).map_err(unusable)?.into_iter().rev();
        let headers = ids.filter_map(move |id| {
            found(records::header(&self.session.dir, id)).map_err(|error| unreadable(id, &error)).transpose()
        });
        Ok(headers.filter(|header| !header.as_ref().is_ok_and(|header| header.entries() == 0)))
    }

    pub fn read(self, id: u64) -> Result<Change, Refusal> {
        match records::read(&self.session.dir, id) {
            Ok(change) if change.entries.is_empty() => Err(unreadable(id, &io::ErrorKind::NotFound.into())),
            read => read.map_err(|error| unreadable(id, &error)),
        }
    }

    /// These changes as one. Each of them must still be stored.
    pub fn span(self, ids: RangeInclusive<u64>) -> Result<Span, Refusal> {
        let dir = self.session.dir.open_or_create(CHANGES).map_err(unusable)?;
        spans::add_up(&dir, ids, u64::MAX, u64::MAX).map_err(|(id, error)| unreadable(id, &error))
    }

    /// Where this cannot be stored, an id is used up instead, which an undo notices as well.
    pub fn note_uncovered(self, call: Uncovered) {
        let note = |folder: ChangeFolder| {
            let line = Uncovered { before_change: folder.next, ..call };
            uncovered::append(&folder.dir, &line).or_else(|error| folder.use_up_id().and(Err(error)))
        };
        if let Err(error) = ChangeFolder::lock(&self.session.dir).and_then(note) {
            self.session.log(format_args!("a call that undo does not cover could not be recorded: {error}"));
        }
    }

    /// The latest ones, oldest first.
    pub fn uncovered(self) -> Result<Vec<Uncovered>, Refusal> {
        let read =
            || found(self.session.dir.open(CHANGES))?.map_or(Ok(Vec::new()), |dir| uncovered::read(&dir));
        read().map_err(unusable)
    }

    /// Whether this is the first time that the session is to hear of `topic`. It is, if that cannot be found out.
    pub fn is_news(self, topic: &str) -> bool {
        self.session.dir.open_or_create(CHANGES).and_then(|dir| told::add(&dir, topic)).unwrap_or(true)
    }
}

fn unreadable(id: u64, error: &io::Error) -> Refusal {
    match error.kind() {
        io::ErrorKind::NotFound => Refusal::new(
            ErrorCode::NotFound,
            format!(
                "Change {id} was not found: this session never had it, it was pruned, or a power cut lost it. list_changes (`stockade changes`) lists them."
            ),
        ),
        _ => Refusal::new(
            ErrorCode::CorruptRecord,
            format!("The record of change {id} cannot be read: {error}. Name another change."),
        ),
    }
}

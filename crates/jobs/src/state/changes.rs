//! A session's numbered changes.

use std::fs::File;
use std::io::{self, BufReader};

use rustix::fs::OFlags;
use stockade_changes::{Change, Header};
use stockade_policy::{ErrorCode, Limits, Refusal};

use super::ledger::Ledger;
use super::{Dir, Session, unusable};

const CHANGES: &str = "changes";
const COUNTER: &str = "counter";
const DRAFT: &str = "draft";

fn file_name(id: u64) -> String {
    format!("{id}.jsonl")
}

impl Session {
    /// Gives it its id, which is also returned.
    pub(crate) fn store_change(&self, change: &mut Change, limits: &Limits) -> io::Result<u64> {
        let dir = self.dir.open_or_create(CHANGES)?;
        let counter = Ledger::lock(&dir, COUNTER)?;
        // The counter is not synced, and may be behind after a power cut.
        let is_free = |id: &u64| dir.stat(&file_name(*id)).is_none();
        let id = match counter.read().filter(is_free) {
            Some(id) => id,
            None => self.dir.change_ids()?.last().map_or(1, |last| last + 1),
        };
        counter.write(&(id + 1))?;
        change.header.change_id = id;
        let written = dir
            .file(DRAFT, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)
            .and_then(|file| change.write(file));
        written.and_then(|()| dir.rename(DRAFT, &file_name(id))).inspect_err(|_| dir.remove(DRAFT))?;
        drop(counter);
        let _ = self.account(change.header.bytes, limits);
        Ok(id)
    }

    /// Newest first. One that cannot be read is an error in its own entry.
    pub fn changes(&self) -> Result<impl Iterator<Item = Result<Header, Refusal>>, Refusal> {
        let ids = self.dir.change_ids().map_err(unusable)?.into_iter().rev();
        Ok(ids.map(|id| self.dir.change_header(id).map_err(|error| unreadable(id, &error))))
    }

    pub fn change(&self, id: u64) -> Result<Change, Refusal> {
        self.dir.change(id).map_err(|error| unreadable(id, &error))
    }
}

fn unreadable(id: u64, error: &io::Error) -> Refusal {
    match error.kind() {
        io::ErrorKind::NotFound => Refusal::new(
            ErrorCode::NotFound,
            format!(
                "Change {id} was not found: this session never had it, or it was pruned. `stockade changes` lists them."
            ),
        ),
        _ => Refusal::new(
            ErrorCode::CorruptRecord,
            format!("The record of change {id} cannot be read: {error}. Name another change."),
        ),
    }
}

/// For a session's folder.
impl Dir {
    /// In ascending order.
    pub fn change_ids(&self) -> io::Result<Vec<u64>> {
        let names = self.names_in(CHANGES)?;
        let mut ids: Vec<u64> =
            names.iter().filter_map(|name| name.strip_suffix(".jsonl")?.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    fn change_file(&self, id: u64) -> io::Result<BufReader<File>> {
        self.open(CHANGES)?.file(&file_name(id), OFlags::RDONLY).map(BufReader::new)
    }

    pub fn change_header(&self, id: u64) -> io::Result<Header> {
        Header::read(&mut self.change_file(id)?)
    }

    pub fn change(&self, id: u64) -> io::Result<Change> {
        Change::read(self.change_file(id)?)
    }

    pub fn remove_change(&self, id: u64) {
        self.open(CHANGES).iter().for_each(|dir| dir.remove(&file_name(id)));
    }
}

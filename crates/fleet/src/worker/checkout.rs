//! A run's files in a folder of the worker's. No command writes there: each task gets a fork of it.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use stockade_api::Refusal;

use crate::exchange::{Exchange, ObjectId, on_this_machine};
use crate::files::{Change, contents, write_all};
use crate::ledger::entries_up_to;

pub(super) struct Checkout {
    folder: PathBuf,
    /// The run's first files.
    start: ObjectId,
    /// The entries whose changes it has. With none, the folder may hold anything.
    entries: HashSet<ObjectId>,
    head: Option<ObjectId>,
}

impl Checkout {
    pub fn new(folder: PathBuf, start: ObjectId) -> Self {
        Self { folder, start, entries: HashSet::new(), head: None }
    }

    /// How many entries' changes it has.
    pub fn base(&self) -> usize {
        self.entries.len()
    }

    /// Afterwards it is as of `head`, or of a later entry. Returns the contents that had to be fetched.
    pub fn reach(&mut self, exchange: &Exchange, head: ObjectId) -> Result<Vec<ObjectId>, Refusal> {
        if self.entries.contains(&head) {
            return Ok(Vec::new());
        }
        let (reached, entries) = entries_up_to(exchange, Some(head), |id| Some(id) == self.head)?;
        let first: Vec<Change> = if reached.is_none() { exchange.value(self.start)? } else { Vec::new() };
        let (ids, entries): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let changes = first.into_iter().chain(entries.into_iter().flat_map(|entry| entry.changes));
        let wanted: BTreeMap<_, _> = changes.map(|change| (change.path, change.after)).collect();
        let fetched = exchange.fetch(&contents(wanted.values()))?;

        // Until all is written, it is as of no entry.
        let mut known = std::mem::take(&mut self.entries);
        self.head = None;
        if reached.is_none() {
            known.clear();
            let mut present = std::fs::read_dir(&self.folder).map_err(on_this_machine)?;
            present
                .try_for_each(|found| stockade_disk::remove_tree(&found?.path()).map(drop))
                .map_err(on_this_machine)?;
        }
        write_all(&self.folder, &wanted, exchange)?;
        known.extend(ids);
        (self.entries, self.head) = (known, Some(head));
        Ok(fetched)
    }
}

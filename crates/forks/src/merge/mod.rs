//! Brings a fork's work into a session's files.
//!
//! `base` chooses what both sides are compared with, and `work` is what the fork has changed since. `three_way` says
//! what the target's files must become, and `commits` does the same for its repository. The caller writes all that as one
//! transaction, between [`Merge::begin`] and [`Merge::end`], which keep the `records` for next time.

mod base;
mod commits;
mod conflict;
mod file;
pub(crate) mod records;
mod renames;
mod text;
mod three_way;
mod work;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use stockade_api::{MergeSide, Refusal};
use stockade_blobs::Blobs;
use stockade_changes::Entry;
use stockade_disk::Mounted;
use stockade_journal::Session;

use crate::layers::LayerStore;
pub use commits::parsers::{read_blob, read_refs, tree_names};
pub use commits::{Branch, Delivery};
pub use conflict::MergeConflict;
pub use file::merge_file;
use records::Record;
pub use records::doubt_merges;
pub use text::merge_lines;
use three_way::ThreeWay;
use work::Target;
pub use work::{ForkNames, Work, unmerged_work};

/// The session that is merged into, while its write lock is held.
pub struct Destination<'a> {
    pub session: &'a Session,
    pub mounted: &'a Mounted,
    /// Where the contents of a transaction's steps must be.
    pub blobs: &'a Blobs,
    /// Asks the session's policy whether a path may be read.
    pub check_readable: &'a dyn Fn(&Path) -> Result<(), Refusal>,
}

/// A merge that has been worked out. So far nothing of the target's has changed.
pub struct Merge {
    pub work: Work,
    /// From what the target has to what it is to have, in the order of their paths. Those start at the workspace.
    pub entries: Vec<Entry>,
    pub conflicts: Vec<(PathBuf, MergeConflict)>,
    /// One side has removed them, and they are needed for what the other has in them.
    pub kept_folders: Vec<PathBuf>,
    /// The conflicts at which one side was preferred.
    pub settled: Vec<PathBuf>,
    pub delivery: Delivery,
    target: Target,
}

impl Merge {
    /// A refusal of the policy's comes as the error's inner one.
    pub fn plan(
        store: &LayerStore,
        fork: &Session,
        into: &Destination<'_>,
        prefer: Option<MergeSide>,
    ) -> io::Result<Self> {
        let (workspace, blobs) = (&*fork.workspace, into.blobs);
        let target = Target::of(store, workspace, Some(into.session))?;
        let work = Work::find(store, fork, &target, Some(blobs))?;
        // First, since merging reads and copies the files.
        work.entries
            .iter()
            .try_for_each(|entry| (into.check_readable)(&workspace.join(&entry.path)))
            .map_err(io::Error::other)?;
        let three_way = ThreeWay {
            workspace,
            target: &target.files,
            way: &into.mounted.way_to(workspace),
            base: store.stack(work.base.layers.first().ok_or(io::ErrorKind::InvalidData)?),
            fork: fork.overlays.folder(workspace)?,
            is_readable: &|path| (into.check_readable)(&workspace.join(path)).is_ok(),
            blobs,
            prefer,
        };
        let outcome = three_way.merge(&work.entries)?;
        let delivery = work.commits.plan(fork.name(), &target.files, &target.branches, blobs)?;
        let (entries, conflicts) =
            (outcome.entries.into_values().collect(), outcome.conflicts.into_iter().collect());
        let kept_folders = outcome.kept_folders.into_iter().collect();
        Ok(Self {
            work,
            entries,
            conflicts,
            kept_folders,
            settled: outcome.settled.into_iter().collect(),
            delivery,
            target,
        })
    }

    /// Whether it brings the work of a fork's forebears too.
    pub fn includes_forebears(&self) -> bool {
        !self.work.crossed.is_empty()
    }

    /// Copies the commits, which no branch leads to yet, and notes that the merge may have happened.
    pub fn begin(&mut self, store: &LayerStore, fork: &Session, into: &Destination<'_>) -> io::Result<()> {
        self.delivery.copy_objects(into.mounted)?;
        self.work.sync_originals(fork)?;
        let own = Target::of(store, &fork.workspace, Some(fork))?;
        let mut points = vec![self.work.point(store, own.owner, into.blobs)?];
        points.extend(self.work.crossed.iter().cloned());
        let held = own.records.into_iter().flat_map(|record| record.points);
        points.extend(held.filter(|point| point.of != own.owner));
        let is_unwritten =
            |entry: &&Entry| self.entries.binary_search_by(|written| written.path.cmp(&entry.path)).is_err();
        let as_it_is = |Entry { path, .. }: &Entry| Entry {
            path: path.clone(),
            before: None,
            after: records::node_in(&self.target.files, &fork.workspace, path),
        };
        let entries: Vec<Entry> = self
            .work
            .entries
            .iter()
            .filter(is_unwritten)
            .map(as_it_is)
            .chain(self.entries.iter().cloned())
            .collect();
        let mut record = Record::new(points, self.work.is_whole, into.session.name(), &entries);
        let merged: HashSet<_> =
            self.target.records.iter().flat_map(|known| &known.points).map(|point| point.of).collect();
        let forebears = crate::line::read(&fork.dir)?.into_iter().map(|start| start.of);
        record.relies_on =
            forebears.filter(|owner| merged.contains(owner) && *owner != self.target.owner).collect();
        let is_listed =
            |branch: &Branch| self.target.records.iter().any(|known| known.branches.contains(branch));
        record.branches = self.target.branches.iter().filter(|branch| !is_listed(branch)).cloned().collect();
        records::add(&mut self.target.records, record);
        records::write(store, self.target.owner, &self.target.records)
    }

    /// Once all of it is written. Until then it counts only for as long as its files stay as it left them.
    pub fn end(&mut self, store: &LayerStore, change_id: Option<u64>) -> io::Result<()> {
        if let Some(record) = self.target.records.last_mut() {
            (record.is_doubted, record.change_id) = (false, change_id);
            record.branches.extend(self.delivery.branches.iter().cloned());
        }
        records::write(store, self.target.owner, &self.target.records)
    }
}

//! The objects that a commit needs and the target lacks. Each is checked, so that the target gets nothing broken.

use std::collections::HashSet;

use gix_hash::ObjectId;
use gix_object::tree::EntryRef;
use gix_object::{Kind, TreeRef};
use gix_validate::path::component;

use super::fault::Fault;
use super::history::Commit;
use super::objects::Objects;

const MAX_OBJECTS: usize = 2_000_000;
/// A tree is compared with that of so many parents. More would save little, and all are in memory at once.
const MAX_COMPARED: usize = 2;

pub(super) type Object = (ObjectId, Kind);

pub(super) struct Lacking<'a> {
    fork: &'a Objects,
    target: &'a Objects,
    pub objects: Vec<Object>,
    /// The target has these, or is to get them, with all that they need.
    settled: HashSet<Object>,
    /// Trees whose entries are all in `settled`, however deep.
    listed: HashSet<ObjectId>,
}

impl<'a> Lacking<'a> {
    pub fn new(fork: &'a Objects, target: &'a Objects) -> Self {
        Self { fork, target, objects: Vec::new(), settled: HashSet::new(), listed: HashSet::new() }
    }

    /// After a fault, nothing has been added.
    pub fn add(&mut self, tip: ObjectId) -> Result<(), Fault> {
        let count = self.objects.len();
        self.add_commits(tip).inspect_err(|_| {
            self.objects.truncate(count);
            (self.settled, self.listed) = (self.objects.iter().copied().collect(), HashSet::new());
        })
    }

    /// Parents come first, so that what a commit shares with them needs no look.
    fn add_commits(&mut self, tip: ObjectId) -> Result<(), Fault> {
        let mut waiting: Vec<(ObjectId, Option<Commit>)> = vec![(tip, None)];
        while let Some((id, read)) = waiting.pop() {
            if let Some(commit) = read {
                let trees =
                    commit.parents.iter().map(|&parent| Ok(Commit::read(self.holder(parent)?, parent)?.tree));
                self.add_tree(commit.tree, &trees.collect::<Result<Vec<_>, Fault>>()?)?;
            } else if self.is_lacking((id, Kind::Commit))? {
                self.take((id, Kind::Commit))?;
                let commit = Commit::read(self.fork, id)?;
                let parents = commit.parents.clone();
                waiting.push((id, Some(commit)));
                waiting.extend(parents.into_iter().map(|parent| (parent, None)));
                if waiting.len() > 2 * MAX_OBJECTS {
                    return Err(too_many());
                }
            }
        }
        Ok(())
    }

    fn add_tree(&mut self, root: ObjectId, parents: &[ObjectId]) -> Result<(), Fault> {
        // Each with the trees that the parents have at its path.
        let mut waiting = vec![((root, Kind::Tree), parents.to_vec())];
        while let Some((object @ (id, kind), earlier)) = waiting.pop() {
            if earlier.contains(&id) || !self.is_lacking(object)? {
                continue;
            }
            if !self.fork.has(id)? {
                // A partial clone lacks some of its own files, and a commit can move those.
                self.settle_all_in(parents)?;
                self.settled.contains(&object).then_some(()).ok_or(Fault::Missing(id))?;
                continue;
            }
            self.take(object)?;
            if kind == Kind::Blob {
                self.fork.open(id)?.copy_checked(id, kind, &mut std::io::sink())?;
                continue;
            }
            let (bytes, earlier) =
                (self.fork.read(id, kind)?, self.read_trees(&earlier[..earlier.len().min(MAX_COMPARED)])?);
            let entries = parse(id, &bytes)?;
            check_order(id, &entries)?;
            let earlier =
                earlier.iter().map(|(id, bytes)| parse(*id, bytes)).collect::<Result<Vec<_>, _>>()?;
            for entry in &entries {
                // This order tells a file from a folder of the same name.
                let before = earlier.iter().filter_map(|tree| tree.get(tree.binary_search(entry).ok()?));
                if !before.clone().any(|before| before == entry) {
                    check_name(id, entry)?;
                    let trees = before.filter(|before| before.mode.is_tree()).map(|tree| tree.oid.into());
                    waiting.extend(object_of(entry).map(|object| (object, trees.collect())));
                }
            }
        }
        Ok(())
    }

    fn is_lacking(&self, object @ (id, kind): Object) -> Result<bool, Fault> {
        if self.settled.contains(&object) {
            return Ok(false);
        }
        match self.target.kind_of(id)? {
            Some(found) if found != kind => Err(Fault::Corrupt(id)),
            found => Ok(found.is_none()),
        }
    }

    fn take(&mut self, object: Object) -> Result<(), Fault> {
        self.settled.insert(object);
        self.objects.push(object);
        if self.objects.len() > MAX_OBJECTS { Err(too_many()) } else { Ok(()) }
    }

    fn holder(&self, id: ObjectId) -> Result<&'a Objects, Fault> {
        Ok(if self.target.has(id)? { self.target } else { self.fork })
    }

    /// Those that either side has.
    fn read_trees(&self, ids: &[ObjectId]) -> Result<Vec<(ObjectId, Vec<u8>)>, Fault> {
        let read = |&id: &ObjectId| Ok((id, self.holder(id)?.read(id, Kind::Tree)?));
        ids.iter().filter_map(|id| Fault::skip(read(id)).transpose()).collect()
    }

    fn settle_all_in(&mut self, trees: &[ObjectId]) -> Result<(), Fault> {
        let mut waiting = trees.to_vec();
        while let Some(tree) = waiting.pop() {
            if !self.listed.insert(tree) {
                continue;
            }
            for (id, bytes) in self.read_trees(&[tree])? {
                for object @ (id, kind) in parse(id, &bytes)?.iter().filter_map(object_of) {
                    self.settled.insert(object);
                    waiting.extend((kind == Kind::Tree).then_some(id));
                }
            }
        }
        Ok(())
    }
}

fn too_many() -> Fault {
    Fault::Limit("2,000,000 objects for one merge")
}

pub(super) fn parse(id: ObjectId, tree: &[u8]) -> Result<Vec<EntryRef<'_>>, Fault> {
    Ok(TreeRef::from_bytes(tree, id.kind()).map_err(|_| Fault::Corrupt(id))?.entries)
}

/// `None` for a submodule's commit, which is in another repository.
fn object_of(entry: &EntryRef<'_>) -> Option<Object> {
    let kind = if entry.mode.is_tree() { Kind::Tree } else { Kind::Blob };
    (!entry.mode.is_commit()).then(|| (entry.oid.into(), kind))
}

/// A name that is there twice, as a link and as a folder, would lead a checkout through the link.
pub(super) fn check_order(tree: ObjectId, entries: &[EntryRef<'_>]) -> Result<(), Fault> {
    let folders: HashSet<_> =
        entries.iter().filter(|entry| entry.mode.is_tree()).map(|entry| entry.filename).collect();
    let is_twice = entries.iter().any(|entry| !entry.mode.is_tree() && folders.contains(entry.filename));
    let is_sorted = entries.is_sorted_by(|one, next| one.cmp(next).is_lt());
    if is_sorted && !is_twice { Ok(()) } else { Err(Fault::Corrupt(tree)) }
}

/// Such as `.git` in any of its spellings, or `..`.
pub(super) fn check_name(tree: ObjectId, entry: &EntryRef<'_>) -> Result<(), Fault> {
    let options = component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let mode = entry.mode.is_link().then_some(component::Mode::Symlink);
    component(entry.filename, mode, options).map(drop).map_err(|_| Fault::BadName(tree))
}

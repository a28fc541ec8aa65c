//! Merges the files that one side has renamed, and the other has changed or deleted.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use stockade_changes::{Entry, Node, compare, find_renames};
use stockade_disk::{self as disk, Item};

use super::conflict::MergeConflict;
use super::file::{Merged, file_in, merge_file};
use super::three_way::{ThreeWay, Versions};
use crate::layers::about;

/// Of the files that the target has added, and again of those that it has deleted. The smallest are read first.
const MAX_SEARCHED_BYTES: u64 = 256 << 20;

/// What the old and the new path of each such file are to have. A conflict is at both.
pub(super) type Moved = BTreeMap<PathBuf, Merged>;

impl ThreeWay<'_> {
    /// The paths to which the target has moved files are added to `versions`.
    pub(super) fn merge_renamed(&self, versions: &mut Versions) -> io::Result<Moved> {
        let mut moved = Moved::new();
        for [from, to] in self.renamed_in_fork(versions)? {
            let ([base, at_old, _], [_, at_new, theirs]) = (&versions[&from], &versions[&to]);
            let merged = match [at_old, at_new].map(file_in) {
                [at_old, _] if at_old == file_in(base) => continue,
                [Some(_), Some(_)] => continue,
                [None, None] => Err(MergeConflict::RenamedInFork),
                [None, Some(_)] => merge_file([base, at_new, theirs], self.blobs)?,
                [Some(_), None] => {
                    let whole = self.whole(&from, at_old)?;
                    let merged = merge_file([base, &whole, theirs], self.blobs)?;
                    versions.entry(from.clone()).and_modify(|[_, ours, _]| *ours = whole);
                    merged
                }
            };
            moved.extend([(from, merged.clone().map(|_| None)), (to, merged)]);
        }

        let is_lost = |path: &PathBuf, [base, ours, _]: &[Option<Node>; 3]| {
            has_content(base) && file_in(ours).is_none() && !moved.contains_key(path)
        };
        if !versions.iter().any(|(path, nodes)| is_lost(path, nodes)) {
            return Ok(moved);
        }
        let mut renames = self.renamed_here()?;
        renames.retain(|[from, _]| versions.get(from).is_some_and(|nodes| is_lost(from, nodes)));
        for [from, to] in renames {
            // With a file of the fork's there, that is the one to compare with.
            if versions.get(&to).is_some_and(|[.., theirs]| file_in(theirs).is_some()) {
                continue;
            }
            let ([base, _, theirs], ours) = (&versions[&from], self.read(&to)?);
            let merged = match file_in(theirs) {
                Some(_) => merge_file([base, &ours, theirs], self.blobs)?,
                None => Err(MergeConflict::RenamedHere),
            };
            versions.entry(to.clone()).or_default()[1] = ours;
            moved.extend([(from, merged.clone().map(|_| None)), (to, merged)]);
        }
        Ok(moved)
    }

    /// None are looked for unless the target has touched a file that the fork no longer has.
    fn renamed_in_fork(&self, versions: &Versions) -> io::Result<Vec<[PathBuf; 2]>> {
        let is_contested = |[base, ours, theirs]: &[Option<Node>; 3]| {
            has_content(base) && file_in(theirs).is_none() && ours != base
        };
        if !versions.values().any(is_contested) {
            return Ok(Vec::new());
        }
        let entry = |(path, [base, _, theirs]): (&PathBuf, &[Option<Node>; 3])| Entry {
            path: path.clone(),
            before: file_in(base).cloned(),
            after: file_in(theirs).cloned(),
        };
        self.pair(versions.iter().map(entry).collect())
    }

    /// Only this costs a walk over the target. Files that the fork has left alone count too, since one of those may be
    /// the better match.
    fn renamed_here(&self) -> io::Result<Vec<[PathBuf; 2]>> {
        let now = self.target.folder(self.workspace)?;
        let found = compare(self.workspace, &[self.target], [&self.base, &now]);
        let mut sides: [Vec<(PathBuf, Item)>; 2] = Default::default();
        for (path, items) in found.items {
            let (side, item) = match items.map(|item| item.filter(|item| !disk::kind(&item.stat).is_dir())) {
                [Some(gone), None] => (0, gone),
                [None, Some(added)] => (1, added),
                _ => continue,
            };
            if disk::kind(&item.stat).is_file() && (self.is_readable)(&path) {
                sides[side].push((path, item));
            }
        }
        let mut entries = Vec::new();
        for (side, mut files) in sides.into_iter().enumerate() {
            files.sort_by_key(|(_, item)| item.stat.st_size);
            let mut room = MAX_SEARCHED_BYTES;
            for (path, item) in files {
                let Some(left) = room.checked_sub(item.stat.st_size as u64) else { break };
                room = left;
                let mut nodes = [None, None];
                nodes[side] = about(&path, Node::of_item(&item, Some(self.blobs), MAX_SEARCHED_BYTES))?;
                let [before, after] = nodes;
                entries.push(Entry { path, before, after });
            }
        }
        entries.sort_by(|one, other| one.path.cmp(&other.path));
        self.pair(entries)
    }

    /// Each old path with its new one.
    fn pair(&self, entries: Vec<Entry>) -> io::Result<Vec<[PathBuf; 2]>> {
        let pairs = find_renames(&entries.iter().collect::<Vec<_>>(), self.blobs)?;
        Ok(pairs.into_iter().map(|pair| pair.map(|at| entries[at].path.clone())).collect())
    }
}

/// Nothing else can be recognized under another name.
fn has_content(node: &Option<Node>) -> bool {
    node.as_ref().and_then(Node::blob).is_some_and(|(_, size)| size > 0)
}

//! The readers of git's formats, for the fuzzer. Each `git` is a repository's folder, with no link on the way to it.

use std::path::Path;

use gix_hash::{Kind, ObjectId};
use stockade_disk::Overlays;

use super::lacking::{check_name, check_order, parse};
use super::objects::Objects;
use super::refs::Refs;
use super::repository::Repository;

fn open(git: &Path) -> Option<Repository> {
    Repository::at(&Overlays::default(), git.into()).ok()?
}

pub fn read_blob(git: &Path, id: [u8; 20]) -> Option<Vec<u8>> {
    Objects::own(&open(git)?, Kind::Sha1).ok()?.read(id.into(), gix_object::Kind::Blob).ok()
}

/// The ids that its refs, its stashes and its HEAD lead to.
pub fn read_refs(git: &Path) -> Option<Vec<String>> {
    let repository = open(git)?;
    let refs = Refs::of(&repository);
    refs.checked_out().ok()?;
    Some(refs.roots().ok()?.iter().map(ToString::to_string).collect())
}

/// `None` for a tree that would not be carried over.
pub fn tree_names(tree: &[u8]) -> Option<Vec<Vec<u8>>> {
    let id = ObjectId::null(Kind::Sha1);
    let entries = parse(id, tree).ok()?;
    check_order(id, &entries).ok()?;
    entries.iter().map(|entry| check_name(id, entry).ok().map(|()| entry.filename.to_vec())).collect()
}

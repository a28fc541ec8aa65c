//! A workspace's files as they travel: a list of changes, with the contents by their hashes.

mod folder;
mod merge;
mod survey;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_changes::{Kind, Node, raw_path};

use crate::exchange::ObjectId;
pub(crate) use folder::write_all;
pub(crate) use merge::merge;
pub(crate) use survey::{Snapshot, changes_in, snapshot};

/// A file, a link or a folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Version {
    pub kind: Kind,
    pub mode: u32,
    /// Build tools go by it. A new time alone is no conflict.
    pub modified_ns: i64,
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        (&self.kind, self.mode) == (&other.kind, other.mode)
    }
}

impl Version {
    pub fn new(Node { kind, mode, .. }: Node, modified_ns: i64) -> Self {
        // Whoever gets it has to be able to pass it on, and to fill or remove a folder.
        let (needed, modified_ns) = if kind == Kind::Folder { (0o700, 0) } else { (0o400, modified_ns) };
        Self { kind, mode: mode & 0o777 | needed, modified_ns }
    }

    pub fn node(&self) -> Node {
        Node::planned(self.kind.clone(), self.mode & 0o777)
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    pub fn content(&self) -> Option<ObjectId> {
        self.node().blob()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "UncheckedChange")]
pub(crate) struct Change {
    /// From the workspace, and never out of it.
    #[serde(serialize_with = "raw_path::serialize")]
    pub path: PathBuf,
    /// Only in work that is yet to be merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// It is in a repository or an ignored folder, which undo and merges leave out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_loose: bool,
}

#[derive(Deserialize)]
struct UncheckedChange {
    #[serde(deserialize_with = "raw_path::deserialize")]
    path: PathBuf,
    before: Option<Version>,
    after: Option<Version>,
    #[serde(default)]
    is_loose: bool,
}

impl TryFrom<UncheckedChange> for Change {
    type Error = &'static str;

    fn try_from(
        UncheckedChange { path, before, after, is_loose }: UncheckedChange,
    ) -> Result<Self, Self::Error> {
        let is_inside =
            path.components().all(|part| matches!(part, Component::Normal(_))) && path.parent().is_some();
        let can_travel = after.as_ref().is_none_or(|after| can_travel(&path, &after.kind));
        let path = path.components().collect();
        (is_inside && can_travel)
            .then_some(Self { path, before, after, is_loose })
            .ok_or("no change can have this")
    }
}

/// A `.git` that is no folder would make another folder of the machine the workspace's repository.
fn can_travel(path: &Path, kind: &Kind) -> bool {
    match kind {
        Kind::Folder => true,
        Kind::Pipe => false,
        _ => path != Path::new(".git") && Node::planned(kind.clone(), 0).gap().is_none(),
    }
}

/// All that a workspace holds, by path.
#[derive(Debug, Default)]
pub(crate) struct Tree(pub BTreeMap<PathBuf, Version>);

impl Tree {
    pub fn apply<'a>(&mut self, changes: impl IntoIterator<Item = &'a Change>) {
        for Change { path, after, .. } in changes {
            match after {
                Some(version) => self.0.insert(path.clone(), version.clone()),
                None => self.0.remove(path),
            };
        }
    }
}

pub(crate) fn contents<'a>(versions: impl IntoIterator<Item = &'a Option<Version>>) -> Vec<ObjectId> {
    versions.into_iter().flatten().filter_map(Version::content).collect()
}

#[test]
fn a_change_that_leads_out_of_the_workspace_is_not_read() {
    let read = |path: &str, kind| {
        let change =
            serde_json::json!({"path": path, "after": {"kind": kind, "mode": 0o755, "modified_ns": 0}});
        serde_json::from_value::<Change>(change).map(|change| change.path).ok()
    };
    assert_eq!(read("a//b/", Kind::Folder), Some("a/b".into()));
    for path in ["", ".", "..", "../a", "a/../..", "/etc", "%2Fetc", "a/%2E%2E"] {
        assert_eq!(read(path, Kind::Folder), None, "{path}");
    }
    assert_eq!(read(".git/", Kind::Link("/srv/other/.git".into())), None);
}

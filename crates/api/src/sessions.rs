//! What forking, listing, merging and dropping sessions return.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::changes::Changes;
use crate::refusal::Refusal;
use crate::status::Status;

/// The forks that were made.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ForkResult {
    /// Their names.
    pub forks: Vec<String>,
    /// The session whose files they have.
    pub parent: String,
    /// How many files had changed since the last fork of that session, and so were copied.
    pub copied_files: u64,
    /// Their sizes together. On a file system with reflinks they take no space.
    pub copied_bytes: u64,
    /// Where the forks differ from their parent.
    pub notes: Vec<String>,
}

/// One of a workspace's sessions.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionSummary {
    /// What `--session` takes.
    pub name: String,
    /// The session that it was forked from, which may have been dropped since. `None` unless it is a fork.
    pub parent: Option<String>,
    /// The image that is its root. `None` for the host's files.
    pub image: Option<String>,
    /// How many of its jobs are alive.
    pub live_jobs: u64,
    /// The disk space that is its own: its changes if it is a fork, its jobs, its `/tmp`, its home and what it has
    /// changed of its image.
    pub bytes: u64,
}

/// One side of a merge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MergeSide {
    /// The fork that is merged.
    Fork,
    /// The session that it is merged into.
    Target,
}

display_as_serialized!(MergeSide);

impl std::str::FromStr for MergeSide {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        crate::keyword::parse(text).map_err(|error| Refusal::invalid(error.to_string()))
    }
}

/// What a merge did, or with `--check` would do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MergeResult {
    /// `Completed`, or `Failed` at a conflict.
    pub status: Status,
    /// The target's files that changed.
    pub changes: Option<Changes>,
    /// What undo takes to restore them.
    pub change_id: Option<u64>,
    /// The paths that cannot be merged, from the workspace. With any, nothing has changed.
    pub conflicts: Vec<String>,
    /// The branches that the fork's commits arrived as.
    pub branches: Vec<String>,
    /// Ignored folders and inner repositories in which the fork has changes, which stay there.
    pub left_behind: Vec<String>,
    /// Anything else that a person should know.
    pub notes: Vec<String>,
    /// All of that, in words.
    pub text: String,
}

impl Default for MergeResult {
    fn default() -> Self {
        let (conflicts, branches, left_behind, notes, text) = Default::default();
        Self {
            status: Status::Completed,
            changes: None,
            change_id: None,
            conflicts,
            branches,
            left_behind,
            notes,
            text,
        }
    }
}

/// The sessions that were dropped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DropResult {
    /// Their names.
    pub dropped: Vec<String>,
    /// The disk space that this freed.
    pub bytes: u64,
    /// Anything else that a person should know.
    pub notes: Vec<String>,
}

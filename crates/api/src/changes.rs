//! What a call did to the workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The files that a call changed: the first 50 of each kind, as paths from the workspace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Changes {
    /// Files and links that are new.
    pub added: Vec<String>,
    /// Those with another content, type or mode.
    pub modified: Vec<String>,
    /// Those that are gone.
    pub deleted: Vec<String>,
    /// Folders that were made, removed or given another mode, with no changed file in them.
    pub folders: Vec<String>,
    /// How many of each there are in all.
    pub counts: ChangeCounts,
}

/// The lengths that the lists of [`Changes`] would have, were they not cut.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct ChangeCounts {
    pub added: u64,
    pub modified: u64,
    pub deleted: u64,
    pub folders: u64,
}

/// What one call did to the workspace, and how much of that undo can take back.
#[derive(Debug, Clone, Default)]
pub struct CallChanges {
    pub changes: Option<Changes>,
    /// What `undo_changes` takes to restore them.
    pub change_id: Option<u64>,
    /// Paths that were or may have been touched, and that undo cannot restore, each with the cause.
    pub not_covered: Vec<String>,
}

//! What the store needs to know of its host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stockade_policy::Refusal;

#[derive(Debug, Clone, Copy)]
pub enum Access {
    Find,
    Read,
    Write,
}

/// Gives the way to a path in the workspace, if the policy allows that access.
type Permits = dyn Fn(&Path, Access) -> Result<PathBuf, Refusal> + Send + Sync;

pub struct Site {
    pub workspace: PathBuf,
    pub default_folder: PathBuf,
    /// For this workspace's bookkeeping, where no command can reach it.
    pub private_folder: PathBuf,
    pub variables: BTreeMap<String, String>,
    pub is_read_only: bool,
    pub permits: Box<Permits>,
}

//! What a confined command sees of the file system.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::AgentAccess;

/// What holds for a path and all below it, up to the next rule.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    Read,
    Write,
    /// Read-only, with room for mount points that the host's folder lacks.
    Mirror,
    /// This other folder appears in its place.
    Private(PathBuf),
    /// The host's content, with changes kept in `store`. Where the kernel cannot do that, a cache
    /// that `can_start_empty` does so, and any other is read-only.
    Cache {
        store: PathBuf,
        can_start_empty: bool,
    },
    Socket,
    Device,
    /// The job's own `/dev` or `/proc`.
    System,
}

impl Access {
    /// Whether what the host has there can be seen.
    pub fn shows_host(&self) -> bool {
        !matches!(self, Self::Hidden | Self::Private(_) | Self::System)
    }

    pub fn is_writable(&self) -> bool {
        matches!(self, Self::Write | Self::Private(_) | Self::Cache { .. } | Self::Device)
    }
}

/// Every path is absolute, and has a link at most as its last part.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Otherwise Landlock and seccomp stand alone.
    pub uses_namespaces: bool,
    pub workspace: PathBuf,
    /// Parents come before their children, and `/` is always there.
    pub rules: BTreeMap<PathBuf, Access>,
    /// Hidden folders that no permission opens.
    pub sealed: Vec<PathBuf>,
    /// Paths that would be protected if they existed. A job that creates one is reported.
    pub watched: Vec<PathBuf>,
    /// Those of them that are also renamed, so that nothing obeys them before a person has looked.
    pub disarmed: Vec<PathBuf>,
    /// A job that may make them has no Landlock, which would forbid its mounts.
    pub allows_user_namespaces: bool,
    pub ssh_agent: AgentAccess,
    pub gpg_agent: AgentAccess,
}

/// A name for a layout together with the very files that its mounts are made from. A sandbox that was built after
/// one call was given a stamp is right for every later call that is given the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(pub [u8; 16]);

impl Layout {
    /// The rule that decides for `path`, and where that rule is.
    pub fn rule_for(&self, path: &Path) -> (&Path, &Access) {
        let rule = path.ancestors().find_map(|ancestor| self.rules.get_key_value(ancestor));
        rule.map_or((Path::new("/"), &Access::Hidden), |(path, access)| (path, access))
    }

    pub fn access(&self, path: &Path) -> &Access {
        self.rule_for(path).1
    }

    /// What would hold for `path` without a rule of its own.
    pub fn around(&self, path: &Path) -> &Access {
        path.parent().map_or(&Access::Hidden, |parent| self.access(parent))
    }

    pub fn rules_below<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Access)> {
        let after = self.rules.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        after.take_while(move |(below, _)| below.starts_with(path))
    }
}

//! What a scan hands to the later stages of a look.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::copies::Unread;
use crate::gap::Gap;
use crate::node::Node;

/// What a scan leaves for the rest of the look.
#[derive(Default)]
pub(super) struct Walked {
    /// What was at each path that may have changed.
    pub before: BTreeMap<PathBuf, Option<Node>>,
    pub gaps: BTreeMap<PathBuf, Gap>,
    /// In a fork: the paths at which nothing of its base shows, each with whether that may be news.
    pub covers: Vec<(PathBuf, bool)>,
    pub unread: Vec<Unread>,
    /// Paths that have had their last look.
    pub unfollowed: Vec<PathBuf>,
    /// Folders whose watches below have to be renewed.
    pub left_out: BTreeSet<PathBuf>,
}

//! One path's part in a transaction.

use std::path::Path;

use rustix::fs::{Access, AtFlags};
use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::node::Node;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    /// Its path is the host's, and holds no link.
    pub entry: Entry,
    /// The file is rewritten, and not replaced.
    pub(super) in_place: bool,
    /// It is no part of the change, and so undo leaves it.
    #[serde(skip)]
    pub is_unrecorded: bool,
}

impl Step {
    /// `is_pinned` says that running sandboxes have the file as a mount point.
    pub fn new(entry: Entry, is_pinned: bool) -> Self {
        Self {
            in_place: entry.is_same_file() && (is_pinned || would_lose_something(&entry.path)),
            entry,
            is_unrecorded: false,
        }
    }

    pub(super) fn changes_only_mode(&self) -> bool {
        self.entry.is_same_file()
            && self.entry.before.as_ref().map(|node| &node.kind)
                == self.entry.after.as_ref().map(|node| &node.kind)
    }

    /// What is made under another name, and then renamed.
    pub(super) fn drafted(&self) -> Option<&Node> {
        self.entry
            .after
            .as_ref()
            .filter(|after| !after.is_folder() && !self.in_place && !self.changes_only_mode())
    }

    /// From `now` to where this step started.
    pub(super) fn back_from(&self, now: Option<Node>) -> Self {
        let entry = Entry { path: self.entry.path.clone(), before: now, after: self.entry.before.clone() };
        Self { entry, ..*self }
    }
}

/// A new file in its place would lack its hard links, owner or attributes, or could not be made.
fn would_lose_something(path: &Path) -> bool {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let is_shared = |stat: rustix::fs::Stat| {
        stat.st_nlink > 1 || !user.is_root() && (stat.st_uid, stat.st_gid) != (user.as_raw(), group.as_raw())
    };
    let mut names = [0u8; 1024];
    let has_attributes = match rustix::fs::llistxattr(path, &mut names) {
        // A security label comes back by itself.
        Ok(length) => names[..length]
            .split(|&byte| byte == 0)
            .any(|name| !name.is_empty() && !name.starts_with(b"security.")),
        Err(error) => error == rustix::io::Errno::RANGE,
    };
    let is_fenced =
        |folder| rustix::fs::accessat(rustix::fs::CWD, folder, Access::WRITE_OK, AtFlags::EACCESS).is_err();
    rustix::fs::lstat(path).is_ok_and(is_shared) || has_attributes || path.parent().is_some_and(is_fenced)
}

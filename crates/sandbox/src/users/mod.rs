//! Who owns what in an image. Root inside is always the user who runs Stockade.
//!
//! The image's other users need ids on the host that nobody else has. Root takes a range that is set aside for this,
//! and anyone else needs **subordinate ids**. Without those there is only root inside.

pub(crate) mod account;
pub mod chores;
pub(crate) mod id_calls;
pub(crate) mod strays;
pub(crate) mod subordinate;
mod sweep;

use std::fs;
use std::io;

use rustix::process::{Pid, getegid, geteuid};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

pub use strays::Strays;
pub use sweep::GivenBack;

/// Users and groups from 1 to this are real.
pub const LAST_ID: u32 = 65_535;
/// Above the ranges that `useradd` and systemd hand out.
const ROOTS_RANGE: u32 = 0x7000_0000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Users {
    /// The host's ids for user 1 and for group 1.
    others: Option<[u32; 2]>,
}

impl Users {
    pub const ONLY_ROOT: Self = Self { others: None };

    /// The best that this user can have here.
    pub fn available() -> Self {
        Self::real().unwrap_or(Self::ONLY_ROOT)
    }

    /// The error says why there are none, and how to get them.
    pub fn real() -> Result<Self, String> {
        let others = if can_map_roots_range() { [ROOTS_RANGE + 1; 2] } else { subordinate::find()? };
        Ok(Self { others: Some(others) })
    }

    pub fn are_real(self) -> bool {
        self.others.is_some()
    }

    /// For a folder's name. Files that were made under one name have the wrong owners under another.
    pub fn name(self) -> String {
        self.others.map_or("root".into(), |[user, group]| format!("{user}-{group}"))
    }

    /// Gives the new user namespace of `process` its ids. Root is often given a workspace of another user's: that
    /// `workspace_owner` gets the id after the last.
    pub(crate) fn map(self, process: Pid, workspace_owner: Option<[u32; 2]>) -> io::Result<()> {
        let is_privileged = may_set_ids();
        let map = |kind: usize| {
            let own = [geteuid().as_raw(), getegid().as_raw()][kind];
            let others = self.others.map(|first| [1, first[kind], LAST_ID]);
            let is_apart = |id: &u32| *id != own && others.is_none_or(|[_, first, _]| *id < first);
            let owner = workspace_owner.filter(|_| is_privileged).map(|owner| owner[kind]).filter(is_apart);
            [[0, own, 1]].into_iter().chain(others).chain(owner.map(|id| [LAST_ID + 1, id, 1])).collect()
        };
        let maps: [Vec<[u32; 3]>; 2] = [map(0), map(1)];
        if self.are_real() && !is_privileged {
            return subordinate::map(process, &maps);
        }
        let write =
            |file: &str, text: &str| fs::write(format!("/proc/{}/{file}", process.as_raw_pid()), text);
        (!self.are_real()).then(|| write("setgroups", "deny")).transpose()?;
        ["uid_map", "gid_map"].into_iter().zip(maps).try_for_each(|(file, map)| {
            write(
                file,
                &String::from_iter(
                    map.iter().map(|[inside, host, count]| format!("{inside} {host} {count}\n")),
                ),
            )
        })
    }
}

pub(crate) fn may_set_ids() -> bool {
    let needed = CapabilitySet::SETUID | CapabilitySet::SETGID;
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(needed))
}

/// Root in a container may have only the first 65,536 ids.
fn can_map_roots_range() -> bool {
    let has_it = |file| {
        let ranges = fs::read_to_string(file).map(|map| ranges(&map)).unwrap_or_default();
        ranges.iter().any(|&[first, _, count]| first <= ROOTS_RANGE && count > ROOTS_RANGE + LAST_ID - first)
    };
    may_set_ids() && has_it("/proc/self/uid_map") && has_it("/proc/self/gid_map")
}

/// The lines of a `uid_map` or a `gid_map`.
fn ranges(map: &str) -> Vec<[u32; 3]> {
    let numbers: Vec<u32> = map.split_whitespace().flat_map(str::parse).collect();
    numbers.as_chunks().0.into()
}

//! The folders that a fork has its own version of.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_links::{Found, LastLink};

use crate::stack::Stack;

/// Each by the path at which it shows. With none, every path is the host's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlays {
    pub stacks: BTreeMap<PathBuf, Stack>,
    pub placement: Placement,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// Each takes the place of a folder that the host has.
    #[default]
    OnHost,
    /// Their paths are an image's, and the host has nothing to do with them.
    InImage,
}

impl Overlays {
    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    pub fn are_in_image(&self) -> bool {
        self.placement == Placement::InImage
    }

    /// Where a process that has entered the overlays finds `path`.
    pub fn mounted_at(&self, path: &Path) -> PathBuf {
        let held = self.holding(path).filter(|_| self.are_in_image());
        held.map_or_else(|| path.into(), |(stack, within)| crate::below(stack.mount_point(), within))
    }

    /// Those that stand in for a folder of the host's, parents first. The others lie under folders of the session's.
    pub fn replacing(&self) -> impl Iterator<Item = (&PathBuf, &Stack)> {
        self.stacks.iter().filter(|(path, stack)| stack.0.first() != Some(path))
    }

    /// The innermost one that holds `path`, and the rest of the path.
    pub fn holding<'a>(&self, path: &'a Path) -> Option<(&Stack, &'a Path)> {
        self.stacks.iter().rev().find_map(|(top, stack)| Some((stack, path.strip_prefix(top).ok()?)))
    }

    /// The layers of the folder at `path`, which holds no link.
    pub fn folder(&self, path: &Path) -> io::Result<Stack> {
        self.holding(path).map_or_else(|| Ok(Stack(vec![path.into()])), |(stack, rest)| stack.folder(rest))
    }

    /// Where the host has what shows at `path`, whose folders hold no link. A path in no overlay is its own answer.
    pub fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        let Some((stack, within)) = self.holding(path) else {
            // The way to a folder of an image is made of folders, whatever the host has there.
            let is_on_the_way = self.are_in_image() && self.stacks.keys().any(|top| top.starts_with(path));
            return Ok(if is_on_the_way { "/".into() } else { path.into() });
        };
        stack.find(within)?.map(|item| item.path).ok_or_else(|| rustix::io::Errno::NOENT.into())
    }

    /// Like [`stockade_links::resolve`].
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let look = |path: &Path| self.locate(path).map_or(Found::Nothing, |at| stockade_links::on_host(&at));
        stockade_links::follow(path, LastLink::Follow, look).map_or_else(|| path.into(), |found| found.path)
    }

    /// A path that leads, on the host, to what a command would get by opening `path`.
    pub fn reach(&self, path: &Path) -> io::Result<PathBuf> {
        if self.is_empty() { Ok(path.into()) } else { self.locate(&self.resolve(path)) }
    }

    /// Of what `path` leads to.
    pub fn metadata(&self, path: &Path) -> io::Result<std::fs::Metadata> {
        self.reach(path)?.metadata()
    }
}

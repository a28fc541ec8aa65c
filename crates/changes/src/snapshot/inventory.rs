//! All that a snapshot knows of its workspace. The stages of a look read and change it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_blobs::{Blobs, Hash};
use stockade_disk::{self as disk, Overlays, Stack};

use super::base::Base;
use super::cache::{ContentStamp, HashCache};
use super::copy_totals::CopyTotals;
use super::follow::{FolderListing, Follow};
use super::watcher::{FileWatcher, hears_through_overlays};
use crate::compare::open_in;
use crate::gap::Gap;
use crate::git::GitTracked;
use crate::ignores::Ignores;
use crate::node::{Content, Kind, Node};

#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    /// Of those that git does not track. Folders and links count too.
    pub files: usize,
    pub bytes: u64,
    /// A workspace up to this size is looked over whole after any change. That also catches a write
    /// through a hard link that came and went in between, of which inotify says nothing.
    pub small: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { files: 200_000, bytes: 2 << 30, small: 500 }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Seen {
    pub node: Node,
    /// As [`stockade_disk::times`], with the second zero if a later write could leave it as it is.
    pub times: [i64; 2],
    pub watch: Option<i32>,
}

impl Seen {
    pub fn new(node: Node, stat: &rustix::fs::Stat, watch: Option<i32>) -> Self {
        let [modified, changed] = disk::times(stat);
        Self { node, times: [modified, if disk::is_settled(changed) { changed } else { 0 }], watch }
    }
}

#[derive(Debug, Default)]
pub(super) struct SeenFolder {
    pub entries: BTreeMap<Box<OsStr>, Seen>,
    pub ignores: Ignores,
    pub follow: Follow,
    /// What was followed when it was last listed. Any other name that turns up may be an old one.
    pub listed_as: Option<Follow>,
    /// How many names that listing held and did not follow.
    pub passed_over: usize,
    pub has_repository: bool,
}

#[derive(Debug)]
pub(super) struct Crowding {
    /// The folders that are not followed in full.
    pub cut: BTreeMap<PathBuf, Follow>,
    /// The snapshot's size at which the workspace is counted again.
    pub ceiling: usize,
    /// How many names must go before all could fit.
    pub excess: usize,
    /// The names that looking over the whole workspace would list and not follow.
    pub passed_over: usize,
}

impl Crowding {
    pub fn new(limit: usize) -> Self {
        Self { cut: BTreeMap::new(), ceiling: limit, excess: 0, passed_over: 0 }
    }
}

/// The watches below the top of a folder that is left out.
#[derive(Debug)]
pub(super) struct LeftOutTree {
    /// `None` if there could not be one on each folder.
    pub watches: Option<Vec<i32>>,
}

#[derive(Debug)]
pub(super) struct Inventory {
    /// The workspace, or a fork's upper layer.
    pub root: PathBuf,
    pub base: Option<Base>,
    /// All of a fork's layers.
    layers: Option<Stack>,
    /// The root's inode, and its watch.
    pub top: Option<(u64, Option<i32>)>,
    pub blobs: Blobs,
    pub bounds: Bounds,
    pub folders: BTreeMap<PathBuf, SeenFolder>,
    /// The folders that are left out, and watched only to be able to say that they were touched.
    pub trees: BTreeMap<PathBuf, LeftOutTree>,
    pub hidden: BTreeSet<PathBuf>,
    pub tracked: GitTracked,
    pub crowding: Crowding,
    pub copies: CopyTotals,
    pub watcher: FileWatcher,
    pub cache: HashCache,
    pub files: usize,
    pub is_behind: bool,
    /// The disk space of the contents that it has let go of.
    pub released: u64,
    /// Whether its cache is out of date.
    pub is_unsaved: bool,
}

impl Inventory {
    pub fn new(workspace: PathBuf, fork: Overlays, blobs: Blobs, cache: &Path, bounds: Bounds) -> Self {
        let layers = fork.stacks.get(&workspace).cloned();
        let root = layers.as_ref().and_then(|stack| stack.0.first()).unwrap_or(&workspace).clone();
        let mut watcher = FileWatcher::new(&root);
        if layers.is_some() && !hears_through_overlays() {
            watcher.give_up();
        }
        // Without it every file is read again, which only costs time.
        let cache = if blobs.root().exists() {
            HashCache::load(cache).unwrap_or_default()
        } else {
            HashCache::default()
        };
        Self {
            top: None,
            blobs,
            bounds,
            folders: BTreeMap::new(),
            trees: BTreeMap::new(),
            hidden: BTreeSet::new(),
            tracked: GitTracked::new(workspace, fork),
            crowding: Crowding::new(bounds.files),
            copies: CopyTotals::default(),
            watcher,
            cache,
            files: 0,
            is_behind: false,
            released: 0,
            is_unsaved: false,
            root,
            base: layers.as_ref().map(|stack| Base::new(stack.lower())),
            layers,
        }
    }

    pub fn is_taken(&self) -> bool {
        !self.folders.is_empty()
    }

    pub fn seen(&self, path: &Path) -> Option<&Seen> {
        self.folders.get(path.parent()?)?.entries.get(path.file_name()?)
    }

    /// The one way in which an entry changes, so that the totals stay right. Returns what was there.
    pub fn set(&mut self, path: &Path, new: Option<Seen>) -> Option<Seen> {
        let (entries, name) = (&mut self.folders.get_mut(path.parent()?)?.entries, path.file_name()?);
        let old = match new.clone() {
            Some(new) => entries.insert(name.into(), new),
            None => entries.remove(name),
        };
        let [old_watch, new_watch] = [&old, &new].map(|seen| seen.as_ref().and_then(|seen| seen.watch));
        self.watcher.unwatch(old_watch.filter(|_| old_watch != new_watch), path);
        self.files = self.files + usize::from(new.is_some()) - usize::from(old.is_some());
        let [old_node, new_node] = [&old, &new].map(|seen| seen.as_ref().map(|seen| &seen.node));
        self.copies.count(old_node, new_node);
        if let Some((_, size)) =
            old_node.and_then(Node::blob).filter(|&blob| Some(blob) != new_node.and_then(Node::blob))
        {
            self.released += size.next_multiple_of(4096);
            self.is_unsaved = true;
        }
        old
    }

    /// Drops a path and all below it, which is no change to them.
    pub fn forget(&mut self, path: &Path) {
        let below = self.folders.get(path).into_iter().flat_map(|folder| folder.entries.keys());
        below.map(|name| path.join(&**name)).collect::<Vec<_>>().iter().for_each(|path| self.forget(path));
        self.remove_folder(path);
        self.set(path, None);
    }

    /// For one that has no entries left.
    pub fn remove_folder(&mut self, path: &Path) -> Option<SeenFolder> {
        let folder = self.folders.remove(path)?;
        self.crowding.passed_over -= folder.passed_over;
        self.tracked.forget(path);
        self.unwatch_tree(path);
        Some(folder)
    }

    /// Each entry that is picked, with its path.
    pub fn find(&self, picks: impl Fn(&Seen) -> bool + Copy) -> impl Iterator<Item = (PathBuf, &Seen)> {
        self.folders.iter().flat_map(move |(path, folder)| {
            folder
                .entries
                .iter()
                .filter(move |(_, seen)| picks(seen))
                .map(|(name, seen)| (path.join(&**name), seen))
        })
    }

    pub fn kept(&self) -> impl Iterator<Item = (ContentStamp, Hash)> {
        self.folders.values().flat_map(|folder| folder.entries.values()).filter_map(|seen| {
            seen.node
                .blob()
                .map(|(hash, size)| (ContentStamp { inode: seen.node.inode, size, times: seen.times }, hash))
        })
    }

    pub fn drop_content(&mut self, path: &Path, why: Gap) {
        let Some(mut seen) = self.seen(path).cloned() else { return };
        if let Kind::File { content, .. } = &mut seen.node.kind {
            *content = Content::NotKept { why, modified_ns: seen.times[0] };
            seen.times[1] = 0;
        }
        self.set(path, Some(seen));
    }

    /// The rules that apply in a folder, and whether its own ignore all of it, themselves included.
    pub fn rules_in(&self, path: &Path, listing: &FolderListing, above: &Ignores) -> (Ignores, bool) {
        let layers = self.layers_of(path);
        let open = |file: &str| {
            let own = || Some(disk::open_file(&listing.folder, file.as_ref(), OFlags::RDONLY).ok()?.0);
            let opened = layers.as_ref().map_or_else(own, |layers| open_in(layers, file));
            opened.filter(|_| !self.hidden.contains(&path.join(file)))
        };
        let has =
            |name: &str| layers.as_ref().map_or_else(|| listing.has(name), |layers| shows(layers, name));
        let on_disk = self.root.join(path);
        let earlier = self.folders.get(path).map(|known| known.ignores.clone()).unwrap_or_default();
        let rules = above.within(&on_disk, has, open, &earlier);
        let ignores_itself = path != Path::new("") && rules.are_disowning(&on_disk, has, open);
        (rules, ignores_itself)
    }

    /// Whether the folder at `path` has this name, in any of a fork's layers.
    pub fn has(&self, path: &Path, name: &str) -> bool {
        shows(&self.layers_of(path).unwrap_or_else(|| Stack(vec![self.root.join(path)])), name)
    }

    pub fn follow_ignored(&self, path: &Path) -> Follow {
        Follow::OnlyTracked(Gap::of_ignored(path, |name| self.has(path, name)))
    }

    fn layers_of(&self, folder: &Path) -> Option<Stack> {
        self.layers.as_ref().map(|layers| layers.folder(folder).unwrap_or_default())
    }

    /// Where what is left out of this folder is reported: at the top of the folders that are left out with it.
    pub fn gap_of<'a>(&self, folder: &'a Path) -> Option<(&'a Path, Gap)> {
        let gap = self.folders.get(folder)?.follow.gap()?;
        let passes_on =
            |above: &&Path| self.folders.get(*above).is_some_and(|known| known.follow.is_inherited());
        Some((folder.ancestors().skip(1).take_while(passes_on).last().unwrap_or(folder), gap))
    }

    /// The folders in which a change would not even be noticed.
    pub fn blind_spots(&self) -> impl Iterator<Item = (PathBuf, Gap)> {
        let is_blind = |tree: &LeftOutTree| tree.watches.is_none() || self.watcher.descriptor().is_none();
        let blind = self.trees.iter().filter(move |(_, tree)| is_blind(tree));
        blind.filter_map(|(top, _)| Some((top.clone(), self.gap_of(top)?.1)))
    }

    pub fn unwatch_tree(&mut self, top: &Path) {
        for watch in self.trees.remove(top).and_then(|tree| tree.watches).unwrap_or_default() {
            self.watcher.unwatch(Some(watch), top);
        }
    }
}

fn shows(folder: &Stack, name: &str) -> bool {
    folder.item(name).is_ok_and(|item| item.is_some())
}

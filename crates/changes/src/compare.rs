//! The paths at which two stacks of layers differ. What they share is not looked at, so it costs what has changed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags};
use stockade_disk::{self as disk, Item, Overlays, Stack};

use crate::gap::Gap;
use crate::git::GitTracked;
use crate::ignores::Ignores;
use crate::snapshot::MAX_DEPTH;

/// Paths start at the workspace.
#[derive(Debug, Default)]
pub struct Differences {
    /// With what each was and what it is. The two may yet hold the same.
    pub items: BTreeMap<PathBuf, [Option<Item>; 2]>,
    /// Places that differ and are not looked into.
    pub gaps: BTreeMap<PathBuf, Gap>,
}

/// In an ignored folder it looks only at the files that git tracks in one of the `versions` of the workspace. After
/// `git rm`, only an earlier one knows of them.
pub fn compare(workspace: &Path, versions: &[&Overlays], [before, after]: [&Stack; 2]) -> Differences {
    let mut tracked: Vec<_> =
        versions.iter().map(|&files| GitTracked::new(workspace.into(), files.clone())).collect();
    let mut comparison = Comparison::new(workspace, &mut tracked, &|_| false);
    comparison.discover(Path::new(""));
    comparison.folder(Path::new(""), [before, after], &Ignores::default(), None);
    comparison.found
}

pub(crate) struct Comparison<'a> {
    /// The start of the paths by which ignore rules go.
    root: &'a Path,
    tracked: &'a mut [GitTracked],
    skips: &'a dyn Fn(&Path) -> bool,
    pub found: Differences,
}

/// The top of an ignored folder, and why it is one.
type LeftOut<'a> = Option<(&'a Path, Gap)>;

impl<'a> Comparison<'a> {
    pub fn new(root: &'a Path, tracked: &'a mut [GitTracked], skips: &'a dyn Fn(&Path) -> bool) -> Self {
        Self { root, tracked, skips, found: Differences::default() }
    }

    fn discover(&mut self, top: &Path) {
        self.tracked.iter_mut().for_each(|tracked| tracked.discover(top, true));
    }

    fn is_tracked(&self, path: &Path) -> bool {
        self.tracked.iter().any(|tracked| tracked.has(path) || tracked.had(path))
    }

    /// `above` are the rules of the folder that holds `path`.
    pub fn item(&mut self, path: &Path, items: [Option<Item>; 2], above: &Ignores, left_out: LeftOut<'_>) {
        if (self.skips)(path) || matches!(&items, [None, None]) || is_same(&items) {
            return;
        }
        if path.ends_with(".git") {
            self.found.gaps.insert(path.into(), Gap::Repository);
            return;
        }
        if let Some((top, gap)) = left_out.filter(|_| !self.is_tracked(path)) {
            self.found.gaps.insert(top.into(), gap);
            return;
        }
        let folders =
            items.each_ref().map(|item| item.as_ref().map(|item| item.folder.clone()).unwrap_or_default());
        let is_left_out = folders.iter().any(|folder| !folder.0.is_empty())
            && self.folder(path, folders.each_ref(), above, left_out);
        // Such a folder is neither made nor removed, but for the tracked files in it.
        let is_only_folder = items.iter().flatten().all(|item| !item.folder.0.is_empty());
        let has_inner = self
            .found
            .items
            .range(path.to_owned()..)
            .next()
            .is_some_and(|(inner, _)| inner.starts_with(path));
        if !is_left_out || !is_only_folder || has_inner {
            self.found.items.insert(path.into(), items);
        }
    }

    /// Returns whether it is ignored.
    fn folder(
        &mut self,
        path: &Path,
        [before, after]: [&Stack; 2],
        above: &Ignores,
        left_out: LeftOut<'_>,
    ) -> bool {
        if path.components().count() > MAX_DEPTH {
            self.found.gaps.insert(path.into(), Gap::TooDeep);
            return false;
        }
        let (shown, key) =
            (if after.0.is_empty() { before } else { after }, disk::below(self.root.into(), path));
        let has = |name: &str| shown.item(name).is_ok_and(|item| item.is_some());
        let rules = above.within(&key, has, |name| open_in(shown, name), &Ignores::default());
        let is_ignored = path != Path::new("")
            && (above.cover(&key, true) || rules.are_disowning(&key, has, |name| open_in(shown, name)));
        let left_out = left_out.or(is_ignored.then(|| (path, Gap::of_ignored(path, has))));
        if has(".git") && !after.0.is_empty() {
            self.discover(path);
        }

        let unshared = |[one, other]: [&Stack; 2]| {
            one.0.iter().filter(|layer| !other.0.contains(layer)).cloned().collect::<Vec<_>>()
        };
        let differing = Stack([unshared([before, after]), unshared([after, before])].concat());
        let listed = differing.names().and_then(|names| {
            let items = |name: PathBuf| Ok(([before.item(&name)?, after.item(&name)?], name));
            names.into_keys().map(items).collect::<io::Result<Vec<_>>>()
        });
        match listed {
            Ok(all) => {
                all.into_iter().for_each(|(items, name)| self.item(&path.join(name), items, &rules, left_out))
            }
            Err(_) => {
                let (place, gap) = left_out.unwrap_or((path, Gap::Unreadable));
                self.found.gaps.insert(place.into(), gap);
            }
        }
        left_out.is_some()
    }
}

fn is_same(items: &[Option<Item>; 2]) -> bool {
    let [Some(one), Some(other)] = items else { return false };
    (one.stat.st_dev, one.stat.st_ino) == (other.stat.st_dev, other.stat.st_ino) && one.folder == other.folder
}

pub(crate) fn open_in(folder: &Stack, name: &str) -> Option<std::fs::File> {
    disk::open_file(CWD, &folder.find(name.as_ref()).ok()??.path, OFlags::RDONLY).ok().map(|(file, _)| file)
}

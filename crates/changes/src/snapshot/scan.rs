//! Compares the disk with a snapshot, and brings the snapshot up to date. It reads no file's content.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, OFlags, Stat};
use rustix::io::Errno;
use stockade_disk as disk;

use super::base::covers;
use super::cache::ContentStamp;
use super::census::take_census;
use super::copies::Unread;
use super::events::{may_have_room, sort_events};
use super::follow::{FolderListing, Follow, MAX_DEPTH};
use super::inventory::{Inventory, Seen, SeenFolder};
use super::progress::ScanProgress;
use super::walked::Walked;
use super::watcher::{Dirty, WatchRole};
use crate::MAX_FILE_BYTES;
use crate::gap::Gap;
use crate::node::{Content, Kind, Node};

pub(super) struct Scan<'a, 'p> {
    inventory: &'a mut Inventory,
    dirty: &'a Dirty,
    /// Paths that have become hidden or visible, which is no change.
    toggled: &'a BTreeSet<PathBuf>,
    progress: &'a mut ScanProgress<'p>,
    walked: Walked,
    /// What is found now was there before.
    is_quiet: bool,
    /// The walk is broken off, to be repeated after a census.
    is_over_limit: bool,
    /// Inodes that turned out to have several names.
    newly_linked: BTreeSet<u64>,
}

impl<'a, 'p> Scan<'a, 'p> {
    pub fn new(
        inventory: &'a mut Inventory,
        dirty: &'a Dirty,
        toggled: &'a BTreeSet<PathBuf>,
        progress: &'a mut ScanProgress<'p>,
    ) -> Self {
        let ((walked, newly_linked), is_quiet) = (Default::default(), !inventory.is_taken());
        Self { inventory, dirty, toggled, progress, walked, is_quiet, is_over_limit: false, newly_linked }
    }

    pub fn run(mut self) -> Walked {
        let starts = sort_events(self.inventory, self.dirty, self.toggled, &mut self.walked);
        let may_have_room = may_have_room(self.inventory, self.dirty, &self.walked.gaps);
        let Inventory { crowding, bounds, files, .. } = &*self.inventory;
        let is_small = !starts.is_empty() && files + crowding.passed_over <= bounds.small;

        let inode = rustix::fs::lstat(&self.inventory.root).ok().map(|stat| stat.st_ino);
        let is_replaced = inode != self.inventory.top.map(|(known, _)| known);
        let is_behind = std::mem::take(&mut self.inventory.is_behind);
        if may_have_room {
            self.is_over_limit = true;
        } else if self.dirty.everything
            || is_behind
            || is_replaced
            || is_small
            || starts.contains(Path::new(""))
        {
            self.visit_root();
        } else {
            self.visit_each(&starts);
            self.visit_other_names();
        }
        if std::mem::take(&mut self.is_over_limit) {
            self.visit_root_after_census();
        }
        self.walked
    }

    fn visit_root_after_census(&mut self) {
        let room = take_census(self.inventory, self.progress);
        self.inventory.crowding.ceiling = usize::MAX;
        self.visit_root();
        // What this very look has found, and then has no room for, is not worth reading.
        let Walked { before, unfollowed, .. } = &mut self.walked;
        for path in unfollowed.iter().filter(|path| before.get(*path).is_none_or(Option::is_none)) {
            if !before
                .range(path.clone()..)
                .take_while(|(below, _)| below.starts_with(path))
                .any(|(_, node)| node.is_some())
            {
                self.inventory.forget(path);
            }
        }
        self.inventory.crowding.ceiling = self.inventory.files + room;
    }

    fn visit_root(&mut self) {
        let top = Path::new("");
        let root = match disk::open(&self.inventory.root, OFlags::PATH | OFlags::DIRECTORY) {
            Ok(root) => root,
            Err(error) if disk::is_shortage(error) => return self.put_off(top),
            Err(_) => {
                self.inventory.top = None;
                return self.forget_entries(top, |_| true);
            }
        };
        if disk::is_shared_with_other_machines(&root) {
            self.inventory.watcher.give_up();
        }
        let earlier = self.inventory.top.and_then(|(_, watch)| watch);
        let watch = self.inventory.watcher.watch(&root, ".".as_ref(), top, WatchRole::Folder, earlier);
        self.inventory.top = rustix::fs::fstat(&root).ok().map(|stat| (stat.st_ino, watch));
        self.visit_entries(root.as_fd(), ".".as_ref(), top, false);
    }

    /// `paths` are in order, so a folder comes before what it holds.
    fn visit_each(&mut self, paths: &BTreeSet<PathBuf>) {
        let mut covered: Option<&Path> = None;
        for path in paths {
            let is_covered = covered.is_some_and(|folder| path.starts_with(folder));
            let Some(parent) =
                path.parent().filter(|parent| !is_covered && self.inventory.folders.contains_key(*parent))
            else {
                continue;
            };
            covered = Some(path);
            match disk::open(&self.inventory.root.join(parent), OFlags::PATH | OFlags::DIRECTORY) {
                Ok(folder) => self.visit(folder.as_fd(), path),
                Err(error) if disk::is_shortage(error) => self.put_off(path),
                // The folder has gone since, and an event for that is on its way.
                Err(_) => {}
            }
        }
    }

    fn visit_other_names(&mut self) {
        if !self.newly_linked.is_empty() {
            let others = self
                .inventory
                .find(|seen| seen.watch.is_none() && self.newly_linked.contains(&seen.node.inode));
            self.visit_each(&others.map(|(path, _)| path).collect());
        }
    }

    fn visit(&mut self, folder: BorrowedFd<'_>, path: &Path) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name().map(Path::new)) else { return };
        self.progress.add(1, 0);
        let stat = match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            _ if self.inventory.hidden.contains(path) => None,
            // A repository's own files are neither copied nor watched.
            _ if name == ".git" => return,
            Ok(stat) => Some(stat),
            Err(Errno::NOENT) => None,
            Err(_) => return self.note(parent, Gap::Unreadable),
        };
        let Inventory { folders, tracked, files, crowding, .. } = &*self.inventory;
        let Some(around) = folders.get(parent) else { return };
        let (old, is_folder) = (
            around.entries.get(name.as_os_str()).cloned(),
            stat.is_some_and(|stat| disk::kind(&stat).is_dir()),
        );
        // In a fork, a file that `git rm` has just removed was never in the snapshot.
        let is_tracked = || tracked.has(path) || self.inventory.base.is_some() && tracked.had(path);
        match (around.follow.takes(is_folder, is_tracked), &old) {
            (false, None) => return,
            (false, Some(_)) => self.walked.unfollowed.push(path.into()),
            (true, None) => self.is_over_limit |= stat.is_some() && *files >= crowding.ceiling,
            (true, Some(_)) => {}
        }
        if self.is_over_limit {
            return;
        }
        let was_followed =
            around.listed_as.is_some_and(|follow| follow.takes(is_folder, || tracked.had(path)));

        let was_quiet = self.is_quiet;
        self.is_quiet |= self.toggled.contains(path) || old.is_none() && !was_followed;
        if self.inventory.base.is_some()
            && stat.is_some_and(|stat| covers(&self.inventory.root.join(path), &stat))
        {
            self.walked.covers.push((path.into(), !self.is_quiet));
        }
        match stat.filter(|stat| !disk::stack::is_whiteout(stat)) {
            Some(stat) if is_folder => self.visit_folder(folder, name, path, &stat, old),
            stat => {
                let new = stat.and_then(|stat| self.visit_file(folder, name, path, &stat, old.as_ref()));
                self.replace_with_other(path, new);
            }
        }
        self.is_quiet = was_quiet;
    }

    fn visit_folder(
        &mut self,
        parent: BorrowedFd<'_>,
        name: &Path,
        path: &Path,
        stat: &Stat,
        old: Option<Seen>,
    ) {
        // Before it is listed, so that nothing falls in between.
        let watch = self.inventory.watcher.watch(
            parent,
            name,
            path,
            WatchRole::Folder,
            old.as_ref().and_then(|old| old.watch),
        );
        self.replace(path, Some(Seen { node: Node::new(Kind::Folder, stat), times: [0; 2], watch }));
        self.visit_entries(parent, name, path, old.as_ref().is_some_and(|old| old.node.inode != stat.st_ino));
        if self.is_wholly_left_out(path) && old.is_none_or(|old| old.node.is_folder()) {
            self.walked.before.remove(path);
        }
    }

    /// Undo neither makes nor removes such a folder, unless something else has taken its place.
    fn is_wholly_left_out(&self, path: &Path) -> bool {
        self.inventory
            .folders
            .get(path)
            .is_some_and(|folder| folder.follow.is_inherited() && folder.entries.is_empty())
    }

    fn visit_entries(&mut self, parent: BorrowedFd<'_>, name: &Path, path: &Path, is_replaced: bool) {
        let around = path.parent().and_then(|above| self.inventory.folders.get(above));
        let (inherited, above) =
            around.map(|around| (around.follow, around.ignores.clone())).unwrap_or_default();
        let follow = match inherited {
            _ if path.components().count() > MAX_DEPTH => Follow::OnlyTracked(Gap::TooDeep),
            Follow::OnlyTracked(_) => inherited,
            _ if around.is_some() && above.cover(&self.inventory.root.join(path), true) => {
                self.inventory.follow_ignored(path)
            }
            _ => self.inventory.crowding.cut.get(path).copied().unwrap_or_default(),
        };
        let earlier = self.inventory.folders.get(path).map(|known| known.follow);
        // All that a new folder holds is new.
        let listed_as = (!self.is_quiet).then_some(Follow::All);
        let known = self
            .inventory
            .folders
            .entry(path.into())
            .or_insert_with(|| SeenFolder { listed_as, ..SeenFolder::default() });

        let has_any = || !known.entries.is_empty() || self.inventory.tracked.has(path);
        if follow.is_inherited() && !has_any() || follow.gap() == Some(Gap::TooDeep) {
            self.set_follow(path, earlier, follow, is_replaced, follow.gap() == Some(Gap::Cache));
            return self.finish_listing(path, 0);
        }
        let listing = match FolderListing::open(parent, name) {
            Ok(listing) => listing,
            Err(error) if Errno::from_io_error(&error).is_some_and(disk::is_shortage) => {
                return self.put_off(path);
            }
            Err(_) => {
                known.listed_as.take_if(|_| earlier.is_none());
                return self.note(path, Gap::Unreadable);
            }
        };
        let (ignores, ignores_itself) = self.inventory.rules_in(path, &listing, &above);
        let follow = if ignores_itself && !follow.is_inherited() {
            self.inventory.follow_ignored(path)
        } else {
            follow
        };
        let has_repository = if self.inventory.base.is_some() {
            self.inventory.has(path, ".git")
        } else {
            listing.has(".git")
        };
        self.inventory.tracked.discover(path, has_repository);
        if let Some(known) = self.inventory.folders.get_mut(path) {
            (known.ignores, known.has_repository) = (ignores, has_repository);
        }
        self.set_follow(path, earlier, follow, is_replaced, ignores_itself);

        self.forget_entries(path, |name| !listing.has(name));
        let mut passed_over = 0;
        for (name, kind) in &listing.names {
            let below = path.join(name);
            if follow.takes(kind.is_dir(), || self.inventory.tracked.has(&below))
                || self.inventory.seen(&below).is_some()
            {
                self.visit(listing.folder.as_fd(), &below);
            } else {
                passed_over += 1;
            }
            if self.is_over_limit {
                return;
            }
        }
        self.finish_listing(path, passed_over);
    }

    /// A folder that `is_disposable` says so itself, and making one is no change.
    fn set_follow(
        &mut self,
        path: &Path,
        earlier: Option<Follow>,
        follow: Follow,
        is_replaced: bool,
        is_disposable: bool,
    ) {
        self.inventory.folders.entry(path.into()).or_default().follow = follow;
        let Some(gap) = follow.gap().or(earlier.and_then(Follow::gap)) else { return };
        if earlier != Some(follow) || is_replaced {
            let top = self.inventory.gap_of(path).map_or(path, |(top, _)| top).to_owned();
            if earlier.is_some() || !is_disposable && top == path {
                self.note(&top, gap);
            }
            self.walked.left_out.extend([top, path.into()]);
        }
    }

    fn finish_listing(&mut self, path: &Path, passed_over: usize) {
        let Inventory { folders, crowding, .. } = &mut *self.inventory;
        let Some(known) = folders.get_mut(path) else { return };
        known.listed_as = Some(known.follow);
        crowding.passed_over =
            crowding.passed_over + passed_over - std::mem::replace(&mut known.passed_over, passed_over);
    }

    /// For anything but a folder.
    fn visit_file(
        &mut self,
        folder: BorrowedFd<'_>,
        name: &Path,
        path: &Path,
        stat: &Stat,
        old: Option<&Seen>,
    ) -> Option<Seen> {
        let earlier = old.and_then(|old| old.watch);
        let watch = if stat.st_nlink > 1 {
            self.newly_linked.extend(earlier.is_none().then_some(stat.st_ino));
            self.inventory.watcher.watch(folder, name, path, WatchRole::LinkedFile, earlier)
        } else {
            None
        };
        let kind = match disk::kind(stat).is_file() {
            true => self.content(path, stat, old),
            false => Kind::of_other(folder, name, stat).unwrap_or_else(|error| {
                // A link that has gone since is as good as one that was not found.
                self.inventory.is_behind |= Errno::from_io_error(&error).is_some_and(disk::is_shortage);
                old.map(|old| old.node.kind.clone()).filter(|_| self.inventory.is_behind)
            })?,
        };
        Some(Seen::new(Node::new(kind, stat), stat, watch))
    }

    fn content(&mut self, path: &Path, stat: &Stat, old: Option<&Seen>) -> Kind {
        let stamp = ContentStamp { inode: stat.st_ino, size: stat.st_size as u64, times: disk::times(stat) };
        let alike = old.filter(|old| {
            let is_as_long = matches!(old.node.kind, Kind::File { size, .. } if size == stamp.size);
            is_as_long && old.node.inode == stamp.inode && old.times[0] == stamp.times[0]
        });
        let is_settled = |old: &&Seen| {
            old.node.gap().is_some_and(|gap| gap != Gap::Unreadable)
                || old.times == stamp.times && !self.dirty.paths.contains_key(path)
        };
        if let Some(old) = alike.filter(is_settled) {
            return old.node.kind.clone();
        }
        if stamp.size > MAX_FILE_BYTES {
            return Kind::not_kept(Gap::LargeFile, stat);
        }
        if let Some(hash) = self.inventory.cache.find(stamp, &self.inventory.blobs) {
            return Kind::File { size: stamp.size, content: Content::Kept(hash) };
        }
        self.walked
            .unread
            .push(Unread { path: path.into(), presumed: alike.map(|old| old.node.kind.clone().into()) });
        Kind::not_kept(Gap::TooManyBytes, stat)
    }

    /// For a path that is no folder now, whatever it was.
    fn replace_with_other(&mut self, path: &Path, new: Option<Seen>) {
        let was_left_out = self.is_wholly_left_out(path);
        if self.inventory.folders.contains_key(path) {
            // To lose a whole cache is no small thing.
            let lost = self
                .inventory
                .gap_of(path)
                .map(|(top, gap)| (top, if gap == Gap::Cache { Gap::IgnoredFolder } else { gap }));
            lost.inspect(|&(top, gap)| self.note(top, gap));
            self.forget_entries(path, |_| true);
            if self.inventory.remove_folder(path).is_some_and(|folder| folder.has_repository) {
                self.note(&path.join(".git"), Gap::Repository);
            }
        }
        if was_left_out && new.is_none() {
            drop(self.inventory.set(path, None))
        } else {
            self.replace(path, new)
        }
    }

    fn forget_entries(&mut self, path: &Path, is_gone: impl Fn(&OsStr) -> bool) {
        let names = self.inventory.folders.get(path).into_iter().flat_map(|folder| folder.entries.keys());
        for path in names.filter(|name| is_gone(name)).map(|name| path.join(&**name)).collect::<Vec<_>>() {
            let was_quiet = self.is_quiet;
            self.is_quiet |= self.inventory.hidden.contains(&path);
            self.replace_with_other(&path, None);
            self.is_quiet = was_quiet;
        }
    }

    fn replace(&mut self, path: &Path, new: Option<Seen>) {
        let after = new.as_ref().map(|seen| seen.node.clone());
        let before = self.inventory.set(path, new).map(|seen| seen.node);
        if before != after && !self.is_quiet {
            self.walked.before.entry(path.into()).or_insert(before);
        }
    }

    /// For what cannot be looked at just now. No event will tell of it again.
    fn put_off(&mut self, path: &Path) {
        self.inventory.is_behind = true;
        self.walked.gaps.insert(path.into(), Gap::Unreadable);
    }

    fn note(&mut self, path: &Path, gap: Gap) {
        if !self.is_quiet {
            self.walked.gaps.insert(path.into(), gap);
        }
    }
}

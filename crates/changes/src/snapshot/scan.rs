//! Compares the disk with a snapshot, and brings the snapshot up to date.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, FsWord, OFlags, Stat};
use rustix::io::Errno;

use super::cache::Stamp;
use super::watcher::{Dirty, Role};
use super::{Findings, Scanned, Seen, Snapshot};
use crate::node::read_content;
use crate::{Content, Entry, Gap, Ignores, Kind, MAX_FILE_BYTES, Node, disk};

const MAX_DEPTH: usize = 100;
/// Other machines can write these, and inotify would not hear of it: NFS, 9P, FUSE, SMB, Ceph and Lustre.
const SHARED_FILE_SYSTEMS: [u32; 7] =
    [0x6969, 0x0102_1997, 0x6573_5546, 0xff53_4d42, 0xfe53_4d42, 0x00c3_6400, 0x0bd0_0bd0];
/// Copies leave this much of the state disk to jobs, or a tenth of it if that is less.
const SPARED_BYTES: u64 = 1 << 30;

pub(super) struct Scan<'a> {
    snapshot: &'a mut Snapshot,
    dirty: &'a Dirty,
    /// Paths that have become hidden or visible, which is no change.
    toggled: &'a BTreeSet<PathBuf>,
    progress: &'a mut dyn FnMut(Scanned),
    scanned: Scanned,
    findings: Findings,
    /// What is found now was there before.
    is_quiet: bool,
    /// Inodes that turned out to have several names.
    newly_linked: BTreeSet<u64>,
    /// What the state disk can still take, once that has been asked.
    room: Option<u64>,
}

impl<'a> Scan<'a> {
    pub fn new(
        snapshot: &'a mut Snapshot,
        dirty: &'a Dirty,
        toggled: &'a BTreeSet<PathBuf>,
        progress: &'a mut dyn FnMut(Scanned),
    ) -> Self {
        let (scanned, findings, newly_linked) = Default::default();
        Self {
            snapshot,
            dirty,
            toggled,
            progress,
            scanned,
            findings,
            is_quiet: false,
            newly_linked,
            room: None,
        }
    }

    pub fn run(mut self) -> Findings {
        let Dirty { paths, ignored, everything } = self.dirty;
        self.findings.gaps.extend(ignored.iter().map(|path| (path.clone(), Gap::IgnoredFolder)));
        let unseen =
            paths.iter().filter(|path| self.snapshot.hidden.contains(*path) && !self.toggled.contains(*path));
        self.findings.gaps.extend(unseen.map(|path| (path.clone(), Gap::Hidden)));
        let starts = paths
            .iter()
            .chain(self.toggled)
            .filter_map(|path| if Ignores::are_in(path) { path.parent() } else { Some(path) });
        let starts: BTreeSet<&Path> = starts.collect();

        let inode = rustix::fs::lstat(&self.snapshot.root).ok().map(|stat| stat.st_ino);
        let is_replaced = inode != self.snapshot.top.map(|(known, _)| known);
        let is_small = !starts.is_empty() && self.snapshot.files <= self.snapshot.bounds.small;
        let is_behind = std::mem::take(&mut self.snapshot.is_behind);
        if *everything || is_behind || is_replaced || is_small || starts.contains(Path::new("")) {
            self.visit_root();
        } else {
            self.visit_each(starts);
            self.visit_other_names();
        }
        self.findings.entries.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        self.findings
    }

    fn visit_root(&mut self) {
        let top = Path::new("");
        let root = match disk::open(&self.snapshot.root, OFlags::PATH | OFlags::DIRECTORY) {
            Ok(root) => root,
            Err(error) if disk::is_shortage(error) => return self.put_off(top),
            Err(_) => {
                self.snapshot.top = None;
                return self.forget_entries(top, |_| true);
            }
        };
        let is_shared = |kind: FsWord| SHARED_FILE_SYSTEMS.contains(&(kind as u32));
        if rustix::fs::fstatfs(&root).is_ok_and(|system| is_shared(system.f_type)) {
            self.snapshot.watcher.give_up();
        }
        let earlier = self.snapshot.top.and_then(|(_, watch)| watch);
        let watch = self.snapshot.watcher.watch(&root, ".".as_ref(), top, Role::Folder, earlier);
        self.snapshot.top = rustix::fs::fstat(&root).ok().map(|stat| (stat.st_ino, watch));
        self.is_quiet = !self.snapshot.is_taken();
        self.visit_entries(root.as_fd(), ".".as_ref(), top);
    }

    /// `paths` are in order, so a folder comes before what it holds.
    fn visit_each(&mut self, paths: BTreeSet<&Path>) {
        let mut covered: Option<&Path> = None;
        for path in paths {
            let is_covered = covered.is_some_and(|folder| path.starts_with(folder));
            let Some(parent) =
                path.parent().filter(|parent| !is_covered && self.snapshot.folders.contains_key(*parent))
            else {
                continue;
            };
            covered = Some(path);
            match disk::open(&self.snapshot.root.join(parent), OFlags::PATH | OFlags::DIRECTORY) {
                Ok(folder) => self.visit(folder.as_fd(), path),
                Err(error) if disk::is_shortage(error) => self.put_off(path),
                // The folder has gone since, and an event for that is on its way.
                Err(_) => {}
            }
        }
    }

    fn visit_other_names(&mut self) {
        if self.newly_linked.is_empty() {
            return;
        }
        let mut others = Vec::new();
        for (path, folder) in &self.snapshot.folders {
            let unwatched = folder.entries.iter().filter(|(_, seen)| seen.watch.is_none());
            others.extend(
                unwatched
                    .filter(|(_, seen)| self.newly_linked.contains(&seen.node.inode))
                    .map(|(name, _)| path.join(&**name)),
            );
        }
        self.visit_each(others.iter().map(PathBuf::as_path).collect());
    }

    fn visit(&mut self, folder: BorrowedFd<'_>, path: &Path) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name().map(Path::new)) else { return };
        self.scanned.files += 1;
        (self.progress)(self.scanned);
        let stat = match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            _ if self.snapshot.hidden.contains(path) => None,
            // A repository's own files are neither copied nor watched.
            _ if name == ".git" => return,
            Ok(stat) => Some(stat),
            Err(Errno::NOENT) => None,
            Err(_) => return self.note(parent, Gap::Unreadable),
        };
        let old =
            self.snapshot.folders.get(parent).and_then(|known| known.entries.get(name.as_os_str())).cloned();
        let is_full =
            self.snapshot.files >= self.snapshot.bounds.files || self.snapshot.partial.contains(parent);
        if old.is_none() && is_full {
            self.snapshot.partial.extend(stat.map(|_| parent.into()));
            return;
        }

        let was_quiet = self.is_quiet;
        self.is_quiet |= self.toggled.contains(path);
        match stat {
            Some(stat) if disk::kind(&stat) == FileType::Directory => {
                self.visit_folder(folder, name, path, &stat, old)
            }
            _ => {
                let new = stat.and_then(|stat| self.read(folder, name, path, &stat, old.as_ref()));
                self.forget_folder(path);
                self.replace(path, old, new);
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
        let around = path.parent().and_then(|above| self.snapshot.folders.get(above));
        let is_ignored =
            around.is_some_and(|around| around.ignores.cover(&self.snapshot.root.join(path), true));
        let was_ignored = old.as_ref().is_some_and(|old| old.is_ignored);
        let role = if is_ignored { Role::IgnoredFolder } else { Role::Folder };
        // Before it is listed, so that nothing falls in between.
        let watch =
            self.snapshot.watcher.watch(parent, name, path, role, old.as_ref().and_then(|old| old.watch));
        self.replace(
            path,
            old,
            Some(Seen { node: Node::new(Kind::Folder, stat), times: [0; 2], watch, is_ignored }),
        );

        // One that has just become ignored gets a last look, and one that no longer is gets a first.
        self.is_quiet |= was_ignored;
        if path.components().count() > MAX_DEPTH {
            self.note(path, Gap::TooDeep);
        } else if !is_ignored || self.snapshot.folders.contains_key(path) {
            self.visit_entries(parent, name, path);
        }
        if is_ignored {
            self.is_quiet = true;
            self.forget_folder(path);
        }
    }

    fn visit_entries(&mut self, parent: BorrowedFd<'_>, name: &Path, path: &Path) {
        let is_known = self.snapshot.folders.contains_key(path);
        let opened = disk::open_at(parent, name, OFlags::DIRECTORY).map_err(std::io::Error::from);
        let (names, folder) = match opened.and_then(|folder| Ok((disk::list(&folder)?, folder))) {
            Ok(listed) => listed,
            Err(error) => {
                self.snapshot.folders.entry(path.into()).or_default();
                let is_shortage = Errno::from_io_error(&error).is_some_and(disk::is_shortage);
                return if is_shortage { self.put_off(path) } else { self.note(path, Gap::Unreadable) };
            }
        };
        let has = |name: &std::ffi::OsStr| {
            names.binary_search_by(|(listed, _)| listed.as_os_str().cmp(name)).is_ok()
        };
        let above = path
            .parent()
            .and_then(|above| self.snapshot.folders.get(above))
            .map(|above| above.ignores.clone());
        let Snapshot { folders, root, hidden, .. } = &mut *self.snapshot;
        let known = folders.entry(path.into()).or_default();
        let open = |file: &str| {
            let (opened, _) = disk::open_file(&folder, file.as_ref(), OFlags::RDONLY).ok()?;
            Some(opened).filter(|_| !hidden.contains(&path.join(file)))
        };
        known.ignores = above.unwrap_or_default().within(
            &root.join(path),
            |name| has(name.as_ref()),
            open,
            &known.ignores,
        );
        self.is_quiet |= !std::mem::replace(&mut known.is_listed, true) && is_known;
        known.has_repository = has(".git".as_ref());

        self.forget_entries(path, |name| !has(name));
        // Files first: past a limit, those near the top are the ones to have.
        for folders in [false, true] {
            for (name, _) in names.iter().filter(|(_, kind)| (*kind == FileType::Directory) == folders) {
                self.visit(folder.as_fd(), &path.join(name));
            }
        }
    }

    /// For anything but a folder.
    fn read(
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
            self.snapshot.watcher.watch(folder, name, path, Role::LinkedFile, earlier)
        } else {
            None
        };
        let [modified, changed] = disk::times(stat);
        let times = [modified, if disk::is_settled(changed) { changed } else { 0 }];
        let kind = Kind::read(folder, name, stat, || self.content(folder, name, path, stat, old)).ok()??;
        Some(Seen { node: Node::new(kind, stat), times, watch, is_ignored: false })
    }

    fn content(
        &mut self,
        folder: BorrowedFd<'_>,
        name: &Path,
        path: &Path,
        stat: &Stat,
        old: Option<&Seen>,
    ) -> Kind {
        let stamp = Stamp { inode: stat.st_ino, size: stat.st_size as u64, times: disk::times(stat) };
        let alike = old.filter(|old| {
            let is_as_long = matches!(old.node.kind, Kind::File { size, .. } if size == stamp.size);
            is_as_long && old.node.inode == stamp.inode && old.times[0] == stamp.times[0]
        });
        let is_settled = |old: &&Seen| {
            old.node.gap().is_some() || old.times == stamp.times && !self.dirty.paths.contains(path)
        };
        if let Some(old) = alike.filter(is_settled) {
            return old.node.kind.clone();
        }
        let others = self.snapshot.bytes - old.and_then(|old| old.node.blob()).map_or(0, |(_, size)| size);
        if stamp.size <= MAX_FILE_BYTES && others + stamp.size > self.snapshot.bounds.bytes {
            return Kind::not_kept(Gap::TooManyBytes, stat);
        }
        if let Some(hash) = self.snapshot.cache.find(stamp, &self.snapshot.blobs) {
            return Kind::File { size: stamp.size, content: Content::Kept(hash) };
        }
        self.snapshot.is_unsaved = true;
        let kind = match stamp.size > MAX_FILE_BYTES || self.reserve(stamp.size) {
            true => read_content(folder, name, stat, Some(&self.snapshot.blobs)),
            false => Kind::not_kept(Gap::NotStored, stat),
        };
        match (kind, alike) {
            // As after `chmod 000`, which leaves the content as it was.
            (Kind::File { content: Content::NotKept { .. }, .. }, Some(old)) => old.node.kind.clone(),
            (kind, _) => kind,
        }
    }

    fn reserve(&mut self, size: u64) -> bool {
        let measure = || {
            let disk =
                self.snapshot.blobs.root().ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
            disk.map_or(0, |disk| {
                (disk.f_bavail * disk.f_frsize)
                    .saturating_sub(SPARED_BYTES.min(disk.f_blocks / 10 * disk.f_frsize))
            })
        };
        let left = self.room.get_or_insert_with(measure).checked_sub(size.next_multiple_of(4096));
        self.room = left.or(self.room);
        self.scanned.bytes += size;
        left.is_some()
    }

    fn forget_folder(&mut self, path: &Path) {
        if self.snapshot.folders.contains_key(path) {
            self.forget_entries(path, |_| true);
            if self.snapshot.folders.remove(path).is_some_and(|folder| folder.has_repository) {
                self.note(&path.join(".git"), Gap::Repository);
            }
            if self.snapshot.partial.remove(path) {
                self.note(path, Gap::TooManyFiles);
            }
        }
    }

    fn forget_entries(&mut self, path: &Path, is_gone: impl Fn(&std::ffi::OsStr) -> bool) {
        let entries = self.snapshot.folders.get(path).into_iter().flat_map(|folder| &folder.entries);
        let gone: Vec<_> = entries
            .filter(|(name, _)| is_gone(name))
            .map(|(name, seen)| (path.join(&**name), seen.clone()))
            .collect();
        for (path, seen) in gone {
            let was_quiet = self.is_quiet;
            self.is_quiet |= self.snapshot.hidden.contains(&path);
            self.forget_folder(&path);
            self.replace(&path, Some(seen), None);
            self.is_quiet = was_quiet;
        }
    }

    fn replace(&mut self, path: &Path, old: Option<Seen>, new: Option<Seen>) {
        let snapshot = &mut *self.snapshot;
        let (Some(folder), Some(name)) =
            (path.parent().and_then(|parent| snapshot.folders.get_mut(parent)), path.file_name())
        else {
            return;
        };
        match new.clone() {
            Some(new) => drop(folder.entries.insert(name.into(), new)),
            None => drop(folder.entries.remove(name)),
        }
        let [old_watch, new_watch] = [&old, &new].map(|seen| seen.as_ref().and_then(|seen| seen.watch));
        snapshot.watcher.unwatch(old_watch.filter(|_| old_watch != new_watch), path);
        let [old_blob, new_blob] = [&old, &new].map(|seen| seen.as_ref().and_then(|seen| seen.node.blob()));
        let [old_size, new_size] = [old_blob, new_blob].map(|blob| blob.map_or(0, |(_, size)| size));
        snapshot.files = snapshot.files + usize::from(new.is_some()) - usize::from(old.is_some());
        snapshot.bytes = snapshot.bytes + new_size - old_size;
        if old_blob.is_some() && old_blob != new_blob {
            snapshot.released += old_size.next_multiple_of(4096);
            snapshot.is_unsaved = true;
        }

        let [was_ignored, is_ignored] =
            [&old, &new].map(|seen| seen.as_ref().filter(|seen| seen.is_ignored).map(|seen| seen.node.inode));
        if was_ignored != is_ignored {
            self.note(path, Gap::IgnoredFolder);
        }
        // An ignored folder is neither made nor removed by undo, unless something else has taken its place.
        let [before, after] = [old, new].map(|seen| seen.map(|seen| seen.node));
        let inode = |node: &Option<Node>| node.as_ref().map(|node| node.inode);
        self.findings.displaced.extend(inode(&before).filter(|&old| Some(old) != inode(&after)));
        let is_only_folder = before.iter().chain(&after).all(Node::is_folder);
        if before != after && !self.is_quiet && !(is_only_folder && was_ignored.or(is_ignored).is_some()) {
            self.findings.entries.push(Entry { path: path.into(), before, after });
        }
    }

    /// For what cannot be looked at just now. No event will tell of it again.
    fn put_off(&mut self, path: &Path) {
        self.snapshot.is_behind = true;
        self.findings.gaps.insert(path.into(), Gap::Unreadable);
    }

    fn note(&mut self, path: &Path, gap: Gap) {
        if !self.is_quiet {
            self.findings.gaps.insert(path.into(), gap);
        }
    }
}

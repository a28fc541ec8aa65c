//! One walk over a folder, which writes into a draft layer all that differs from the last one.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, SeekFrom, Stat};
use rustix::io::Errno;
use serde_bytes::{ByteBuf, Bytes};
use stockade_disk::stack::{is_opaque, is_whiteout, make_opaque, make_whiteout};
use stockade_disk::{self as disk, Stack};
use stockade_sandbox::sys::Lease;

use super::attributes::copy_extended;
use super::capture::{Copied, OnProgress, Source};
use super::manifest::{Folders, Listing, Stamp};
use super::{FEW_FILES, about};

const MAX_THREADS: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const SECOND: i64 = 1_000_000_000;

/// What all passes have put in the draft.
#[derive(Default)]
pub(super) struct Written {
    files: AtomicU64,
    bytes: AtomicU64,
    folders: Mutex<BTreeSet<PathBuf>>,
    first_files: Mutex<Vec<PathBuf>>,
    /// The first files that were copied from an upper layer.
    originals: Mutex<Vec<File>>,
}

impl Written {
    fn copied(&self) -> Copied {
        Copied { files: self.files.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }

    /// Once a fork's file has been copied, it counts as what the fork had. If a power cut then emptied it, the next merge
    /// would take that for the fork's work. With more than a few, the whole disk is synced for the copies.
    pub fn sync_originals(&self) -> io::Result<()> {
        let originals = std::mem::take(&mut *lock(&self.originals));
        if self.copied().files <= FEW_FILES { stockade_changes::sync_files(&originals) } else { Ok(()) }
    }

    /// The totals, the folders, and the files if there are few of both.
    pub fn into_parts(self) -> (Copied, BTreeSet<PathBuf>, Option<Vec<PathBuf>>) {
        let (copied, folders) = (self.copied(), std::mem::take(&mut *lock(&self.folders)));
        let is_few = copied.files <= FEW_FILES && folders.len() as u64 <= FEW_FILES;
        (copied, folders, is_few.then(|| std::mem::take(&mut *lock(&self.first_files))))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Where a file's first name was copied to, with the stamp that it had.
type FirstCopy = Arc<Mutex<Option<(PathBuf, Stamp)>>>;

pub(super) struct Pass<'a> {
    source: &'a Source<'a>,
    top: OwnedFd,
    earlier: &'a Folders,
    /// The draft, and the layers below it.
    stack: &'a Stack,
    written: &'a Written,
    /// Whatever has changed since this time has done so during the pass.
    since: i64,
    restless: Mutex<Vec<PathBuf>>,
    linked: Mutex<HashMap<(u64, u64), FirstCopy>>,
    has_reflinks: AtomicBool,
    is_given_up: AtomicBool,
}

/// A folder that is yet to be visited. Of a new one, nothing that was known before counts.
struct Pending {
    path: PathBuf,
    is_new: bool,
}

/// A folder while it is visited.
struct Visit<'a> {
    path: &'a Path,
    original: &'a OwnedFd,
    /// Made when it is first needed.
    copy: Option<OwnedFd>,
    is_new: bool,
}

impl<'a> Pass<'a> {
    pub fn new(
        source: &'a Source<'a>,
        earlier: &'a Folders,
        stack: &'a Stack,
        written: &'a Written,
        since: i64,
    ) -> io::Result<Self> {
        let top = about(source.folder, disk::open(source.folder, OFlags::DIRECTORY))?;
        let (restless, linked, is_given_up) = Default::default();
        Ok(Self {
            source,
            top,
            earlier,
            stack,
            written,
            since,
            restless,
            linked,
            has_reflinks: true.into(),
            is_given_up,
        })
    }

    /// Returns what is there now, and the paths that have changed meanwhile. It goes down a level at a time.
    pub fn run(self, on_progress: OnProgress<'_>) -> io::Result<(Folders, Vec<PathBuf>)> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut level = vec![Pending { path: PathBuf::new(), is_new: false }];
        let mut folders = Folders::with_capacity(self.earlier.len());
        while !level.is_empty() {
            let (workers, queue) = (threads.min(level.len()), Mutex::new(std::mem::take(&mut level)));
            let work = || {
                let (mut listings, mut next) = (Vec::new(), Vec::new());
                while let Some(folder) = { lock(&queue).pop() } {
                    let listing = self
                        .visit(&folder, &mut next)
                        .inspect_err(|_| self.is_given_up.store(true, Relaxed))?;
                    listings
                        .push((ByteBuf::from(folder.path.into_os_string().into_encoded_bytes()), listing));
                }
                io::Result::Ok((listings, next))
            };
            let (sender, results) = mpsc::channel();
            std::thread::scope(|scope| {
                for sender in std::iter::repeat_n(sender, workers) {
                    std::thread::Builder::new().spawn_scoped(scope, move || sender.send(work()).is_ok())?;
                }
                let mut failure = None::<io::Error>;
                loop {
                    match results.recv_timeout(PROGRESS_INTERVAL) {
                        Ok(Ok((listings, next))) => (folders.extend(listings), level.extend(next)).0,
                        // The others only give up because of the first.
                        Ok(Err(error)) => {
                            failure = failure
                                .filter(|known| known.kind() != io::ErrorKind::Interrupted)
                                .or(Some(error))
                        }
                        Err(mpsc::RecvTimeoutError::Disconnected) => return failure.map_or(Ok(()), Err),
                        Err(mpsc::RecvTimeoutError::Timeout) => {
                            _ = self.is_given_up.fetch_or(!on_progress(self.written.copied()), Relaxed)
                        }
                    }
                }
            })?;
        }
        Ok((folders, std::mem::take(&mut *lock(&self.restless))))
    }

    fn visit(&self, Pending { path, is_new }: &Pending, next: &mut Vec<Pending>) -> io::Result<Listing> {
        let none = Listing::default();
        let earlier =
            self.earlier.get(Bytes::new(path.as_os_str().as_bytes())).filter(|_| !is_new).unwrap_or(&none);
        let is_hidden = self.source.hidden.contains(path);
        // The dot fails for a folder that can be listed and not entered.
        let opened = (!is_hidden).then(|| disk::open_at(&self.top, &path.join("."), OFlags::DIRECTORY));
        let mut listing = Listing { own: Stamp::stand_in(true), entries: Vec::new() };
        match opened {
            Some(Ok(original)) => {
                let mut visit = Visit { path, original: &original, copy: None, is_new: *is_new };
                for (name, _) in self.about(path, disk::list(&original))? {
                    let known = earlier
                        .entries
                        .binary_search_by(|(known, _)| known[..].cmp(name.as_os_str().as_bytes()));
                    let stamp =
                        self.entry(&mut visit, &name, known.ok().map(|at| earlier.entries[at].1), next);
                    let stamp = stamp.or_else(|error| self.about(&path.join(&name), Err(error)))?;
                    listing.entries.extend(
                        stamp.map(|stamp| (name.into_os_string().into_encoded_bytes().into(), stamp)),
                    );
                }
                listing.own = self.settled(path, &rustix::fs::fstat(&original)?);
            }
            None => {}
            Some(Err(Errno::ACCESS)) => listing.own.is_unreadable = true,
            Some(Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => lock(&self.restless).push(path.clone()),
            Some(Err(error)) => return self.about(path, Err(error)),
        }
        let is_gone =
            |name: &ByteBuf| listing.entries.binary_search_by(|(known, _)| known.cmp(name)).is_err();
        for (name, _) in earlier.entries.iter().filter(|(name, _)| is_gone(name)) {
            let gone = path.join(OsStr::from_bytes(name));
            self.about(&gone, self.remove(path, &gone))?;
        }
        // An upper layer with nothing in it needs no layer.
        let is_needless = self.source.is_upper && path == Path::new("") && listing.entries.is_empty();
        if earlier.own.attributes != listing.own.attributes && !is_needless {
            self.about(path, self.make_folder(path))?;
        }
        Ok(listing)
    }

    /// `None` for what a fork does not have: a socket, a device, or the draft of a write that is under way.
    fn entry(
        &self,
        visit: &mut Visit<'_>,
        name: &Path,
        known: Option<Stamp>,
        next: &mut Vec<Pending>,
    ) -> io::Result<Option<Stamp>> {
        if self.is_given_up.load(Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let stat = match rustix::fs::statat(visit.original, name, AtFlags::SYMLINK_NOFOLLOW) {
            // Its folder's time tells.
            Err(Errno::NOENT) => return Ok(None),
            found => found?,
        };
        let (kind, path) = (disk::kind(&stat), || visit.path.join(name));
        if stockade_changes::is_draft(name) {
            lock(&self.restless).push(path());
            return Ok(None);
        }
        if kind.is_dir() {
            return self.folder(visit, name, known, next).map(Some);
        }
        let is_whiteout = self.source.is_upper && is_whiteout(&stat);
        if !(kind.is_file() || kind.is_symlink() || kind.is_fifo() || is_whiteout) {
            return Ok(None);
        }
        let is_hidden =
            !self.source.hidden.is_empty() && !is_whiteout && self.source.hidden.contains(&path());
        // Whiteouts are names of one file, whose times move with each new one.
        let mut stamp = if is_hidden || is_whiteout { Stamp::stand_in(false) } else { Stamp::of(&stat) };
        stamp.attributes.mode = if is_whiteout { stat.st_mode } else { stamp.attributes.mode };
        if let Some(known) = known.filter(|known| known.vouches_for(&stamp)) {
            return Ok(Some(known));
        }
        let (path, place) = (path(), self.clear(visit, name)?.0);
        match kind {
            _ if is_hidden => {
                rustix::fs::mknodat(rustix::fs::CWD, &place, FileType::RegularFile, Mode::empty(), 0)?
            }
            _ if is_whiteout => make_whiteout(&place)?,
            FileType::RegularFile if stat.st_nlink > 1 => {
                stamp = self.linked_file(visit, name, &stat, &place)?
            }
            FileType::RegularFile => stamp = self.file(visit, name, &stat, &place)?,
            FileType::Symlink => {
                // One that has just been replaced is left for the next pass.
                let Ok(target) = rustix::fs::readlinkat(visit.original, name, Vec::new()) else {
                    return Ok(None);
                };
                rustix::fs::symlink(target, &place)?;
                stamp.attributes.give_link(&place)?;
                stamp = self.settled(&path, &stat);
            }
            _ => {
                rustix::fs::mkfifoat(rustix::fs::CWD, &place, Mode::RUSR)?;
                stamp.attributes.give(disk::open(&place, OFlags::RDONLY)?)?;
            }
        }
        if self.written.files.fetch_add(1, Relaxed) < FEW_FILES {
            lock(&self.written.first_files).push(path);
        }
        Ok(Some(stamp))
    }

    fn folder(
        &self,
        visit: &mut Visit<'_>,
        name: &Path,
        known: Option<Stamp>,
        next: &mut Vec<Pending>,
    ) -> io::Result<Stamp> {
        let path = visit.path.join(name);
        let mut stamp = Stamp::stand_in(true);
        // One that cannot be read is copied empty, and so must hide all below it.
        stamp.is_opaque = self.source.is_upper && is_opaque(&self.source.folder.join(&path)).unwrap_or(true);
        let is_new = known.is_none_or(|known| !known.kind().is_dir() || stamp.is_opaque && !known.is_opaque);
        if is_new {
            let (place, had_other) = self.clear(visit, name)?;
            DirBuilder::new().mode(0o700).create(&place)?;
            lock(&self.written.folders).insert(path.clone());
            (stamp.is_opaque || had_other).then(|| make_opaque(&place)).transpose()?;
        }
        next.push(Pending { path, is_new });
        Ok(stamp)
    }

    /// Names of one file stay names of one file, as in cargo's `target`.
    fn linked_file(&self, visit: &Visit<'_>, name: &Path, stat: &Stat, place: &Path) -> io::Result<Stamp> {
        let first = lock(&self.linked).entry((stat.st_dev, stat.st_ino)).or_default().clone();
        let mut first = lock(&first);
        if let Some((copy, stamp)) = &*first
            && fs::hard_link(copy, place).is_ok()
        {
            return Ok(*stamp);
        }
        Ok(first.insert((place.into(), self.file(visit, name, stat, place)?)).1)
    }

    fn file(&self, visit: &Visit<'_>, name: &Path, listed: &Stat, place: &Path) -> io::Result<Stamp> {
        let folder = visit.copy.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let copy = File::from(rustix::fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
        let (original, stat) = match disk::open_file(visit.original, name, OFlags::RDONLY) {
            Ok(opened) => opened,
            Err(error) if Errno::from_io_error(&error).is_some_and(disk::is_shortage) => return Err(error),
            Err(error) => {
                rustix::fs::chmod(place, Mode::empty())?;
                let is_unreadable = error.kind() == io::ErrorKind::PermissionDenied;
                let changed = Stamp::of(listed).changed.filter(|_| is_unreadable);
                lock(&self.restless).extend((!is_unreadable).then(|| visit.path.join(name)));
                return Ok(Stamp { is_unreadable, changed, ..Stamp::of(listed) });
            }
        };
        if !(self.has_reflinks.load(Relaxed) && self.reflink(&original, &copy)) {
            copy_content(&original, &copy, &stat)?;
        }
        self.written.bytes.fetch_add(stat.st_size as u64, Relaxed);
        copy_extended(&original, &copy);
        let mut stamp = self.settled(&visit.path.join(name), &rustix::fs::fstat(&original)?);
        // A program that has it mapped can go on writing without moving its times.
        let has_writer =
            Lease::against_writers(&original).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        stamp.changed.take_if(|_| has_writer);
        if self.source.is_upper {
            let mut originals = lock(&self.written.originals);
            if originals.len() as u64 <= FEW_FILES {
                originals.push(original);
            }
        }
        stamp.attributes.give(&copy).map(|()| stamp)
    }

    fn reflink(&self, original: &File, copy: &File) -> bool {
        let cloned = rustix::fs::ioctl_ficlone(copy, original);
        self.has_reflinks
            .fetch_and(!matches!(cloned, Err(Errno::OPNOTSUPP | Errno::XDEV | Errno::NOTTY)), Relaxed);
        cloned.is_ok()
    }

    /// The stamp of something that has been read to its end.
    fn settled(&self, path: &Path, stat: &Stat) -> Stamp {
        let (mut stamp, changed) = (Stamp::of(stat), disk::times(stat)[1]);
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
        // A time far ahead is another clock's, and says nothing of this pass.
        if changed >= self.since && changed <= now() + SECOND {
            lock(&self.restless).push(path.into());
            stamp.changed = None;
        }
        // Some file systems count in steps of two seconds.
        stamp.changed.take_if(|_| changed % SECOND == 0 && changed + 2 * SECOND > self.since);
        stamp
    }

    /// Makes room for `name` in the draft. Returns its place there, and whether an earlier pass had put something in it.
    fn clear(&self, visit: &mut Visit<'_>, name: &Path) -> io::Result<(PathBuf, bool)> {
        if visit.copy.is_none() {
            visit.copy = Some(disk::open(&self.make_folder(visit.path)?, OFlags::PATH)?);
        }
        let place = self.in_draft(visit.path).join(name);
        let had_other = !visit.is_new && disk::stack::lstat(&place)?.is_some();
        had_other.then(|| disk::remove_tree(&place)).transpose()?;
        Ok((place, had_other))
    }

    fn remove(&self, folder: &Path, gone: &Path) -> io::Result<()> {
        self.make_folder(folder)?;
        disk::remove_tree(&self.in_draft(gone))?;
        // In a folder that no other layer has, a whiteout would be listed.
        self.stack.find(gone)?.map_or(Ok(()), |_| make_whiteout(&self.in_draft(gone)))
    }

    fn make_folder(&self, path: &Path) -> io::Result<PathBuf> {
        let place = self.in_draft(path);
        DirBuilder::new().recursive(true).mode(0o700).create(&place)?;
        lock(&self.written.folders).extend(path.ancestors().map(Path::to_owned));
        Ok(place)
    }

    fn in_draft(&self, path: &Path) -> PathBuf {
        disk::below(self.stack.0[0].clone(), path)
    }

    fn about<T>(&self, path: &Path, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
        result.or_else(|error| about(&self.source.folder.join(path), Err(error)))
    }
}

/// Holes stay holes.
fn copy_content(mut original: &File, mut copy: &File, stat: &Stat) -> io::Result<()> {
    let size = stat.st_size as u64;
    if stat.st_blocks as u64 * 512 >= size {
        return io::copy(&mut original.take(size), &mut copy).map(drop);
    }
    let mut end = 0;
    loop {
        let start = match rustix::fs::seek(original, SeekFrom::Data(end)) {
            Ok(start) if start < size => start,
            Ok(_) | Err(Errno::NXIO) => return copy.set_len(size),
            Err(error) => return Err(error.into()),
        };
        end = rustix::fs::seek(original, SeekFrom::Hole(start)).unwrap_or(size).clamp(start + 1, size);
        original.seek(io::SeekFrom::Start(start))?;
        copy.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut original.take(end - start), &mut copy)?;
    }
}

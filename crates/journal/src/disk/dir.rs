//! A private folder, reached through a descriptor and never through a link.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, FlockOperation, Mode, OFlags, Stat};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use stockade_disk as disk;
use stockade_replace::Replacement;

use crate::disk::error::{NotOurs, about};

/// Far above any record.
pub(crate) const MAX_FILE_BYTES: u64 = 1 << 20;

/// Every error names the path that it is about.
#[derive(Debug)]
pub struct Dir {
    fd: OwnedFd,
    path: PathBuf,
    /// The user who opened the state folder. In an image session's namespace that user is root.
    owner: u32,
}

impl Dir {
    /// Opens the state folder, creating it if need be. Links may lead to it, but it may not be one.
    pub fn root(path: &Path, own_entries: &[&str]) -> io::Result<Self> {
        let owner = rustix::process::geteuid().as_raw();
        let (fd, path) = match open_if_resolved(path) {
            Some(fd) => (fd, path.components().collect()),
            None => {
                (open_or_create_root(path).map_err(|error| about(path, error))?, std::fs::canonicalize(path)?)
            }
        };
        let dir = Self { fd, path, owner };
        let stat = own_stat(&dir.fd, owner).map_err(|error| about(&dir.path, error))?;
        // Taking a shared folder such as /tmp private would lock everyone else out of it.
        let is_shared = stat.st_mode & 0o077 != 0;
        if is_shared
            && (stat.st_mode & 0o1000 != 0 || dir.names()?.iter().any(|name| !own_entries.contains(&&**name)))
        {
            return Err(about(&dir.path, NotOurs::Shared.into()));
        }
        dir.made_private(&stat)
    }

    /// Opens the state folder again, and never creates it.
    pub fn existing(path: &Path) -> io::Result<Self> {
        let owner = rustix::process::geteuid().as_raw();
        let (fd, _) =
            open_private(CWD, path, OFlags::DIRECTORY, owner).map_err(|error| about(path, error))?;
        Ok(Self { fd, path: path.into(), owner })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(&self, name: &str) -> io::Result<Self> {
        let (fd, stat) =
            self.at(name, open_private(&self.fd, name.as_ref(), OFlags::DIRECTORY, self.owner))?;
        Self { fd, path: self.path.join(name), owner: self.owner }.made_private(&stat)
    }

    /// Opens `parent/name`. The folder between is held to the same rules, but seldom has to be opened for that.
    pub fn open_below(&self, parent: &str, name: &str) -> io::Result<Self> {
        match self.has_private_folder(parent) {
            true => self.open(&format!("{parent}/{name}")),
            false => self.open(parent)?.open(name),
        }
    }

    pub fn open_or_create_below(&self, parent: &str, name: &str) -> io::Result<Self> {
        found(self.open_below(parent, name))?
            .map_or_else(|| self.open_or_create(parent)?.open_or_create(name), Ok)
    }

    /// Like [`Self::open_or_create`], for a folder that is only passed through.
    pub fn ensure(&self, name: &str) -> io::Result<()> {
        if self.has_private_folder(name) { Ok(()) } else { self.open_or_create(name).map(drop) }
    }

    /// No other user can change the answer, since this folder is private too.
    fn has_private_folder(&self, name: &str) -> bool {
        self.stat(name).is_some_and(|stat| {
            disk::kind(&stat).is_dir() && stat.st_uid == self.owner && stat.st_mode & 0o777 == 0o700
        })
    }

    pub fn create(&self, name: &str) -> io::Result<Self> {
        self.make(name)?;
        self.open(name)
    }

    pub fn make(&self, name: &str) -> io::Result<()> {
        self.at(name, rustix::fs::mkdirat(&self.fd, name, Mode::RWXU))
    }

    pub fn open_or_create(&self, name: &str) -> io::Result<Self> {
        match self.open(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => match self.create(name) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.open(name),
                created => created,
            },
            opened => opened,
        }
    }

    pub fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        self.file_with_size(name, flags).map(|(file, _)| file)
    }

    fn file_with_size(&self, name: &str, flags: OFlags) -> io::Result<(File, u64)> {
        let (fd, stat) =
            self.at(name, open_private(&self.fd, name.as_ref(), flags | OFlags::NONBLOCK, self.owner))?;
        match disk::kind(&stat) {
            FileType::RegularFile => Ok((fd.into(), stat.st_size as u64)),
            _ => self.at(name, Err(NotOurs::NotAFile)),
        }
    }

    /// Fails if the name is taken. So the file is regular and ours, and needs no check.
    pub fn new_file(&self, name: &str, access: OFlags) -> io::Result<File> {
        self.at(name, open_unfollowed(&self.fd, name.as_ref(), access | OFlags::CREATE | OFlags::EXCL))
            .map(File::from)
    }

    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let Some((file, size)) = found(self.file_with_size(name, OFlags::RDONLY))? else { return Ok(None) };
        let size = size.min(MAX_FILE_BYTES);
        let mut bytes = Vec::with_capacity(size as usize);
        self.at(name, file.take(size).read_to_end(&mut bytes))?;
        Ok(Some(bytes))
    }

    /// Readers see the old content or the new, never a part. With `sync` it survives a power cut. After an error
    /// they see the old.
    pub fn write_atomically(&self, name: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        let old = if sync { found(self.file(name, OFlags::RDONLY))? } else { None };
        let draft = format!("{name}.draft{}", rustix::thread::gettid().as_raw_nonzero());
        self.replace(name, &draft, |file| {
            file.write_all(bytes).and_then(|()| if sync { file.sync_data() } else { Ok(()) })
        })?;
        let Some(Err(error)) = sync.then(|| self.sync()) else { return Ok(()) };
        match old {
            Some(mut old) => self.replace(name, &draft, |file| io::copy(&mut old, file).map(drop)),
            None => self.unlink(name),
        }
        .map_err(|second| io::Error::other(format!("{error}, and the new content stays: {second}")))
        .and(Err(error))
    }

    /// Writes this process's id, for people. If that fails the file goes, since it would name another process.
    pub fn note_own_pid(&self, name: &str) -> io::Result<()> {
        self.write_atomically(name, format!("{}\n", std::process::id()).as_bytes(), false)
            .inspect_err(|_| self.remove(name))
    }

    /// Gives `name` what `fill` writes, whole or not at all. No other writer may be using the name `draft`.
    pub fn replace(
        &self,
        name: &str,
        draft: &str,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut new = self.at(draft, Replacement::begin_in(&self.fd, draft, 0o600))?;
        self.at(name, fill(&mut new.file).and_then(|()| new.put_at(name)))
    }

    /// Adds to the log `current`, which first becomes `previous` if it would pass `limit`. Returns the file.
    pub fn append_line(
        &self,
        [current, previous]: [&str; 2],
        mut line: Vec<u8>,
        limit: u64,
    ) -> io::Result<File> {
        line.push(b'\n');
        let open = || self.file_with_size(current, OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE);
        let is_full = |size: u64| size > 0 && size + line.len() as u64 > limit;
        let (mut file, size) = open()?;
        if is_full(size) {
            let _alone = self.lock()?;
            if self.stat(current).is_some_and(|stat| is_full(stat.st_size as u64)) {
                self.rename(current, previous)?;
            }
            (file, _) = open()?;
        }
        self.at(current, file.write_all(&line)).map(|()| file)
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.at(to, rustix::fs::renameat(&self.fd, from, &self.fd, to))
    }

    /// Fails if something has the new name. Returns the new path.
    pub fn move_folder(&self, name: &str, new_name: &str) -> io::Result<PathBuf> {
        // A plain rename refuses a folder that holds anything, and not every file system has `NOREPLACE`.
        let moved = rustix::fs::renameat(&self.fd, name, &self.fd, new_name);
        self.at(
            new_name,
            moved.map_err(|error| if error == Errno::NOTEMPTY { Errno::EXIST } else { error }),
        )?;
        Ok(self.path.join(new_name))
    }

    pub fn now_at(self, path: PathBuf) -> Self {
        Self { path, ..self }
    }

    /// A file that is gone already is no error.
    pub fn unlink(&self, name: &str) -> io::Result<()> {
        found(self.at(name, rustix::fs::unlinkat(&self.fd, name, AtFlags::empty()))).map(drop)
    }

    /// Only for a file that does no harm if it stays, or whose staying fails the next step.
    pub fn remove(&self, name: &str) {
        let _ = self.unlink(name);
    }

    pub fn stat(&self, name: &str) -> Option<Stat> {
        rustix::fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW).ok()
    }

    /// False if it cannot be told.
    pub fn lacks(&self, name: &str) -> bool {
        matches!(rustix::fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW), Err(Errno::NOENT))
    }

    /// One that has been removed has none.
    pub fn names(&self) -> io::Result<Vec<String>> {
        // Opened again, since forked processes share this descriptor's position.
        let listed = found(self.reopen().and_then(disk::list))?.unwrap_or_default();
        Ok(listed.into_iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect())
    }

    fn reopen(&self) -> io::Result<OwnedFd> {
        self.at("", open_unfollowed(&self.fd, ".".as_ref(), OFlags::DIRECTORY))
    }

    /// The names in the folder `name`, which need not exist.
    pub fn names_in(&self, name: &str) -> io::Result<Vec<String>> {
        found(self.open(name))?.map_or(Ok(Vec::new()), |dir| dir.names())
    }

    /// The folders in the folder `name`, each opened when its turn comes. Whoever deletes for want of
    /// something must not pass over an error.
    pub fn folders_in(&self, name: &str) -> io::Result<impl Iterator<Item = io::Result<Self>> + use<>> {
        let parent = found(self.open(name))?;
        let names = parent.as_ref().map_or(Ok(Vec::new()), Self::names)?;
        Ok(names.into_iter().filter_map(move |name| match parent.as_ref()?.open(&name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound || NotOurs::is_cause_of(&error) => None,
            opened => Some(opened),
        }))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.at("", rustix::fs::fsync(&self.fd))
    }

    /// Holds a lock on the folder until the result is dropped.
    pub fn lock(&self) -> io::Result<Self> {
        self.try_clone()?.into_locked(FlockOperation::LockExclusive)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { fd: self.reopen()?, path: self.path.clone(), owner: self.owner })
    }

    /// For one that was opened just now, so that no other process shares its descriptor.
    pub(crate) fn into_locked(self, operation: FlockOperation) -> io::Result<Self> {
        rustix::io::retry_on_intr(|| rustix::fs::flock(&self.fd, operation))?;
        Ok(self)
    }

    pub fn listen(&self, name: &str) -> io::Result<UnixListener> {
        self.listen_with(name, SocketFlags::empty())
    }

    pub(crate) fn listen_with(&self, name: &str, flags: SocketFlags) -> io::Result<UnixListener> {
        let socket = rustix::net::socket_with(
            AddressFamily::UNIX,
            SocketType::STREAM,
            flags | SocketFlags::CLOEXEC,
            None,
        )?;
        // The socket's file takes this mode.
        rustix::fs::fchmod(&socket, Mode::from(0o600))?;
        self.at(name, rustix::net::bind(&socket, &SocketAddrUnix::new(self.short_path(name))?))?;
        rustix::net::listen(&socket, 4096)?;
        Ok(socket.into())
    }

    /// `None` when nothing listens there.
    pub fn connect(&self, name: &str) -> io::Result<Option<UnixStream>> {
        if self.stat(name).is_none_or(|stat| !FileType::from_raw_mode(stat.st_mode).is_socket()) {
            return Ok(None);
        }
        match UnixStream::connect(self.short_path(name)) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Ok(None),
            connected => found(self.at(name, connected)),
        }
    }

    /// A socket's address holds only 107 bytes, which the real path can exceed.
    fn short_path(&self, name: &str) -> String {
        format!("/proc/self/fd/{}/{name}", self.fd.as_raw_fd())
    }

    fn made_private(self, stat: &Stat) -> io::Result<Self> {
        if stat.st_mode & 0o777 != 0o700 {
            self.at("", rustix::fs::fchmod(&self.fd, Mode::RWXU))?;
        }
        Ok(self)
    }

    pub fn at<T>(&self, name: &str, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
        result.map_err(|error| about(&self.path.join(name), error.into()))
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Turns "not found" into `None`.
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Succeeds only for a path that resolving would leave as it is, which saves a look at each of its names.
fn open_if_resolved(path: &Path) -> Option<OwnedFd> {
    let is_plain = path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    is_plain.then(|| disk::open(path, OFlags::DIRECTORY).ok())?
}

fn open_or_create_root(path: &Path) -> io::Result<OwnedFd> {
    let open = || open_unfollowed(CWD, path, OFlags::DIRECTORY);
    found(open())?
        .map_or_else(|| DirBuilder::new().mode(0o700).recursive(true).create(path).and_then(|()| open()), Ok)
}

fn open_private(parent: impl AsFd, name: &Path, flags: OFlags, owner: u32) -> io::Result<(OwnedFd, Stat)> {
    let fd = open_unfollowed(parent, name, flags)?;
    own_stat(&fd, owner).map(|stat| (fd, stat))
}

fn open_unfollowed(parent: impl AsFd, name: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    match rustix::fs::openat(parent, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::from(0o600)) {
        Err(Errno::LOOP) => Err(NotOurs::Link.into()),
        Err(Errno::NOTDIR) => Err(NotOurs::NotAFolder.into()),
        opened => Ok(opened?),
    }
}

fn own_stat(fd: &OwnedFd, owner: u32) -> io::Result<Stat> {
    let stat = rustix::fs::fstat(fd)?;
    let is_own = stat.st_uid == owner || stat.st_uid == rustix::process::geteuid().as_raw();
    if is_own { Ok(stat) } else { Err(NotOurs::OtherOwner(stat.st_uid).into()) }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_folder_that_is_passed_through_is_made_private_and_may_not_be_a_link() {
        let top = tempfile::tempdir().unwrap();
        let root = Dir::root(&top.path().join("state"), &[]).unwrap();
        let between = root.path().join("between");
        assert_eq!(root.open_or_create_below("between", "end").unwrap().path(), between.join("end"));

        fs::set_permissions(&between, fs::Permissions::from_mode(0o777)).unwrap();
        root.open_below("between", "end").unwrap();
        assert_eq!(between.metadata().unwrap().mode() & 0o777, 0o700);

        symlink("between", root.path().join("link")).unwrap();
        assert!(NotOurs::is_cause_of(&root.open_or_create_below("link", "end").unwrap_err()));
        assert!(NotOurs::is_cause_of(&root.ensure("link").unwrap_err()));
        assert!(!NotOurs::is_cause_of(&root.open_below("between", "none").unwrap_err()));
    }

    #[test]
    fn a_pid_that_cannot_be_written_leaves_no_older_one() {
        let top = tempfile::tempdir().unwrap();
        let root = Dir::root(&top.path().join("state"), &[]).unwrap();
        root.note_own_pid("pid").unwrap();
        assert_eq!(root.read("pid").unwrap(), Some(format!("{}\n", std::process::id()).into()));

        root.make(&format!("pid.draft{}", rustix::thread::gettid().as_raw_nonzero())).unwrap();
        assert!(root.note_own_pid("pid").is_err() && root.lacks("pid"));
    }

    #[test]
    fn every_spelling_of_the_state_folder_resolves_to_the_same_path() {
        let top = tempfile::tempdir().unwrap();
        let real = top.path().canonicalize().unwrap().join("state");
        symlink(".", top.path().join("link")).unwrap();
        for spelling in ["state", "state/", "./state//.", "state/../state", "link/state"] {
            let root = Dir::root(&top.path().join(spelling), &[]).unwrap();
            assert_eq!(root.path().as_os_str(), real.as_os_str(), "{spelling}");
        }
    }
}

//! Git's own lock on a file: another beside it, whose name ends in `.lock`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, OFlags};
use rustix::io::Errno;

const RETRY: Duration = Duration::from_millis(2);

pub(super) struct GitLock {
    folder: OwnedFd,
    name: OsString,
    lock_name: OsString,
    file: File,
    is_held: bool,
}

impl GitLock {
    /// Nothing announces the end of such a lock, so git polls too.
    pub fn take(folder: OwnedFd, path: &Path, patience: Duration) -> io::Result<Self> {
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let lock_name = Path::new(name).with_added_extension("lock").into_os_string();
        let (flags, deadline) =
            (OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, Instant::now() + patience);
        loop {
            match rustix::fs::openat(&folder, &lock_name, flags, 0o600.into()) {
                Ok(file) => {
                    return Ok(Self {
                        folder,
                        name: name.into(),
                        lock_name,
                        file: file.into(),
                        is_held: true,
                    });
                }
                Err(Errno::EXIST) if Instant::now() < deadline => std::thread::sleep(RETRY),
                Err(Errno::EXIST) => {
                    let held = format!("{} exists. If no git is running, remove it", lock_name.display());
                    return Err(io::Error::new(io::ErrorKind::ResourceBusy, held));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Keeps the new text in the lock, from where a person can take it if a crash cuts the write short.
    pub fn stage(&mut self, text: &[u8]) -> io::Result<()> {
        self.file.write_all(text).and_then(|()| self.file.sync_data())
    }

    pub fn replace(mut self, text: &[u8]) -> io::Result<()> {
        self.file.write_all(text)?;
        rustix::fs::renameat(&self.folder, &self.lock_name, &self.folder, &self.name)?;
        self.is_held = false;
        Ok(())
    }
}

impl Drop for GitLock {
    fn drop(&mut self) {
        if self.is_held {
            let _ = rustix::fs::unlinkat(&self.folder, &self.lock_name, AtFlags::empty());
        }
    }
}

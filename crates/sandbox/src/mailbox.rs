//! Files that the supervisor holds open and the command reaches by path.
//!
//! A path, unlike a descriptor, takes no number that a script may want and is not inherited.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::MemfdFlags;

/// In the job's own `/dev`, which is in memory and goes with the job.
const CONFINED: [&str; 2] = ["/dev/.script", "/dev/.report"];

#[derive(Debug)]
pub struct Letter {
    pub file: File,
    pub path: String,
}

#[derive(Debug)]
pub struct Mailbox {
    pub script: Letter,
    /// The command can write anything here.
    pub report: Letter,
}

impl Mailbox {
    /// Init's part, while it may still create files in `/dev`.
    pub(crate) fn create_confined() -> io::Result<Vec<OwnedFd>> {
        let create = |path| {
            fs::OpenOptions::new().read(true).write(true).create_new(true).open(path).map(OwnedFd::from)
        };
        CONFINED.into_iter().map(create).collect()
    }

    /// From what [`Self::create_confined`] made, or with nothing for a command that is not confined.
    pub(crate) fn new(confined: Vec<OwnedFd>) -> io::Result<Self> {
        let mut confined = confined.into_iter().zip(CONFINED);
        let mut letter = || -> io::Result<Letter> {
            if let Some((file, path)) = confined.next() {
                return Ok(Letter { file: file.into(), path: path.into() });
            }
            let file = File::from(rustix::fs::memfd_create("stockade", MemfdFlags::CLOEXEC)?);
            Ok(Letter { path: format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()), file })
        };
        Ok(Self { script: letter()?, report: letter()? })
    }
}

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

    /// Init's part where there is no `/dev` of the job's own. A command reaches these through `/proc`,
    /// which Landlock allows only for a process that is behind the same walls.
    pub(crate) fn create_in_memory() -> io::Result<Vec<OwnedFd>> {
        CONFINED.iter().map(|_| Ok(rustix::fs::memfd_create("stockade", MemfdFlags::CLOEXEC)?)).collect()
    }

    /// The paths by which init's command reaches these files.
    pub(crate) fn paths(files: &[OwnedFd], has_own_dev: bool) -> Vec<String> {
        let through_init = |file: &OwnedFd| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        if has_own_dev { CONFINED.map(String::from).into() } else { files.iter().map(through_init).collect() }
    }

    pub(crate) fn new(files: Vec<OwnedFd>, paths: Vec<String>) -> Option<Self> {
        let mut letters = files.into_iter().zip(paths).map(|(file, path)| Letter { file: file.into(), path });
        Some(Self { script: letters.next()?, report: letters.next()? })
    }
}

//! Files that the supervisor holds open and the command reaches by path.
//!
//! A path, unlike a descriptor, takes no number that a script may want and is not inherited.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{CWD, MemfdFlags};
use serde::{Deserialize, Serialize};

/// In memory, and gone with the sandbox.
const FILES: [&str; 6] = [START, "/dev/.job/script", REPORT, CUE, AUTHORITIES[0], AUTHORITIES[1]];
/// For most programs, and for Java.
pub const AUTHORITIES: [&str; 2] = ["/dev/.job/authorities.pem", "/dev/.job/authorities.jks"];
const START: &str = "/dev/.job/start";
/// A link to the first, since the shell's messages name it.
const SCRIPT: &str = "/dev/.script";
const REPORT: &str = "/dev/.job/report";
const CUE: &str = "/dev/.job/cue";

#[derive(Debug)]
pub struct Mailbox {
    /// What a shell reads before the script.
    pub start: File,
    pub script: File,
    /// The command can write anything here.
    pub report: File,
    /// A FIFO on which a shell can wait for its script. Only a job with a `/dev` of its own has one.
    pub cue: Option<File>,
    /// The gate fills them for a job that needs them. Only a job with a `/dev` of its own has them.
    pub authorities: Vec<File>,
    pub paths: Paths,
}

/// Where the command finds each.
#[derive(Debug, Serialize, Deserialize)]
pub struct Paths {
    pub start: String,
    pub script: String,
    pub report: String,
    pub cue: Option<String>,
}

impl Paths {
    pub fn confined() -> Self {
        Self { start: START.into(), script: SCRIPT.into(), report: REPORT.into(), cue: Some(CUE.into()) }
    }
}

impl Mailbox {
    /// The reaper's part, while it may still create files in `/dev`.
    pub(crate) fn create_confined() -> io::Result<(Vec<OwnedFd>, Paths)> {
        rustix::fs::mkfifoat(CWD, CUE, 0o600.into())?;
        let open = |path| {
            File::options().read(true).write(true).create_new(path != CUE).open(path).map(OwnedFd::from)
        };
        let files = FILES.into_iter().map(open).collect::<Result<_, _>>()?;
        // An image's other users make connections too.
        AUTHORITIES.into_iter().try_for_each(|path| rustix::fs::chmod(path, 0o644.into()))?;
        Ok((files, Paths::confined()))
    }

    /// The reaper's part where there is no `/dev` of the job's own. A command reaches these through `/proc`,
    /// which Landlock allows only for a process that is behind the same walls.
    pub(crate) fn create_in_memory() -> io::Result<(Vec<OwnedFd>, Paths)> {
        let create = || rustix::fs::memfd_create("stockade", MemfdFlags::CLOEXEC);
        let files = [create()?, create()?, create()?];
        let [start, script, report] =
            files.each_ref().map(|file| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
        Ok((files.into(), Paths { start, script, report, cue: None }))
    }

    pub(crate) fn new(files: Vec<OwnedFd>, paths: Paths) -> Option<Self> {
        let mut files = files.into_iter().map(File::from);
        let (start, script, report) = (files.next()?, files.next()?, files.next()?);
        Some(Self { start, script, report, cue: files.next(), authorities: files.collect(), paths })
    }

    /// For a job that runs as another of its image's users. The sandbox is then no longer as it was built.
    pub fn open_to_other_users(&self) -> io::Result<()> {
        let files = [&self.start, &self.script, &self.report].into_iter().chain(&self.cue);
        Ok(files.into_iter().try_for_each(|file| rustix::fs::fchmod(file, 0o666.into()))?)
    }

    /// Call it while the sandbox has no process.
    pub fn clear(&self) -> io::Result<()> {
        [&self.start, &self.script, &self.report].iter().try_for_each(|file| file.set_len(0))?;
        let Some(cue) = &self.cue else { return Ok(()) };
        io::copy(&mut cue.take(rustix::io::ioctl_fionread(cue)?), &mut io::sink()).map(drop)
    }
}

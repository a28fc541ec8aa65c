//! The thread behind a trapped call, and how another process takes its place.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::{self, CapabilitySet, CapabilitySets, move_into_link_name_space};

/// Of a path and of a mount's options, with the NUL.
const MAX_TEXT: usize = 4096;

/// A thread, by its id in the job's `/proc`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Caller(pub u32);

impl Caller {
    /// Whether it has the same namespace of this kind as this process.
    pub fn shares(self, kind: &str) -> io::Result<bool> {
        let of = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/{kind}"));
        Ok(of(&self.0.to_string())? == of("self")?)
    }

    /// The string at `address` in its memory.
    pub fn text(self, address: u64) -> io::Result<CString> {
        let mut bytes = [0; MAX_TEXT];
        // The read ends where the memory does.
        let length = self.open("mem")?.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        Ok(CStr::from_bytes_until_nul(&bytes[..length]).map_err(|_| Errno::NAMETOOLONG)?.into())
    }

    /// What a descriptor of its leads to, or with `AT_FDCWD` its working folder.
    pub fn folder(self, descriptor: i32) -> io::Result<OwnedFd> {
        if descriptor == libc::AT_FDCWD {
            return self.follow("cwd");
        }
        self.follow(&format!("fd/{descriptor}"))
            .map_err(|error| if error.kind() == io::ErrorKind::NotFound { Errno::BADF.into() } else { error })
    }

    pub fn standing(self) -> io::Result<Standing> {
        let thread = Pid::from_raw(self.0 as i32).ok_or(Errno::SRCH)?;
        let namespace = |kind: &str| self.open(&format!("ns/{kind}"));
        Ok(Standing {
            capabilities: thread::capabilities(Some(thread))?.effective,
            root: self.follow("root")?,
            user: if self.shares("user")? { None } else { Some(namespace("user")?) },
            pid: namespace("pid")?,
            mounts: namespace("mnt")?,
            others: [namespace("ipc")?, namespace("net")?],
        })
    }

    fn open(self, entry: &str) -> io::Result<File> {
        File::open(format!("/proc/{}/{entry}", self.0))
    }

    fn follow(self, link: &str) -> io::Result<OwnedFd> {
        Ok(rustix::fs::open(
            format!("/proc/{}/{link}", self.0),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )?)
    }
}

/// What decides the outcome of a caller's call. Its ids are ours, since a job can map no others.
pub(super) struct Standing {
    capabilities: CapabilitySet,
    root: OwnedFd,
    /// Unless it is ours, as for root.
    user: Option<File>,
    pid: File,
    mounts: File,
    others: [File; 2],
}

impl Standing {
    /// Comes first, since it gives the right to enter the others.
    pub fn enter_user_namespace(&self) -> io::Result<()> {
        Ok(self.user.iter().try_for_each(|user| move_into_link_name_space(user.as_fd(), None))?)
    }

    /// One that cannot be entered is not the caller's own, so it could mount nothing that belongs to it either.
    pub fn enter_pid_namespace(&self) {
        let _ = move_into_link_name_space(self.pid.as_fd(), None);
    }

    /// With the others that a new file system can belong to, but never the cgroup namespace.
    pub fn enter_mount_namespace(&self) -> io::Result<()> {
        self.others.iter().for_each(|namespace| _ = move_into_link_name_space(namespace.as_fd(), None));
        Ok(move_into_link_name_space(self.mounts.as_fd(), None)?)
    }

    /// Comes last: takes the caller's root, and no more capabilities than it has.
    pub fn assume(&self) -> io::Result<()> {
        rustix::process::fchdir(&self.root)?;
        rustix::process::chroot(".")?;
        let held = self.capabilities;
        let sets = CapabilitySets { effective: held, permitted: held, inheritable: CapabilitySet::empty() };
        Ok(thread::set_capabilities(None, sets)?)
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let namespaces = self.others.iter().chain([&self.mounts]).map(AsFd::as_fd);
        namespaces.chain([self.root.as_fd()]).collect()
    }
}

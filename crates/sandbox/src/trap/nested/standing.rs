//! How another process takes a caller's place.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::thread::{self, CapabilitySet, CapabilitySets, move_into_link_name_space};

use crate::trap::caller::Caller;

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
    pub fn of(caller: Caller) -> io::Result<Self> {
        let namespace = |kind: &str| caller.open(&format!("ns/{kind}"));
        Ok(Self {
            capabilities: thread::capabilities(Some(caller.thread()?))?.effective,
            root: caller.root()?,
            user: if caller.shares("user")? { None } else { Some(namespace("user")?) },
            pid: namespace("pid")?,
            mounts: namespace("mnt")?,
            others: [namespace("ipc")?, namespace("net")?],
        })
    }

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

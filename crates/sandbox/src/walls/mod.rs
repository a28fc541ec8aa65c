//! Confines the calling process, which is the init of a new pid namespace.

mod landlock;
mod mount;
mod privileges;
mod seccomp;
mod system_folders;
mod view;

use std::os::fd::OwnedFd;

use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use crate::error::{SetupError, Step};
use crate::{Layout, Mailbox, sys};

/// What the kernel agreed to, beyond the namespaces and seccomp, without which nothing runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    pub landlock_abi: Option<u8>,
}

impl Confinement {
    /// Whether connecting to a Unix socket outside the writable folders is refused.
    pub fn blocks_host_sockets(self) -> bool {
        self.landlock_abi >= Some(::landlock::ABI::V9 as u8)
    }
}

/// Also returns the files of the job's [`Mailbox`].
pub(crate) fn raise(layout: &Layout) -> Result<(Confinement, Vec<OwnedFd>), SetupError> {
    sys::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC).step("create mount and ipc namespaces")?;
    view::build(layout)?;
    let mailbox = Mailbox::create_confined().step("create the script's file")?;
    privileges::drop_all(&layout.workspace).step("drop capabilities")?;
    let landlock_abi = landlock::restrict(layout).step("apply the Landlock rules")?;
    seccomp::install().step("install the seccomp filter")?;
    Ok((Confinement { landlock_abi }, mailbox))
}

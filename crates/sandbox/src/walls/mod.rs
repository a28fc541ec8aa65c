//! Confines the calling process, which is a job's init.

mod caches;
mod landlock;
mod mount;
mod privileges;
mod seccomp;
mod system_folders;
mod view;

pub use privileges::with_commands_rights;

use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};
use serde::{Deserialize, Serialize};

use crate::error::{SetupError, Step};
use crate::{Layout, Mailbox, Paths, Pty, Template, sys};
pub use caches::forget_lookups;
pub use system_folders::BASIC_DEVICES;
pub(crate) use system_folders::{SETTINGS, is_in_own_folder};

const ENABLE_LANDLOCK: &str = "With no user namespaces, the sandbox needs Landlock: Linux 5.13 or later, with landlock in \
    the lsm= boot option.";

/// What the kernel agreed to. Seccomp is always part of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    pub has_namespaces: bool,
    pub landlock_abi: Option<u8>,
    /// Whether every cache shows the host's content.
    pub has_overlays: bool,
}

impl Confinement {
    pub fn covers_truncation(self) -> bool {
        self.landlock_abi >= Some(3)
    }

    pub fn scopes_signals(self) -> bool {
        self.landlock_abi >= Some(6)
    }

    pub fn covers_sockets(self) -> bool {
        self.landlock_abi >= Some(SOCKETS_ABI)
    }
}

const SOCKETS_ABI: u8 = 9;

/// Whether Landlock here can refuse a connection to a Unix socket by its path.
pub fn landlock_covers_sockets() -> bool {
    sys::landlock_abi() >= Some(SOCKETS_ABI)
}

/// What a job gets from its session.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub cache_namespace: BorrowedFd<'a>,
    pub template: Option<&'a Template>,
    pub resolver: IpAddr,
}

/// Moves the calling process to a new mount namespace with what a [`Template`] holds. Returns whether every cache
/// is an overlay.
pub(crate) fn prepare_shared(layout: &Layout, cache_namespace: BorrowedFd<'_>) -> Result<bool, SetupError> {
    sys::unshare(UnshareFlags::NEWNS).step("create a mount namespace")?;
    view::build_shared(layout, cache_namespace)
}

/// For the init of a new pid namespace. Also returns the files of the job's [`Mailbox`].
pub(crate) fn raise(
    layout: &Layout,
    surroundings: Surroundings<'_>,
) -> Result<(Confinement, (Vec<OwnedFd>, Paths)), SetupError> {
    if let Some(template) = surroundings.template {
        move_into_link_name_space(template.as_fd(), Some(LinkNameSpaceType::Mount))
            .step("reach the prepared mounts")?;
    }
    sys::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC)
        .step("create mount and ipc namespaces")
        .map_err(SetupError::for_want_of_namespaces)?;
    let has_overlays = view::build(layout, surroundings)?;
    let mailbox = Mailbox::create_confined().step("create the script's file")?;
    privileges::drop_all(&layout.workspace).step("drop capabilities")?;
    // Commands share init's uid, and must not trace it or borrow its descriptors.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .step("shield init")?;
    let landlock_abi = landlock::behind_mounts(layout).step("apply the Landlock rules")?;
    let confinement = Confinement { has_namespaces: true, landlock_abi, has_overlays };
    seccomp::install(confinement).step("install the seccomp filter")?;
    Ok((confinement, mailbox))
}

/// `pty` is the one terminal that the job may use.
pub(crate) fn raise_without_namespaces(
    layout: &Layout,
    pty: Option<&Pty>,
) -> Result<Confinement, SetupError> {
    privileges::drop_all(&layout.workspace).step("drop capabilities")?;
    let abi = landlock::alone(layout, pty).and_then(|abi| abi.ok_or_else(|| "the kernel has none".into()));
    let abi = abi.step("apply the Landlock rules").map_err(|error| error.fix(ENABLE_LANDLOCK))?;
    let confinement = Confinement { has_namespaces: false, landlock_abi: Some(abi), has_overlays: false };
    seccomp::install(confinement).step("install the seccomp filter")?;
    Ok(confinement)
}

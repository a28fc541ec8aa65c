//! Confines the calling process, which is a sandbox's reaper.

mod covers;
mod fork;
mod image;
mod inside;
mod landlock;
mod masks;
mod mount;
mod overlays;
mod privileges;
mod seccomp;
mod shared_memory;
mod system_folders;
mod view;

pub use privileges::CommandsRights;
pub(crate) use privileges::{keep_only_commands_rights, shield, with_right_to_trace};

use std::net::IpAddr;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use crate::error::{SetupError, Step};
use crate::trap::{self, Scope, TrappedCalls};
use crate::users::id_calls;
use crate::{Layout, Mailbox, Paths, Pty, Strays, sys};
pub use fork::{check_forks_work, enter_overlays};
pub use image::{APT_SETTINGS, MOUNT_POINT_MARK};
pub use inside::Inside;
pub(crate) use overlays::forget_lookups;
pub(crate) use system_folders::new_proc;
pub use system_folders::{BASIC_DEVICES, SETTINGS};

const ENABLE_LANDLOCK: &str = "With no user namespaces, the sandbox needs Landlock: Linux 5.13 or later, with landlock in \
    the lsm= boot option.";

const FREE_TRAP: &str = "kernel:userns needs seccomp's user notification, of which a process can have only one. \
    Run Stockade outside the container or sandbox that uses it, or work without that permission.";

/// What the kernel agreed to. Seccomp is always part of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    pub has_namespaces: bool,
    /// `None` unless Landlock is in force.
    pub landlock_abi: Option<u8>,
    /// Whether every overlay could be mounted.
    pub has_overlays: bool,
}

impl Confinement {
    /// Whether a file can be renamed or linked into another folder.
    pub fn allows_moves(self) -> bool {
        self.landlock_abi.is_none_or(|abi| abi >= MOVES_ABI)
    }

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

/// Before it, Landlock refuses every rename and link from one folder to another.
const MOVES_ABI: u8 = 2;
const SOCKETS_ABI: u8 = 9;

/// Whether Landlock here can refuse a connection to a Unix socket by its path.
pub fn landlock_covers_sockets() -> bool {
    sys::landlock_abi() >= Some(SOCKETS_ABI)
}

/// Whether Landlock here can be a second wall without breaking ordinary work. It also keeps one job from tracing
/// another, and from its `environ`, `fd` and `root` in `/proc`.
pub fn has_landlock_behind_mounts() -> bool {
    sys::landlock_abi() >= Some(MOVES_ABI)
}

/// What a sandbox gets from its session.
#[derive(Debug, Clone, Copy)]
pub struct Surroundings<'a> {
    /// Where it looks names up.
    pub resolver: IpAddr,
    /// Otherwise its `/dev/shm` is its own.
    pub shares_shm: bool,
    /// If its image's users are real.
    pub strays: Option<&'a Strays>,
}

/// What the reaper hands to the supervisor.
pub(crate) struct Raised {
    pub confinement: Option<Confinement>,
    pub mailbox: (Vec<OwnedFd>, Paths),
    /// For [`forget_lookups`].
    pub overlays: Vec<OwnedFd>,
    /// For the reaper itself to answer.
    pub trapped_calls: Option<TrappedCalls>,
    pub inside: Option<Inside>,
}

/// `session_mounts` is the session's mount namespace.
pub(crate) fn raise(
    layout: &Layout,
    session_mounts: BorrowedFd<'_>,
    surroundings: Surroundings<'_>,
) -> Result<Raised, SetupError> {
    sys::unshare(UnshareFlags::NEWNS)
        .step("create a mount namespace")
        .map_err(SetupError::for_want_of_namespaces)?;
    let (has_overlays, overlays) = view::build(layout, session_mounts, surroundings)?;
    let mailbox = Mailbox::create_confined().step("create the script's file")?;
    system_folders::seal_mailbox(&mailbox.1).step("create the script's file")?;
    let inside = Some(Inside::own().step("open the sandbox's mounts")?);
    let nests = layout.allows_user_namespaces;
    if nests && rustix::process::geteuid().is_root() {
        trap::enter_own_user_namespace().step("give the job a user namespace of its own")?;
    }
    let has_overlay = !overlays.is_empty() || !layout.fork.is_empty() || layout.image.is_some();
    let (renames, strays) = (layout.renames_folders && has_overlay, surroundings.strays);
    let needs_trap = nests || renames || strays.is_some();
    privileges::shield_reaper(layout, needs_trap).step("drop capabilities")?;
    let has_landlock = !nests && has_landlock_behind_mounts();
    let landlock_abi = if has_landlock { landlock::behind_mounts(layout) } else { Ok(None) };
    let landlock_abi = landlock_abi.step("apply the Landlock rules")?;
    let trapped_calls = if nests {
        let trapped =
            TrappedCalls::install(Scope::Nested, true, strays).step("trap the calls of nested namespaces");
        Some(trapped.map_err(|error| error.fix(FREE_TRAP))?)
    } else {
        // Without the trap, a folder's rename fails as it does on any overlay.
        needs_trap.then(|| TrappedCalls::install(Scope::Renames, renames, strays).ok()).flatten()
    };
    if layout.image.as_ref().is_some_and(|image| !image.users.are_real()) {
        id_calls::fake().step("install the seccomp filter")?;
    }
    let confinement = Confinement { has_namespaces: true, landlock_abi, has_overlays };
    seccomp::install(confinement, nests, trapped_calls.is_some()).step("install the seccomp filter")?;
    Ok(Raised { confinement: Some(confinement), mailbox, overlays, trapped_calls, inside })
}

/// `pty` is the one terminal that the job may use.
pub(crate) fn raise_without_namespaces(
    layout: &Layout,
    pty: Option<&Pty>,
) -> Result<Confinement, SetupError> {
    let drop_all = |kept| privileges::drop_all(kept, rustix::thread::CapabilitySet::empty());
    privileges::kept(layout).and_then(drop_all).step("drop capabilities")?;
    let abi = landlock::alone(layout, pty).and_then(|abi| abi.ok_or_else(|| "the kernel has none".into()));
    let abi = abi.step("apply the Landlock rules").map_err(|error| error.fix(ENABLE_LANDLOCK))?;
    let confinement = Confinement { has_namespaces: false, landlock_abi: Some(abi), has_overlays: false };
    seccomp::install(confinement, false, false).step("install the seccomp filter")?;
    Ok(confinement)
}

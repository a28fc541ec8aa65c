//! Gives up the capabilities that built the sandbox, for good.

use rustix::io::Errno;
use rustix::process::geteuid;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::Layout;

/// What it takes to be root in an image: to own any of its files, and to become or signal any of its users.
const IN_IMAGE: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID);

/// Root is often given a workspace that another user owns, as in a container with a mounted
/// checkout. These let it work there; read-only mounts and Landlock do not yield to them.
pub(super) fn kept(layout: &Layout) -> rustix::io::Result<CapabilitySet> {
    Ok(if layout.image.is_some() {
        IN_IMAGE
    } else if geteuid().is_root() && rustix::fs::stat(&layout.workspace)?.st_uid != 0 {
        CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN
    } else {
        CapabilitySet::empty()
    })
}

/// The capabilities that a command has.
#[derive(Debug, Clone, Copy)]
pub struct CommandsRights(CapabilitySet);

impl CommandsRights {
    pub fn of(layout: &Layout) -> std::io::Result<Self> {
        Ok(Self(kept(layout)?))
    }

    /// Runs `action` while this thread, and those that it starts, can open no more than a command could.
    pub fn during<T>(self, action: impl FnOnce() -> T) -> std::io::Result<T> {
        let before = thread::capabilities(None)?;
        if before.effective.is_empty() {
            return Ok(action());
        }
        thread::set_capabilities(None, CapabilitySets { effective: before.effective & self.0, ..before })?;
        let done = action();
        // What is permitted can always be raised again.
        let _ = thread::set_capabilities(None, before);
        Ok(done)
    }
}

/// For a process of ours that commands can see, and whose uid they share. They must not trace it or borrow its
/// descriptors. Nor can they change the priority or affinity of a process that has a capability which they lack.
pub(crate) fn shield(kept: CapabilitySet, own: CapabilitySet) -> rustix::io::Result<()> {
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    // One that no command has, not even in an image, and that is of no use here.
    drop_all(kept, own | CapabilitySet::WAKE_ALARM)
}

/// Root must by now be in its job's own user namespace, if the layout allows those.
pub(super) fn shield_reaper(layout: &Layout, needs_trap: bool) -> rustix::io::Result<()> {
    let mut kept = kept(layout)?;
    let own = if needs_trap { CapabilitySet::SYS_PTRACE } else { CapabilitySet::empty() };
    if !layout.allows_user_namespaces {
        return shield(kept, own);
    }
    // What it takes to make and set up namespaces, and to map uid 0 into one. Root has them only in the job's own.
    let to_nest = CapabilitySet::SYS_ADMIN
        | CapabilitySet::SYS_CHROOT
        | CapabilitySet::NET_ADMIN
        | CapabilitySet::SETFCAP;
    kept.set(to_nest, geteuid().is_root());
    shield(kept, own)
}

/// Lets a reaper's helper look at a process that has shielded itself, as ssh-agent does. Under Yama it takes this to
/// look at any process that is not its descendant.
pub(crate) fn with_right_to_trace<T>(action: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
    let before = thread::capabilities(None)?;
    let effective = before.effective | CapabilitySet::SYS_PTRACE;
    thread::set_capabilities(None, CapabilitySets { effective, ..before })?;
    let done = action();
    thread::set_capabilities(None, before)?;
    done
}

/// For a copy of the reaper that is to do a command's work without an `exec`.
pub(crate) fn keep_only_commands_rights() -> rustix::io::Result<()> {
    let held = thread::capabilities(None)?;
    thread::set_capabilities(None, CapabilitySets { permitted: held.effective, ..held })
}

/// Commands inherit `kept`. `own` is lost at `exec`, since it leaves the bounding set.
pub(super) fn drop_all(kept: CapabilitySet, own: CapabilitySet) -> rustix::io::Result<()> {
    let held = thread::capabilities(None)?.permitted;
    let kept = kept & held;
    // Without this capability the set cannot shrink, and `no_new_privs` alone keeps it out of reach.
    let may_shrink = held.contains(CapabilitySet::SETPCAP);
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        if may_shrink && !kept.contains(capability) {
            match thread::remove_capability_from_bounding_set(capability) {
                // Past the last one that this kernel has.
                Err(Errno::INVAL) => break,
                removed => removed?,
            }
        }
    }
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept | own, inheritable: CapabilitySet::empty() },
    )?;
    thread::set_no_new_privs(true)?;
    Ok(())
}

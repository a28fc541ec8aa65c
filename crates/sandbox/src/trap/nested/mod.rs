//! Keeps a job's own namespaces from undoing its walls.
//!
//! The kernel locks the sandbox's mounts in any namespace that the job makes. That leaves two holes:
//!
//! - A mount point can be removed or renamed by a process whose own mount namespace has no mount on it, and
//!   `pivot_root` makes such a namespace. That would take away a guard, such as the one on `.git/config`.
//! - A process with a cgroup namespace of its own can mount the host's cgroups, writable.
//!
//! So those calls are trapped. Where the caller has left the namespace in question, a child of the reaper makes
//! the call in its place, from the sandbox's own namespace, and the kernel refuses what it should. Checking a path
//! and then letting the call through would not do, since another thread can change the path in between.

mod call;
mod root;
mod standing;

use std::io;
use std::os::fd::AsFd;

use rustix::process::WaitOptions;

use super::caller::Caller;
use crate::sys::{self, Trap, Trapped};
pub(super) use call::CALLS;
use call::Call;
pub(crate) use root::enter_own_user_namespace;
use standing::Standing;

/// Only a thread itself can change its namespaces, and this one is waiting. So the answer holds until it goes on.
pub(super) fn needs_proxy(trapped: &Trapped) -> io::Result<bool> {
    call::namespace_to_keep(trapped).map_or(Ok(false), |kind| Ok(!Caller(trapped.thread).shares(kind)?))
}

/// Makes the call and answers it, unless it returns an error. This process is of no other use afterwards.
pub(super) fn act_as_proxy(trap: &Trap, trapped: &Trapped) -> io::Result<()> {
    let caller = Caller(trapped.thread);
    let (call, standing) = (Call::read(caller, trapped)?, Standing::of(caller)?);
    if !trap.is_waiting(trapped) {
        return Ok(());
    }
    standing.enter_user_namespace()?;
    let finish = || trap.answer(trapped, standing.assume().and_then(|()| call.make(trap)));
    if !matches!(call, Call::Mount { .. }) {
        finish();
        return Ok(());
    }
    // Only a child can be in the caller's pid namespace, which is what a new `/proc` shows.
    standing.enter_pid_namespace();
    let keep = [standing.descriptors(), call.descriptors(), vec![trap.as_fd()]].concat();
    let (child, _) = sys::fork(super::PROXY, &keep, |_| match standing.enter_mount_namespace() {
        Ok(()) => finish(),
        Err(error) => trap.answer(trapped, Err(error)),
    })?;
    rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    Ok(())
}

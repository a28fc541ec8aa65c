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
mod caller;
mod root;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::process::WaitOptions;

use crate::sys::{self, Trap, Trapped};
use crate::walls::with_right_to_trace;
use call::Call;
use caller::Caller;
pub(crate) use root::enter_own_user_namespace;

const NAME: &std::ffi::CStr = c"stockade-proxy";

/// Answers the trapped calls of a job that may make namespaces.
#[derive(Debug)]
pub(crate) struct NestedCalls(Trap);

impl NestedCalls {
    /// From here on this process must itself remove, rename and mount nothing, since it would wait for itself.
    pub fn trap() -> io::Result<Self> {
        let mut password = [0; 8];
        File::open("/dev/urandom")?.read_exact(&mut password)?;
        Trap::install(call::TRAPPED, u64::from_ne_bytes(password)).map(Self)
    }

    /// Call it when this is readable. It does not wait for the call to be made.
    pub fn answer_next(&self) {
        let Ok(trapped) = self.0.next() else { return };
        if let Err(error) = with_right_to_trace(|| self.judge(&trapped)) {
            self.0.answer(&trapped, Err(error));
        }
    }

    fn judge(&self, trapped: &Trapped) -> io::Result<()> {
        let caller = Caller(trapped.thread);
        // Only a thread itself can change its namespaces, and this one is waiting.
        match call::namespace_to_keep(trapped) {
            Some(kind) if !caller.shares(kind)? => {
                let proxy = |_| {
                    if let Err(error) = self.act_for(caller, trapped) {
                        self.0.answer(trapped, Err(error));
                    }
                };
                sys::fork(NAME, &[self.as_fd()], proxy)?;
            }
            _ => self.0.let_through(trapped),
        }
        Ok(())
    }

    /// Runs in a process of its own.
    fn act_for(&self, caller: Caller, trapped: &Trapped) -> io::Result<()> {
        let (call, standing) = (Call::read(caller, trapped)?, caller.standing()?);
        if !self.0.is_waiting(trapped) {
            return Ok(());
        }
        standing.enter_user_namespace()?;
        let finish = || self.0.answer(trapped, standing.assume().and_then(|()| call.make(&self.0)));
        if !matches!(call, Call::Mount { .. }) {
            finish();
            return Ok(());
        }
        // Only a child can be in the caller's pid namespace, which is what a new `/proc` shows.
        standing.enter_pid_namespace();
        let keep = [standing.descriptors(), call.descriptors(), vec![self.as_fd()]].concat();
        let (child, _) = sys::fork(NAME, &keep, |_| match standing.enter_mount_namespace() {
            Ok(()) => finish(),
            Err(error) => self.0.answer(trapped, Err(error)),
        })?;
        rustix::process::waitpid(Some(child), WaitOptions::empty())?;
        Ok(())
    }
}

impl AsFd for NestedCalls {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

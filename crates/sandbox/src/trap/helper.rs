//! What the sorter and the workers do, each in a process of its own.

use std::io;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::{Scope, folders, nested};
use crate::Strays;
use crate::sys::{Channel, Trap, Trapped};
use crate::users::id_calls;
use crate::walls::with_right_to_trace;

/// A call that cannot simply be let through.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Work {
    pub trapped: Trapped,
    pub needs_rebuilding: bool,
    needs_proxy: bool,
}

/// Runs until it is killed. It waits in the trap itself, which is the quickest way to take a call: until then, a
/// signal can make the call fail with `EINTR`.
pub(super) fn sort(trap: &Trap, scope: Scope, strays: Option<&Strays>, first: Trapped, mut reaper: Channel) {
    let mut sort_one = |trapped: Trapped| {
        if id_calls::is_one(trapped.call) {
            return strays.map(Strays::expect).transpose().map(|_| trap.let_through(&trapped));
        }
        let needs_proxy = scope == Scope::Nested && nested::needs_proxy(&trapped)?;
        let needs_rebuilding = folders::may_need_rebuilding(&trapped);
        if needs_proxy || needs_rebuilding {
            return reaper.send(&Work { trapped, needs_rebuilding, needs_proxy });
        }
        trap.let_through(&trapped);
        Ok(())
    };
    let sort_all = || -> io::Result<()> {
        let mut next = Ok(first);
        loop {
            match next {
                Ok(trapped) => sort_one(trapped).unwrap_or_else(|error| scope.give_up(trap, &trapped, error)),
                // Its caller has stopped waiting.
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::INTR)) => {}
                Err(error) => return Err(error),
            }
            next = trap.next();
        }
    };
    if let Err(error) = with_right_to_trace(sort_all) {
        scope.give_up(trap, &first, error);
    }
}

impl Work {
    pub fn run(self, trap: &Trap) {
        if let Err(error) = self.answer(trap) {
            trap.answer(&self.trapped, Err(error));
        }
    }

    fn answer(&self, trap: &Trap) -> io::Result<()> {
        if self.needs_rebuilding {
            // A proxy enters a user namespace, which a thread that has only just ended would prevent.
            let threads = if self.needs_proxy { 0 } else { folders::COPYING_THREADS };
            // After any other failure the kernel says `EXDEV`, which many programs can work around.
            let is_full =
                |error: &io::Error| matches!(Errno::from_io_error(error), Some(Errno::NOSPC | Errno::DQUOT));
            folders::rebuild(trap, &self.trapped, threads).err().filter(is_full).map_or(Ok(()), Err)?;
        }
        if self.needs_proxy {
            return with_right_to_trace(|| nested::act_as_proxy(trap, &self.trapped));
        }
        trap.let_through(&self.trapped);
        Ok(())
    }
}

//! The system calls of a job that wait for Stockade: renames for the sake of [`folders`], more for [`nested`], and in
//! an image those that can lead to [`Strays`].
//!
//! A process can have only one seccomp listener, so all share it. Looking at a call can take any time, and the
//! reaper must not wait. So it leaves that to **helpers**, children that do not count among the job's processes:
//!
//! - The **sorter** starts at the job's first trapped call, and ends with the job. It lets nearly every call through.
//! - For each of the rest, the reaper starts a worker, which answers it and ends.

mod arguments;
mod caller;
mod folders;
mod helper;
mod nested;

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use crate::Strays;
use crate::inspect::tree;
use crate::sys::{self, Channel, Poll, Trap, Trapped};
use crate::users::id_calls;
use helper::Work;
pub(crate) use nested::enter_own_user_namespace;

const SORTER: &CStr = c"stockade-trap";
const PROXY: &CStr = c"stockade-proxy";
const REBUILDER: &CStr = c"stockade-rename";
/// How long a killed job waits for a rebuilder, which needs it to finish the files or the folder in hand.
const REBUILDERS_GRACE: Duration = Duration::from_secs(10);

/// Whether killing this reaper, so long after its job was killed, could leave a folder half rebuilt.
pub(crate) fn needs_time(reaper: Pid, since_kill: Duration) -> bool {
    since_kill < REBUILDERS_GRACE && tree::has_helper(reaper, REBUILDER)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The trap is only a help, and any rename may be let through.
    Renames,
    /// The trap is also a wall, of a job that may make namespaces.
    Nested,
}

impl Scope {
    /// Ends the wait of a call that could not be dealt with.
    fn give_up(self, trap: &Trap, trapped: &Trapped, error: io::Error) {
        match self {
            Self::Renames if !id_calls::is_one(trapped.call) => trap.let_through(trapped),
            _ => trap.answer(trapped, Err(error)),
        }
    }
}

/// The reaper's side of the trap.
#[derive(Debug)]
pub(crate) struct TrappedCalls {
    trap: Trap,
    scope: Scope,
    strays: Option<Strays>,
    sorter: Option<(Pid, Channel)>,
    /// Each channel only closes, when its worker ends.
    workers: Vec<(Pid, Channel, Trapped)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    FirstCall,
    Sorter,
    Worker(Pid),
}

impl TrappedCalls {
    /// From here on this process must itself make none of those calls, since it would wait for itself.
    pub fn install(scope: Scope, renames: bool, strays: Option<&Strays>) -> io::Result<Self> {
        let mut password = [0; 8];
        File::open("/dev/urandom")?.read_exact(&mut password)?;
        let renames = if renames { arguments::RENAMES } else { &[] };
        let calls = [renames, if scope == Scope::Nested { nested::CALLS } else { &[] }].concat();
        let of_ids = strays.map(|_| id_calls::filter(libc::SECCOMP_RET_USER_NOTIF)).unwrap_or_default();
        let strays = strays.map(Strays::try_clone).transpose()?;
        let trap = Trap::install(of_ids, &calls, u64::from_ne_bytes(password))?;
        Ok(Self { trap, scope, strays, sorter: None, workers: Vec::new() })
    }

    pub fn watch<'a, Tag>(&'a self, poll: &mut Poll<'a, Tag>, tag: impl Fn(Source) -> Tag) {
        match &self.sorter {
            Some((_, channel)) => poll.readable(channel, tag(Source::Sorter)),
            None => poll.readable(&self.trap, tag(Source::FirstCall)),
        };
        for (worker, channel, _) in &self.workers {
            poll.readable(channel, tag(Source::Worker(*worker)));
        }
    }

    /// It does not wait for any call to be made.
    pub fn attend(&mut self, source: Source) {
        match source {
            Source::FirstCall => self.start_sorter(),
            Source::Sorter => self.hear_sorter(),
            Source::Worker(ended) => {
                for (worker, _, trapped) in self.workers.extract_if(.., |(worker, ..)| *worker == ended) {
                    sys::reap_helper(worker);
                    // The call still waits only if the worker was killed.
                    self.scope.give_up(&self.trap, &trapped, Errno::IO.into());
                }
            }
        }
    }

    /// Call it at each `SIGCHLD`. A job can stop a helper, as `kill -STOP -1` does.
    pub fn continue_helpers(&self) {
        let workers = self.workers.iter().map(|(worker, ..)| worker);
        for &helper in self.sorter.iter().map(|(sorter, _)| sorter).chain(workers) {
            let _ = rustix::process::kill_process(helper, Signal::CONT);
        }
    }

    /// Call it once the job has no process, until it says that no helper is left. The next job gets new ones, since
    /// this one may have changed their limits.
    pub fn wind_down(&self) -> bool {
        self.sorter.iter().for_each(|(sorter, _)| _ = rustix::process::kill_process(*sorter, Signal::KILL));
        self.sorter.is_none() && self.workers.is_empty()
    }

    fn start_sorter(&mut self) {
        // Until a call is taken a signal can interrupt it, so that comes before the fork.
        let Ok(first) = self.trap.next() else { return };
        let sort = |reaper| helper::sort(&self.trap, self.scope, self.strays.as_ref(), first, reaper);
        let keep = Vec::from_iter([self.trap.as_fd()].into_iter().chain(self.strays.iter().map(AsFd::as_fd)));
        match sys::fork_helper(SORTER, &keep, sort) {
            Ok(sorter) => self.sorter = Some(sorter),
            Err(error) => self.scope.give_up(&self.trap, &first, error),
        }
    }

    fn hear_sorter(&mut self) {
        while let Some((sorter, channel)) = &mut self.sorter {
            match channel.try_receive() {
                Ok(Some(work)) => self.start_worker(work),
                Ok(None) => return,
                Err(_) => {
                    let _ = rustix::process::kill_process(*sorter, Signal::KILL);
                    sys::reap_helper(*sorter);
                    self.sorter = None;
                }
            }
        }
    }

    fn start_worker(&mut self, work: Work) {
        let name = if work.needs_rebuilding { REBUILDER } else { PROXY };
        match sys::fork_helper(name, &[self.trap.as_fd()], |_open_until_the_end| work.run(&self.trap)) {
            Ok((worker, channel)) => self.workers.push((worker, channel, work.trapped)),
            Err(error) => self.scope.give_up(&self.trap, &work.trapped, error),
        }
    }
}

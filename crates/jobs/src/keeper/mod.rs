//! The process that holds a session's namespaces and keeps its supervisors.
//!
//! Callers have threads and cannot fork safely; the keeper has one. Nothing depends on it staying
//! alive: the next caller starts another, which takes the namespaces over from a running job.

mod gate;
mod pool;
mod supervisors;
mod traffic;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use stockade_journal::{KEEPER_SOCKET, PreparedJob, Session, keep_room};
use stockade_sandbox::daemon;
use stockade_sandbox::sys::{self, Channel, Poll, Signals};

use crate::protocol::{Hello, VERSION};
use supervisors::Supervisors;

/// The `argv[0]` that makes a program a keeper. The state folder, workspace, session and lineage follow.
pub const NAME: &std::ffi::CStr = c"stockade-keeper";
const IDLE_LIFE: Duration = Duration::from_secs(60);

pub fn main(arguments: &[OsString]) -> io::Result<()> {
    Keeper::start(arguments)?.serve()
}

struct Keeper {
    listener: UnixListener,
    signals: Signals,
    /// Connected, and yet to say what they want.
    callers: Vec<Channel>,
    supervisors: Supervisors,
    lineage: OsString,
    last_used: Instant,
    has_served: bool,
}

#[derive(PartialEq)]
enum Source {
    Signal,
    Listener,
    Caller,
    Supervisor,
}

impl Keeper {
    fn start(arguments: &[OsString]) -> io::Result<Self> {
        let (lineage, session) = arguments.split_last().ok_or(io::ErrorKind::InvalidInput)?;
        let listener = daemon::detach(NAME)?;
        let session = Session::from_arguments(session)?;
        // Blocked here and so in every supervisor, where a failed write must not be fatal.
        let signals = Signals::catch(&[Signal::CHILD, Signal::IO, Signal::PIPE, Signal::XFSZ])?;
        session.or_log("watch the session's folder", sys::signal_removals(session.dir.as_fd()));
        session.or_log("store the keeper's pid", session.dir.note_own_pid("keeper.pid"));
        PreparedJob::remove_abandoned(&session);
        // Each is worked out once in a process, and so here for all supervisors.
        let _ = (stockade_disk::boot_id(), memchr::memchr(0, b""));
        Ok(Self {
            listener,
            signals,
            callers: Vec::new(),
            supervisors: Supervisors::new(session),
            lineage: lineage.clone(),
            last_used: Instant::now(),
            has_served: false,
        })
    }

    fn serve(mut self) -> io::Result<()> {
        loop {
            let idle_at = self.last_used + IDLE_LIFE;
            let is_idle = Instant::now() >= idle_at;
            if is_idle {
                self.supervisors.dismiss_all();
                if !self.supervisors.any_alive() {
                    return Ok(());
                }
            }
            let mut poll = Poll::default();
            poll.readable(&self.listener, Source::Listener).readable(&self.signals, Source::Signal);
            self.callers.iter().for_each(|caller| _ = poll.readable(caller, Source::Caller));
            self.supervisors.channels().for_each(|channel| _ = poll.readable(channel, Source::Supervisor));
            let ready = poll.wait((!is_idle).then_some(idle_at))?;
            if ready.contains(&Source::Signal) {
                while let Some(signal) = self.signals.take() {
                    // The state folder is being deleted, and no caller can reach us again.
                    if signal == Signal::IO && self.supervisors.session.dir.lacks(KEEPER_SOCKET) {
                        return Ok(());
                    }
                }
                self.supervisors.reap();
            }
            if ready.contains(&Source::Supervisor) {
                self.supervisors.hear();
            }
            if ready.contains(&Source::Listener) {
                self.callers.extend(sys::accept(&self.listener));
            }
            if !self.greet_callers()? {
                return Ok(());
            }
        }
    }

    /// Returns false on meeting a caller of another version or lineage, which will start its own keeper.
    fn greet_callers(&mut self) -> io::Result<bool> {
        for mut caller in std::mem::take(&mut self.callers) {
            match caller.try_receive::<Hello>() {
                Ok(None) => self.callers.push(caller),
                Ok(Some(hello)) if hello.version == VERSION && self.lineage == *hello.lineage => {
                    self.supervisors.hand_over(caller, hello);
                    self.last_used = Instant::now();
                    // While the first sandbox is being built, so that it delays no call.
                    if !std::mem::replace(&mut self.has_served, true) {
                        let session = &self.supervisors.session;
                        session.or_log("set disk space aside", keep_room(session));
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Ok(Some(_)) | Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }
}

//! The process that holds a session's namespaces and forks its supervisors.
//!
//! Callers have threads and cannot fork safely; the keeper has one. Nothing depends on it staying
//! alive: the next caller starts another, which takes the namespaces over from a running job.

mod gate;
mod supervisors;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::Signal;
use stockade_sandbox::Inherited;
use stockade_sandbox::sys::{self, Channel, Poll, Signals};

use crate::Session;
use crate::protocol::{Hello, VERSION};
pub(crate) use gate::socket_name as gate_socket_name;
use supervisors::Supervisors;

/// The `argv[0]` that makes a program a keeper. The state folder, workspace, session and lineage follow.
pub(crate) const KEEPER_NAME: &str = "stockade-keeper";
const IDLE_LIFE: Duration = Duration::from_secs(60);

/// If this process was started to be a keeper, serves as one and exits.
pub fn run_keeper_if_asked() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_some_and(|name| name == KEEPER_NAME) {
        let served = Keeper::start(&arguments.collect::<Vec<_>>()).and_then(Keeper::serve);
        std::process::exit(i32::from(served.is_err()));
    }
}

struct Keeper {
    listener: UnixListener,
    signals: Signals,
    /// Reports each change to the host's mounts.
    mounts: File,
    /// Connected, and yet to say what they want.
    callers: Vec<Channel>,
    supervisors: Supervisors,
    lineage: OsString,
    last_used: Instant,
}

#[derive(PartialEq)]
enum Source {
    Mounts,
    Other,
}

impl Keeper {
    /// The listening socket arrives as standard input.
    fn start(arguments: &[OsString]) -> io::Result<Self> {
        let [state, workspace, name, lineage] = arguments else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        sys::daemonize()?;
        Inherited::discard()?;
        rustix::thread::set_name(c"stockade-keeper")?;
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        listener.set_nonblocking(true)?;
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;

        let name = name.to_string_lossy().parse().map_err(io::Error::other)?;
        let session = Session::open(state.as_ref(), workspace.as_ref(), &name).map_err(io::Error::other)?;
        // Blocked here and so in every supervisor, where a failed write must not be fatal.
        let signals = Signals::catch(&[Signal::CHILD, Signal::PIPE, Signal::XFSZ])?;
        let _ =
            session.dir.write_atomically("keeper.pid", format!("{}\n", std::process::id()).as_bytes(), false);
        Ok(Self {
            listener,
            signals,
            mounts: File::open("/proc/self/mountinfo")?,
            callers: Vec::new(),
            supervisors: Supervisors::new(session),
            lineage: lineage.clone(),
            last_used: Instant::now(),
        })
    }

    fn serve(mut self) -> io::Result<()> {
        loop {
            let idle_at = self.last_used + IDLE_LIFE;
            let is_idle = Instant::now() >= idle_at;
            if is_idle {
                self.supervisors.discard_spare();
                if !self.supervisors.any_alive() {
                    return Ok(());
                }
            }
            let mut poll = Poll::default();
            poll.readable(&self.listener, Source::Other).readable(&self.signals, Source::Other);
            poll.on(&self.mounts, PollFlags::PRI, Source::Mounts);
            for caller in &self.callers {
                poll.readable(caller, Source::Other);
            }
            if poll.wait((!is_idle).then_some(idle_at))?.contains(&Source::Mounts) {
                self.supervisors.discard_spare();
            }
            while self.signals.take().is_some() {}
            self.supervisors.reap();
            self.accept();
            if !self.greet_callers()? {
                return Ok(());
            }
        }
    }

    fn accept(&mut self) {
        while let Ok((stream, _)) = self.listener.accept() {
            let peer = rustix::net::sockopt::socket_peercred(&stream);
            if peer.is_ok_and(|peer| peer.uid == rustix::process::geteuid()) {
                self.callers.push(Channel::new(stream));
            }
        }
    }

    /// Returns false on meeting a caller of another version or lineage, which will start its own keeper.
    fn greet_callers(&mut self) -> io::Result<bool> {
        for mut caller in std::mem::take(&mut self.callers) {
            match caller.try_receive::<Hello>() {
                Ok(None) => self.callers.push(caller),
                Ok(Some(hello)) if hello.version == VERSION && self.lineage == *hello.lineage => {
                    // A mount made just before this request must count too.
                    if !Poll::default()
                        .on(&self.mounts, PollFlags::PRI, ())
                        .wait(Some(Instant::now()))?
                        .is_empty()
                    {
                        self.supervisors.discard_spare();
                    }
                    self.supervisors.hand_over(caller, hello.layout, hello.needs_gate);
                    self.last_used = Instant::now();
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Ok(Some(_)) | Err(_) => return Ok(false),
            }
        }
        self.supervisors.prepare_spare();
        Ok(true)
    }
}

//! The parent of a command and of every orphan that it leaves, so that all of a job lies below it.
//!
//! The reaper leads the job's session, as a login shell would, and the command leads a group in it.

mod link;

use std::convert::Infallible;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{Pid, Rlimit, Signal, WaitOptions, WaitStatus};
use rustix::pty::OpenptFlags;
use serde::{Deserialize, Serialize};

use crate::error::{SetupError, Step};
use crate::inspect::tree;
use crate::sys::{self, Channel, Poll, Signals};
use crate::trap::{self, TrappedCalls};
use crate::walls::{self, Raised, Surroundings};
use crate::{
    Command, Confinement, Event, ExecError, Exit, Inherited, Layout, Mailbox, Paths, Pty, Started, Strays,
};

pub(crate) use link::ReaperLink;

const NAME: &CStr = c"stockade-reaper";
/// All that the sandbox has of its own and whose mode a command can change.
const OWN_FILES: [&str; 3] = ["/dev/.job/report", "/dev/pts", "/dev/pts/ptmx"];
/// Settings that a command can write for the reaper, and that the next command would inherit.
const INHERITED_FILES: [&str; 2] = ["/proc/self/autogroup", "/proc/self/oom_score_adj"];

#[derive(Clone, Copy)]
pub(crate) enum Walls<'a> {
    None,
    Landlock(&'a Layout),
    /// With the session's mount namespace.
    Namespaces(&'a Layout, BorrowedFd<'a>, Surroundings<'a>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Keep the enclosed descriptor open for as long as any process lives.
    Hold,
    SignalCommand(i32),
    /// Answered by [`Report::IsAsBuilt`].
    Check,
    /// Answered by [`Report::Terminal`].
    OpenTerminal,
    /// With the descriptors that [`Command::start`] takes. It replaces one that was started ahead.
    Start(Box<Command>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// An overlay's handle comes with each.
    Overlay,
    /// The descriptors of a [`crate::Inside`] come with it.
    Inside,
    /// The walls stand. The mailbox's files come with it.
    Ready(Result<(Option<Confinement>, Paths), SetupError>),
    IsAsBuilt(bool),
    Event(Event),
    /// The master and the slave come with it.
    Terminal(Result<(), String>),
    Started(Result<Started, ExecError>),
}

struct Reaper<'a> {
    supervisor: Channel,
    children: Signals,
    command: Option<Pid>,
    /// Whether the supervisor has yet to hear that no process is left.
    has_processes: bool,
    /// The news of that, until the trap's helpers have ended too.
    last_event: Option<Event>,
    /// Opened ahead where the walls would forbid it later.
    pty: Option<Pty>,
    /// The session's terminal, until the command is in its foreground.
    terminal: Option<OwnedFd>,
    _mailbox: Vec<OwnedFd>,
    lock: Option<OwnedFd>,
    as_built: Settings,
    /// Where no trap would hear of them, every job may make some.
    unheard_strays: Option<&'a Strays>,
    trapped_calls: Option<TrappedCalls>,
}

enum Source {
    Children,
    Supervisor,
    Trap(trap::Source),
}

/// What one job could change, and the next would meet.
#[derive(PartialEq)]
struct Settings {
    limits: Vec<Rlimit>,
    owners_and_modes: [Option<(u32, u32, u32)>; OWN_FILES.len()],
    priority: Option<i32>,
    inherited: [Option<Vec<u8>>; INHERITED_FILES.len()],
}

impl Settings {
    fn now() -> Self {
        let of = |path| rustix::fs::stat(path).ok().map(|stat| (stat.st_uid, stat.st_gid, stat.st_mode));
        Self {
            limits: Inherited::own_limits().into(),
            owners_and_modes: OWN_FILES.map(of),
            priority: rustix::process::getpriority_process(None).ok(),
            inherited: INHERITED_FILES.map(|path| std::fs::read(path).ok()),
        }
    }
}

fn main(mut supervisor: Channel, walls: Walls<'_>) {
    let Prepared { children, pty, mailbox: _mailbox, trapped_calls } = match prepare(&mut supervisor, walls) {
        Ok(prepared) => prepared,
        Err(error) => return drop(supervisor.send(&Report::Ready(Err(error)))),
    };
    let unheard_strays = match walls {
        Walls::Namespaces(.., surroundings) if trapped_calls.is_none() => surroundings.strays,
        _ => None,
    };
    let mut reaper = Reaper {
        unheard_strays,
        supervisor,
        children,
        command: None,
        has_processes: false,
        last_event: None,
        pty,
        terminal: None,
        _mailbox,
        lock: None,
        as_built: Settings::now(),
        trapped_calls,
    };
    let Err(_) = reaper.serve();
    // With the supervisor gone, nothing would enforce the deadline or keep the output. In a table, init sees to that.
    if !matches!(walls, Walls::Namespaces(..)) {
        tree::kill_descendants();
    }
}

struct Prepared {
    children: Signals,
    pty: Option<Pty>,
    mailbox: Vec<OwnedFd>,
    trapped_calls: Option<TrappedCalls>,
}

fn prepare(supervisor: &mut Channel, walls: Walls<'_>) -> Result<Prepared, SetupError> {
    // A terminal signals its session's leader, and `kill -1` everyone. The reaper must outlive both.
    sys::block_signals().and_then(|()| sys::retitle(NAME)).step("prepare the reaper")?;
    let without_namespaces = |confinement| {
        let mailbox = Mailbox::create_in_memory().step("create the script's file")?;
        Ok(Raised { confinement, mailbox, overlays: Vec::new(), trapped_calls: None, inside: None })
    };
    let pty = matches!(walls, Walls::Landlock(_)).then(open_pty).and_then(Result::ok);
    let Raised { confinement, mailbox: (mailbox, paths), overlays, trapped_calls, inside } = match walls {
        Walls::None => without_namespaces(None),
        Walls::Landlock(layout) => {
            without_namespaces(Some(walls::raise_without_namespaces(layout, pty.as_ref())?))
        }
        Walls::Namespaces(layout, session_mounts, surroundings) => {
            walls::raise(layout, session_mounts, surroundings)
        }
    }?;
    rustix::process::set_child_subreaper(Some(Pid::INIT)).step("adopt the job's orphans")?;
    rustix::process::setsid().step("start the job's session")?;
    let children = Signals::catch(&[Signal::CHILD]).step("watch for exits")?;

    for overlay in overlays {
        supervisor.send_with(&Report::Overlay, &[overlay.as_fd()]).step("reach the supervisor")?;
    }
    if let Some(inside) = inside {
        supervisor.send_with(&Report::Inside, &inside.descriptors()).step("reach the supervisor")?;
    }
    let descriptors: Vec<_> = mailbox.iter().map(AsFd::as_fd).collect();
    supervisor
        .send_with(&Report::Ready(Ok((confinement, paths))), &descriptors)
        .step("reach the supervisor")?;
    Ok(Prepared { children, pty, mailbox, trapped_calls })
}

impl Reaper<'_> {
    /// Ends once the supervisor hangs up.
    fn serve(&mut self) -> io::Result<Infallible> {
        loop {
            let mut poll = Poll::default();
            poll.readable(&self.children, Source::Children).readable(&self.supervisor, Source::Supervisor);
            self.trapped_calls.iter().for_each(|calls| calls.watch(&mut poll, Source::Trap));
            for source in poll.wait(None)? {
                match source {
                    Source::Supervisor => {
                        while let Some(order) = self.supervisor.try_receive()? {
                            self.obey(order)?;
                        }
                    }
                    Source::Children => {
                        self.children.take();
                        self.trapped_calls.iter().for_each(TrappedCalls::continue_helpers);
                        match self.collect_news()? {
                            Some(event) if self.has_processes => {
                                self.supervisor.send(&Report::Event(event))?
                            }
                            Some(event) => self.last_event = Some(event),
                            None => {}
                        }
                    }
                    Source::Trap(source) => {
                        self.trapped_calls.iter_mut().for_each(|calls| calls.attend(source))
                    }
                }
            }
            let is_over = |_: &mut Event| self.trapped_calls.as_ref().is_none_or(TrappedCalls::wind_down);
            if let Some(event) = self.last_event.take_if(is_over) {
                self.supervisor.send(&Report::Event(event))?;
            }
        }
    }

    fn collect_news(&mut self) -> io::Result<Option<Event>> {
        if !self.has_processes {
            return Ok(None);
        }
        let (status, alone) = reap(self.command)?;
        self.has_processes = !alone;
        Ok(match status.and_then(Exit::of) {
            Some(exit) => {
                self.command = None;
                Some(Event::Exited { exit, alone })
            }
            None if alone => Some(Event::Empty),
            None => status.and_then(WaitStatus::stopping_signal).map(|signal| {
                if signal == Signal::TSTP.as_raw() { Event::Suspended } else { Event::Stopped }
            }),
        })
    }

    fn obey(&mut self, order: Order) -> io::Result<()> {
        match order {
            Order::Hold => self.lock = self.supervisor.take_first_descriptor(),
            Order::SignalCommand(signal) => {
                if let Some((group, signal)) = self.command.zip(Signal::from_named_raw(signal)) {
                    let _ = rustix::process::kill_process_group(group, signal);
                }
            }
            Order::Check => self.supervisor.send(&Report::IsAsBuilt(Settings::now() == self.as_built))?,
            Order::OpenTerminal => {
                let opened = self.pty.take().map_or_else(open_pty, Ok);
                let opened =
                    opened.and_then(|pty| Ok(rustix::process::ioctl_tiocsctty(&pty.slave).map(|()| pty)?));
                let ends: Vec<_> =
                    opened.iter().flat_map(|pty| [pty.master.as_fd(), pty.slave.as_fd()]).collect();
                let report = Report::Terminal(opened.as_ref().map(drop).map_err(ToString::to_string));
                self.supervisor.send_with(&report, &ends)?;
                self.terminal = opened.ok().map(|pty| pty.slave);
            }
            Order::Start(command) => {
                if let Some(ahead) = self.command.take() {
                    rustix::process::kill_process(ahead, Signal::KILL)?;
                    rustix::process::waitpid(Some(ahead), WaitOptions::empty())?;
                }
                self.unheard_strays.map(Strays::expect).transpose()?;
                let started =
                    command.start(&self.supervisor.take_descriptors(), self.terminal.take().as_ref());
                self.command = started.as_ref().ok().map(|&(pid, _)| pid);
                self.has_processes = started.is_ok();
                self.last_event = None;
                self.supervisor.send(&Report::Started(started.map(|(_, started)| started)))?;
            }
        }
        Ok(())
    }
}

/// Opened here so that it belongs to the job's own `/dev/pts`.
fn open_pty() -> io::Result<Pty> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&master)?;
    let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    Ok(Pty { master, slave })
}

/// Collects the dead. Returns the latest news of `command`, and whether no process is left.
fn reap(command: Option<Pid>) -> io::Result<(Option<WaitStatus>, bool)> {
    let mut news = None;
    loop {
        match rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            Ok(Some((pid, status))) if Some(pid) == command => news = Some(status),
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return Ok((news, false)),
            Err(Errno::CHILD) => return Ok((news, true)),
            Err(error) => return Err(error.into()),
        }
    }
}

//! The parent of a command and of every orphan that it leaves.
//!
//! Init leads the job's session, as a login shell would, and the command leads a group in it.

use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use rustix::pty::OpenptFlags;
use serde::{Deserialize, Serialize};

use crate::error::{SetupError, Step};
use crate::inspect::tree;
use crate::sys::{self, Channel, Poll, Signals};
use crate::walls::Surroundings;
use crate::{Command, Confinement, Event, ExecError, Exit, Layout, Mailbox, Paths, Pty, Started, walls};

/// Init's first message, with the mailbox's paths. The mailbox's files come with it.
pub(crate) type Ready = Result<(Option<Confinement>, Paths), SetupError>;

#[derive(Clone, Copy)]
pub(crate) enum Walls<'a> {
    None,
    Landlock(&'a Layout),
    Namespaces(&'a Layout, Surroundings<'a>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Keep the enclosed descriptor open for as long as any process lives.
    Hold,
    SignalCommand(i32),
    SignalNamespace(i32),
    /// Answered by [`Report::Terminal`].
    OpenTerminal,
    /// With the descriptors that [`Command::start`] takes. It replaces one that was started ahead.
    Start(Box<Command>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Event(Event),
    /// The master and the slave come with it.
    Terminal(Result<(), String>),
    Started(Result<Started, ExecError>),
}

struct Init {
    supervisor: Channel,
    children: Signals,
    command: Option<Pid>,
    /// Whether the supervisor has yet to hear that no process is left.
    has_processes: bool,
    /// Opened ahead where the walls would forbid it later.
    pty: Option<Pty>,
    /// The session's terminal, until the command is in its foreground.
    terminal: Option<OwnedFd>,
    held: Vec<OwnedFd>,
}

pub(crate) fn main(mut supervisor: Channel, walls: Walls<'_>) {
    let (children, pty, held) = match prepare(&mut supervisor, walls) {
        Ok(prepared) => prepared,
        Err(error) => return drop(supervisor.send(&Ready::Err(error))),
    };
    let mut init =
        Init { supervisor, children, command: None, has_processes: false, pty, terminal: None, held };
    let Err(_) = init.serve();
    // With the supervisor gone, nothing would enforce the deadline or keep the output.
    if let Walls::Namespaces(..) = walls {
        sys::signal_namespace(Signal::KILL);
        while rustix::process::wait(WaitOptions::empty()).is_ok() {}
    } else {
        tree::kill_descendants();
    }
}

fn prepare(
    supervisor: &mut Channel,
    walls: Walls<'_>,
) -> Result<(Signals, Option<Pty>, Vec<OwnedFd>), SetupError> {
    let in_memory = || Mailbox::create_in_memory().step("create the script's file");
    let pty = matches!(walls, Walls::Landlock(_)).then(open_pty).and_then(Result::ok);
    let (confinement, (mailbox, paths)) = match walls {
        Walls::None => (None, in_memory()?),
        Walls::Landlock(layout) => {
            (Some(walls::raise_without_namespaces(layout, pty.as_ref())?), in_memory()?)
        }
        Walls::Namespaces(layout, surroundings) => {
            walls::raise(layout, surroundings).map(|(raised, files)| (Some(raised), files))?
        }
    };
    let has_namespaces = matches!(walls, Walls::Namespaces(..));
    if !has_namespaces {
        rustix::process::set_child_subreaper(Some(Pid::INIT)).step("adopt the job's orphans")?;
    }
    rustix::process::setsid().step("start the job's session")?;
    // A terminal sends the others to its session's leader, which must outlive them.
    let caught = [Signal::CHILD, Signal::HUP, Signal::INT, Signal::QUIT, Signal::TSTP, Signal::TTOU];
    let children = Signals::catch(&caught).step("watch for exits")?;

    let descriptors: Vec<_> = mailbox.iter().map(AsFd::as_fd).collect();
    supervisor.send_with(&Ready::Ok((confinement, paths)), &descriptors).step("reach the supervisor")?;
    Ok((children, pty, mailbox))
}

impl Init {
    /// Ends once the supervisor hangs up, which leaves the time of taking the sandbox down to it.
    fn serve(&mut self) -> io::Result<Infallible> {
        loop {
            while let Some(order) = self.supervisor.try_receive()? {
                self.obey(order)?;
            }
            while self.children.take().is_some() {}
            if let Some(event) = self.collect_news()? {
                self.supervisor.send(&Report::Event(event))?;
            }
            Poll::default().readable(&self.supervisor, ()).readable(&self.children, ()).wait(None)?;
        }
    }

    fn collect_news(&mut self) -> io::Result<Option<Event>> {
        if !self.has_processes {
            return Ok(None);
        }
        let (status, alone) = reap(self.command)?;
        self.has_processes = !alone;
        let exit = status.and_then(|status| {
            status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
        });
        let is_suspended = status.and_then(WaitStatus::stopping_signal) == Some(Signal::TSTP.as_raw());
        Ok(match exit {
            Some(exit) => {
                self.command = None;
                Some(Event::Exited { exit, alone })
            }
            None if alone => Some(Event::Empty),
            None => is_suspended.then_some(Event::Suspended),
        })
    }

    fn obey(&mut self, order: Order) -> io::Result<()> {
        match order {
            Order::Hold => self.held.extend(self.supervisor.take_first_descriptor()),
            Order::SignalCommand(signal) => {
                if let Some((group, signal)) = self.command.zip(Signal::from_named_raw(signal)) {
                    let _ = rustix::process::kill_process_group(group, signal);
                }
            }
            Order::SignalNamespace(signal) => {
                Signal::from_named_raw(signal).into_iter().for_each(sys::signal_namespace)
            }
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
                let started =
                    command.start(&self.supervisor.take_descriptors(), self.terminal.take().as_ref());
                self.command = started.as_ref().ok().map(|&(pid, _)| pid);
                self.has_processes = started.is_ok();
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

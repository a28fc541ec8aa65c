//! The supervisor's side of a sandbox.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use crate::error::{SetupError, Step};
use crate::init::{self, Order, Report, Walls};
use crate::inspect::tree::{self, Process};
use crate::sys::{self, Channel};
use crate::walls::Surroundings;
use crate::{Command, Confinement, ExecError, Layout, Mailbox, SessionNamespaces, Started, Template};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The command ended. Unless it was `alone`, processes that it started live on.
    Exited { exit: Exit, alone: bool },
    /// No process is left. Without an `Exited` before it, how the command ended is not known.
    Empty,
    /// The command was stopped by `SIGTSTP`, as Ctrl-Z sends.
    Suspended,
}

#[derive(Debug)]
pub struct Pty {
    pub master: OwnedFd,
    pub slave: OwnedFd,
}

/// One job's processes. Readable when there is an [`Event`]; dropping it kills them.
#[derive(Debug)]
pub struct Sandbox {
    init: Pid,
    channel: Channel,
    confinement: Option<Confinement>,
    mailbox: Mailbox,
}

impl Sandbox {
    /// Call it once, from inside the session's namespaces. `resolver` is where the job looks names up.
    pub fn in_namespaces(
        session: &SessionNamespaces,
        layout: &Layout,
        template: Option<&Template>,
        resolver: IpAddr,
    ) -> Result<Self, SetupError> {
        sys::unshare(UnshareFlags::NEWPID)
            .step("create a pid namespace")
            .map_err(SetupError::for_want_of_namespaces)?;
        let cache_namespace = session.caches.as_fd();
        let keep: Vec<_> = template.iter().map(AsFd::as_fd).chain([cache_namespace]).collect();
        Self::prepare(Walls::Namespaces(layout, Surroundings { cache_namespace, template, resolver }), &keep)
    }

    /// With no layout it confines nothing. Either way it accounts for every process.
    pub fn without_namespaces(layout: Option<&Layout>) -> Result<Self, SetupError> {
        std::fs::metadata("/proc/thread-self/children")
            .step("follow the job's processes")
            .map_err(|error| error.fix("Without namespaces, the kernel needs CONFIG_PROC_CHILDREN."))?;
        // Such a command can kill its init; its processes then fall to us.
        rustix::process::set_child_subreaper(Some(Pid::INIT)).step("adopt the job's orphans")?;
        Self::prepare(layout.map_or(Walls::None, Walls::Landlock), &[])
    }

    fn prepare(walls: Walls<'_>, keep: &[BorrowedFd<'_>]) -> Result<Self, SetupError> {
        let (init, mut channel) =
            sys::fork(c"stockade-init", keep, |supervisor| init::main(supervisor, walls))
                .step("fork init")?;
        let (confinement, paths) = channel.receive::<init::Ready>(None).step("hear from init")??;
        let mailbox = Mailbox::new(channel.take_descriptors(), paths);
        let mailbox = mailbox.ok_or("it sent too few files").step("hear from init")?;
        Ok(Self { init, channel, confinement, mailbox })
    }

    pub fn has_namespaces(&self) -> bool {
        self.confinement.is_some_and(|confinement| confinement.has_namespaces)
    }

    pub fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    /// Gives the job a controlling terminal, with the command in its foreground. Call it before `start`.
    pub fn open_terminal(&mut self) -> io::Result<Pty> {
        let Report::Terminal(opened) = self.ask(&Order::OpenTerminal, &[])? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        opened.map_err(io::Error::other)?;
        let [master, slave] =
            self.channel.take_descriptors().try_into().map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(Pty { master, slave })
    }

    pub fn confinement(&self) -> Option<Confinement> {
        self.confinement
    }

    /// Keeps `lock` open for as long as any of the job's processes lives.
    pub fn hold(&mut self, lock: BorrowedFd<'_>) -> io::Result<()> {
        self.channel.send_with(&Order::Hold, &[lock])
    }

    /// Starts the command with these three streams and no other descriptor, and returns once it runs. One that
    /// was started before is killed. It joins the cgroup whose `cgroup.procs` is given, if it can.
    pub fn start(
        &mut self,
        command: Command,
        streams: [BorrowedFd<'_>; 3],
        cgroup: Option<BorrowedFd<'_>>,
    ) -> io::Result<Result<Started, ExecError>> {
        match self.ask(&Order::Start(command.into()), &[&streams, cgroup.as_slice()].concat())? {
            Report::Started(started) => Ok(started),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn ask(&mut self, order: &Order, descriptors: &[BorrowedFd<'_>]) -> io::Result<Report> {
        self.channel.send_with(order, descriptors)?;
        loop {
            match self.channel.receive(None)? {
                // Of a command that was started ahead, and is not wanted.
                Report::Event(_) => {}
                answer => return Ok(answer),
            }
        }
    }

    pub fn next_event(&mut self) -> Option<Event> {
        let event = match self.channel.try_receive() {
            Ok(Some(Report::Event(event))) => Some(event),
            Ok(_) => None,
            Err(_) => {
                self.clear_up_after_init();
                Some(Event::Empty)
            }
        };
        // Without namespaces a command could make its init say anything, so we look for ourselves.
        if matches!(event, Some(Event::Empty | Event::Exited { alone: true, .. }))
            && self.confinement.is_some()
            && !self.has_namespaces()
        {
            tree::kill_descendants();
        }
        event
    }

    /// Signals the command's process group, as a terminal would.
    pub fn signal_command(&mut self, signal: i32) {
        let _ = self.channel.post(&Order::SignalCommand(signal));
    }

    /// Signals every process. Without namespaces, one that forks just then can be missed: repeat a kill.
    pub fn signal_all(&mut self, signal: Signal) {
        if self.has_namespaces() {
            let _ = self.channel.post(&Order::SignalNamespace(signal.as_raw()));
        } else {
            self.processes().iter().for_each(|process| process.signal(signal));
            // The job may have stopped init, which has to report the deaths.
            let _ = rustix::process::kill_process(self.init, Signal::CONT);
        }
    }

    /// The job's live processes, parents first.
    pub fn processes(&self) -> Vec<Process> {
        tree::descendants(self.init)
    }

    /// The CPU time of these live processes, and of all that have been reaped.
    pub(crate) fn cpu_time(&self, processes: &[Process]) -> Duration {
        let reaped_by_init = Process::read(self.init).map_or(0, |init| init.ticks[1]);
        let ticks = reaped_by_init + processes.iter().flat_map(|process| process.ticks).sum::<u64>();
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }

    fn clear_up_after_init(&self) {
        if self.has_namespaces() {
            // The kernel lets a namespace's init be reaped only after everything in it.
            let _ = rustix::process::waitpid(Some(self.init), WaitOptions::empty());
        } else {
            tree::kill_descendants();
        }
    }

    /// Kills what is left, and waits until init is gone too.
    pub fn close(self) {
        let Self { init, channel, .. } = self;
        drop(channel);
        let _ = rustix::process::waitpid(Some(init), WaitOptions::empty());
    }
}

impl AsFd for Sandbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

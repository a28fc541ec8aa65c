//! The supervisor's side of a sandbox.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitStatus};
use serde::{Deserialize, Serialize};

use crate::error::{SetupError, Step};
use crate::inspect::tree::{self, Process};
use crate::reaper::{Order, ReaperLink, Report, Walls};
use crate::sys::{Channel, Poll};
use crate::{
    Command, Confinement, ExecError, Inside, Layout, Mailbox, ProcessTable, SessionNamespaces, Started,
    Surroundings, trap, walls,
};

pub(crate) const NEEDS_CHILDREN: &str = "The kernel needs CONFIG_PROC_CHILDREN.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub(crate) fn of(status: WaitStatus) -> Option<Self> {
        status.exit_status().map(Self::Code).or(status.terminating_signal().map(Self::Signal))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The command ended. Unless it was `alone`, processes that it started live on.
    Exited { exit: Exit, alone: bool },
    /// No process is left. Without an `Exited` before it, how the command ended is not known.
    Empty,
    /// The command was stopped by `SIGTSTP`, as Ctrl-Z sends.
    Suspended,
    /// The command was stopped by another signal.
    Stopped,
}

#[derive(Debug)]
pub struct Pty {
    pub master: OwnedFd,
    pub slave: OwnedFd,
}

/// The walls, and the processes of one job at a time. Dropping it kills them.
#[derive(Debug)]
pub struct Sandbox {
    reaper: ReaperLink,
    table: Option<ProcessTable>,
    confinement: Option<Confinement>,
    mailbox: Mailbox,
    overlays: Vec<OwnedFd>,
    inside: Option<Inside>,
    has_own_shm: bool,
    /// Its pid in the table, until it has ended.
    command: Option<i32>,
    /// When all its processes were first sent `SIGKILL`.
    first_kill: Option<Instant>,
    /// Whether it has had a terminal, of which a session gets only one.
    has_terminal: bool,
    was_reaper_killed: bool,
}

impl Sandbox {
    /// Call it once, from inside the session's namespaces. The outer error says that another job, or the end of
    /// the table, got in the way: a new sandbox may well stand.
    pub fn in_namespaces(
        session: &SessionNamespaces,
        table: ProcessTable,
        layout: &Layout,
        surroundings: Surroundings<'_>,
    ) -> io::Result<Result<Self, SetupError>> {
        if layout.allows_user_namespaces
            && let Err(error) = session.allow_user_namespaces()
        {
            return Ok(Err(error));
        }
        table.enter()?;
        let mounts = session.mounts.as_fd();
        let keep = Vec::from_iter([mounts].into_iter().chain(surroundings.strays.map(AsFd::as_fd)));
        Self::build(Walls::Namespaces(layout, mounts, surroundings), &keep, Some(table))
    }

    /// With no layout it confines nothing. Either way it accounts for every process.
    pub fn without_namespaces(layout: Option<&Layout>) -> io::Result<Result<Self, SetupError>> {
        if let Err(error) = std::fs::metadata("/proc/thread-self/children").step("follow the job's processes")
        {
            return Ok(Err(error.fix(NEEDS_CHILDREN)));
        }
        // Such a command can kill its reaper; its processes then fall to us.
        rustix::process::set_child_subreaper(Some(Pid::INIT))?;
        Self::build(layout.map_or(Walls::None, Walls::Landlock), &[], None)
    }

    fn build(
        walls: Walls<'_>,
        keep: &[BorrowedFd<'_>],
        mut table: Option<ProcessTable>,
    ) -> io::Result<Result<Self, SetupError>> {
        let mut reaper = ReaperLink::start(walls, keep)?;
        table.iter_mut().try_for_each(|table| table.register(reaper.pid))?;
        let (mut overlays, mut inside) = (Vec::new(), None);
        let (confinement, paths) = loop {
            match reaper.next_report()? {
                Report::Overlay => overlays.extend(reaper.channel()?.take_first_descriptor()),
                Report::Inside => {
                    let channel = reaper.channel()?;
                    inside = Inside::from_descriptors(
                        (0..3).map_while(|_| channel.take_first_descriptor()).collect(),
                    );
                }
                Report::Ready(Ok(ready)) => break ready,
                Report::Ready(Err(error)) => return Ok(Err(error)),
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        };
        let mailbox =
            Mailbox::new(reaper.channel()?.take_descriptors(), paths).ok_or(io::ErrorKind::InvalidData)?;
        let has_own_shm = matches!(walls, Walls::Namespaces(.., surroundings) if !surroundings.shares_shm);
        let (command, first_kill, has_terminal, was_reaper_killed) = Default::default();
        Ok(Ok(Self {
            reaper,
            table,
            confinement,
            mailbox,
            overlays,
            inside,
            has_own_shm,
            command,
            first_kill,
            has_terminal,
            was_reaper_killed,
        }))
    }

    pub(crate) fn has_own_shm(&self) -> bool {
        self.has_own_shm
    }

    /// All of its job's processes lie below this one.
    pub fn reaper(&self) -> Pid {
        self.reaper.pid
    }

    pub fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    /// Only a sandbox with namespaces has mounts of its own.
    pub fn inside(&self) -> Option<&Inside> {
        self.inside.as_ref()
    }

    pub fn confinement(&self) -> Option<Confinement> {
        self.confinement
    }

    /// Gives the job a controlling terminal, with the command in its foreground. Call it before `start`.
    pub fn open_terminal(&mut self) -> io::Result<Pty> {
        self.has_terminal = true;
        let Report::Terminal(opened) = self.reaper.ask(&Order::OpenTerminal, &[])? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        opened.map_err(io::Error::other)?;
        let [master, slave] =
            self.reaper.channel()?.take_descriptors().try_into().map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(Pty { master, slave })
    }

    /// Keeps `lock` open for as long as any of the job's processes lives, in place of the last one.
    pub fn hold(&mut self, lock: BorrowedFd<'_>) -> io::Result<()> {
        match &mut self.table {
            Some(table) => table.hold(lock),
            None => self.reaper.channel()?.post_with(&Order::Hold, &[lock]),
        }
    }

    /// Starts the command with these three streams and no other descriptor, and returns once it runs. One that
    /// was started before is killed. It joins the cgroup whose `cgroup.procs` is given, if it can.
    pub fn start(
        &mut self,
        command: Command,
        streams: [BorrowedFd<'_>; 3],
        cgroup: Option<BorrowedFd<'_>>,
    ) -> io::Result<Result<Started, ExecError>> {
        self.command = None;
        let order = Order::Start(command.into());
        let Report::Started(started) = self.reaper.ask(&order, &[&streams, cgroup.as_slice()].concat())?
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        self.command = started.as_ref().ok().map(|started| started.pid);
        Ok(started)
    }

    /// Has `poll` wake when [`Self::next_event`] may have one.
    pub fn watch<'a, Tag: Copy>(&'a self, poll: &mut Poll<'a, Tag>, tag: Tag) {
        match (&self.reaper.channel, &self.table) {
            (Some(channel), _) => drop(poll.readable(channel, tag).readable(&self.reaper.stops, tag)),
            (None, Some(table)) => drop(poll.readable(table, tag)),
            (None, None) => {}
        }
    }

    pub fn next_event(&mut self) -> Option<Event> {
        match self.reaper.channel.as_mut().map(Channel::try_receive) {
            Some(Ok(Some(Report::Event(event)))) => return Some(self.verify(event)),
            Some(Ok(_)) => {
                self.reaper.continue_if_stopped();
                return None;
            }
            Some(Err(_)) => {
                self.was_reaper_killed = true;
                self.bury_reaper();
            }
            None => {}
        }
        let exit = self.table.as_mut().map_or(Some(None), ProcessTable::fate)?;
        self.table = None;
        Some(exit.map_or(Event::Empty, |exit| Event::Exited { exit, alone: true }))
    }

    fn verify(&mut self, event: Event) -> Event {
        if matches!(event, Event::Exited { .. }) {
            self.command = None;
        }
        // Under Landlock alone a command could make its reaper say anything, so we look for ourselves.
        if matches!(event, Event::Empty | Event::Exited { alone: true, .. }) && self.has_landlock_alone() {
            self.bury_reaper();
        }
        event
    }

    fn has_landlock_alone(&self) -> bool {
        self.confinement.is_some_and(|confinement| !confinement.has_namespaces)
    }

    /// Kills the reaper if it still lives, and has all that was below it killed.
    fn bury_reaper(&mut self) {
        self.reaper.kill();
        match &mut self.table {
            Some(table) => table.ask_fate(self.command.take()),
            None => tree::kill_descendants(),
        }
    }

    /// Whether another process has killed the reaper, and so ended the job.
    pub fn was_reaper_killed(&self) -> bool {
        self.was_reaper_killed
    }

    /// Signals the command's process group, as a terminal would.
    pub fn signal_command(&mut self, signal: i32) {
        let _ = self.reaper.channel().and_then(|channel| channel.post(&Order::SignalCommand(signal)));
    }

    /// Signals every process. One that changes its group just then can be missed.
    pub fn signal_all(&mut self, signal: Signal) {
        if self.reaper.channel.is_some() {
            tree::signal_descendants(self.reaper.pid, signal);
        }
    }

    /// Repeat it until the sandbox is empty. What survives one round is left to the table's init, which
    /// nothing can stop or outrun.
    pub fn kill_all(&mut self) {
        let is_overdue =
            self.first_kill.is_some_and(|first| !trap::needs_time(self.reaper.pid, first.elapsed()));
        self.first_kill.get_or_insert_with(Instant::now);
        match (&self.reaper.channel, &self.table) {
            (Some(_), Some(_)) if is_overdue => self.bury_reaper(),
            _ => self.signal_all(Signal::KILL),
        }
    }

    /// The job's live processes, parents first.
    pub fn processes(&self) -> Vec<Process> {
        self.reaper.channel.as_ref().map_or_else(Vec::new, |_| tree::descendants(self.reaper.pid))
    }

    /// A number that grows whenever the reaper has waited for a process.
    pub fn reaped_so_far(&self) -> Option<u64> {
        self.reaper
            .channel
            .as_ref()
            .and_then(|_| Process::read(self.reaper.pid))
            .map(|reaper| reaper.reaped_faults)
    }

    /// The CPU time of these live processes, and of all that have been reaped.
    pub(crate) fn cpu_time(&self, processes: &[Process]) -> Duration {
        let reaper = self.reaper.channel.as_ref().and_then(|_| Process::read(self.reaper.pid));
        let reaped = reaper.map_or(0, |reaper| reaper.ticks[1]);
        let ticks = reaped + processes.iter().flat_map(|process| process.ticks).sum::<u64>();
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }

    /// Makes every job of the session see the host's files in its overlays as they are now.
    pub fn refresh_overlays(&self) {
        self.overlays.iter().for_each(walls::forget_lookups);
    }

    /// Call it once a job is over. Returns whether the sandbox is again as it was built, and can take another.
    pub fn renew(&mut self) -> bool {
        !(self.has_terminal || self.has_own_shm || self.first_kill.is_some())
            && self.mailbox.clear().is_ok()
            && matches!(self.reaper.ask(&Order::Check, &[]), Ok(Report::IsAsBuilt(true)))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.reaper.channel.is_some() {
            self.bury_reaper();
        }
    }
}

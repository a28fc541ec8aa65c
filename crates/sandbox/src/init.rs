//! The parent of a command and of every orphan that it leaves.
//!
//! Init leads the job's session, as a login shell would, and the command leads a group in it.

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
use crate::{Confinement, Event, Exit, Layout, Mailbox, Paths, Pty, command, walls};

/// Init's first message, with the mailbox's paths. The mailbox's files and then the channel to the command come with it.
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
    /// Answered by a `Result<(), String>`, with the master, the slave and a new channel to the command.
    OpenTerminal,
    /// Kill a command that was started ahead. Answered by a `()`, with a channel to a new one.
    Replace,
}

/// What init keeps between orders.
struct Init {
    children: Signals,
    command: Option<Pid>,
    /// Opened ahead where the walls would forbid it later.
    pty: Option<Pty>,
    held: Vec<OwnedFd>,
}

pub(crate) fn main(mut supervisor: Channel, walls: Walls<'_>) {
    let mut init = match prepare(&mut supervisor, walls) {
        Ok(init) => init,
        Err(error) => return drop(supervisor.send(&Ready::Err(error))),
    };
    if serve(&mut supervisor, &mut init).is_err() {
        // With the supervisor gone, nothing would enforce the deadline or keep the output.
        if let Walls::Namespaces(..) = walls {
            sys::signal_namespace(Signal::KILL);
            while rustix::process::wait(WaitOptions::empty()).is_ok() {}
        } else {
            tree::kill_descendants();
        }
    }
}

fn prepare(supervisor: &mut Channel, walls: Walls<'_>) -> Result<Init, SetupError> {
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
    let (pid, launcher) = fork_command().step("fork the command")?;

    let descriptors: Vec<_> = mailbox.iter().map(AsFd::as_fd).chain([launcher.as_fd()]).collect();
    let ready = Ready::Ok((confinement, paths));
    supervisor.send_with(&ready, &descriptors).step("reach the supervisor")?;
    Ok(Init { children, command: Some(pid), pty, held: mailbox })
}

fn fork_command() -> io::Result<(Pid, Channel)> {
    let (pid, launcher) = sys::fork(c"stockade-spare", &[], command::await_and_exec)?;
    rustix::process::setpgid(Some(pid), Some(pid))?;
    Ok((pid, launcher))
}

/// Returns once no process is left, or fails once the supervisor is gone.
fn serve(supervisor: &mut Channel, Init { children, command, pty, held }: &mut Init) -> io::Result<()> {
    loop {
        while let Some(order) = supervisor.try_receive()? {
            held.extend(supervisor.take_descriptors());
            obey(&order, command, pty, supervisor)?;
        }
        while children.take().is_some() {}
        let (status, alone) = reap(*command)?;
        let exit = status.and_then(|status| {
            status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
        });
        if let Some(exit) = exit {
            *command = None;
            supervisor.send(&Event::Exited { exit, alone })?;
        } else if alone {
            supervisor.send(&Event::Empty)?;
        } else if status.and_then(WaitStatus::stopping_signal) == Some(Signal::TSTP.as_raw()) {
            supervisor.send(&Event::Suspended)?;
        }
        if alone {
            return Ok(());
        }
        Poll::default().readable(supervisor, ()).readable(children, ()).wait(None)?;
    }
}

fn obey(
    order: &Order,
    command: &mut Option<Pid>,
    pty: &mut Option<Pty>,
    supervisor: &mut Channel,
) -> io::Result<()> {
    match *order {
        Order::Hold => {}
        Order::SignalCommand(signal) => {
            if let Some((group, signal)) = command.zip(Signal::from_named_raw(signal)) {
                let _ = rustix::process::kill_process_group(group, signal);
            }
        }
        Order::SignalNamespace(signal) => {
            Signal::from_named_raw(signal).into_iter().for_each(sys::signal_namespace)
        }
        Order::Replace => supervisor.send_with(&(), &[replace(command)?.1.as_fd()])?,
        Order::OpenTerminal => {
            let opened = pty.take().map_or_else(open_pty, Ok).and_then(|pty| take_terminal(pty, command));
            let ends: Vec<_> = opened
                .iter()
                .flat_map(|(pty, launcher)| [pty.master.as_fd(), pty.slave.as_fd(), launcher.as_fd()])
                .collect();
            supervisor.send_with(&opened.as_ref().map(drop).map_err(ToString::to_string), &ends)?;
        }
    }
    Ok(())
}

/// Opened here so that it belongs to the job's own `/dev/pts`.
fn open_pty() -> io::Result<Pty> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&master)?;
    let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    Ok(Pty { master, slave })
}

fn take_terminal(Pty { master, slave }: Pty, command: &mut Option<Pid>) -> io::Result<(Pty, Channel)> {
    rustix::process::ioctl_tiocsctty(&slave)?;

    // A controlling terminal is handed down by `fork`, so the process that was waiting cannot get it.
    let (pid, launcher) = replace(command)?;
    rustix::termios::tcsetpgrp(&slave, pid)?;
    Ok((Pty { master, slave }, launcher))
}

fn replace(command: &mut Option<Pid>) -> io::Result<(Pid, Channel)> {
    let (pid, launcher) = fork_command()?;
    if let Some(replaced) = command.replace(pid) {
        rustix::process::kill_process(replaced, Signal::KILL)?;
        rustix::process::waitpid(Some(replaced), WaitOptions::empty())?;
    }
    Ok((pid, launcher))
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

//! The parent of a command and of every orphan that it leaves.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::error::{SetupError, Step};
use crate::sys::{self, Channel, Poll, Signals};
use crate::{Confinement, Event, Exit, Layout, command, tree, walls};

/// Init's first message. The channel to the waiting command comes with it.
pub(crate) type Ready = Result<Option<Confinement>, SetupError>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Keep the enclosed descriptor open for as long as any process lives.
    Hold,
    SignalCommand(i32),
    SignalNamespace(i32),
}

pub(crate) fn main(mut supervisor: Channel, layout: Option<&Layout>) {
    let (confinement, children, command, launcher) = match prepare(layout) {
        Ok(prepared) => prepared,
        Err(error) => return drop(supervisor.send(&Ready::Err(error))),
    };
    let announced = supervisor.send_with(&Ready::Ok(confinement), &[launcher.as_fd()]);
    drop(launcher);

    let mut held = Vec::new();
    if announced.and_then(|()| serve(&mut supervisor, &children, command, &mut held)).is_err() {
        // With the supervisor gone, nothing would enforce the deadline or keep the output.
        match layout {
            Some(_) => {
                sys::signal_namespace(Signal::KILL);
                while rustix::process::wait(WaitOptions::empty()).is_ok() {}
            }
            None => tree::kill_descendants(),
        }
    }
}

fn prepare(layout: Option<&Layout>) -> Result<(Option<Confinement>, Signals, Pid, Channel), SetupError> {
    let confinement = layout.map(walls::raise).transpose()?;
    if layout.is_none() {
        rustix::process::set_child_subreaper(Some(Pid::INIT)).step("adopt the job's orphans")?;
    }
    let children = Signals::catch(&[Signal::CHILD]).step("watch for exits")?;
    let (pid, launcher) =
        sys::fork(c"stockade-spare", &[], command::await_and_exec).step("fork the command")?;
    Ok((confinement, children, pid, launcher))
}

/// Returns once no process is left, or fails once the supervisor is gone.
fn serve(
    supervisor: &mut Channel,
    children: &Signals,
    command: Pid,
    held: &mut Vec<OwnedFd>,
) -> io::Result<()> {
    let mut command = Some(command);
    loop {
        while let Some(order) = supervisor.try_receive()? {
            held.extend(supervisor.take_descriptors());
            obey(&order, command);
        }
        while children.take().is_some() {}
        let (exit, alone) = reap(command)?;
        if let Some(exit) = exit {
            command = None;
            supervisor.send(&Event::Exited { exit, alone })?;
        } else if alone {
            supervisor.send(&Event::Empty)?;
        }
        if alone {
            return Ok(());
        }
        Poll::default().readable(supervisor, ()).readable(children, ()).wait(None)?;
    }
}

fn obey(order: &Order, command: Option<Pid>) {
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
    }
}

/// Collects the dead. Returns how `command` ended if it was among them, and whether none is left.
fn reap(command: Option<Pid>) -> io::Result<(Option<Exit>, bool)> {
    let mut exit = None;
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if Some(pid) == command => {
                exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
            }
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return Ok((exit, false)),
            Err(Errno::CHILD) => return Ok((exit, true)),
            Err(error) => return Err(error.into()),
        }
    }
}

//! Work on an image's files, some of which belong to ids that the user can act for only inside a user namespace.
//!
//! A caller has threads and cannot enter one. So each **chore** gets a process, in which it is root, sees the owners
//! that commands see, and can open, change and remove any file of theirs. It ends if its caller does.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal};
use rustix::thread::UnshareFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Users;
use crate::session::ALLOW_USER_NAMESPACES;
use crate::sys::{self, Channel};

pub trait Chore: Serialize + DeserializeOwned {
    /// The `argv[0]` that makes a program do it, through [`serve`].
    const NAME: &str;
    type Outcome: Serialize + DeserializeOwned;

    fn run(self) -> Self::Outcome;
}

impl Users {
    /// `program`'s `main` starts with `run_keeper_if_asked`. After an error the chore may be half done.
    pub fn have_done<C: Chore>(self, program: &Path, chore: &C) -> io::Result<C::Outcome> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut child = Command::new(program)
            .arg0(C::NAME)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| io::Error::other(format!("{} did not start: {error}", program.display())))?;
        let outcome = self.direct(Channel::new(ours), Pid::from_child(&child), chore);
        let _ = child.wait();
        outcome.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other(format!("{} ended without an answer", C::NAME)),
            _ => error,
        })
    }

    fn direct<C: Chore>(self, mut channel: Channel, process: Pid, chore: &C) -> io::Result<C::Outcome> {
        channel.receive::<Result<(), String>>(None)?.map_err(|cause| {
            io::Error::other(format!("images take a user namespace ({cause}). {ALLOW_USER_NAMESPACES}"))
        })?;
        self.map(process, None)?;
        channel.send(chore)?;
        channel.receive(None)
    }
}

/// All that a process with the chore's name does. Call it before any thread is started.
pub fn serve<C: Chore>() -> ! {
    let work = || {
        let mut caller = Channel::new(io::stdin().as_fd().try_clone_to_owned()?);
        let created = sys::unshare(UnshareFlags::NEWUSER).map_err(|error| error.to_string());
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // Modes are given in full, or are those of a private file.
        rustix::process::umask(0o077.into());
        caller.send(&created)?;
        let chore: C = caller.receive(None)?;
        caller.send(&chore.run())
    };
    std::process::exit(i32::from(work().is_err()))
}

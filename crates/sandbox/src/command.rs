//! The process that waits inside the sandbox and then becomes the command.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::sys::{self, Channel};

/// Above any number that the command's own descriptors take.
const SPARE_DESCRIPTOR: i32 = 64;

const RESOURCES: [Resource; 9] = [
    Resource::As,
    Resource::Core,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Memlock,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Stack,
];

#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    /// Looked up on the command's own `PATH` unless it holds a slash.
    pub program: OsString,
    pub argv: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub workdir: PathBuf,
    /// The number that each descriptor sent with the command gets.
    pub descriptor_numbers: Vec<i32>,
    pub inherited: Inherited,
}

/// What a child would inherit from the caller, were the caller its parent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inherited {
    umask: u32,
    soft_limits: [Option<u64>; RESOURCES.len()],
}

impl Inherited {
    pub fn from_this_process() -> io::Result<Self> {
        // The `umask` call can only read by writing, which other threads would see.
        let status = std::fs::read("/proc/self/status")?;
        let umask = String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok())
            .ok_or_else(|| io::Error::other("/proc/self/status has no umask"))?;
        Ok(Self { umask, soft_limits: RESOURCES.map(|resource| getrlimit(resource).current) })
    }

    /// Frees this process from the umask and soft limits of whoever started it.
    pub fn discard() -> io::Result<()> {
        // An unlimited stack changes the memory layout of every program started below.
        let soft_limits = RESOURCES.map(|resource| match resource {
            Resource::Stack | Resource::Core => getrlimit(resource).current,
            _ => None,
        });
        Self { umask: 0o077, soft_limits }.apply()
    }

    fn apply(&self) -> io::Result<()> {
        rustix::process::umask(Mode::from_raw_mode(self.umask));
        for (resource, wanted) in RESOURCES.into_iter().zip(self.soft_limits) {
            let maximum = getrlimit(resource).maximum;
            setrlimit(resource, Rlimit { current: wanted.into_iter().chain(maximum).min(), maximum })?;
        }
        Ok(())
    }
}

/// The command could not be started.
#[derive(Debug, Serialize, Deserialize)]
pub struct ExecError {
    /// As a shell has it: 127 for a program that was not found, else 126.
    pub exit_code: i32,
    pub message: String,
}

/// A successful `exec` closes the channel, which is how the supervisor knows.
pub(crate) fn await_and_exec(mut supervisor: Channel) {
    let prepared = rustix::process::setsid().map_err(io::Error::from).and_then(|_| sys::reset_signals());
    let Ok(command) = supervisor.receive::<Command>(None) else { return };
    let descriptors = supervisor.take_descriptors();
    let Ok(moved) = rustix::io::fcntl_dupfd_cloexec(&supervisor, SPARE_DESCRIPTOR) else {
        let _ = supervisor.send(&ExecError { exit_code: 126, message: "too many open files".into() });
        return;
    };
    drop(supervisor);

    let cannot = |what: &dyn std::fmt::Display, error| ExecError {
        exit_code: 126,
        message: format!("{what}: {error}"),
    };
    let ready = prepared
        .and_then(|()| sys::place_descriptors(descriptors, &command.descriptor_numbers))
        .and_then(|()| command.inherited.apply())
        .map_err(|error| cannot(&"cannot prepare the process", error))
        .and_then(|()| {
            std::env::set_current_dir(&command.workdir).map_err(|e| cannot(&command.workdir.display(), e))
        });
    let error = ready.err().unwrap_or_else(|| match exec(&command) {
        error if error.kind() == io::ErrorKind::NotFound => {
            ExecError { exit_code: 127, message: format!("{}: command not found", command.program.display()) }
        }
        error => cannot(&command.program.display(), error),
    });
    let _ = Channel::new(moved).send(&error);
}

fn exec(command: &Command) -> io::Error {
    let mut process = std::process::Command::new(&command.program);
    if let Some((name, arguments)) = command.argv.split_first() {
        process.arg0(name).args(arguments);
    }
    process.env_clear().envs(command.environment.iter().cloned()).exec()
}

//! The process that waits inside the sandbox and then becomes the command.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::Inherited;
use crate::sys::{self, Channel};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// Looked up on the command's own `PATH` unless it holds a slash.
    pub program: OsString,
    pub argv: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub workdir: PathBuf,
    pub inherited: Inherited,
    /// Hard limits, for each process.
    pub file_size: Option<u64>,
    pub open_files: Option<u64>,
}

/// The command could not be started.
#[derive(Debug, Serialize, Deserialize)]
pub struct ExecError {
    /// As a shell has it: 127 for a program that was not found, else 126.
    pub exit_code: i32,
    pub message: String,
}

impl ExecError {
    pub fn new(what: impl Display, cause: io::Error) -> Self {
        Self { exit_code: 126, message: format!("{what}: {cause}") }
    }
}

/// A successful `exec` closes the channel, which is how the supervisor knows.
pub(crate) fn await_and_exec(mut supervisor: Channel) {
    let reset = sys::reset_signals();
    let Ok(command) = supervisor.receive::<Command>(None) else { return };
    let prepared = reset.and_then(|()| prepare(&command, supervisor.take_descriptors()));
    let error = match prepared.map(|()| std::env::set_current_dir(&command.workdir)) {
        Err(error) => ExecError::new("cannot prepare the process", error),
        Ok(Err(error)) => ExecError::new(command.workdir.display(), error),
        Ok(Ok(())) => exec(&command),
    };
    let _ = supervisor.send(&error);
}

fn prepare(command: &Command, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    let [stdin, stdout, stderr] = descriptors.try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
    rustix::stdio::dup2_stdin(stdin)?;
    rustix::stdio::dup2_stdout(stdout)?;
    rustix::stdio::dup2_stderr(stderr)?;
    command.inherited.apply()?;
    for (resource, most) in [(Resource::Fsize, command.file_size), (Resource::Nofile, command.open_files)] {
        if most.is_some() {
            let most = most.into_iter().chain(getrlimit(resource).maximum).min();
            setrlimit(resource, Rlimit { current: most, maximum: most })?;
        }
    }
    Ok(())
}

fn exec(command: &Command) -> ExecError {
    let mut process = std::process::Command::new(&command.program);
    if let Some((name, arguments)) = command.argv.split_first() {
        process.arg0(name).args(arguments);
    }
    match process.env_clear().envs(command.environment.iter().cloned()).exec() {
        error if error.kind() == io::ErrorKind::NotFound => {
            ExecError { exit_code: 127, message: format!("{}: command not found", command.program.display()) }
        }
        error => ExecError::new(command.program.display(), error),
    }
}

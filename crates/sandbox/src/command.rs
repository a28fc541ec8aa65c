//! Starts a command, as a child of the reaper.

use std::ffi::{CStr, CString, OsString};
use std::fmt::Display;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::sys::{self, Image, NotSpawned};
use crate::users::account::Account;
use crate::walls::keep_only_commands_rights;
use crate::{Inherited, builtin};

const DEFAULT_PATH: &str = "/bin:/usr/bin";
const BUILTIN_NAME: &CStr = c"stockade-files";
const TIME_TO_PREPARE: Duration = Duration::from_secs(10);
const UNPREPARED: &str = "cannot prepare the process";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// Looked up on the command's own `PATH` unless it holds a slash.
    pub program: OsString,
    pub argv: Vec<OsString>,
    /// `argv` is that of a [`crate::Builtin`].
    pub is_builtin: bool,
    /// Which of its image's users it runs as.
    pub user: Option<String>,
    pub environment: Vec<(OsString, OsString)>,
    pub workdir: PathBuf,
    pub inherited: Inherited,
    /// Hard limits, for each process.
    pub file_size: Option<u64>,
    pub open_files: Option<u64>,
    pub core_size: Option<u64>,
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

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Started {
    /// As the command itself knows it.
    pub(crate) pid: i32,
    pub is_in_cgroup: bool,
}

enum Unready {
    Process(io::Error),
    Workdir(io::Error),
}

impl Command {
    /// `descriptors` are its three streams, and then any `cgroup.procs` that it is to join.
    pub(crate) fn start(
        &self,
        descriptors: &[OwnedFd],
        terminal: Option<&OwnedFd>,
    ) -> Result<(Pid, Started), ExecError> {
        let unprepared = |error| ExecError::new(UNPREPARED, error);
        let (streams, cgroup) =
            descriptors.split_first_chunk().ok_or_else(|| unprepared(io::ErrorKind::InvalidInput.into()))?;
        if self.is_builtin || self.user.is_some() {
            return self.start_in_copy(streams, cgroup.first(), terminal).map_err(unprepared);
        }
        let image = self.image().map_err(|error| ExecError::new(self.program.display(), error))?;
        let workdir = c_string(self.workdir.as_os_str().as_bytes()).map_err(unprepared)?;

        let mut is_in_cgroup = false;
        let spawned = sys::spawn(&image, || {
            is_in_cgroup = cgroup.first().is_some_and(|procs| rustix::io::write(procs, b"0").is_ok());
            self.prepare(streams, terminal).map_err(Unready::Process)?;
            rustix::process::chdir(&*workdir).map_err(|error| Unready::Workdir(error.into()))
        });
        spawned.map(|pid| (pid, Started { pid: pid.as_raw_pid(), is_in_cgroup })).map_err(|failure| {
            match failure {
                NotSpawned::Preparing(Unready::Process(error)) => unprepared(error),
                NotSpawned::Preparing(Unready::Workdir(error)) => {
                    ExecError::new(self.workdir.display(), error)
                }
                NotSpawned::Exec(error) => self.not_executed(error),
            }
        })
    }

    /// The slower way, in a copy of the reaper. Changing its user is a call that the reaper has to answer, so it cannot
    /// wait for the `exec`, and what fails after the preparation is told as the command's own failure.
    fn start_in_copy(
        &self,
        streams: &[OwnedFd; 3],
        cgroup: Option<&OwnedFd>,
        terminal: Option<&OwnedFd>,
    ) -> io::Result<(Pid, Started)> {
        let kept: Vec<_> = streams.iter().chain(cgroup).chain(terminal).map(AsFd::as_fd).collect();
        let (pid, mut child) = sys::fork(BUILTIN_NAME, &kept, |mut reaper| {
            let is_in_cgroup = cgroup.is_some_and(|procs| rustix::io::write(procs, b"0").is_ok());
            let prepared = self.prepare(streams, terminal).and_then(|()| Ok(keep_only_commands_rights()?));
            let told = reaper.send(&prepared.as_ref().map(|()| is_in_cgroup).map_err(ToString::to_string));
            drop(reaper);
            if prepared.and(told).is_ok() {
                let ExecError { exit_code, message } = self.become_command();
                complain(&format!("stockade: {message}"));
                sys::exit(exit_code)
            }
        })?;
        // Another job can stop it, and would then hold the reaper up.
        let prepared = child.receive::<Result<bool, String>>(Some(Instant::now() + TIME_TO_PREPARE));
        let is_in_cgroup =
            prepared.and_then(|prepared| prepared.map_err(io::Error::other)).inspect_err(|_| {
                let _ = rustix::process::kill_process(pid, Signal::KILL);
                let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
            })?;
        Ok((pid, Started { pid: pid.as_raw_pid(), is_in_cgroup }))
    }

    /// Returns only if that fails.
    fn become_command(&self) -> ExecError {
        let mut command = self.clone();
        if let Some(user) = &self.user {
            match Account::find(user).and_then(|account| account.enter().map(|()| account)) {
                Ok(account) => account.adjust(&mut command.environment),
                Err(error) => return ExecError::new(format!("cannot become the user {user}"), error),
            }
        }
        if let Err(error) = std::env::set_current_dir(&self.workdir) {
            return ExecError::new(self.workdir.display(), error);
        }
        if self.is_builtin {
            sys::exit(builtin::main(self))
        }
        self.not_executed(command.image().map_or_else(|error| error, |image| image.exec()))
    }

    fn not_executed(&self, error: io::Error) -> ExecError {
        match error.kind() {
            io::ErrorKind::NotFound => ExecError {
                exit_code: 127,
                message: format!("{}: command not found", self.program.display()),
            },
            _ => ExecError::new(self.program.display(), error),
        }
    }

    fn image(&self) -> io::Result<Image> {
        let paths: Vec<PathBuf> = match self.program.as_bytes() {
            [] => Vec::new(),
            name if name.contains(&b'/') => vec![self.program.clone().into()],
            _ => {
                let path = self.environment.iter().rfind(|(name, _)| name == "PATH");
                let folders =
                    std::env::split_paths(path.map_or(DEFAULT_PATH.as_ref(), |(_, folders)| &**folders));
                let or_here = |folder: PathBuf| if folder == Path::new("") { ".".into() } else { folder };
                folders.map(|folder| or_here(folder).join(&self.program)).collect()
            }
        };
        let pair =
            |(name, value): &(OsString, OsString)| c_string(&[name.as_bytes(), value.as_bytes()].join(&b'='));
        Ok(Image {
            paths: paths
                .iter()
                .map(|path| c_string(path.as_os_str().as_bytes()))
                .collect::<Result<_, _>>()?,
            argv: self.argv.iter().map(|word| c_string(word.as_bytes())).collect::<Result<_, _>>()?,
            environment: self.environment.iter().map(pair).collect::<Result<_, _>>()?,
        })
    }

    fn prepare(&self, [stdin, stdout, stderr]: &[OwnedFd; 3], terminal: Option<&OwnedFd>) -> io::Result<()> {
        rustix::process::setpgid(None, None)?;
        if let Some(terminal) = terminal {
            rustix::termios::tcsetpgrp(terminal, rustix::process::getpid())?;
        }
        rustix::stdio::dup2_stdin(stdin)?;
        rustix::stdio::dup2_stdout(stdout)?;
        rustix::stdio::dup2_stderr(stderr)?;
        self.inherited.apply()?;
        let limits = [
            (Resource::Fsize, self.file_size),
            (Resource::Nofile, self.open_files),
            (Resource::Core, self.core_size),
        ];
        for (resource, most) in limits {
            if most.is_some() {
                let most = most.into_iter().chain(getrlimit(resource).maximum).min();
                setrlimit(resource, Rlimit { current: most, maximum: most })?;
            }
        }
        // The keeper gave every signal its default action, and its descendants only block them.
        sys::unblock_signals()
    }
}

/// Writes a line to the job's standard error.
pub(crate) fn complain(message: &str) {
    let _ = rustix::io::write(rustix::stdio::stderr(), format!("{message}\n").as_bytes());
}

fn c_string(bytes: &[u8]) -> io::Result<CString> {
    Ok(CString::new(bytes)?)
}

//! A shell that is started before its call, and waits for its cue.
//!
//! It serves only a call that would have started the very same process. Any other call gets a new one.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use stockade_policy::{Input, Plan, Program};
use stockade_sandbox::{Access, Command, Layout, Paths, Sandbox};

use crate::protocol::Launch;
use crate::supervisor::{input, output};

/// With one of these, what bash does as it starts depends on files that can change, or shows in the script.
const READ_AT_START: [&str; 8] =
    ["BASH_ENV", "BASHOPTS", "GCONV_PATH", "LD_", "LOCPATH", "SECONDS", "SHELLOPTS", "TMOUT"];

pub(in crate::supervisor) struct WaitingShell {
    command: Command,
    program: Option<Identity>,
    /// Our ends of its three streams.
    pub streams: [OwnedFd; 3],
}

type Identity = (u64, u64, i64, i64);

/// The process that this launch starts, if one like it could be started ahead.
pub(in crate::supervisor) fn predictable(launch: &Launch, layout: Option<&Layout>) -> Option<Command> {
    let (Launch { plan, inherited, merge_streams, .. }, layout) = (launch, layout?);
    let Plan { limits, environment, .. } = plan;
    let is_plain = layout.uses_namespaces
        && matches!(plan.program, Program::Script(_))
        && (super::is_bash(plan) && plan.context.is_none() && plan.user.is_none())
        && (plan.input != Input::Caller && plan.terminal.is_none() && !merge_streams)
        && (limits.memory, limits.cpu, limits.processes) == (None, None, None)
        // No secret or grant outlives its call, and only the workspace itself is sure to be the same folder.
        && (plan.secrets.is_empty() && plan.grant.is_empty() && plan.workdir == layout.workspace)
        && !environment.iter().any(|(name, _)| READ_AT_START.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())))
        && plan.shell.canonicalize().is_ok_and(|shell| *layout.access(&shell) == Access::Read);
    is_plain.then(|| super::command(plan, inherited.clone(), &Paths::confined()))
}

impl WaitingShell {
    pub fn start(command: &Command, sandbox: &mut Sandbox) -> io::Result<Self> {
        let program = identity(command);
        super::write_start(None, sandbox.mailbox())?;
        let ((stdin, their_stdin), (stdout, their_stdout), (stderr, their_stderr)) =
            (input::pipe()?, output::pipe()?, output::pipe()?);
        let theirs = [their_stdin, their_stdout, their_stderr];
        sandbox
            .start(command.clone(), theirs.each_ref().map(AsFd::as_fd), None)?
            .map_err(|error| io::Error::other(error.message))?;
        Ok(Self { command: command.clone(), program, streams: [stdin, stdout, stderr] })
    }

    pub fn is(&self, wanted: &Command) -> bool {
        self.command == *wanted && self.program == identity(wanted)
    }
}

fn identity(command: &Command) -> Option<Identity> {
    std::fs::metadata(&command.program)
        .ok()
        .map(|file| (file.dev(), file.ino(), file.ctime(), file.ctime_nsec()))
}

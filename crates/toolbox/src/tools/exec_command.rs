use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use stockade_policy::{ErrorCode, Input, Program, Refusal, Request};

use super::stop_command::stop;
use super::{Since, report};
use crate::wait::DEFAULT_WAIT;
use crate::{CallControl, ToolResult, Toolbox, Wait, WaitMode};

/// The arguments of `exec_command`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ExecCommand {
    cmd: Option<String>,
    argv: Option<Vec<String>>,
    /// Where the command starts: the workspace, or a folder in it.
    pub workdir: Option<PathBuf>,
    /// `NAME=value` pairs to add to the environment.
    pub env: Vec<String>,
    /// Input, followed by its end.
    pub stdin: Option<String>,
    /// Return at once unless [`Self::wait`] says otherwise, and keep standard input open.
    pub background: bool,
    /// The job's lifetime.
    pub timeout_ms: Option<u64>,
    /// Makes the call at-most-once in its session.
    pub key: Option<String>,
    /// How long to wait, and how much to return.
    #[serde(flatten)]
    pub wait: Wait,
    permissions: Vec<String>,
    sandbox_permissions: Option<String>,
}

impl ExecCommand {
    /// Runs a script in the configured shell.
    pub fn script(script: impl Into<String>) -> Self {
        Self { cmd: Some(script.into()), ..Self::default() }
    }

    /// Runs a program with its arguments, and no shell.
    pub fn argv(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: Some(argv.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    fn into_request(self, workspace: &Path) -> Result<Request, Refusal> {
        let program = match (self.cmd, self.argv) {
            (Some(script), None) => Program::Script(script),
            (None, Some(argv)) => Program::Argv(argv.into_iter().map(Into::into).collect()),
            _ => return Err(Refusal::invalid("Give exactly one of `cmd` (a script) and `argv` (a list).")),
        };
        let workdir =
            self.workdir.map_or(Ok(workspace.into()), |workdir| resolve_workdir(workspace, &workdir))?;
        Ok(Request {
            env: self.env,
            input: match self.stdin {
                None if self.background => Input::Open,
                text => Input::Text(text.unwrap_or_default()),
            },
            background: self.background,
            timeout: self.timeout_ms.map(Duration::from_millis),
            key: self.key,
            permissions: self.permissions,
            escalate: self.sandbox_permissions.as_deref() == Some("require_escalated"),
            ..Request::new(program, workdir)
        })
    }
}

fn resolve_workdir(workspace: &Path, workdir: &Path) -> Result<PathBuf, Refusal> {
    let problem = match workspace.join(workdir).canonicalize() {
        Ok(resolved) if resolved.is_dir() => return Ok(resolved),
        Ok(_) => "is not a folder".into(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".into(),
        Err(error) => format!("cannot be opened ({error})"),
    };
    let message = format!(
        "The workdir {:.300} {problem}. Name a folder in the workspace {}, or `cd` in the script.",
        format!("{workdir:?}"),
        workspace.display()
    );
    Err(Refusal::new(ErrorCode::InvalidWorkdir, message))
}

impl Toolbox {
    pub fn exec_command(
        &self,
        command: ExecCommand,
        control: Option<&CallControl>,
    ) -> Result<ToolResult, Refusal> {
        let wait = command.wait.clone();
        let waits = !command.background || wait.is_explicit();
        let (mut job, mut notes) = self.launch(command.into_request(self.workspace())?, None)?;
        if !job.is_new() {
            notes.push("This key was used before, so nothing new ran: this is that job.".into());
        }
        if waits {
            wait.condition(DEFAULT_WAIT, WaitMode::Completion, &mut notes).wait(
                &mut job,
                [Some(0); 2],
                control,
            );
        }
        if job.is_new() && control.is_some_and(CallControl::is_canceled) {
            stop(&mut job, &mut notes);
        }
        let budget = wait.budget(&mut notes);
        Ok(report(&job, Since::Start, budget, notes, control))
    }
}

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments::ToolArguments;
use super::wait::Wait;
use crate::results::{Approvable, JobResult};

const ESCALATED: &str = "require_escalated";

/// The arguments of `exec_command`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ExecCommand {
    #[doc(hidden)]
    #[schemars(description = "A bash script. Give this or argv.")]
    pub cmd: Option<String>,
    #[doc(hidden)]
    #[schemars(description = "A program and its arguments, with no shell.")]
    pub argv: Option<Vec<String>>,
    /// Where the command starts: the workspace, or a folder in it.
    #[schemars(description = "A folder in the workspace.")]
    pub workdir: Option<PathBuf>,
    /// `NAME=value` pairs to add to the environment.
    #[schemars(description = "NAME=value pairs.")]
    pub env: Vec<String>,
    /// Input, followed by its end.
    #[schemars(description = "Input, followed by EOF.")]
    pub stdin: Option<String>,
    /// Run it on a terminal, and return once it waits for input.
    #[schemars(
        description = "Run on a terminal, for REPLs, debuggers and editors. Returns when it waits for input."
    )]
    pub tty: bool,
    /// Start in the folder and exported variables that the last call with this name left.
    #[schemars(description = "A name. Calls that share it keep their folder and exported variables.")]
    pub context: Option<String>,
    /// Return at once unless [`Self::wait`] says otherwise, and keep standard input open.
    #[schemars(description = "For servers and watchers: return at once, and keep stdin open.")]
    pub background: bool,
    /// The job's lifetime.
    #[schemars(description = "Kill the job after this long. Default 15 min; 24 h for background and tty.")]
    pub timeout_ms: Option<u64>,
    /// Makes the call at-most-once in its session.
    #[schemars(description = "Run at most once: repeating the call with this key returns the same job.")]
    pub key: Option<String>,
    /// More access inside the sandbox, such as `net:example.com`. It takes a rule or an approval.
    #[schemars(
        description = "Ask the user for what a result's `denied` names, such as net:HOST, write:PATH, agent:ssh or kernel:userns. With secret:NAME@HOST, $NAME works in an auth header to that host."
    )]
    #[schemars(extend("x-widening" = true))]
    pub permissions: Vec<String>,
    #[schemars(description = "Ask to run with no sandbox, if no permission will do.")]
    #[schemars(extend("x-widening" = true, "enum" = ["use_default", ESCALATED]))]
    sandbox_permissions: Option<String>,
    /// Tells the person who is asked why more access is needed.
    #[schemars(description = "Why you ask, in a sentence. Required with either.")]
    #[schemars(extend("x-widening" = true))]
    pub justification: Option<String>,
    /// How long to wait, and how much to return.
    #[serde(flatten)]
    pub wait: Wait,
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

    /// Asks to run outside the sandbox, which takes a rule or an approval.
    #[must_use]
    pub fn escalated(self, justification: impl Into<String>) -> Self {
        Self {
            sandbox_permissions: Some(ESCALATED.into()),
            justification: Some(justification.into()),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn is_escalated(&self) -> bool {
        self.sandbox_permissions.as_deref() == Some(ESCALATED)
    }
}

impl ToolArguments for ExecCommand {
    const NAME: &str = "exec_command";
    const DESCRIPTION: &str = "Run a command and wait for it, 45 s by default. If it is still running then, it goes on as a \
        job: wait for it with write_stdin, and do not run it again. Each call starts fresh in the workspace. \
        The workspace and /tmp are writable and the network is off, unless sandbox_status says otherwise. \
        Long output keeps its head, tail and failure lines; read_output pages and searches the log. \
        Start a server with background and wait_for_port or wait_for; never sleep.";
    const READ_ONLY: bool = false;
    type Output = Approvable<JobResult>;
}

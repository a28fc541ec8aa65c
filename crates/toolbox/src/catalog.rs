//! The tools as a model learns of them, and calling one by name.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};
use stockade_policy::{Approvals, Config, Decision, ErrorCode, Mode, Refusal};

use crate::arguments::{self, Kind, Parameter, Presence};
use crate::{CallControl, ToolResult, Toolbox};

pub const INSTRUCTIONS: &str = "Stockade runs shell commands in a sandbox, as jobs that survive restarts. \
    Calls block until something happens, so never sleep or poll in a loop: use wait_for, wait_for_port or write_stdin. \
    Output is trimmed for you, with its failure lines kept, so there is no need to pipe it to head or tail.";

#[derive(Debug)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// It changes nothing, so repeating it is harmless.
    pub read_only: bool,
    own_parameters: &'static [Parameter],
    waits: bool,
    run: fn(&Tool, &Toolbox, Value, Option<&CallControl>) -> Result<ToolResult, Refusal>,
}

const fn optional(name: &'static str, kind: Kind, description: &'static str) -> Parameter {
    Parameter { name, kind, presence: Presence::Optional, description }
}

const fn widening(name: &'static str, kind: Kind, description: &'static str) -> Parameter {
    Parameter { name, kind, presence: Presence::Widening, description }
}

const JOB_ID: Parameter =
    Parameter { name: "job_id", kind: Kind::Count, presence: Presence::Required, description: "" };

const WAIT: &[Parameter] = &[
    optional("yield_time_ms", Kind::Count, "Longest wait, up to 600000. The job runs on."),
    optional(
        "wait_mode",
        Kind::OneOf(&["completion", "output"]),
        "Return when the job ends, or at new output.",
    ),
    optional("wait_for", Kind::Text, "Return when the output matches this regex."),
    optional("wait_for_port", Kind::Port, "Return when this local TCP port is listening."),
    optional("max_output_tokens", Kind::Count, "Default 2048, up to 16384."),
];

#[derive(Deserialize)]
struct JobId {
    job_id: u64,
}

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "exec_command",
        description: "Run a command and wait for it, 45 s by default. If it is still running then, it goes on as a \
            job: wait for it with write_stdin, and do not run it again. Each call starts fresh in the workspace. \
            The workspace and /tmp are writable and the network is off, unless sandbox_status says otherwise. \
            Long output keeps its head, tail and failure lines; read_output pages and searches the log. \
            Start a server with background and wait_for_port or wait_for; never sleep.",
        read_only: false,
        own_parameters: &[
            optional("cmd", Kind::Text, "A bash script. Give this or argv."),
            optional("argv", Kind::List, "A program and its arguments, with no shell."),
            optional("workdir", Kind::Text, "A folder in the workspace."),
            optional("env", Kind::List, "NAME=value pairs."),
            optional("stdin", Kind::Text, "Input, followed by EOF."),
            optional(
                "tty",
                Kind::Flag,
                "Run on a terminal, for REPLs, debuggers and editors. Returns when it waits for input.",
            ),
            optional(
                "context",
                Kind::Text,
                "A name. Calls that share it keep their folder and exported variables.",
            ),
            optional(
                "background",
                Kind::Flag,
                "For servers and watchers: return at once, and keep stdin open.",
            ),
            optional(
                "timeout_ms",
                Kind::Count,
                "Kill the job after this long. Default 15 min; 24 h for background and tty.",
            ),
            optional(
                "key",
                Kind::Text,
                "Run at most once: repeating the call with this key returns the same job.",
            ),
            widening(
                "permissions",
                Kind::List,
                "Ask the user for what a result's `denied` names, such as net:HOST or write:PATH.",
            ),
            widening(
                "sandbox_permissions",
                Kind::OneOf(&["use_default", "require_escalated"]),
                "Ask to run with no sandbox, if no permission will do.",
            ),
            widening("justification", Kind::Text, "Why you ask, in a sentence. Required with either."),
        ],
        waits: true,
        run: |tool, toolbox, arguments, control| toolbox.exec_command(tool.parse(arguments)?, control),
    },
    Tool {
        name: "write_stdin",
        description: "Wait for a job, or send it input. Without chars it blocks until the job ends, 45 s by default: \
            one long wait beats many short ones. After input it returns when the job answers. \
            Returns only output that was not returned before, or the screen of a full-screen program.",
        read_only: false,
        own_parameters: &[
            JOB_ID,
            optional(
                "chars",
                Kind::Text,
                "Input to send. End a line with \\n. On a tty, \\u0003 is Ctrl-C and \\u001b is Escape.",
            ),
            optional("eof", Kind::Flag, "Then close the job's input."),
        ],
        waits: true,
        run: |tool, toolbox, arguments, control| toolbox.write_stdin(tool.parse(arguments)?, control),
    },
    Tool {
        name: "read_output",
        description: "Read a page of a job's stored output, whether it is running or finished. Repeatable. \
            Returns at once unless told to wait.",
        read_only: true,
        own_parameters: &[
            JOB_ID,
            optional("stream", Kind::OneOf(&["stdout", "stderr"]), "Default stdout."),
            optional("cursor", Kind::Count, "Byte offset: 0, or one that a result named."),
            optional("grep", Kind::Text, "Return only the lines that match this regex, with their cursors."),
        ],
        waits: true,
        run: |tool, toolbox, arguments, control| toolbox.read_output(tool.parse(arguments)?, control),
    },
    Tool {
        name: "stop_command",
        description: "End a job and every process that it started. Returns once they are gone.",
        read_only: false,
        own_parameters: &[JOB_ID],
        waits: false,
        run: |tool, toolbox, arguments, _| toolbox.stop_command(tool.parse::<JobId>(arguments)?.job_id),
    },
    Tool {
        name: "list_commands",
        description: "List this session's jobs, those from before a restart included.",
        read_only: true,
        own_parameters: &[],
        waits: false,
        run: |tool, toolbox, arguments, _| {
            tool.parse::<IgnoredAny>(arguments).and_then(|_| toolbox.list_commands())
        },
    },
    Tool {
        name: "sandbox_status",
        description: "Show the workspace, and what the sandbox does and does not enforce here.",
        read_only: true,
        own_parameters: &[],
        waits: false,
        run: |tool, toolbox, arguments, _| {
            tool.parse::<IgnoredAny>(arguments).and_then(|_| toolbox.sandbox_status())
        },
    },
];

impl Tool {
    /// A flat JSON Schema: some model APIs reject unions and references.
    pub fn input_schema(&self, can_widen: bool) -> Map<String, Value> {
        let listed =
            self.parameters().filter(|parameter| can_widen || parameter.presence != Presence::Widening);
        let properties: Map<_, _> =
            listed.map(|parameter| (parameter.name.into(), parameter.schema())).collect();
        let required = self.parameters().filter(|parameter| parameter.presence == Presence::Required);
        let required: Vec<_> = required.map(|parameter| parameter.name).collect();

        let mut schema =
            Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        schema
    }

    fn parameters(&self) -> impl Iterator<Item = &Parameter> + Clone {
        self.own_parameters.iter().chain(if self.waits { WAIT } else { &[] })
    }

    fn parse<T: DeserializeOwned>(&self, arguments: Value) -> Result<T, Refusal> {
        arguments::parse(self.name, self.parameters(), arguments)
    }
}

impl Toolbox {
    /// Whether asking for more access can ever succeed, and so is worth offering.
    pub fn can_widen(&self) -> bool {
        let by_rule = |config: &Config| {
            config.rules.iter().any(|rule| rule.escalate && rule.decision == Decision::Allow)
        };
        self.config().is_ok_and(|config| {
            config.mode != Mode::FullAccess && (config.approvals != Approvals::Never || by_rule(&config))
        })
    }

    /// Makes one call with a model's authority. A refusal is a result like any other.
    pub fn call(&self, name: &str, arguments: Value, control: Option<&CallControl>) -> ToolResult {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == name) else {
            let names = TOOLS.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
            let message = format!("There is no tool `{name:.80}`. The tools are: {names}.");
            return Refusal::new(ErrorCode::UnknownTool, message).into();
        };
        (tool.run)(tool, self, arguments, control).unwrap_or_else(ToolResult::from)
    }
}

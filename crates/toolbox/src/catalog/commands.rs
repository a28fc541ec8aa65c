//! The tools that run commands.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Tool, optional, required, widening};
use crate::arguments::{Kind, Parameter};

const JOB_ID: Parameter = required("job_id", Kind::Count, "");

#[derive(Deserialize)]
struct JobId {
    job_id: u64,
}

pub(super) const TOOLS: &[Tool] = &[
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

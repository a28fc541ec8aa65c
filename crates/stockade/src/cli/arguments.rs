use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, FromArgMatches, Parser, Subcommand};
use stockade_api::{MergeSide, Mode};
use stockade_toolbox::{GrantScope, Options};

use super::commands::{
    AGENT_EXAMPLES, ALLOW_EXAMPLES, Agent, Allow, Check, DIFF_EXAMPLES, Diff, FLOW_EXAMPLES, FORK_EXAMPLES,
    FlowCommand, IMAGE_EXAMPLES, ImageCommand, Run, SERVE_EXAMPLES, SETUP_EXAMPLES, STORE_EXAMPLES, Serve,
    Setup, StoreCommand, TOKEN_EXAMPLES, TokenCommand, UNDO_EXAMPLES, Undo, WORKER_EXAMPLES, WRAP_EXAMPLES,
    Worker, Wrap,
};
use super::progress::pull_progress;

const EXAMPLES: &str = "Examples:
  stockade status                           # what the sandbox enforces here
  stockade run -- cargo test                # one command, confined
  stockade run --allow net:example.com -- curl https://example.com
  stockade allow --denied -- uv sync        # run it, and keep allowing the hosts that it needs
  stockade undo                             # take back what the last command changed
  stockade fork try                         # a private copy of the workspace, to merge or drop
  stockade --session deb --image debian run -- apt-get update   # as root, in an image
  stockade setup claude                     # give the tools to an agent, over MCP
  stockade wrap claude                      # or run the whole agent in the sandbox
  stockade serve                            # the same over HTTP, with a console for you";

/// Runs commands for AI agents: confined by the kernel, durable across crashes, with bounded output.
#[derive(Debug, Parser)]
#[command(name = "stockade", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

impl Cli {
    /// Clap copies the global options into every verb, which slows each start. So the verb that seems to be meant is
    /// tried alone first. Help and errors come from the whole parser.
    pub fn from_own_arguments() -> Result<Self, clap::Error> {
        let words: Vec<OsString> = std::env::args_os().collect();
        let verbs = Command::augment_subcommands(clap::Command::new("stockade"));
        let alone = words.iter().skip(1).find_map(|word| verbs.find_subcommand(word)).and_then(|verb| {
            let parser = Global::augment_args(clap::Command::new("stockade")).subcommand(verb.clone());
            Self::from_arg_matches(&parser.try_get_matches_from(&words).ok()?).ok()
        });
        alone.map_or_else(|| Self::try_parse_from(&words), Ok)
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The folder to work in [default: the nearest with .git or stockade.toml, else the current one]
    #[arg(short = 'C', long, global = true, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// The session that owns the jobs [default: $STOCKADE_SESSION, else "default"]
    #[arg(long, global = true, value_name = "NAME")]
    session: Option<String>,
    /// The image that a new session gets for its root: a registry's, a committed one, oci:DIR:TAG, oci-archive:FILE or docker-archive:FILE
    #[arg(long, global = true, value_name = "REF")]
    image: Option<String>,
    /// Work in the image's working folder, and in no folder of the host
    #[arg(long, global = true, conflicts_with = "workspace")]
    no_workspace: bool,
    /// A configuration file that wins over the user's and the workspace's
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// read-only, workspace or full-access
    #[arg(long, global = true)]
    mode: Option<Mode>,
    /// Grant a permission, such as net:example.com, write:~/data, port:3000 or secret:TOKEN; repeats
    #[arg(long, global = true, value_name = "PERMISSION")]
    allow: Vec<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl From<Global> for Options {
    fn from(
        Global { workspace, session, image, no_workspace, config, mode, allow, json: _ }: Global,
    ) -> Self {
        let on_pull = Some(pull_progress());
        Self { workspace, session, image, no_workspace, on_pull, config, mode, allow, ..Self::default() }
    }
}

// Deferred, since building every verb's arguments would slow each start.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run one command in the sandbox, as if typed
    #[command(
        after_help = "Examples:\n  stockade run -- cargo test\n  stockade run --timeout 30s -c 'make | tee log'"
    )]
    Run(Run),
    /// Make one tool call as a model would, and print the result as JSON
    #[command(after_help = "Example:\n  stockade call exec_command '{\"cmd\": \"ls\"}'")]
    Call {
        /// The tool's name, such as exec_command
        tool: String,
        /// A JSON object, or - to read one from standard input
        #[arg(value_name = "JSON")]
        arguments: Option<OsString>,
    },
    /// Connect an agent client: write its settings, and turn off its own shell and file tools
    #[command(after_help = SETUP_EXAMPLES)]
    Setup(Setup),
    /// Run a whole agent in the sandbox. It can use its key, and never holds it
    #[command(after_help = WRAP_EXAMPLES)]
    Wrap(Wrap),
    /// Serve the tools over MCP on standard input and output. `setup` has a client start this
    #[command(after_help = "Example:\n  stockade mcp -C ~/src/my-project")]
    Mcp {
        /// Send each result's fields as structured content too
        #[arg(long)]
        structured: bool,
        /// Work in a new fork of the session, and say its name
        #[arg(long)]
        fork: bool,
    },
    /// Serve the tools over MCP's streamable HTTP at /mcp, the sandbox API at /v1, and a console for people at /
    #[command(after_help = SERVE_EXAMPLES)]
    Serve(Serve),
    /// Make, list and revoke tokens for `serve`
    #[command(subcommand, after_help = TOKEN_EXAMPLES)]
    Token(TokenCommand),
    /// List the session's jobs
    Ps,
    /// Print a job's stored output, each stream to its own
    #[command(after_help = "Example:\n  stockade logs -f 3")]
    Logs {
        id: u64,
        /// Keep printing until the job ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Wait for a job, and exit as it did
    #[command(after_help = "Example:\n  stockade wait 3 && echo passed")]
    Wait { id: u64 },
    /// End a job and all its processes
    #[command(after_help = "Examples:\n  stockade stop 3\n  stockade --session review stop --all")]
    Stop {
        #[arg(required_unless_present = "all")]
        id: Option<u64>,
        /// Every live job in the session
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Take over a job's terminal; Ctrl-] detaches
    #[command(after_help = "Examples:\n  stockade run --detach --tty -- python3\n  stockade attach 3")]
    Attach { id: u64 },
    /// Show what is enforced here, what is not and how to fix that, and which clients are connected
    Status,
    /// Accept this workspace's stockade.toml as it reads now, so that it can widen the sandbox
    Trust {
        /// Withdraw that
        #[arg(long)]
        revoke: bool,
        /// Instead, accept the git remotes that commands have set, so that rules let pushes go there
        #[arg(long, conflicts_with = "revoke")]
        remotes: bool,
    },
    /// Save permissions for this workspace or session, list them, or forget them
    #[command(after_help = ALLOW_EXAMPLES)]
    Allow(Allow),
    /// Explain what the policy would decide for a command, and run nothing
    #[command(after_help = "Example:\n  stockade check -c 'git clean -fdx'")]
    Check(Check),
    /// Show the requests that wait for your approval, in all of the workspace's sessions
    Approvals,
    /// Let a waiting request run, once
    #[command(
        after_help = "Examples:\n  stockade approve 5f1c09a2be\n  stockade approve 5f1c09a2be --for workspace"
    )]
    Approve {
        id: String,
        /// Also save a rule for this very command, in this workspace
        #[arg(long)]
        always: bool,
        /// Also approve whatever the model types to the job
        #[arg(long, conflicts_with = "always")]
        input: bool,
        /// Also save its permissions, for every command of its session or of the workspace
        #[arg(long = "for", value_name = "SCOPE", conflicts_with_all = ["always", "input"])]
        scope: Option<GrantScope>,
    },
    /// Refuse a waiting request
    #[command(after_help = "Example:\n  stockade deny 5f1c09a2be --reason 'Use the staging server.'")]
    Deny {
        id: String,
        /// What to tell the model
        #[arg(short, long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List the rules that `approve --always` has saved
    Rules {
        /// Remove the rule with this number
        #[arg(long, value_name = "N")]
        forget: Option<usize>,
    },
    /// Print this workspace's lines of the audit log
    Audit,
    /// List what the session's calls have changed in the workspace
    Changes,
    /// Print changes as one patch [default: the latest that a call made]
    #[command(after_help = DIFF_EXAMPLES)]
    Diff(Diff),
    /// Take changes back, unless a file has changed since [default: the latest that a call made]
    #[command(after_help = UNDO_EXAMPLES)]
    Undo(Undo),
    /// Make forks: sessions with private copies of this session's files, as they are now
    #[command(after_help = FORK_EXAMPLES)]
    Fork {
        /// A name for each new fork, which --session then takes
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// List the workspace's sessions and forks
    Sessions,
    /// Bring a fork's changes into this session, wholly or not at all. Exits 1 at a conflict
    #[command(after_help = FORK_EXAMPLES)]
    Merge {
        /// The fork
        name: String,
        /// At a conflict, take this side's whole file: fork or target
        #[arg(long, value_name = "SIDE")]
        prefer: Option<MergeSide>,
        /// Say what would happen, and change nothing
        #[arg(long)]
        check: bool,
    },
    /// End sessions and their jobs, and free their space
    #[command(after_help = FORK_EXAMPLES)]
    Drop {
        /// The sessions
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Also drop a fork whose work has not been merged
        #[arg(long)]
        force: bool,
    },
    /// Get, list, commit, export and remove the OCI images that sessions run in
    #[command(subcommand, after_help = IMAGE_EXAMPLES)]
    Image(ImageCommand),
    /// Keep files in the file store, and bring them to the workspace's storage/
    #[command(subcommand, after_help = STORE_EXAMPLES)]
    Store(StoreCommand),
    /// Let a model work on one task with Stockade's tools, within a budget
    #[command(after_help = AGENT_EXAMPLES)]
    Agent(Box<Agent>),
    /// Check or run a file of steps, on this machine or on many
    #[command(subcommand, after_help = FLOW_EXAMPLES)]
    Flow(FlowCommand),
    /// Serve the steps of flows that are run with --temporal
    #[command(after_help = WORKER_EXAMPLES)]
    Worker(Worker),
    /// Prune finished jobs and changes to limits.state, clear this session's caches and the store's unused blobs, drop sessions that have expired, and clear those unused for a week
    Gc {
        /// Also empty this session's /tmp, if nothing runs. Jobs and undo are kept
        #[arg(long)]
        tmp: bool,
        /// Also remove this session's finished jobs, its changes, its contexts and, if nothing runs, its /tmp and its home
        #[arg(long)]
        all: bool,
    },
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  stockade completions bash >~/.local/share/bash-completion/completions/stockade"
    )]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write it and a page for each command to a folder
    #[command(after_help = "Examples:\n  stockade man | man -l -\n  stockade man ~/.local/share/man/man1")]
    Man {
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
}

impl Command {
    /// The others only look at sessions that exist.
    pub fn may_start_session(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Run(_)
                | Call { .. }
                | Wrap(_)
                | Mcp { .. }
                | Serve(_)
                | Status
                | Allow(_)
                | Fork { .. }
                | Store(_)
                | Agent(_)
                | Flow(_)
        )
    }
}

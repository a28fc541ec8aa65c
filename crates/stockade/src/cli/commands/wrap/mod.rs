//! `stockade wrap`: a whole agent as one job, with its key added at the gate.

mod access;
mod summary;

use std::ffi::OsString;
use std::io::IsTerminal;

use clap::Args;
use stockade_api::{ErrorCode, Mode, Refusal, Status, ToolResult, printable};
use stockade_clients::{Client, Terminal, Wrapping};
use stockade_toolbox::{
    ApprovalWait, Authorization, DEFAULT_WAIT, Launched, Options, Permission, Program, Request, Toolbox,
    authorize, fork_with_new_name, launch, summarize,
};

use super::allow::SavingHint;
use super::folder::current_folder;
use super::run::{Run, run_once};
use super::setup::{clients, terminal};
use crate::cli::print::warn;
use crate::cli::progress::snapshot_progress;
use crate::cli::prompt;

pub const WRAP_EXAMPLES: &str = "Examples:
  stockade wrap claude -- --dangerously-skip-permissions   # on your terminal, with no prompts
  stockade wrap --fork codex -- exec 'Fix the tests'       # your files stay until you merge
  stockade --allow net:example.com wrap gemini -- --yolo   # it may reach one more host";

#[derive(Debug, Args)]
pub struct Wrap {
    /// The agent to run
    #[arg(ignore_case = true, value_parser = clients(Client::can_be_wrapped))]
    client: Client,
    /// Work in a new fork of the session, and say its name
    #[arg(long)]
    fork: bool,
    /// Add no key and open no host. The agent has only what you allow, and logs in by itself
    #[arg(long)]
    no_key: bool,
    /// The agent's own arguments
    #[arg(value_name = "ARGS", last = true)]
    arguments: Vec<OsString>,
}

pub fn wrap(toolbox: &Toolbox, options: &Options, wrap: Wrap, json: bool) -> anyhow::Result<u8> {
    let Wrap { client, fork, no_key, arguments } = wrap;
    let config = toolbox.config()?;
    config.warnings.iter().for_each(warn);
    let refuse = |why: &str| {
        Refusal::new(ErrorCode::InvalidConfig, format!("{} was not started. {why}", client.title()))
    };
    if config.mode == Mode::FullAccess {
        return Err(refuse("In full-access mode nothing would confine it. Add --mode workspace.").into());
    }
    if !toolbox.wants_image() && !is_installed(toolbox, client) {
        return Err(refuse(&format!("There is no program {client} on the PATH. Install it first.")).into());
    }
    let terminal = terminal(options, &config)?;
    let words = Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy().into_owned()));
    let wrapping = client.wrapping(&terminal, &words).map_err(|error| refuse(&error.to_string()))?;
    let mut toolbox = match no_key {
        true => toolbox.clone(),
        false => access::to_model(toolbox, &config, &wrapping).map_err(|why| refuse(&why))?,
    };
    if fork {
        let forked;
        (toolbox, forked) = fork_with_new_name(&toolbox, Some(&snapshot_progress()?))?;
        forked.notes.iter().for_each(warn);
        warn(format_args!("working in the fork {}", toolbox.session_name()));
    }
    // A `write:` permission can make them the host's own.
    if !wrapping.settings.iter().any(|file| toolbox.may_be_changed(&config, file)) {
        prepare_settings(&toolbox, client, &wrapping, &terminal)?;
    }

    let run = Run {
        argv: [client.name().into()]
            .into_iter()
            .chain(wrapping.arguments.iter().map(Into::into))
            .chain(arguments)
            .collect(),
        env: wrapping.variables.iter().map(|(name, value)| format!("{name}={value}")).collect(),
        timeout: Some(config.limits.max_lifetime),
        ..Run::default()
    };
    let (code, ended) = run_once(&toolbox, run, SavingHint::Plain(&toolbox), json)?;
    if let Some(ended) = ended.filter(|_| !json) {
        let resume = summary::resuming(&toolbox, options, client, no_key, &wrapping);
        summary::lines(&toolbox, client, &ended.result, resume).iter().for_each(warn);
    }
    Ok(code)
}

fn is_installed(toolbox: &Toolbox, client: Client) -> bool {
    std::env::split_paths(toolbox.variable("PATH").unwrap_or_default())
        .any(|folder| folder.join(client.name()).is_file())
}

/// In the session's copy of them. What `setup` did would leave the agent with no tools of its own, and with a server that
/// cannot work in the sandbox.
fn prepare_settings(
    toolbox: &Toolbox,
    client: Client,
    wrapping: &Wrapping,
    terminal: &Terminal,
) -> anyhow::Result<()> {
    if client.is_set_up(terminal) && !toolbox.wants_image() {
        let own = std::env::current_exe()?;
        let argv =
            [own.as_os_str(), "setup".as_ref(), client.name().as_ref(), "--remove".as_ref()].map(Into::into);
        prepare(
            &toolbox.with_permissions(&[Permission::Read(own.clone())], &[]),
            Program::Argv(argv.into()),
        )?;
    }
    let is_attended = std::io::stdin().is_terminal();
    wrapping
        .first_start
        .filter(|_| is_attended)
        .map_or(Ok(()), |script| prepare(toolbox, Program::Script(script.into())))
}

/// The agent may work all the same, so a failure is only told.
fn prepare(toolbox: &Toolbox, program: Program) -> anyhow::Result<()> {
    let request = Request { attended: true, ..Request::new(program, current_folder(toolbox)) };
    let wait = ApprovalWait { time: DEFAULT_WAIT, control: None };
    let result = match authorize(&toolbox.with_approver(prompt::approver()), request, wait)? {
        Authorization::Ran(_) => return Ok(()),
        Authorization::Pending(pending) => ToolResult::from(pending),
        Authorization::Cleared(cleared) => {
            let Launched { mut job, tracking, .. } =
                launch(toolbox, &cleared, None, Some(&snapshot_progress()?))?;
            while !job.has_outcome() {
                job.wait(None, None);
            }
            summarize(&mut job, tracking, true).into()
        }
    };
    if result.status != Status::Completed {
        warn(format_args!(
            "the session's copy of the agent's settings could not be prepared: {}",
            printable(&result.text)
        ));
    }
    Ok(())
}

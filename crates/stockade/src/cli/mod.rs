//! The `stockade` command: parse, call the toolbox, print.

mod arguments;
mod commands;
mod exit;
mod print;
mod progress;
mod prompt;
mod streams;
mod terminal;

use std::io;
use std::process::ExitCode;

use clap::CommandFactory;
use stockade_api::{Refusal, ToolResult};
use stockade_flow::fleet::Fleet;
use stockade_server::McpChoices;
use stockade_toolbox::{Answer, GcExtent, Options, Toolbox, tools};

use arguments::{Cli, Command};
use print::{print, print_json, warn};

/// `fleet` is what `stockade-worker` has, and `stockade` lacks.
pub fn main(fleet: Option<&dyn Fleet>) -> ExitCode {
    let cli = match Cli::from_own_arguments() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            // The usual 2 could be taken for the exit code of a command that ran.
            return if error.use_stderr() { exit::STOCKADE_FAILED.into() } else { ExitCode::SUCCESS };
        }
    };
    let json = cli.global.json;
    ExitCode::from(dispatch(cli, fleet).unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return exit::BROKEN_PIPE;
        }
        let refusal = error.downcast_ref::<Refusal>();
        match refusal.filter(|_| json) {
            Some(refusal) => drop(print_json(&ToolResult::from(refusal.clone()))),
            None => warn(format_args!("{error:#}")),
        }
        refusal.map_or(exit::STOCKADE_FAILED, exit::of_refusal)
    }))
}

fn dispatch(cli: Cli, fleet: Option<&dyn Fleet>) -> anyhow::Result<u8> {
    let json = cli.global.json;
    let may_lack_workspace = matches!(cli.command, Command::Drop { .. });
    let options = Options { may_lack_workspace, ..cli.global.into() };
    let toolbox = Toolbox::new(options.clone());
    let toolbox = if cli.command.may_start_session() { toolbox.and_then(Toolbox::started) } else { toolbox };
    if let Some(toolbox) = toolbox.as_ref().ok().filter(|toolbox| toolbox.may_be_mistaken_for_fork()) {
        let name = toolbox.session_name();
        warn(format_args!(
            "The session {name} is no fork, and has no image. It is new, and on the host's own files. `stockade sessions` lists the \
             others, and `stockade --no-workspace sessions` those that have no workspace."
        ));
    }
    let _in_use = toolbox.as_ref().ok().map(Toolbox::lease_if_expiring).transpose()?;
    match cli.command {
        Command::Run(run) => commands::run(&toolbox?, &options, run, json),
        Command::Call { tool, arguments } => commands::call(toolbox, &tool, arguments),
        Command::Mcp { structured, fork } => commands::mcp(toolbox, options, McpChoices { structured, fork }),
        Command::Setup(setup) => commands::setup(toolbox, &options, setup, json),
        Command::Wrap(wrap) => commands::wrap(&toolbox?, &options, wrap, json),
        Command::Serve(serve) => commands::serve(&toolbox?, options, serve, json),
        Command::Token(command) => commands::token(toolbox?, &options, command, json),
        Command::Ps => print(&tools::list_jobs_up_to(&toolbox?, usize::MAX)?.into(), json).map(|()| 0),
        Command::Logs { id, follow } => commands::logs(&toolbox?, id, follow, json),
        Command::Wait { id } => commands::wait(&toolbox?, id, json),
        Command::Stop { id, all: _ } => commands::stop(&toolbox?, id, json),
        Command::Attach { id } => commands::attach(&toolbox?, id),
        Command::Status => commands::status(&toolbox?, &options, json),
        Command::Trust { remotes: true, .. } => commands::trust_remotes(&toolbox?, json),
        Command::Trust { revoke, .. } => commands::trust(&toolbox?, revoke, json),
        Command::Allow(allow) => commands::allow(&toolbox?, allow, json),
        Command::Check(check) => commands::check(&toolbox?, check, json),
        Command::Approvals => commands::approvals(&toolbox?, json),
        Command::Approve { id, always, input, scope } => {
            let answer = match (always, input, scope) {
                (true, ..) => Answer::ApproveAlways,
                (_, true, _) => Answer::ApproveWithInput,
                (.., Some(scope)) => Answer::ApproveFor(scope),
                _ => Answer::Approve,
            };
            commands::answer(&toolbox?, &id, answer, json)
        }
        Command::Deny { id, reason } => {
            commands::answer(&toolbox?, &id, Answer::Deny(reason.unwrap_or_default()), json)
        }
        Command::Rules { forget } => commands::rules(&toolbox?, forget, json),
        Command::Audit => commands::audit(&toolbox?),
        Command::Changes => commands::changes(&toolbox?, json),
        Command::Diff(diff) => commands::diff(&toolbox?, diff, json),
        Command::Undo(undo) => commands::undo(&toolbox?, undo, json),
        Command::Fork { names } => commands::fork(&toolbox?, &names, json),
        Command::Sessions => commands::sessions(&toolbox?, json),
        Command::Merge { name, check, prefer } => commands::merge(&toolbox?, &name, check, prefer, json),
        Command::Drop { names, force } => commands::drop(&toolbox?, &names, force, json),
        Command::Image(command) => commands::image(toolbox, &options, command, json),
        Command::Store(command) => commands::store(&toolbox?, command, json),
        Command::Agent(agent) => commands::agent(&toolbox?, *agent, json),
        Command::Flow(command) => commands::flow(fleet, &toolbox?, command, json),
        Command::Worker(worker) => commands::worker(fleet, options, worker),
        Command::Gc { tmp, all } => {
            let extent = match (all, tmp) {
                (true, _) => GcExtent::All,
                (_, true) => GcExtent::Tmp,
                _ => GcExtent::Usual,
            };
            commands::gc(&toolbox?, extent, json)
        }
        Command::Completions { shell } => commands::completions(Cli::command(), shell),
        Command::Man { folder } => commands::man(Cli::command(), folder),
    }
}

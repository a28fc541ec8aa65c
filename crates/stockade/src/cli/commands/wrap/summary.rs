//! What a wrapped agent has changed, and what the user can do about it.

use stockade_api::{ToolResult, in_words, printable};
use stockade_clients::{Client, Wrapping};
use stockade_toolbox::{Options, Program, Toolbox};

use crate::cli::commands::allow::global_flags;

/// The command that goes on with its work, in the same session and with the same permissions.
pub(super) fn resuming(
    toolbox: &Toolbox,
    options: &Options,
    client: Client,
    no_key: bool,
    wrapping: &Wrapping,
) -> String {
    let options = Options { session: Some(toolbox.session_name().into()), ..options.clone() };
    let verb = ["wrap".into()].into_iter().chain(no_key.then(|| "--no-key".into()));
    let start = Program::Argv(global_flags(&options).into_iter().chain(verb).collect()).start(usize::MAX);
    format!("stockade {} {client} -- {}", printable(&start), wrapping.resume)
}

/// What it was denied has been told, as for any command.
pub(super) fn lines(toolbox: &Toolbox, client: Client, result: &ToolResult, resume: String) -> Vec<String> {
    let (own, name, title) = (toolbox.command(), toolbox.session_name(), client.title());
    let place = if toolbox.is_fork() { format!("the fork {name}") } else { "the workspace".into() };
    let mut lines = vec![match &result.changes {
        Some(changes) => format!("{title} has changed {place}: {}", in_words(changes)),
        None => format!("this run of {title} has no recorded change in {place}"),
    }];
    let mut offer = |purpose: &str, command: String| lines.push(format!("  {purpose:10} {command}"));
    match (toolbox.parent(), result.change_id) {
        // A merge brings in the work of earlier runs too.
        (Some(parent), _) => {
            let parent = toolbox.command_for(&parent);
            offer("review:", format!("{own} diff --all"));
            offer("merge:", format!("{parent} merge {name}"));
            offer("give up:", format!("{parent} drop --force {name}"));
        }
        (None, Some(id)) => {
            offer("review:", format!("{own} diff {id}"));
            offer("undo:", format!("{own} undo {id}"));
        }
        (None, None) => {}
    }
    offer("go on:", resume);
    offer("traffic:", format!("{own} audit"));
    lines
}

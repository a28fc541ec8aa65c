//! `stockade allow`: saves, lists and forgets grants.

mod hint;
mod rounds;

use std::ffi::OsString;

use clap::Args;
use serde_json::json;
use stockade_api::{ErrorCode, Refusal, printable, shortened};
use stockade_toolbox::{
    DEFAULT_SESSION, GrantScope, JobDenial, SavedGrant, Toolbox, forget_grants, latest_denial, save_grants,
    saved_grants,
};

use super::run::Run;
use crate::cli::print::{print_json, print_line};
use crate::cli::prompt;
pub(super) use hint::{SavingHint, global_flags};

pub const ALLOW_EXAMPLES: &str = "Examples:
  stockade allow --denied -- uv sync        # run it, save the hosts that it is denied, and repeat
  stockade allow --denied                   # the hosts that the latest denied job wanted
  stockade allow net:example.com write:~/data
  stockade allow port:3000 --for session
  stockade allow                            # list
  stockade allow --forget net:example.com";

const DECIDER: &str = "command line";
const SECOND_HOST: &str = "A registry may need a second host for its downloads. To run the install and save each \
    host in turn:\n  stockade allow --denied";

#[derive(Debug, Args)]
pub struct Allow {
    /// Such as net:example.com, write:~/data, port:3000 or secret:TOKEN
    #[arg(value_name = "PERMISSION")]
    permissions: Vec<String>,
    /// session or workspace [default: workspace; both to list or forget]
    #[arg(long = "for", value_name = "SCOPE")]
    scope: Option<GrantScope>,
    /// Save the hosts that the session's latest denied job was refused, or those that COMMAND is
    #[arg(long, conflicts_with = "forget")]
    denied: bool,
    /// Remove these permissions
    #[arg(long, requires = "permissions")]
    forget: bool,
    /// With --denied: a shell script to run in place of COMMAND
    #[arg(short = 'c', value_name = "SCRIPT", allow_hyphen_values = true)]
    #[arg(requires = "denied", conflicts_with_all = ["permissions", "forget", "argv"])]
    script: Option<String>,
    /// With --denied: run this, and again while it fails and is denied new hosts, 5 times at most
    #[arg(value_name = "COMMAND", last = true)]
    #[arg(requires = "denied", conflicts_with_all = ["permissions", "forget"])]
    argv: Vec<OsString>,
}

pub fn allow(toolbox: &Toolbox, allow: Allow, json: bool) -> anyhow::Result<u8> {
    let Allow { mut permissions, scope, denied, forget, script, argv } = allow;
    if script.is_some() || !argv.is_empty() {
        return rounds::run_and_save(toolbox, &Run { script, argv, ..Run::default() }, scope, json);
    }
    let (mut fields, mut lines, mut remark) = (json!({}), Vec::new(), None);
    if denied {
        let denial = latest_denial(toolbox)?;
        let left = take(toolbox, &denial, &mut permissions, json);
        remark = (!left.is_empty()).then(|| how_to_save(toolbox, &left, scope));
        if let Some(remark) = remark.as_ref().filter(|_| permissions.is_empty()) {
            let message = format!("Nothing was saved for job {}. {remark}", denial.job_id);
            return Err(Refusal::new(ErrorCode::NotPermitted, message).into());
        }
        lines.push(format!("Job {} was denied: {}", denial.job_id, shortened(&denial.command, 80)));
        if !denial.companions.is_empty() {
            lines.push(format!("The same registry also needs {}.", denial.companions.join(", ")));
        }
        fields = json!({"job_id": denial.job_id, "not_saved": left});
    }
    let listed = |verb: &str, grants: &[SavedGrant]| -> Vec<String> {
        grants.iter().map(|grant| format!("{verb}{grant}")).collect()
    };
    if forget {
        let forgotten = forget_grants(toolbox, &permissions, scope, DECIDER)?;
        lines.extend(listed("Forgot ", &forgotten));
        fields["forgotten"] = json!(forgotten);
    } else if !permissions.is_empty() {
        let saved = save_grants(toolbox, &permissions, scope.unwrap_or(GrantScope::Workspace), DECIDER)?;
        lines.extend(listed("Saved ", &saved));
        fields["saved"] = json!(saved);
    }
    let mut grants = saved_grants(toolbox)?;
    if permissions.is_empty() {
        grants.retain(|grant| scope.is_none_or(|scope| scope == grant.scope));
        lines.extend(listed("", &grants));
        lines.extend(
            grants
                .is_empty()
                .then(|| "No grant is saved here. `stockade allow PERMISSION` saves one.".into()),
        );
    }
    lines.extend(remark);
    if denied && permissions.iter().any(|permission| permission.starts_with("net:")) {
        lines.push(format!("{SECOND_HOST}{} -- COMMAND", scope_flags(toolbox, scope)));
    }
    let text = lines.join("\n");
    (fields["grants"], fields["text"]) = (json!(grants), json!(text));
    if json { print_json(&fields) } else { print_line(&text) }.map(|()| 0)
}

/// Adds what is certain, and each guess that the person at the terminal confirms. Returns the other guesses.
fn take<'a>(
    toolbox: &Toolbox,
    denial: &'a JobDenial,
    permissions: &mut Vec<String>,
    json: bool,
) -> Vec<&'a str> {
    permissions.extend(denial.certain.iter().chain(&denial.companions).cloned());
    let mut left = Vec::new();
    for guess in &denial.guessed {
        if permissions.contains(guess) {
            continue;
        }
        let question = format!(
            "{} {} was denied {}.{}\nSave it? [y]es, [N]o: ",
            if is_request(guess) { "Job" } else { "Going only by its output, job" },
            denial.job_id,
            printable(guess),
            warning(toolbox, guess)
        );
        match !json && prompt::confirm(&question) {
            true => permissions.push(guess.clone()),
            false => left.push(&**guess),
        }
    }
    left
}

fn warning(toolbox: &Toolbox, guess: &str) -> String {
    let extent = toolbox.requested_permission(guess).ok().and_then(|guess| toolbox.wide_extent(&guess));
    extent.map(|extent| format!(" {} is WIDE: {extent}.", printable(guess))).unwrap_or_default()
}

/// The gate has seen such a denial itself.
fn is_request(permission: &str) -> bool {
    permission.starts_with("http:")
}

fn how_to_save(toolbox: &Toolbox, guesses: &[&str], scope: Option<GrantScope>) -> String {
    let doubt = match guesses.iter().all(|guess| is_request(guess)) {
        true => "An http: permission narrows that host, so only you can widen it.",
        false => "Only the job's output speaks for what follows, and a command can print anything.",
    };
    format!(
        "{doubt}{} If it is right, run:\n  {}",
        guesses.iter().map(|guess| warning(toolbox, guess)).collect::<String>(),
        saving_command(toolbox, guesses, scope)
    )
}

/// It is there to be pasted, so what a job chose is quoted for the shell.
fn saving_command(toolbox: &Toolbox, permissions: &[impl AsRef<str>], scope: Option<GrantScope>) -> String {
    let quoted =
        permissions.iter().map(|each| format!("'{}'", printable(each.as_ref()).replace('\'', r"'\''")));
    format!(
        "{} allow {}{}",
        toolbox.command_for(DEFAULT_SESSION),
        quoted.collect::<Vec<_>>().join(" "),
        scope_flags(toolbox, scope)
    )
}

fn scope_flags(toolbox: &Toolbox, scope: Option<GrantScope>) -> String {
    match scope {
        Some(GrantScope::Session) => format!(" --for session --session {}", toolbox.session_name()),
        _ => String::new(),
    }
}

//! `stockade allow`: saves, lists and forgets grants.

use clap::Args;
use serde_json::json;
use stockade_api::{ErrorCode, Refusal, printable, shortened};
use stockade_toolbox::{
    GrantScope, LatestDenial, SavedGrant, Toolbox, forget_grants, latest_denial, save_grants, saved_grants,
};

use crate::cli::print::{print_json, print_line};
use crate::cli::prompt;

pub const ALLOW_EXAMPLES: &str = "Examples:
  stockade allow --denied                   # the hosts that the latest denied job wanted
  stockade allow net:example.com write:~/data
  stockade allow port:3000 --for session
  stockade allow                            # list
  stockade allow --forget net:example.com";

const DECIDER: &str = "command line";

#[derive(Debug, Args)]
pub struct Allow {
    /// Such as net:example.com, write:~/data, port:3000 or secret:TOKEN
    #[arg(value_name = "PERMISSION")]
    permissions: Vec<String>,
    /// session or workspace [default: workspace; both to list or forget]
    #[arg(long = "for", value_name = "SCOPE")]
    scope: Option<GrantScope>,
    /// Save the hosts that the session's latest denied job was refused
    #[arg(long, conflicts_with = "forget")]
    denied: bool,
    /// Remove these permissions
    #[arg(long, requires = "permissions")]
    forget: bool,
}

pub fn allow(toolbox: &Toolbox, allow: Allow, json: bool) -> anyhow::Result<u8> {
    let Allow { mut permissions, scope, denied, forget } = allow;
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
    let text = lines.join("\n");
    (fields["grants"], fields["text"]) = (json!(grants), json!(text));
    if json { print_json(&fields) } else { print_line(&text) }.map(|()| 0)
}

/// Adds what is certain, and each guess that the person at the terminal confirms. Returns the other guesses.
fn take<'a>(
    toolbox: &Toolbox,
    denial: &'a LatestDenial,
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
            "Going only by its output, job {} was denied {}.{}\nSave it? [y]es, [N]o: ",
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

/// The command is there to be pasted, so a path that a job chose is quoted for the shell.
fn how_to_save(toolbox: &Toolbox, guesses: &[&str], scope: Option<GrantScope>) -> String {
    let quoted = guesses.iter().map(|guess| format!("'{}'", printable(guess).replace('\'', r"'\''")));
    let flags = match scope {
        Some(GrantScope::Session) => format!(" --for session --session {}", toolbox.session_name()),
        _ => String::new(),
    };
    format!(
        "Only the job's output speaks for what follows, and a command can print anything.{} If it is right, run:\n  \
         stockade allow {}{flags}",
        guesses.iter().map(|guess| warning(toolbox, guess)).collect::<String>(),
        quoted.collect::<Vec<_>>().join(" ")
    )
}

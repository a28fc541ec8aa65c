//! What the sandbox enforces, and what people have saved that widens it.

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use stockade_api::{Backend, Mode, printable, printable_lines};
use stockade_policy::Rule;
use stockade_toolbox::{GrantScope, forget_grants, list_saved_rules, saved_grants};

use crate::state::{Outcome, Shared, locked, reply};

#[derive(Serialize)]
struct Status {
    mode: Option<Mode>,
    backend: Option<Backend>,
    text: String,
}

pub(crate) async fn status(State(console): Shared, Path(session): Path<String>) -> Response {
    reply(move || {
        let report = (console.status)(&console.toolbox_in(&session)?)?;
        Ok(Status { mode: report.mode, backend: report.backend, text: printable_lines(&report.text) })
    })
    .await
}

/// What a saved rule lets run, as the rest of a sentence.
pub(crate) fn reach_of(rule: &Rule) -> String {
    let folder = rule.folder.as_ref().map_or("any folder".into(), |folder| folder.to_string_lossy());
    let permissions: Vec<String> = rule.permissions.iter().map(ToString::to_string).collect();
    let access = match (rule.escalate, permissions.is_empty()) {
        (true, _) => ", with NO SANDBOX".into(),
        (false, false) => format!(", with {}", permissions.join(", ")),
        (false, true) => String::new(),
    };
    printable(&format!("exactly `{}` in {folder}{access}, for every session of this workspace", rule.words()))
}

#[derive(Serialize)]
struct SavedRule {
    text: String,
    rule: Rule,
}

#[derive(Serialize)]
struct Grant {
    text: String,
    session: String,
    #[serde(flatten)]
    identity: GrantIdentity,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GrantIdentity {
    permission: String,
    scope: GrantScope,
}

#[derive(Default, Serialize)]
struct Saved {
    rules: Vec<SavedRule>,
    grants: Vec<Grant>,
    problems: Vec<String>,
}

pub(crate) async fn saved(State(console): Shared) -> Response {
    reply(move || {
        let (toolbox, mut saved) = (&console.toolbox, Saved::default());
        match list_saved_rules(toolbox, None) {
            Ok(rules) => {
                saved.rules.extend(rules.into_iter().map(|rule| SavedRule { text: reach_of(&rule), rule }))
            }
            Err(refusal) => saved.problems.push(refusal.message),
        }
        let mut survey = locked(&console.survey);
        survey.refresh(&toolbox.session()?)?;
        let with_grants = survey.sessions.iter().filter(|(_, session)| session.grants.exists());
        let lists = with_grants.map(|(name, _)| (name.clone(), GrantScope::Session));
        let lists: Vec<_> =
            [(toolbox.session_name().into(), GrantScope::Workspace)].into_iter().chain(lists).collect();
        drop(survey);
        for (session, scope) in lists {
            match toolbox.visit(&session).and_then(|toolbox| saved_grants(&toolbox)) {
                Ok(all) => {
                    saved.grants.extend(all.into_iter().filter(|grant| grant.scope == scope).map(|grant| {
                        Grant {
                            text: grant.to_string(),
                            session: session.clone(),
                            identity: GrantIdentity { permission: grant.permission, scope },
                        }
                    }))
                }
                Err(refusal) => saved.problems.push(refusal.message),
            }
        }
        saved.problems.dedup();
        Ok(saved)
    })
    .await
}

pub(crate) async fn forget_rule(State(console): Shared, Json(rule): Json<Rule>) -> Response {
    reply(move || {
        let text = format!("Removed the rule for {}.", reach_of(&rule));
        stockade_toolbox::forget_rule(&console.toolbox, rule).map(|()| Outcome::new(&text, false))
    })
    .await
}

pub(crate) async fn forget_grant(
    State(console): Shared,
    Path(session): Path<String>,
    Json(GrantIdentity { permission, scope }): Json<GrantIdentity>,
) -> Response {
    reply(move || {
        let text = format!("Removed {permission}, for the {scope}. A job that is running keeps it.");
        forget_grants(&console.toolbox_in(&session)?, &[permission], Some(scope), "console")?;
        Ok(Outcome::new(&text, false))
    })
    .await
}

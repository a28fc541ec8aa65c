//! All that the page lists, which it asks for every second. Texts that a model chose are made printable.

use std::time::{Duration, SystemTime};

use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stockade_api::{JobSummary, Refusal, printable};
use stockade_flow::{Timeline, recent_runs};
use stockade_toolbox::{
    Freshness, Identity, Question, Toolbox, change_list, fields_of, open_questions, tools,
};

use super::state::{Memo, Shared, reply};
use crate::threads::locked;

const SESSIONS: usize = 100;
const FINISHED_JOBS: usize = 50;
const CHANGES: usize = 50;
const RUNS: usize = 10;

#[derive(Deserialize)]
pub(super) struct Choice {
    /// By default the one that was last at work.
    session: Option<String>,
}

#[derive(Default, Serialize)]
struct Overview {
    /// The page starts afresh when this changes.
    server: String,
    /// The page asks what the sandbox enforces when this changes.
    policy: String,
    workspace: String,
    now: u64,
    approvals: Vec<Value>,
    sessions: Vec<Value>,
    session: String,
    jobs: Vec<JobSummary>,
    changes: Vec<Value>,
    runs: Vec<Timeline>,
    /// One part that cannot be read does not hide the others.
    problems: Vec<String>,
}

pub(super) async fn overview(State(console): Shared, Query(Choice { session }): Query<Choice>) -> Response {
    reply(move || {
        let (toolbox, mut memo) = (&console.toolbox, locked(&console.memo));
        let mut sessions = toolbox.sessions()?;
        sessions.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        sessions.truncate(SESSIONS);
        let latest = sessions.first().map_or(toolbox.session_name(), |(name, _)| name);
        let chosen = toolbox.in_session(session.as_deref().unwrap_or(latest))?;
        sessions.sort();
        let mut overview = Overview {
            server: console
                .started
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default()
                .as_nanos()
                .to_string(),
            policy: policy_version(toolbox),
            workspace: printable(&toolbox.workspace().to_string_lossy()),
            now: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            session: chosen.session_name().into(),
            ..Overview::default()
        };
        let added = [
            overview.add_approvals(toolbox),
            overview.add_sessions(toolbox, sessions, &mut memo),
            overview.add_jobs(&chosen),
            overview.add_changes(&chosen),
            overview.add_runs(toolbox, &mut memo),
        ];
        overview.problems.extend(added.into_iter().filter_map(Result::err).map(|refusal| refusal.message));
        Ok(overview)
    })
    .await
}

fn policy_version(toolbox: &Toolbox) -> String {
    let mut identity = Identity::new("console policy", 1);
    match toolbox.config() {
        Ok(config) => identity
            .field("config", config.digest())
            .each("saved", &config.saved)
            .each("warning", &config.warnings),
        Err(refusal) => identity.field("refusal", refusal.message),
    }
    .finish()
}

fn approval(question: &Question) -> Value {
    let approval = &question.approval;
    json!({
        "id": approval.approval_id,
        "session": approval.session,
        "fields": fields_of(approval),
        "escalate": approval.escalate,
        "wide": !approval.wide.is_empty(),
        "can_be_saved": question.savable().is_ok(),
        "can_be_rule": question.rule.is_ok(),
    })
}

impl Overview {
    fn add_approvals(&mut self, toolbox: &Toolbox) -> Result<(), Refusal> {
        self.approvals = open_questions(toolbox)?.iter().map(approval).collect();
        Ok(())
    }

    fn add_sessions(
        &mut self,
        toolbox: &Toolbox,
        sessions: Vec<(String, Option<SystemTime>)>,
        memo: &mut Memo,
    ) -> Result<(), Refusal> {
        let was_quiet = std::mem::take(&mut memo.quiet);
        for (name, time) in sessions {
            let listed = match was_quiet.get(&name) == Some(&time) {
                true => Vec::new(),
                false => tools::list_jobs_up_to(&toolbox.in_session(&name)?, 0)?.jobs,
            };
            let live = listed.iter().filter(|job| job.is_live()).count();
            self.sessions.push(json!({"name": name, "live": live}));
            // A job's folder appears a moment before its record.
            let is_settled =
                time.is_none_or(|time| time.elapsed().is_ok_and(|age| age > Duration::from_secs(5)));
            memo.quiet.extend((live == 0 && is_settled).then_some((name, time)));
        }
        Ok(())
    }

    fn add_jobs(&mut self, toolbox: &Toolbox) -> Result<(), Refusal> {
        self.jobs = tools::list_jobs_up_to(toolbox, FINISHED_JOBS)?.jobs;
        self.jobs.sort_by_key(|job| std::cmp::Reverse((job.is_live(), job.job_id)));
        self.jobs.iter_mut().for_each(|job| job.command = printable(&job.command));
        Ok(())
    }

    fn add_changes(&mut self, toolbox: &Toolbox) -> Result<(), Refusal> {
        let list = change_list(toolbox, 1..=u64::MAX, CHANGES, Freshness::Glance)?;
        self.problems.extend(list.notes);
        for change in list.changes.iter().rev() {
            self.changes.push(json!({
                "id": change.change_id,
                "time": change.time,
                "cause": printable(&change.cause),
                "is_undone": change.is_undone,
                "between_calls": change.between_calls,
                "summary": change.summary(),
            }));
        }
        Ok(())
    }

    fn add_runs(&mut self, toolbox: &Toolbox, memo: &mut Memo) -> Result<(), Refusal> {
        let mut known = std::mem::take(&mut memo.runs);
        for log in recent_runs(toolbox)?.take(RUNS) {
            let read = log.and_then(|log| {
                let key = (log.run.clone(), log.length, log.is_alive);
                Ok((known.remove(&key).map_or_else(|| log.timeline(), Ok)?, key))
            });
            match read {
                Ok((timeline, key)) => {
                    self.runs.push(timeline.clone());
                    memo.runs.insert(key, timeline);
                }
                Err(refusal) => self.problems.push(refusal.message),
            }
        }
        Ok(())
    }
}

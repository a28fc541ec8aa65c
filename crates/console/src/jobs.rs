//! A session's jobs, and their output. Nothing here moves the cursors of the model that reads them.

use std::io;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use stockade_api::{
    ErrorCode, JobSummary, Refusal, Status, Stream, ToolResult, explain_job, printable, printable_lines,
};
use stockade_journal::{job_folder, unusable};
use stockade_output::{Pattern, Position};
use stockade_toolbox::{Job, Watched, job_effects, tools, watch};

use crate::listing::{Filter, PAGE_ROWS, Page};
use crate::overview::HEARTBEAT;
use crate::state::{Console, Outcome, Shared, locked, reply};

type JobPath = Path<(String, u64)>;

impl Console {
    fn job(&self, (session, id): &(String, u64)) -> Result<Job, Refusal> {
        Job::open(&self.session(session)?, *id)
    }
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    job: JobSummary,
    started: Option<u64>,
}

pub(crate) async fn list(
    State(console): Shared,
    Path(name): Path<String>,
    Query(filter): Query<Filter<u64>>,
) -> Response {
    reply(move || {
        let session = console.session(&name)?;
        let index =
            locked(&console.survey).refresh_one(&session, session.name()).map(|session| session.jobs.clone());
        let index = index.unwrap_or_default();
        let row = |id: u64| {
            let folder = job_folder(&session, id).map_err(unusable).transpose()?;
            let record = folder.and_then(|folder| folder.record()).transpose()?;
            let started = record.as_ref().ok().map(|record| record.started_unix_ms);
            let mut job = tools::summary_of(id, record);
            let is_wanted = filter
                .allows([job.status].into_iter().chain(job.is_live().then_some(Status::Running)))
                && (filter.number() == Some(id) || filter.finds([&job.command]));
            job.command = printable(&job.command);
            is_wanted.then_some(Row { job, started })
        };
        // These lead the first page, however old they are.
        let live = index.live.keys().rev().copied().filter(|&id| filter.number() != Some(id));
        let leading: Vec<u64> = filter.number().into_iter().chain(live).take(PAGE_ROWS).collect();
        let others = index.ids.iter().rev().filter(|id| filter.reaches(id) && !leading.contains(id));
        let mut page = Page::of(others.filter_map(|&id| Some((id, row(id)?))));
        page.rows.splice(..0, leading.into_iter().filter(|_| filter.from.is_none()).filter_map(row));
        Ok(page)
    })
    .await
}

#[derive(Deserialize)]
pub(crate) struct Watching {
    /// The length of the output that the page knows of. With it, the request waits for more.
    seen: Option<u64>,
}

#[derive(Serialize)]
struct Standing {
    command: String,
    folder: String,
    started: u64,
    status: Status,
    headline: String,
    findings: Vec<String>,
    is_live: bool,
    is_confined: bool,
    waits_for_input: bool,
    length: u64,
    screen: Option<String>,
}

pub(crate) async fn standing(
    State(console): Shared,
    Path(job): JobPath,
    Query(watching): Query<Watching>,
) -> Response {
    reply(move || {
        let mut job = console.job(&job)?;
        let Watched { result, length, screen } = watch(&mut job, watching.seen, HEARTBEAT);
        let (record, result) = (job.record().map_err(Clone::clone)?, ToolResult::from(result));
        let (headline, findings) = explain_job(&result);
        Ok(Standing {
            command: printable_lines(&record.command),
            folder: printable(&record.workdir.to_string_lossy()),
            started: record.started_unix_ms,
            status: result.status,
            headline,
            findings: findings.iter().map(|finding| printable_lines(finding)).collect(),
            is_live: record.is_live(),
            is_confined: record.sandbox.backend != stockade_api::Backend::None,
            waits_for_input: result.waiting_for_input,
            length,
            screen,
        })
    })
    .await
}

pub(crate) async fn effects(State(console): Shared, Path(job): JobPath) -> Response {
    reply(move || job_effects(&console.toolbox_in(&job.0)?, &console.job(&job)?)).await
}

/// With no `place`, the end of the log is wanted.
#[derive(Deserialize)]
pub(crate) struct Wanted {
    place: Option<Place>,
    stdout: Option<u64>,
    stderr: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    After,
    Before,
    /// The one cursor that is given.
    Around,
}

pub(crate) async fn log(
    State(console): Shared,
    Path(job): JobPath,
    Query(wanted): Query<Wanted>,
) -> Response {
    let cursors = [wanted.stdout, wanted.stderr].map(Option::unwrap_or_default);
    let stream = if wanted.stderr.is_some() { Stream::Stderr } else { Stream::Stdout };
    let position = wanted.place.map_or(Position::End, |place| match place {
        Place::After => Position::After(cursors),
        Place::Before => Position::Before(cursors),
        Place::Around => Position::Around(stream, cursors[stream as usize]),
    });
    reply(move || console.job(&job)?.transcript().and_then(|all| all.passage(position)).map_err(unreadable))
        .await
}

#[derive(Deserialize)]
pub(crate) struct Search {
    /// With none, failures are looked for.
    text: Option<String>,
}

pub(crate) async fn hits(
    State(console): Shared,
    Path(job): JobPath,
    Query(search): Query<Search>,
) -> Response {
    reply(move || {
        let pattern = search.text.as_deref().map(Pattern::literal).transpose();
        let pattern =
            pattern.map_err(|cause| Refusal::invalid(format!("That cannot be searched for: {cause}.")))?;
        console.job(&job)?.transcript().and_then(|all| all.find(pattern.as_ref())).map_err(unreadable)
    })
    .await
}

pub(crate) async fn stop(State(console): Shared, Path((session, id)): JobPath) -> Response {
    reply(move || {
        let result = ToolResult::from(tools::stop_for_person(&console.toolbox_in(&session)?, id)?);
        let (headline, findings) = explain_job(&result);
        Ok(match result.is_live() || result.status == Status::Unknown {
            true => Outcome::new(&findings.join("\n"), true),
            false if result.status == Status::Canceled => Outcome::new(&format!("Stopped job {id}."), false),
            false => Outcome::new(&format!("Job {id} has ended: {headline}."), false),
        })
    })
    .await
}

fn unreadable(error: io::Error) -> Refusal {
    Refusal::new(ErrorCode::StateUnavailable, format!("The output cannot be read: {error}."))
}

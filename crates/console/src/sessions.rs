//! Whole sessions, and the images that they stand on.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use stockade_api::{MergeResult, MergeSide, Status, printable, printable_lines, shortened};
use stockade_journal::survey::SessionSurvey;
use stockade_toolbox::{check_merge, drop_sessions, merge_fork, stored_images};

use crate::overview::{stamp_of, unix_ms};
use crate::state::{Outcome, Shared, reply};

#[derive(Hash, Serialize)]
pub(crate) struct SessionRow {
    name: String,
    parent: Option<String>,
    image: Option<String>,
    live: usize,
    /// When a job was last added.
    active: Option<u64>,
    latest: Option<LatestJob>,
    /// The stamps of those two lists.
    jobs: String,
    changes: String,
    problem: Option<String>,
}

#[derive(Hash, Serialize)]
struct LatestJob {
    id: u64,
    command: String,
    status: String,
}

impl SessionRow {
    pub fn of(
        name: &str,
        SessionSurvey { parent, image, jobs, history, problem, .. }: &SessionSurvey,
    ) -> Self {
        let live = jobs.live.iter().map(|(id, status)| (id, *status == Status::Running));
        Self {
            name: name.into(),
            parent: parent.clone(),
            image: image.as_deref().map(printable),
            live: jobs.live.len(),
            active: jobs.stamp.modified.map(unix_ms),
            latest: jobs.latest.as_ref().map(|(id, record)| LatestJob {
                id: *id,
                command: shortened(&record.command, 80),
                status: record.status().to_string(),
            }),
            jobs: stamp_of((jobs.stamp, Vec::from_iter(live))),
            changes: stamp_of(history),
            problem: problem.as_ref().map(|refusal| printable_lines(&refusal.message)),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Merge {
    into: String,
    prefer: Option<MergeSide>,
}

#[derive(Serialize)]
struct Merged {
    #[serde(flatten)]
    outcome: Outcome,
    has_conflicts: bool,
}

impl From<MergeResult> for Merged {
    fn from(result: MergeResult) -> Self {
        let has_conflicts = !result.conflicts.is_empty();
        Self {
            outcome: Outcome::new(&result.text, has_conflicts || !result.left_behind.is_empty()),
            has_conflicts,
        }
    }
}

pub(crate) async fn check(
    State(console): Shared,
    Path(fork): Path<String>,
    Query(merge): Query<Merge>,
) -> Response {
    reply(move || check_merge(&console.toolbox.visit(&merge.into)?, &fork, merge.prefer).map(Merged::from))
        .await
}

pub(crate) async fn merge(
    State(console): Shared,
    Path(fork): Path<String>,
    Json(merge): Json<Merge>,
) -> Response {
    reply(move || merge_fork(&console.toolbox.visit(&merge.into)?, &fork, merge.prefer).map(Merged::from))
        .await
}

#[derive(Deserialize)]
pub(crate) struct Dropping {
    force: bool,
}

pub(crate) async fn drop(
    State(console): Shared,
    Path(name): Path<String>,
    Json(how): Json<Dropping>,
) -> Response {
    reply(move || {
        let notes = drop_sessions(&console.toolbox, std::slice::from_ref(&name), how.force)?.notes;
        Ok(Outcome::new(format!("Dropped {name}. {}", notes.join(" ")).trim_end(), !notes.is_empty()))
    })
    .await
}

pub(crate) async fn images(State(console): Shared) -> Response {
    reply(move || {
        let mut images = stored_images(&console.toolbox)?.images;
        for image in &mut images {
            let workspaces = image.sessions.iter_mut().flat_map(|session| &mut session.workspace);
            workspaces.chain([&mut image.reference]).for_each(|text| *text = printable(text));
        }
        Ok(images)
    })
    .await
}

//! Whole sessions, and the images that they stand on.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use stockade_api::{
    ErrorCode, MergeResult, MergeSide, Refusal, Status, printable, printable_lines, shortened,
};
use stockade_journal::Session;
use stockade_journal::survey::{SessionSurvey, Stamp};
use stockade_toolbox::{Toolbox, check_merge, drop_sessions, merge_fork, stored_images};

use crate::overview::{stamp_of, unix_ms};
use crate::state::{Console, Outcome, Shared, reply};

fn id_of(name: &str, folder: &Stamp) -> String {
    format!("{name}@{}", stamp_of(folder.identity))
}

impl Console {
    /// `id` is a name, or a row's id. That is refused once the session has been dropped, even if another has taken its name.
    pub fn session(&self, id: &str) -> Result<Session, Refusal> {
        let name = id.split('@').next().unwrap_or_default();
        let session = self.toolbox.session()?.sibling(name)?;
        if id != name && id != id_of(name, &Stamp::of(session.dir.path())) {
            let message = format!("That session has been dropped, and {name} is another one now.");
            return Err(Refusal::new(ErrorCode::NotFound, message));
        }
        Ok(session)
    }

    pub fn toolbox_in(&self, id: &str) -> Result<Toolbox, Refusal> {
        self.toolbox.visit(self.session(id)?.name())
    }
}

#[derive(Hash, Serialize)]
pub(crate) struct SessionRow {
    name: String,
    /// What the page calls it in a request. See [`Console::session`].
    id: String,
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
        SessionSurvey { folder, parent, image, jobs, history, problem, .. }: &SessionSurvey,
    ) -> Self {
        let live = jobs.live.iter().map(|(id, status)| (id, *status == Status::Running));
        Self {
            name: name.into(),
            id: id_of(name, folder),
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
    has_work: bool,
    change_id: Option<u64>,
}

impl From<MergeResult> for Merged {
    fn from(result: MergeResult) -> Self {
        let has_conflicts = !result.conflicts.is_empty();
        Self {
            outcome: Outcome::new(&result.text, has_conflicts || !result.left_behind.is_empty()),
            has_conflicts,
            has_work: result.changes.is_some() || !result.branches.is_empty(),
            change_id: result.change_id,
        }
    }
}

pub(crate) async fn check(
    State(console): Shared,
    Path(fork): Path<String>,
    Query(merge): Query<Merge>,
) -> Response {
    reply(move || {
        check_merge(&console.toolbox_in(&merge.into)?, console.session(&fork)?.name(), merge.prefer)
            .map(Merged::from)
    })
    .await
}

pub(crate) async fn merge(
    State(console): Shared,
    Path(fork): Path<String>,
    Json(merge): Json<Merge>,
) -> Response {
    reply(move || {
        merge_fork(&console.toolbox_in(&merge.into)?, console.session(&fork)?.name(), merge.prefer)
            .map(Merged::from)
    })
    .await
}

#[derive(Deserialize)]
pub(crate) struct Dropping {
    force: bool,
}

pub(crate) async fn drop(
    State(console): Shared,
    Path(id): Path<String>,
    Json(how): Json<Dropping>,
) -> Response {
    reply(move || {
        let name = console.session(&id)?.name().to_owned();
        let notes = drop_sessions(&console.toolbox, std::slice::from_ref(&name), how.force)?.notes;
        let is_back = name == console.toolbox.session_name() && !console.toolbox.is_fork();
        let remark = if is_back { " It is the server's own session, so it starts again, empty." } else { "" };
        Ok(Outcome::new(format!("Dropped {name}.{remark} {}", notes.join(" ")).trim_end(), !notes.is_empty()))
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

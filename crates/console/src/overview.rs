//! What every view needs, and the stamps that tell the page when to fetch the rest again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant, SystemTime};

use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use stockade_api::{Refusal, printable, printable_lines};
use stockade_flow::{run_ids, runs_folder};
use stockade_journal::survey::Stamp;
use stockade_journal::{Session, saved_grants, saved_rules};
use stockade_toolbox::open_questions;

use crate::approvals::Card;
use crate::sessions::SessionRow;
use crate::state::{Console, Shared, locked, reply};

/// The page takes a longer silence for a frozen server. A closing server gives its connections more than this.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(2);
/// Events come in bursts.
const PAUSE_AFTER_EVENT: Duration = Duration::from_millis(30);
/// An older run that is resumed shows at the next heartbeat.
const WATCHED_RUNS: usize = 50;

#[derive(Deserialize)]
pub(crate) struct Seen {
    /// With it, the request waits until the overview has another.
    stamp: Option<String>,
}

#[derive(Hash, Serialize)]
struct Overview {
    /// The page starts afresh when this changes.
    server: String,
    workspace: String,
    own_session: String,
    policy: String,
    saved: String,
    runs: String,
    /// `None` if they cannot be read, which is not to say that there are none.
    approvals: Option<Vec<Card>>,
    sessions: Vec<SessionRow>,
    /// One part that cannot be read does not hide the others.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Stamped {
    stamp: String,
    now: u64,
    #[serde(flatten)]
    overview: Overview,
}

pub(crate) fn stamp_of(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

pub(crate) fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

pub(crate) async fn overview(State(console): Shared, Query(seen): Query<Seen>) -> Response {
    reply(move || {
        let (own, deadline) = (console.toolbox.session()?, Instant::now() + HEARTBEAT);
        let runs = runs_folder(&console.toolbox)?;
        let watch = seen.stamp.as_ref().map(|_| locked(&console.survey).watch(&own, &[&runs]));
        loop {
            let overview = look(&console, &own, &runs);
            let stamp = stamp_of(&overview);
            match watch.as_ref().filter(|_| seen.stamp.as_ref() == Some(&stamp) && Instant::now() < deadline)
            {
                Some(watch) => watch.wait(deadline, None),
                None => return Ok(Stamped { stamp, now: unix_ms(SystemTime::now()), overview }),
            }
            std::thread::sleep(PAUSE_AFTER_EVENT);
        }
    })
    .await
}

fn look(console: &Console, own: &Session, runs: &std::path::Path) -> Overview {
    let (toolbox, mut problems) = (&console.toolbox, Vec::new());
    let mut report =
        |subject: &str, refusal: &Refusal| problems.push(printable_lines(&format!("{subject} {refusal}")));

    let broken =
        "The configuration is broken, so nothing can run or be approved. Requests can still be denied.";
    let config = toolbox.config().inspect_err(|refusal| report(broken, refusal));
    let policy = config.map(|config| (config.digest(), config.warnings)).map_err(|refusal| refusal.message);
    let questions =
        open_questions(toolbox).inspect_err(|refusal| report("The requests cannot be read.", refusal));
    let traces =
        run_ids(runs).inspect_err(|refusal| report("The runs cannot be read.", refusal)).unwrap_or_default();
    let traces = traces.iter().take(WATCHED_RUNS).map(|run| Stamp::of(&runs.join(format!("{run}.jsonl"))));

    let mut survey = locked(&console.survey);
    let _ = survey.refresh(own).inspect_err(|refusal| report("The sessions cannot be read.", refusal));
    let saved =
        saved_grants::paths(own).into_iter().chain([saved_rules::path(own)]).map(|path| Stamp::of(&path));
    let saved = saved.chain(survey.sessions.values().map(|session| session.grants).filter(Stamp::exists));
    Overview {
        server: stamp_of(console.started),
        workspace: printable(&toolbox.workspace().to_string_lossy()),
        own_session: toolbox.session_name().into(),
        policy: stamp_of(policy),
        saved: stamp_of(Vec::from_iter(saved)),
        runs: stamp_of(Vec::from_iter(traces)),
        approvals: questions.ok().map(|questions| questions.iter().map(Card::of).collect()),
        sessions: survey.sessions.iter().map(|(name, session)| SessionRow::of(name, session)).collect(),
        problems,
    }
}

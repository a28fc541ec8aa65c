//! Flow runs, each as a timeline of its steps.

mod followed;
mod remote;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Serialize;
use stockade_api::{ErrorCode, Refusal};
use stockade_flow::{Lane, RunLog, RunSummary, Timeline, run_ids, runs_folder};

use crate::listing::{Filter, Page};
use crate::state::{Shared, locked, reply};
use followed::Followed;
use remote::Progress;

/// A timeline can have tens of thousands of lanes.
const KEPT_TIMELINES: usize = 16;

/// What has been read of the traces, so that only what is added to one costs anything.
#[derive(Default)]
pub(crate) struct Runs {
    /// The one that was used last comes first.
    followed: Mutex<VecDeque<(String, Arc<Mutex<Followed>>)>>,
    summaries: Mutex<HashMap<String, (TraceState, RunSummary)>>,
}

/// A trace's length, and whether a process has it.
type TraceState = (u64, bool);

impl Runs {
    /// Only a run that a person has opened takes the place of another.
    fn followed(&self, run: &str, is_opened: bool) -> Arc<Mutex<Followed>> {
        let mut all = locked(&self.followed);
        let place = all.iter().position(|(id, _)| id == run);
        let one =
            place.map_or_else(|| Arc::new(Followed::new(run).into()), |place| Arc::clone(&all[place].1));
        if is_opened {
            all.retain(|(id, _)| id != run);
            all.push_front((run.into(), Arc::clone(&one)));
        } else if place.is_none() {
            all.push_back((run.into(), Arc::clone(&one)));
        }
        all.truncate(KEPT_TIMELINES);
        one
    }

    fn summary(&self, log: &RunLog) -> Result<RunSummary, Refusal> {
        let known = locked(&self.summaries).get(&log.run).cloned();
        match known.filter(|(state, _)| *state == (log.length, log.is_alive)) {
            Some((_, summary)) => Ok(summary),
            None => Ok(self.remember(log, locked(&self.followed(&log.run, false)).read(log)?)),
        }
    }

    fn remember(&self, log: &RunLog, timeline: &Timeline) -> RunSummary {
        locked(&self.summaries)
            .insert(log.run.clone(), ((log.length, log.is_alive), timeline.summary.clone()));
        timeline.summary.clone()
    }
}

pub(crate) async fn list(State(console): Shared, Query(filter): Query<Filter<String>>) -> Response {
    reply(move || {
        let (folder, mut notes) = (runs_folder(&console.toolbox)?, Vec::new());
        let rows = run_ids(&folder)?.into_iter().filter(|run| filter.reaches(run)).filter_map(|run| {
            let summary = RunLog::open(&folder, &run).and_then(|log| console.runs.summary(&log));
            let summary = summary.map_err(|refusal| notes.push(refusal.message)).ok()?;
            let is_wanted =
                filter.allows([summary.status]) && filter.finds(summary.flow.iter().chain([&run]));
            is_wanted.then_some((run, summary))
        });
        let page = Page::of(rows);
        Ok(Page { notes, ..page })
    })
    .await
}

#[derive(Serialize)]
struct Steps {
    run: RunSummary,
    /// While other machines have it, and no process here follows it.
    remote: Option<Progress>,
    /// A lane's key is its place in the list, negated.
    #[serde(flatten)]
    page: Page<i64, Lane>,
}

pub(crate) async fn steps(
    State(console): Shared,
    Path(run): Path<String>,
    Query(filter): Query<Filter<i64>>,
) -> Response {
    reply(move || {
        let folder = runs_folder(&console.toolbox)?;
        if !run_ids(&folder)?.contains(&run) {
            return Err(Refusal::new(ErrorCode::NotFound, format!("This workspace has no run {run:.80}.")));
        }
        let (log, followed) = (RunLog::open(&folder, &run)?, console.runs.followed(&run, true));
        let mut followed = locked(&followed);
        followed.read(&log)?;
        let remote = followed.read_remote(&console.toolbox, &log);
        let timeline = followed.timeline();
        let lanes = timeline.lanes().into_iter().zip(0..).map(|(lane, place): (_, i64)| (-place, lane));
        let wanted = lanes.filter(|(key, lane)| {
            filter.reaches(key)
                && filter.allows([lane.status])
                && filter.finds(lane.error.iter().chain(&lane.item).chain([&lane.name]))
        });
        let page = Page::of(wanted.map(|(key, lane)| (key, lane.clone())));
        Ok(Steps { run: console.runs.remember(&log, timeline), remote, page })
    })
    .await
}

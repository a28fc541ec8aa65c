//! A trace laid out in time, for the console. It takes one line after another, so it can follow a run.

use std::collections::HashMap;

use serde::Serialize;
use stockade_api::{printable, printable_lines};

use super::lane::{Cost, Lane, Stage};
use super::{Event, Line, Submission};
use crate::StepStatus;
use crate::money::Usd;

/// Its texts are printable, and its times are milliseconds since 1970.
#[derive(Debug, Clone, Default, Serialize)]
pub struct RunSummary {
    pub run: String,
    pub flow: Option<String>,
    pub status: Stage,
    session: String,
    #[serde(flatten)]
    cost: Cost,
    budget_usd: f64,
    started: u64,
    latest: u64,
    temporal: Option<Temporal>,
    notes: Vec<String>,
    kept_forks: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
struct Temporal {
    address: String,
    queue: String,
    workflow: String,
}

#[derive(Debug, Default)]
pub struct Timeline {
    pub summary: RunSummary,
    /// While other machines have the run. With it, how many of its ledger's entries the timeline has.
    pub submission: Option<(Submission, usize)>,
    /// How much of the trace it has taken.
    pub(super) length: u64,
    pub(super) lines: usize,
    is_over: bool,
    lanes: Vec<Lane>,
    places: HashMap<String, usize>,
    /// For each actor that waits for a reply.
    reserved: HashMap<String, Usd>,
}

impl Timeline {
    pub fn new(run: &str) -> Self {
        Self { summary: RunSummary { run: run.into(), ..RunSummary::default() }, ..Self::default() }
    }

    pub fn add(&mut self, Line { unix_ms: now, event, .. }: Line) {
        let summary = &mut self.summary;
        summary.started = if summary.latest == 0 { now } else { summary.started };
        let earlier = std::mem::replace(&mut summary.latest, now);
        summary.latest = now.max(earlier);
        match event {
            Event::RunStarted { flow, session, budget_usd, .. } => {
                summary.flow = flow.map(|path| printable(&path.to_string_lossy()));
                (summary.session, summary.budget_usd, self.is_over) = (session, budget_usd, false);
                (summary.temporal, summary.notes, summary.kept_forks) = Default::default();
                self.lanes.iter_mut().for_each(|lane| lane.carry_over(earlier));
            }
            Event::RunEnded { status, report, .. } => {
                (summary.status, self.is_over, self.submission) = (Stage::Ended(status), true, None);
                self.lanes.iter_mut().for_each(|lane| lane.cut_short(now));
                let Some(report) = report else { return };
                summary.notes = report.notes.iter().map(|note| printable_lines(note)).collect();
                summary.kept_forks = report.kept_forks;
                // Collecting the results can fail a step, and gives the forks that it has kept their names here.
                for step in report.steps.iter().flat_map(|step| std::iter::once(step).chain(&step.items)) {
                    if let Some(lane) = self.places.get(&step.name).map(|&place| &mut self.lanes[place]) {
                        lane.end(lane.ended.unwrap_or(now), step);
                    }
                }
            }
            Event::Submitted(submission) => {
                let [address, queue, workflow] =
                    [&submission.engine, &submission.queue, &submission.workflow].map(|text| printable(text));
                summary.temporal = Some(Temporal { address, queue, workflow });
                self.submission = Some((*submission, 0));
            }
            Event::Followed { entries } => self.submission.iter_mut().for_each(|known| known.1 = entries),
            Event::StepStarted { step, item, .. } => {
                let lane = self.lane(&step, now);
                lane.item = item.map(|item| printable(&item.to_string()));
                lane.start(now);
            }
            Event::AgentStarted { step, parent, .. } => {
                let parent = self.places.get(&parent).copied();
                let depth = parent.map_or(0, |parent| self.lanes[parent].depth + 1);
                let lane = self.lane(&step, now);
                (lane.parent, lane.depth) = (parent.filter(|&parent| parent < lane.place), depth);
                lane.start(now);
            }
            Event::StepEnded { step, report, .. } | Event::AgentEnded { step, report } => {
                self.lane(&step, now).end(now, &report)
            }
            Event::Request { step, reserved_usd, .. } => {
                self.count(&step, now, |cost| cost.held += Usd::of(reserved_usd));
                self.reserved.insert(step, Usd::of(reserved_usd));
            }
            Event::Reply { step, cost_usd, assumed_usd, .. } => {
                let (released, assumed) =
                    (self.reserved.remove(&step).unwrap_or_default(), Usd::of(assumed_usd));
                self.count(&step, now, |cost| {
                    cost.spent += Usd::of(cost_usd) - assumed;
                    cost.held = cost.held - released + assumed;
                });
            }
            // It may have been spent, and nobody will ever say.
            Event::Lost { step, cost_usd } => self.count(&step, now, |cost| cost.held += Usd::of(cost_usd)),
            Event::ToolResult { step, tool, is_error, duration_ms, .. } => {
                self.lane(&step, now).add_call(&tool, now.saturating_sub(duration_ms)..now, is_error)
            }
            Event::Job { step, job_id, session } => {
                let session =
                    self.submission.is_none().then(|| session.unwrap_or_else(|| summary.session.clone()));
                self.lane(&step, now).add_job(session, job_id);
            }
            _ => {}
        }
    }

    /// Says what has become of all that has not ended. `is_alive` is whether a process here has the trace.
    pub fn conclude(&mut self, is_alive: bool) {
        let (run, lanes) = match (is_alive, &self.submission) {
            (true, _) => (Stage::Running, Stage::Running),
            (false, Some(_)) => (Stage::Submitted, Stage::Running),
            (false, None) => (Stage::Interrupted, Stage::Interrupted),
        };
        self.summary.status = if self.is_over { self.summary.status } else { run };
        self.lanes.iter_mut().filter(|lane| lane.ended.is_none()).for_each(|lane| lane.status = lanes);
    }

    /// Tasks that have failed come first, then those that run, and each is followed by its attempts and sub-agents.
    pub fn lanes(&self) -> Vec<&Lane> {
        let mut lanes: Vec<&Lane> = self.lanes.iter().filter(|lane| !lane.is_void).collect();
        lanes.sort_by_cached_key(|lane| {
            let mut line: Vec<usize> = self.line_of(lane.place).collect();
            line.reverse();
            let urgency = match self.lanes[line[0]].status {
                Stage::Ended(StepStatus::Failed) => 0,
                Stage::Ended(_) => 2,
                _ => 1,
            };
            (urgency, line)
        });
        lanes
    }

    /// The lane itself, and those that it works for.
    fn line_of(&self, place: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(place), |&place| self.lanes[place].parent)
    }

    fn lane(&mut self, name: &str, now: u64) -> &mut Lane {
        let place = *self.places.entry(name.into()).or_insert(self.lanes.len());
        if place == self.lanes.len() {
            self.lanes.push(Lane::new(place, name, now));
        }
        &mut self.lanes[place]
    }

    fn count(&mut self, actor: &str, now: u64, change: impl Fn(&mut Cost)) {
        change(&mut self.summary.cost);
        let place = self.lane(actor, now).place;
        Vec::from_iter(self.line_of(place)).into_iter().for_each(|place| change(&mut self.lanes[place].cost));
    }
}

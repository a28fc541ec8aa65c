//! A trace laid out in time, for the console.

use std::collections::HashMap;

use serde::Serialize;
use stockade_api::printable;

use super::{Event, Line, Past};
use crate::StepStatus;

const MAX_LANES: usize = 200;
const MAX_SPANS: usize = 200;

/// Its texts are printable, and its times are milliseconds since 1970.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Timeline {
    run: String,
    flow: Option<String>,
    status: Stage,
    cost_usd: f64,
    budget_usd: f64,
    started: u64,
    latest: u64,
    steps: Vec<Lane>,
    steps_left_out: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Running,
    /// Its process ended before it did.
    #[default]
    Interrupted,
    /// Other machines have it, and nobody here is following it.
    Submitted,
    #[serde(untagged)]
    Ended(StepStatus),
}

#[derive(Debug, Clone, Default, Serialize)]
struct Lane {
    name: String,
    status: Stage,
    cost_usd: f64,
    error: Option<String>,
    started: u64,
    ended: Option<u64>,
    /// Its first tool calls.
    calls: Vec<Span>,
}

#[derive(Debug, Clone, Serialize)]
struct Span {
    tool: String,
    started: u64,
    ended: u64,
    is_error: bool,
}

impl Timeline {
    pub(super) fn of(run: &str, is_alive: bool, lines: Vec<Line>) -> Self {
        let is_submitted = lines.iter().rev().find_map(|line| match line.event {
            Event::Submitted(_) => Some(true),
            Event::RunEnded { .. } => Some(false),
            _ => None,
        });
        let unfinished = match (is_alive, is_submitted) {
            (true, _) => Stage::Running,
            (_, Some(true)) => Stage::Submitted,
            _ => Stage::Interrupted,
        };
        let started = lines.first().map_or(0, |line| line.unix_ms);
        let mut timeline = Self { run: run.into(), status: unfinished, started, ..Self::default() };
        let mut places = HashMap::new();
        for Line { unix_ms, event, .. } in &lines {
            timeline.latest = *unix_ms;
            let step = match event {
                Event::RunStarted { flow, budget_usd, .. } => {
                    timeline.flow = flow.as_ref().map(|path| printable(&path.to_string_lossy()));
                    (timeline.budget_usd, timeline.status) = (*budget_usd, unfinished);
                    continue;
                }
                Event::RunEnded { status, .. } => {
                    timeline.status = Stage::Ended(*status);
                    continue;
                }
                Event::StepStarted { step, .. }
                | Event::StepEnded { step, .. }
                | Event::AgentStarted { step, .. }
                | Event::AgentEnded { step, .. }
                | Event::ToolResult { step, .. } => step,
                _ => continue,
            };
            let place = *places.entry(step.clone()).or_insert_with(|| {
                timeline.steps.push(Lane { name: printable(step), started: *unix_ms, ..Lane::default() });
                timeline.steps.len() - 1
            });
            timeline.steps[place].add(*unix_ms, event, unfinished);
        }
        // This counts a request that has had no reply at its worst case, as the budget does.
        let past = Past::of(lines);
        for (step, (spent, _)) in &past.spent {
            let lane = places.get(step).map(|place| &mut timeline.steps[*place]);
            lane.into_iter()
                .filter(|lane| lane.ended.is_none())
                .for_each(|lane| lane.cost_usd = spent.dollars());
        }
        timeline.cost_usd = past.total().dollars();
        timeline.steps_left_out = timeline.steps.len().saturating_sub(MAX_LANES);
        timeline.steps.truncate(MAX_LANES);
        timeline
    }
}

impl Lane {
    fn add(&mut self, now: u64, event: &Event, unfinished: Stage) {
        match event {
            Event::StepStarted { .. } | Event::AgentStarted { .. } => {
                (self.status, self.ended, self.error) = (unfinished, None, None)
            }
            Event::StepEnded { report, .. } | Event::AgentEnded { report, .. } => {
                (self.status, self.ended, self.cost_usd) =
                    (Stage::Ended(report.status), Some(now), report.cost_usd);
                self.error = report.error.as_ref().map(|error| format!("{:.500}", printable(error)));
            }
            Event::ToolResult { tool, is_error, duration_ms, .. } if self.calls.len() < MAX_SPANS => {
                let (tool, started) = (format!("{:.64}", printable(tool)), now.saturating_sub(*duration_ms));
                self.calls.push(Span { tool, started, ended: now, is_error: *is_error });
            }
            _ => {}
        }
    }
}

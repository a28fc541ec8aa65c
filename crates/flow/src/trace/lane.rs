//! What a timeline shows of one step, item, attempt or sub-agent.

use std::ops::Range;

use serde::{Serialize, Serializer};
use stockade_api::{printable, printable_lines};

use crate::money::Usd;
use crate::{StepReport, StepStatus};

const MAX_CALLS: usize = 200;
const MAX_JOBS: usize = 5;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Running,
    /// Its process ended before it did.
    #[default]
    Interrupted,
    /// Other machines have it, and no process here is waiting for its result.
    Submitted,
    #[serde(untagged)]
    Ended(StepStatus),
}

/// The budget counts both.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(super) struct Cost {
    #[serde(rename = "spent_usd", serialize_with = "dollars")]
    pub spent: Usd,
    /// The most that requests can cost whose cost has not been reported.
    #[serde(rename = "held_usd", serialize_with = "dollars")]
    pub held: Usd,
}

fn dollars<S: Serializer>(amount: &Usd, serializer: S) -> Result<S::Ok, S::Error> {
    amount.dollars().serialize(serializer)
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Lane {
    pub(super) place: usize,
    /// It always has an earlier place.
    pub(super) parent: Option<usize>,
    pub(super) depth: usize,
    pub name: String,
    /// As JSON.
    pub item: Option<String>,
    pub status: Stage,
    /// With that of its attempts and sub-agents.
    #[serde(flatten)]
    pub(super) cost: Cost,
    pub error: Option<String>,
    notes: Vec<String>,
    kept_forks: Vec<String>,
    started: u64,
    pub(super) ended: Option<u64>,
    /// Its first tool calls.
    calls: Vec<Call>,
    /// Its latest, each with its session unless it ran on another machine.
    jobs: Vec<(Option<String>, u64)>,
    #[serde(skip)]
    has_started: bool,
    /// It could not start before a resume, which decides that anew.
    #[serde(skip)]
    pub(super) is_void: bool,
}

#[derive(Debug, Clone, Serialize)]
struct Call {
    tool: String,
    started: u64,
    ended: u64,
    is_error: bool,
}

impl Lane {
    pub(super) fn new(place: usize, name: &str, now: u64) -> Self {
        Self { place, name: printable(name), started: now, ..Self::default() }
    }

    pub(super) fn start(&mut self, now: u64) {
        self.started = if self.has_started { self.started } else { now };
        (self.has_started, self.is_void) = (true, false);
        (self.ended, self.error, self.notes, self.kept_forks, self.jobs) = Default::default();
    }

    pub(super) fn end(&mut self, now: u64, report: &StepReport) {
        (self.status, self.ended, self.is_void) = (Stage::Ended(report.status), Some(now), false);
        self.error = report.error.as_deref().map(printable_lines);
        self.notes = report.notes.iter().map(|note| printable_lines(note)).collect();
        self.kept_forks.clone_from(&report.kept_forks);
    }

    pub(super) fn cut_short(&mut self, then: u64) {
        if self.ended.is_none() {
            (self.status, self.ended) = (Stage::Interrupted, Some(then));
        }
    }

    /// Into a resumed run, whose last process wrote its last line `then`.
    pub(super) fn carry_over(&mut self, then: u64) {
        self.cut_short(then);
        self.is_void = !self.has_started;
    }

    pub(super) fn add_call(
        &mut self,
        tool: &str,
        Range { start: started, end: ended }: Range<u64>,
        is_error: bool,
    ) {
        if self.calls.len() < MAX_CALLS {
            self.calls.push(Call { tool: format!("{:.64}", printable(tool)), started, ended, is_error });
        }
    }

    pub(super) fn add_job(&mut self, session: Option<String>, id: u64) {
        self.jobs.truncate(MAX_JOBS - 1);
        self.jobs.insert(0, (session, id));
    }
}

//! Looking at a job from outside the call that launched it.

use std::time::{Duration, Instant};

use stockade_api::JobResult;
use stockade_jobs::{Job, Wake};

use crate::budget::MAX_BUDGET;
use crate::history::recall_changes;
use crate::host::Toolbox;
use crate::report::{Report, Since};

/// The result that the launching call would have given, had it waited until now. It is repeatable.
pub fn job_outcome(toolbox: &Toolbox, job: &mut Job, budget: usize) -> JobResult {
    let mut result = Report::default().with_output(job, Since::Start, budget.min(MAX_BUDGET), None);
    recall_changes(toolbox, job, &mut result, true);
    result
}

#[derive(Debug)]
pub struct Watched {
    /// With no output.
    pub result: JobResult,
    /// Of both streams together.
    pub length: u64,
    /// What a full-screen program shows, which its output as lines does not.
    pub screen: Option<String>,
}

/// For a person: waits until the job has more than `seen` bytes of output or its record changes. What a model has
/// yet to be shown is left as it is.
pub fn watch(job: &mut Job, seen: Option<u64>, longest: Duration) -> Watched {
    if let Some(seen) = seen {
        let (deadline, had_outcome) = (Instant::now() + longest, job.has_outcome());
        job.wake_on_output(seen);
        while job.is_live()
            && job.has_outcome() == had_outcome
            && job.wait(Some(deadline), None) == Wake::Record
        {}
    }
    let length = job.logs().map_or(0, |logs| logs[0].end() + logs[1].end());
    let (result, terminal) = Report::default().standing(job);
    let screen = terminal.map(|terminal| terminal.screen).filter(|screen| screen.is_alternate);
    Watched { result, length, screen: screen.map(|screen| screen.text) }
}

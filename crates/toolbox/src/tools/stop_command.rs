use std::time::{Duration, Instant};

use stockade_jobs::{Job, Wake};
use stockade_policy::Refusal;

use crate::report::{Report, Since};
use crate::{ToolResult, Toolbox, Wait};

/// A process in an uninterruptible sleep can outlast `SIGKILL` for ever.
const PATIENCE_AFTER_KILL: Duration = Duration::from_secs(40);

impl Toolbox {
    pub fn stop_command(&self, job_id: u64) -> Result<ToolResult, Refusal> {
        let mut job = self.job(job_id)?;
        let mut notes = Vec::new();
        if !job.is_live() {
            notes.push("The job had already ended.".into());
        }
        stop(&mut job, &mut notes);
        let budget = Wait::default().budget(&mut notes);
        let mut result =
            Report { notes, ..Report::default() }.with_output(&mut job, Since::LastReturned, budget, None);
        self.recall_changes(&job, &mut result, false);
        Ok(result.described())
    }

    /// Stops those that are live. It asks them all first, so that their grace periods run side by side.
    pub fn stop_all(&self, ids: impl IntoIterator<Item = u64>) -> Vec<ToolResult> {
        let mut jobs: Vec<Job> = ids.into_iter().flat_map(|id| self.job(id)).filter(Job::is_live).collect();
        jobs.iter_mut().for_each(Job::request_stop);
        jobs.into_iter().map(stopped).collect()
    }

    /// Stops a job for a person, and leaves its output for the model.
    pub fn stop(&self, job_id: u64) -> Result<ToolResult, Refusal> {
        self.job(job_id).map(stopped)
    }
}

fn stopped(mut job: Job) -> ToolResult {
    let mut notes = Vec::new();
    stop(&mut job, &mut notes);
    ToolResult::of_job(&job, notes).described()
}

pub(super) fn stop(job: &mut Job, notes: &mut Vec<String>) {
    job.request_stop();
    let grace = Duration::from_millis(job.record().map_or(0, |record| record.grace_ms));
    let deadline = Instant::now().checked_add(grace + PATIENCE_AFTER_KILL);
    while job.is_live() {
        if job.wait(deadline, None) == Wake::Deadline {
            return notes.push(
                "The job has NOT ended: a process has survived SIGKILL, or its supervisor is frozen.".into(),
            );
        }
    }
}

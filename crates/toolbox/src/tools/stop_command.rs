use std::time::{Duration, Instant};

use stockade_api::{ErrorCode, JobResult, Refusal, Status};
use stockade_jobs::{Job, Wake};

use crate::budget::budget;
use crate::history::recall_changes;
use crate::host::Toolbox;
use crate::report::{Report, Since, without_output};

/// A process in an uninterruptible sleep can outlast `SIGKILL` for ever.
const WAIT_AFTER_KILL: Duration = Duration::from_secs(40);
/// Each takes two descriptors, and a process usually has 1,024.
const STOPPED_AT_ONCE: usize = 250;

pub fn stop_command(toolbox: &Toolbox, job_id: u64) -> Result<JobResult, Refusal> {
    let mut job = toolbox.job(job_id)?;
    let mut notes = Vec::new();
    if !job.is_live() {
        notes.push("The job had already ended.".into());
    }
    stop(&mut job, &mut notes);
    let budget = budget(None, &mut notes);
    let mut result =
        Report { notes, ..Report::default() }.with_output(&mut job, Since::LastReturned, budget, None);
    recall_changes(toolbox, &job, &mut result, false);
    Ok(result)
}

/// Stops those that are live, with their grace periods side by side. A job that could not be reached is an
/// error, once the others have ended.
pub fn stop_all(toolbox: &Toolbox, ids: impl IntoIterator<Item = u64>) -> Result<Vec<JobResult>, Refusal> {
    stop_each(ids, |id| toolbox.job(id))
}

pub(crate) fn stop_each(
    ids: impl IntoIterator<Item = u64>,
    open: impl Fn(u64) -> Result<Job, Refusal>,
) -> Result<Vec<JobResult>, Refusal> {
    let (mut results, mut unreached) = (Vec::new(), Ok(()));
    for batch in Vec::from_iter(ids).chunks(STOPPED_AT_ONCE) {
        let mut jobs = Vec::new();
        for job in batch.iter().map(|&id| open(id)) {
            match job {
                Ok(job) => jobs.extend(job.is_live().then_some(job)),
                Err(refusal) if is_gone(&refusal) => {}
                Err(refusal) => unreached = Err(refusal),
            }
        }
        jobs.iter_mut().for_each(Job::request_stop);
        for mut job in jobs {
            results.push(stopped(&mut job));
            if let Some(refusal) = job.record().err().filter(|refusal| !is_gone(refusal)) {
                unreached = Err(refusal.clone());
            }
        }
    }
    match unreached {
        Err(refusal) if results.iter().any(|result| result.job.status != Status::Unknown) => {
            let message = format!("Some jobs were stopped, and one could not be reached. {refusal}");
            Err(Refusal::new(ErrorCode::Unconfirmed, message))
        }
        unreached => unreached.map(|()| results),
    }
}

/// Stops a job for a person, and leaves its output for the model.
pub fn stop_for_person(toolbox: &Toolbox, job_id: u64) -> Result<JobResult, Refusal> {
    toolbox.job(job_id).map(|mut job| stopped(&mut job))
}

/// A supervisor that lived would have supplied the record.
fn is_gone(refusal: &Refusal) -> bool {
    matches!(refusal.code, ErrorCode::NotFound | ErrorCode::CorruptRecord)
}

fn stopped(job: &mut Job) -> JobResult {
    let mut notes = Vec::new();
    stop(job, &mut notes);
    without_output(job, notes)
}

pub(crate) fn stop(job: &mut Job, notes: &mut Vec<String>) {
    job.request_stop();
    let grace = Duration::from_millis(job.record().map_or(0, |record| record.grace_ms));
    let deadline = Instant::now().checked_add(grace + WAIT_AFTER_KILL);
    while job.is_live() {
        if job.wait(deadline, None) == Wake::Deadline {
            return notes.push(
                "The job has NOT ended: a process has survived SIGKILL, or its supervisor is frozen.".into(),
            );
        }
    }
}

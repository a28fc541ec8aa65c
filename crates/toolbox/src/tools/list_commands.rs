use stockade_api::{JobSummary, ListCommandsResult, Refusal};
use stockade_journal::{Record, list_jobs};

use crate::host::Toolbox;

/// A long session's whole history would flood the context.
const FINISHED_JOBS_LISTED: usize = 100;

pub fn list_commands(toolbox: &Toolbox) -> Result<ListCommandsResult, Refusal> {
    list_jobs_up_to(toolbox, FINISHED_JOBS_LISTED)
}

/// Every live job, and the newest `finished` of the others.
pub fn list_jobs_up_to(toolbox: &Toolbox, finished: usize) -> Result<ListCommandsResult, Refusal> {
    let listing = list_jobs(&toolbox.session()?, finished)?;
    let jobs = listing.jobs.into_iter().map(|(id, record)| summary_of(id, record)).collect();
    Ok(ListCommandsResult { jobs, left_out: listing.left_out })
}

pub fn summary_of(job_id: u64, record: Result<Record, Refusal>) -> JobSummary {
    let mut job = JobSummary::new(job_id);
    match record {
        Err(refusal) => job.error = Some(refusal),
        Ok(record) => {
            (job.status, job.wall_ms) = (record.status(), record.wall_ms());
            (job.exit_code, job.signal) =
                record.outcome.as_ref().map_or((None, None), |end| (end.exit_code, end.signal));
            job.left_running_until_unix_ms = record.left_running_until_unix_ms();
            job.left_running_ended = record.left_running_ended;
            (job.command, job.left_running) = (record.command, record.left_running);
        }
    }
    job
}

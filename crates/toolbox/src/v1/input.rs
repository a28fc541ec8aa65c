//! Raw input for a job, and its terminal's size.

use std::time::{Duration, Instant};

use stockade_api::v1::{InputResult, Problem, TerminalSize};
use stockade_api::{ErrorCode, Refusal};
use stockade_jobs::Delivery;
use stockade_output::Size;

use super::jobs::unreadable;
use crate::approval::{ApprovalWait, authorize_input};
use crate::control::CallControl;
use crate::host::Toolbox;
use crate::tools::explain_delivery;
use crate::wait::DEFAULT_WAIT;

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Like a write to a pipe, it waits while the job has too much left to read.
pub fn send_input(
    toolbox: &Toolbox,
    job_id: u64,
    (bytes, eof): (&[u8], bool),
    control: &CallControl,
) -> Result<InputResult, Problem> {
    let mut job = toolbox.job(job_id)?;
    let approval_wait = ApprovalWait { time: DEFAULT_WAIT, control: Some(control) };
    if let Some(pending) = authorize_input(toolbox, &job, &String::from_utf8_lossy(bytes), approval_wait)? {
        return Err(pending.into());
    }
    let [stdout, stderr] = job.logs().map_err(unreadable)?.each_ref().map(|log| log.end());
    let mut pause = Duration::from_millis(1);
    loop {
        match job.send_input(bytes, eof) {
            // A supervisor does not announce that there is room.
            Delivery::Full if !control.is_interrupted() => {
                job.wait(Some(Instant::now() + pause), Some(control.descriptor()));
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            Delivery::Unconfirmed => {
                let message = "The job's supervisor did not confirm the input, so it may have arrived.";
                return Err(Problem::new(ErrorCode::Unconfirmed, message));
            }
            delivery => {
                return Ok(InputResult { delivered: explain_delivery(delivery)?.is_none(), stdout, stderr });
            }
        }
    }
}

/// Returns once the terminal has that size.
pub fn resize(toolbox: &Toolbox, job_id: u64, size: TerminalSize) -> Result<(), Refusal> {
    let (size, mut job) = (checked_size(size)?, toolbox.job(job_id)?);
    job.resize(size);
    // Its supervisor answers in order.
    if job.terminal().is_some() && job.is_live() {
        return Ok(());
    }
    let message = format!("Job {job_id} has ended, or has no terminal. Start one with `terminal`.");
    Err(Refusal::new(ErrorCode::Conflict, message))
}

pub(super) fn checked_size(TerminalSize { rows, columns }: TerminalSize) -> Result<Size, Refusal> {
    if [rows, columns].iter().all(|side| (1..=1000).contains(side)) {
        return Ok(Size { rows, columns });
    }
    Err(Refusal::invalid("A terminal has 1 to 1,000 rows, and as many columns."))
}

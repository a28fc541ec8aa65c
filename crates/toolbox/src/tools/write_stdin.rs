use std::time::Instant;

use stockade_api::{Approvable, ErrorCode, JobResult, Refusal, WriteStdin};
use stockade_jobs::Delivery;
use stockade_policy::MAX_INPUT_BYTES;

use crate::approval::authorize_input;
use crate::control::CallControl;
use crate::history::{recall_changes, track_job};
use crate::host::Toolbox;
use crate::report::{Report, Since};
use crate::wait::{CheckedWait, Occasion, Position};

const ENDED: &str = "The input was not delivered: the job has ended.";

pub fn write_stdin(
    toolbox: &Toolbox,
    write: WriteStdin,
    control: Option<&CallControl>,
) -> Result<Approvable<JobResult>, Refusal> {
    write_stdin_from(toolbox, write, [0; 2], control)
}

/// Without input, `wait_for` searches each stream from these offsets.
pub fn write_stdin_from(
    toolbox: &Toolbox,
    write: WriteStdin,
    offsets: [u64; 2],
    control: Option<&CallControl>,
) -> Result<Approvable<JobResult>, Refusal> {
    let mut report = Report::default();
    let wait = CheckedWait::new(&write.wait, &mut report.notes)?;
    let budget = wait.budget;
    if write.chars.len() > MAX_INPUT_BYTES {
        return Err(too_large("`chars` is over the limit of 4 MiB. Send it in parts"));
    }
    let mut job = toolbox.job(write.job_id)?;
    let started = Instant::now();
    if let Some(pending) = authorize_input(toolbox, &job, &write.chars, wait.approval_wait(control))? {
        return Ok(Approvable::Pending(pending));
    }
    let wait = wait.less(started.elapsed());
    let seen = job.with_returned(|returned| returned.map(Some));
    let sends = write.eof || !write.chars.is_empty();
    report.tracking = track_job(toolbox, &job, sends, control);
    let delivery = sends.then(|| job.send_input(write.chars.as_bytes(), write.eof));
    let problem = delivery.map(explain_delivery).transpose()?.flatten();
    let typed =
        if let Some(Delivery::Typed { echoes }) = delivery { Some((&*write.chars, echoes)) } else { None };
    let position = Position { seen, search_from: if sends { seen } else { offsets.map(Some) }, typed };
    let occasion = match (sends, write.eof) {
        (false, _) => Occasion::Poll,
        (true, false) => Occasion::Input,
        (true, true) => Occasion::EndOfInput,
    };
    let problem = problem
        .map(|problem| if delivery == Some(Delivery::Closed) && !job.is_live() { ENDED } else { problem });
    if problem.is_none() || wait.is_explicit {
        report.waited = wait.condition(occasion, &job).wait(&mut job, position, control);
    }
    report.notes.extend(problem.map(String::from));
    let mut result = report.with_output(&mut job, Since::LastReturned, budget, control);
    if job.has_outcome() {
        recall_changes(toolbox, &job, &mut result, false);
    }
    Ok(Approvable::Done(result))
}

/// Returns what to tell the caller if the input did not surely arrive.
pub(crate) fn explain_delivery(delivery: Delivery) -> Result<Option<&'static str>, Refusal> {
    match delivery {
        Delivery::Accepted | Delivery::Typed { .. } => Ok(None),
        Delivery::Unconfirmed => Ok(Some("The job's supervisor did not confirm the input.")),
        Delivery::Closed => Ok(Some(
            "The input was not delivered: the job's stdin is closed. Jobs started with `background` or `tty` keep it open.",
        )),
        Delivery::Full => Err(too_large("the job would have over 4 MiB of unread input. Wait for it")),
        Delivery::LineTooLong => Err(too_large(
            "the terminal is in canonical mode, and would clip a line of over 4095 bytes. Send shorter lines, or use a file",
        )),
        Delivery::Occupied => Err(Refusal::new(
            ErrorCode::NotPermitted,
            "Nothing was sent: a person is at this job's terminal. Wait with write_stdin and no `chars`, then try again.",
        )),
    }
}

fn too_large(cause: &str) -> Refusal {
    Refusal::new(ErrorCode::TooLarge, format!("Nothing was sent: {cause}."))
}

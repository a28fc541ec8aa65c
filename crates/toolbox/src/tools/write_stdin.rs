use std::time::Instant;

use serde::Deserialize;
use stockade_jobs::Delivery;
use stockade_policy::{ErrorCode, MAX_INPUT_BYTES, Refusal};

use crate::report::{Report, Since};
use crate::wait::{Occasion, Position};
use crate::{CallControl, ToolResult, Toolbox, Wait};

/// The arguments of `write_stdin`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WriteStdin {
    job_id: u64,
    /// Input to send. With none, the call only waits.
    pub chars: String,
    /// Close the job's input afterwards. On a terminal this presses Ctrl-D.
    pub eof: bool,
    /// How long to wait, and how much to return.
    #[serde(flatten)]
    pub wait: Wait,
}

impl WriteStdin {
    /// Waits for this job, and sends it nothing.
    pub fn new(job_id: u64) -> Self {
        Self { job_id, ..Self::default() }
    }
}

const ENDED: &str = "The input was not delivered: the job has ended.";

impl Toolbox {
    pub fn write_stdin(
        &self,
        write: WriteStdin,
        control: Option<&CallControl>,
    ) -> Result<ToolResult, Refusal> {
        let mut report = Report::default();
        let (wait, budget) = (write.wait.check(&mut report.notes)?, write.wait.budget(&mut report.notes));
        if write.chars.len() > MAX_INPUT_BYTES {
            return Err(too_large("`chars` is over the limit of 4 MiB. Send it in parts"));
        }
        let mut job = self.job(write.job_id)?;
        let started = Instant::now();
        if let Some(pending) = self.authorize_input(&job, &write.chars, wait.patience(control))? {
            return Ok(pending);
        }
        let wait = wait.less(started.elapsed());
        let seen = job.with_returned(|returned| returned.map(Some));
        let sends = write.eof || !write.chars.is_empty();
        report.window = self.window_on(&job, sends, control);
        let delivery = sends.then(|| job.send_input(write.chars.as_bytes(), write.eof));
        let problem = delivery.map(explain).transpose()?.flatten();
        let typed = if let Some(Delivery::Typed { echoes }) = delivery {
            Some((&*write.chars, echoes))
        } else {
            None
        };
        let position = Position { seen, search_from: if sends { seen } else { [Some(0); 2] }, typed };
        let occasion = match (sends, write.eof) {
            (false, _) => Occasion::Poll,
            (true, false) => Occasion::Input,
            (true, true) => Occasion::EndOfInput,
        };
        let problem =
            problem.map(
                |problem| if delivery == Some(Delivery::Closed) && !job.is_live() { ENDED } else { problem },
            );
        if problem.is_none() || write.wait.is_explicit() {
            report.waited = wait.condition(occasion, &job).wait(&mut job, position, control);
        }
        report.notes.extend(problem.map(String::from));
        let mut result = report.with_output(&mut job, Since::LastReturned, budget, control);
        if job.has_outcome() {
            self.recall_changes(&job, &mut result, false);
        }
        Ok(result.described())
    }
}

/// Returns what to tell the caller if the input did not surely arrive.
fn explain(delivery: Delivery) -> Result<Option<&'static str>, Refusal> {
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

use serde::Deserialize;
use stockade_jobs::Delivery;
use stockade_policy::{ErrorCode, MAX_INPUT_BYTES, Refusal};

use super::{Since, report};
use crate::wait::{DEFAULT_WAIT, WAIT_AFTER_INPUT};
use crate::{CallControl, ToolResult, Toolbox, Wait, WaitMode};

/// The arguments of `write_stdin`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WriteStdin {
    job_id: u64,
    /// Input to send. With none, the call only waits.
    pub chars: String,
    /// Close the job's input afterwards.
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

impl Toolbox {
    pub fn write_stdin(
        &self,
        write: WriteStdin,
        control: Option<&CallControl>,
    ) -> Result<ToolResult, Refusal> {
        let too_much = |what| Refusal::new(ErrorCode::TooLarge, format!("Nothing was sent: {what}."));
        if write.chars.len() > MAX_INPUT_BYTES {
            return Err(too_much("`chars` is over the limit of 4 MiB. Send it in parts"));
        }
        let mut job = self.job(write.job_id)?;
        let mut notes = Vec::new();
        let sends = write.eof || !write.chars.is_empty();
        let delivery = sends.then(|| job.send_input(write.chars.as_bytes(), write.eof));
        match delivery {
            None | Some(Delivery::Accepted) => {}
            Some(Delivery::Full) => return Err(too_much("the job would have over 4 MiB of unread input. Wait for it")),
            Some(Delivery::Unconfirmed) => notes.push("The job's supervisor did not confirm the input.".into()),
            Some(Delivery::Closed) if job.is_live() => notes.push(
                "The input was not delivered: the job's stdin is closed. Jobs started with `background` keep it open."
                    .into(),
            ),
            Some(Delivery::Closed) => notes.push("The input was not delivered: the job has ended.".into()),
        }
        if matches!(delivery, None | Some(Delivery::Accepted)) || write.wait.is_explicit() {
            let time = if sends { WAIT_AFTER_INPUT } else { DEFAULT_WAIT };
            let mode = if sends && !write.eof { WaitMode::Output } else { WaitMode::Completion };
            let seen = job.with_returned(|returned| returned.map(Some));
            write.wait.condition(time, mode, &mut notes).wait(&mut job, seen, control);
        }
        let budget = write.wait.budget(&mut notes);
        Ok(report(&job, Since::LastReturned, budget, notes, control))
    }
}

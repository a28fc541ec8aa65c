use serde::Deserialize;
use stockade_output::{Stream, page};
use stockade_policy::{ErrorCode, Refusal};

use crate::wait::DEFAULT_WAIT;
use crate::{CallControl, ToolResult, Toolbox, Wait, WaitMode};

/// The arguments of `read_output`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ReadOutput {
    job_id: u64,
    /// Which stream to read.
    pub stream: Stream,
    /// The byte offset to start at.
    pub cursor: u64,
    /// How long to wait, and how much to return. By default the call does not wait.
    #[serde(flatten)]
    pub wait: Wait,
}

impl ReadOutput {
    /// Reads the first page of this job's standard output.
    pub fn new(job_id: u64) -> Self {
        Self { job_id, ..Self::default() }
    }
}

impl Toolbox {
    pub fn read_output(
        &self,
        read: ReadOutput,
        control: Option<&CallControl>,
    ) -> Result<ToolResult, Refusal> {
        let ReadOutput { job_id, stream, cursor, wait } = read;
        let mut job = self.job(job_id)?;
        let mut notes = Vec::new();
        if wait.is_explicit() {
            let seen = Stream::BOTH.map(|each| (each == stream).then_some(cursor));
            wait.condition(DEFAULT_WAIT, WaitMode::Completion, &mut notes).wait(&mut job, seen, control);
        }

        let unreadable =
            |error| Refusal::new(ErrorCode::StateUnavailable, format!("The output cannot be read: {error}."));
        let logs = job.logs().map_err(unreadable)?;
        let (log, other) = (&logs[stream as usize], &logs[1 - stream as usize]);
        let page = page(log, cursor.min(log.end()), wait.budget(&mut notes)).map_err(unreadable)?;
        if cursor > log.end() {
            notes.push(format!("The cursor is past the end: {stream} has {} bytes.", log.end()));
        }
        if let Some(gap) = &page.gap {
            notes.push(format!(
                "The cursor is in a gap: bytes {} to {} were rotated out or lost (limits.stored_output). This page starts after it.",
                gap.start, gap.end
            ));
        }
        if cursor == 0 && other.end() > 0 {
            notes.push(format!("There are also {} bytes on {}.", other.end(), other.stream()));
        }

        let mut result = ToolResult::of_job(&job, notes);
        result.omitted_bytes = page.gap.map_or(0, |gap| gap.end - gap.start);
        (result.next_cursor, result.has_more) = (Some(page.range.end), Some(page.has_more));
        match stream {
            Stream::Stdout => result.stdout = page.text,
            Stream::Stderr => result.stderr = page.text,
        }
        Ok(result.described())
    }
}

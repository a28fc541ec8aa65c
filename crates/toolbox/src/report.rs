//! A job's standing and its output, as one result.

use stockade_api::{JobResult, JobState};
use stockade_jobs::{Job, TerminalState};
use stockade_output::{Excerpt, excerpts, lines_in};

use crate::budget::budget;
use crate::control::CallControl;
use crate::history::CallTracking;
use crate::host_ports;
use crate::wait::Waited;

const SCREEN_FOLLOWS: &str = "[the screen follows]\n";

/// Where an excerpt of a job's output starts.
#[derive(Clone, Copy)]
pub(crate) enum Since {
    Start,
    LastReturned,
}

/// What a call has gathered on its way to a result.
#[derive(Default)]
pub(crate) struct Report {
    pub notes: Vec<String>,
    pub waited: Waited,
    pub tracking: CallTracking,
}

impl Report {
    /// How the job stands, with no output yet. Also returns its terminal, if it has one.
    pub fn standing(mut self, job: &mut Job) -> (JobResult, Option<TerminalState>) {
        job.review();
        let terminal = job.terminal();
        self.notes.extend(self.waited.note);
        let mut result = without_output(job, self.notes);
        result.job.matched = self.waited.matched;
        // A program that redraws on a timer is now and then caught awake, though it has printed nothing.
        let is_unchanged = |total| job.logs().is_ok_and(|logs| logs[0].end() + logs[1].end() == total);
        result.job.waiting_for_input = !job.has_outcome()
            && (terminal.as_ref().is_some_and(|terminal| terminal.is_waiting)
                || self.waited.prompt_at.is_some_and(is_unchanged));
        (result, terminal)
    }

    /// The output in the result then counts as returned.
    pub fn with_output(
        mut self,
        job: &mut Job,
        since: Since,
        budget: usize,
        control: Option<&CallControl>,
    ) -> JobResult {
        let mut tracking = std::mem::take(&mut self.tracking);
        tracking.prepare_to_close(job);
        let (mut result, terminal) = self.standing(job);
        tracking.close(&mut result, control);
        let is_read = !control.is_some_and(CallControl::is_unread);
        if !is_read && result.changed.change_id.is_some() {
            job.swap_unreported(result.changed.change_id);
        } else if is_read && matches!(since, Since::LastReturned) {
            let note = |id| {
                format!("Files also changed in an earlier call, whose result was not delivered: change {id}.")
            };
            result.notes.extend(job.swap_unreported(None).map(note));
        }
        job.with_returned(|returned| {
            let cursors = match since {
                Since::Start => [0; 2],
                Since::LastReturned => *returned,
            };
            *returned = add_output(&mut result, job, terminal, cursors, budget)
                .filter(|_| is_read)
                .unwrap_or(*returned);
        });
        result
    }
}

/// How a job stands, for a person: what a model has yet to be shown is left as it is.
pub fn summarize(job: &mut Job, mut tracking: CallTracking, with_output: bool) -> JobResult {
    tracking.prepare_to_close(job);
    let (mut result, terminal) =
        if with_output { Report::default().standing(job) } else { (without_output(job, Vec::new()), None) };
    tracking.close(&mut result, None);
    if with_output {
        let budget = budget(None, &mut result.notes);
        add_output(&mut result, job, terminal, [0; 2], budget);
    }
    result
}

/// Returns the cursors after the output that was added.
fn add_output(
    result: &mut JobResult,
    job: &Job,
    terminal: Option<TerminalState>,
    cursors: [u64; 2],
    budget: usize,
) -> Option<[u64; 2]> {
    let size = job.record().ok()?.terminal;
    let read = job.logs().and_then(|logs| {
        let [mut stdout, stderr] = excerpts(&logs, cursors, budget, size)?;
        let screen = terminal.map(|terminal| terminal.screen);
        let painting_from = stdout
            .painting_from
            .or(screen.as_ref().is_some_and(|screen| screen.is_alternate).then_some(cursors[0]));
        if let (Some(screen), Some(from), Some(size)) = (screen, painting_from, size) {
            let room = budget.saturating_sub(stderr.text.len());
            let length = screen.text.floor_char_boundary(room);
            let before = lines_in(
                &logs[0],
                cursors[0]..from,
                (room - length).saturating_sub(SCREEN_FOLLOWS.len()),
                size,
            )?;
            let lines = if before.text.is_empty() { String::new() } else { before.text + SCREEN_FOLLOWS };
            stdout = Excerpt {
                text: lines + &screen.text[..length],
                omitted_bytes: before.omitted_bytes,
                ..stdout
            };
            let (row, column) = screen.cursor;
            let cut =
                if length < screen.text.len() { " It is cut short: raise max_output_tokens." } else { "" };
            result.notes.push(format!(
                "The terminal's screen is shown, with the cursor at row {row}, column {column}.{cut}"
            ));
        } else if let rotated @ 1.. = logs[0].missing(cursors[0]) + logs[1].missing(cursors[1]) {
            result.notes.push(format!(
                "{rotated} of the omitted bytes are not stored, and cannot be read (limits.stored_output)."
            ));
        }
        Ok([stdout, stderr])
    });
    let note = |error: &_| result.notes.push(format!("The job's output could not be read: {error}."));
    let [stdout, stderr] = read.inspect_err(note).ok()?;
    result.omitted_bytes = stdout.omitted_bytes + stderr.omitted_bytes;
    (result.stdout, result.stderr) = (stdout.text, stderr.text);
    Some([stdout.end, stderr.end])
}

/// How a job stands, going by its record.
pub(crate) fn without_output(job: &Job, mut notes: Vec<String>) -> JobResult {
    let record = match job.record() {
        Ok(record) => record,
        Err(refusal) => {
            notes.push(refusal.message.clone());
            return JobResult::new(JobState::unknown(job.id()), notes);
        }
    };
    notes.extend_from_slice(&record.notes);
    let outcome = record.outcome.as_ref();
    let state = JobState {
        job_id: job.id(),
        status: record.status(),
        exit_code: outcome.and_then(|outcome| outcome.exit_code),
        signal: outcome.and_then(|outcome| outcome.signal),
        wall_ms: record.wall_ms(),
        pipeline: outcome.map(|outcome| outcome.pipeline.clone()).unwrap_or_default(),
        limit: outcome.and_then(|outcome| outcome.limit),
        waiting_for_input: false,
        matched: None,
        left_running: record.left_running.clone(),
        left_running_until_unix_ms: record.left_running_until_unix_ms(),
        left_running_ended: record.left_running_ended,
        denied: record.denied.iter().cloned().chain(host_ports::denied(job, record)).collect(),
        denied_seen: record.denied_seen.clone(),
        likely_denied: record.likely_denied.clone(),
        may_ask: !record.cannot_ask,
        sandbox: Some(record.sandbox),
        approval_id: record.grant.approval_id.clone(),
        granted: record.grant.permissions.iter().map(ToString::to_string).collect(),
        escalated: record.grant.escalate,
    };
    JobResult::new(state, notes)
}

//! Starting a job and following it, as a stream of events.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use stockade_api::v1::{Event, Follow, Problem, StartJob, Until};
use stockade_api::{ErrorCode, ExecCommand, JobResult, Refusal, Stream};
use stockade_jobs::{Job, Passthrough, Wake};
use stockade_policy::{Input, Request, Terminal, normalize};

use super::builtins::checked_path;
use super::input::checked_size;
use crate::approval::{ApprovalWait, Authorization, authorize};
use crate::budget::budget;
use crate::control::CallControl;
use crate::history::{recall_changes, track_job};
use crate::host::Toolbox;
use crate::launch::{Launched, launch};
use crate::observe::job_outcome;
use crate::report::{Report, Since};
use crate::subscription::{OutputEvent, Subscription};
use crate::tools::{request_of, stop};
use crate::wait::DEFAULT_WAIT;

/// Takes each event. Whoever can take no more interrupts the call's control.
type Emit<'a> = &'a mut dyn FnMut(Event);

/// After an error nothing ran. Interrupting the call ends it with no result, and canceling it stops the job too.
pub fn start_job(
    toolbox: &Toolbox,
    start: StartJob,
    key: Option<String>,
    control: &Arc<CallControl>,
    emit: Emit<'_>,
) -> Result<(), Problem> {
    let mut report = Report::default();
    let budget = budget(start.max_output_tokens, &mut report.notes);
    // A follower holds the job back rather than miss output. At a terminal it would count as a person.
    let follow = !start.background && start.terminal.is_none();
    let (waits, passthrough) =
        (!start.background, Passthrough { stdin: None, follow, merge_streams: start.merge_streams });
    let request = Request { key, is_key_for_transport: true, ..request(toolbox, start)? };
    let mut job =
        match authorize(toolbox, request, ApprovalWait { time: DEFAULT_WAIT, control: Some(control) })? {
            Authorization::Pending(pending) => return Err(pending.into()),
            Authorization::Ran(job) => {
                report.tracking = track_job(toolbox, &job, false, Some(control));
                *job
            }
            Authorization::Cleared(cleared) => {
                let Launched { job, notes, tracking } =
                    launch(toolbox, &cleared, Some(passthrough), Some(control))?;
                report.tracking = tracking;
                report.notes.extend(notes);
                job
            }
        };
    emit(Event::Started { job_id: job.id() });
    if follow && job.is_new() {
        relay(&mut job, control, emit);
    } else if waits {
        let replayed;
        (job, replayed) = replay(job, [0; 2], Until::Exit, control, emit);
        report.notes.extend(replayed.err().map(|problem| problem.refusal.message));
    }
    if control.is_canceled() && !job.has_outcome() {
        // The output that it is held back by will never be read.
        job = toolbox.job(job.id()).unwrap_or(job);
        stop(&mut job, &mut report.notes);
    }
    if control.is_interrupted() {
        control.expect_no_reader();
    }
    let mut result = report.with_output(&mut job, Since::Start, budget, Some(control));
    if !job.is_new() {
        recall_changes(toolbox, &job, &mut result, true);
    }
    conclude(result, control, emit);
    Ok(())
}

/// Gives what the job has stored, and then what it writes.
pub fn follow_job(
    toolbox: &Toolbox,
    job_id: u64,
    Follow { stdout, stderr, until, max_output_tokens }: Follow,
    control: &Arc<CallControl>,
    emit: Emit<'_>,
) -> Result<(), Problem> {
    let job = toolbox.job(job_id)?;
    let ends = job.logs().map_err(unreadable)?.map(|log| log.end());
    if stdout > ends[0] || stderr > ends[1] {
        let message = format!(
            "The job has written only {} bytes of stdout and {} of stderr. Start within those.",
            ends[0], ends[1]
        );
        return Err(Refusal::invalid(message).into());
    }
    emit(Event::Started { job_id });
    let (mut job, replayed) = replay(job, [stdout, stderr], until, control, emit);
    replayed?;
    if !control.is_interrupted() {
        conclude(job_outcome(toolbox, &mut job, budget(max_output_tokens, &mut Vec::new())), control, emit);
    }
    Ok(())
}

fn conclude(result: JobResult, control: &CallControl, emit: Emit<'_>) {
    if !control.is_interrupted() {
        emit(Event::Result { result: Box::new(result.into()) });
    }
}

fn request(toolbox: &Toolbox, mut start: StartJob) -> Result<Request, Refusal> {
    if let Some(name) = start.env.keys().find(|name| name.is_empty() || name.contains('=')) {
        return Err(Refusal::invalid(format!("{name:.80?} cannot be the name of a variable in `env`.")));
    }
    let is_open = start.open_stdin || start.terminal.is_some() && start.stdin.is_none();
    if is_open && start.stdin.is_some() {
        return Err(Refusal::invalid("Give `stdin` or `open_stdin`, and not both."));
    }
    if start.timeout_ms == Some(0) {
        return Err(Refusal::invalid("`timeout_ms` must be above 0. Leave it out for the default."));
    }
    let size = start.terminal.map(checked_size).transpose()?;
    // Outside the workspace, only the job itself can tell what a path means.
    let is_elsewhere = |path: &mut PathBuf| path.is_absolute() && !path.starts_with(toolbox.workspace());
    let elsewhere = start.workdir.take_if(is_elsewhere);
    let mut command = ExecCommand::default();
    (command.cmd, command.argv, command.workdir) = (start.cmd, start.argv, start.workdir);
    (command.context, command.permissions, command.justification) =
        (start.context, start.permissions, start.justification);
    let mut request = request_of(toolbox, command)?;
    if let Some(folder) = elsewhere {
        request.context.iter_mut().for_each(|context| context.folder = None);
        (request.workdir, request.starts_anywhere) = (checked_path(normalize(&folder))?, true);
    }
    Ok(Request {
        keeps_leftovers: start.keep_leftovers,
        user: toolbox.other_user(start.user)?,
        env: start.env.into_iter().map(|(name, value)| format!("{name}={value}")).collect(),
        input: if is_open { Input::Open } else { Input::Text(start.stdin.unwrap_or_default()) },
        background: start.background,
        timeout: start.timeout_ms.map(Duration::from_millis),
        terminal: size.map(|size| Terminal { rows: size.rows, columns: size.columns, ..Terminal::default() }),
        ..request
    })
}

/// For the handle that launched the job, which its supervisor sends every byte.
fn relay(job: &mut Job, control: &CallControl, emit: Emit<'_>) {
    let mut cursors = [0; 2];
    while (!job.has_outcome() || job.has_early_output()) && !control.is_interrupted() {
        if let Wake::Chunk(stream, bytes) = job.wait(None, Some(control.descriptor())) {
            emit(output(stream, cursors[stream as usize], &bytes));
            cursors[stream as usize] += bytes.len() as u64;
        }
    }
}

fn replay(
    job: Job,
    cursors: [u64; 2],
    until: Until,
    control: &Arc<CallControl>,
    emit: Emit<'_>,
) -> (Job, Result<(), Problem>) {
    let mut events = Subscription::new(job, cursors, until, Some(Arc::clone(control)));
    let replayed = events.try_for_each(|event| {
        match event.map_err(unreadable)? {
            OutputEvent::Output { stream, cursor, bytes } => emit(output(stream, cursor, &bytes)),
            OutputEvent::Gap { stream, range } => {
                emit(Event::Gap { stream, cursor: range.start, length: range.end - range.start });
            }
            OutputEvent::Ended(_) => {}
        }
        Ok(())
    });
    (events.into_job(), replayed)
}

fn output(stream: Stream, cursor: u64, bytes: &[u8]) -> Event {
    Event::Output { stream, cursor, data: BASE64_STANDARD.encode(bytes) }
}

pub(super) fn unreadable(error: std::io::Error) -> Problem {
    Problem::new(ErrorCode::StateUnavailable, format!("The job's output cannot be read: {error}."))
}

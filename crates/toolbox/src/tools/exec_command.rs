use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use stockade_api::{Approvable, ErrorCode, ExecCommand, JobResult, Refusal};
use stockade_jobs::Wake;
use stockade_policy::{Input, Permission, Program, Request, Terminal, expand};

use super::stop_command::stop;

use crate::approval::{Authorization, authorize};
use crate::context::load_context;
use crate::control::{CallControl, Handover};
use crate::history::{recall_changes, track_job};
use crate::host::{RootFiles, Toolbox};
use crate::launch::{Launched, launch};
use crate::report::{Report, Since};
use crate::wait::{CheckedWait, Occasion, Position};

pub fn exec_command(
    toolbox: &Toolbox,
    command: ExecCommand,
    control: Option<&CallControl>,
) -> Result<Approvable<JobResult>, Refusal> {
    let mut report = Report::default();
    let wait = CheckedWait::new(&command.wait, &mut report.notes)?;
    let (budget, waits) = (wait.budget, !command.background || wait.is_explicit);
    let is_finite = !command.background && !command.tty && wait.is_only_for_the_end();
    let hand_over = control.and_then(|control| control.on_handover.as_ref()).filter(|_| is_finite);
    let (request, started) = (request_of(toolbox, command)?, Instant::now());
    let repeat = if request.key.is_some() { "This key was used before" } else { "This approval is used up" };
    let mut job = match authorize(toolbox, request, wait.approval_wait(control))? {
        Authorization::Pending(pending) => return Ok(Approvable::Pending(pending)),
        Authorization::Ran(job) => {
            report.tracking = track_job(toolbox, &job, false, control);
            *job
        }
        Authorization::Cleared(cleared) => {
            let Launched { job, notes, tracking } = launch(toolbox, &cleared, None, control)?;
            report.tracking = tracking;
            report.notes.extend(notes);
            job
        }
    };
    if !job.is_new() {
        report.notes.push(format!("{repeat}, so nothing new ran: this is that job."));
    }
    let wait = if hand_over.is_some() { wait.before_handover() } else { wait }.less(started.elapsed());
    if waits {
        let start = Position { seen: [Some(0); 2], search_from: [Some(0); 2], typed: None };
        report.waited = wait.condition(Occasion::Launch, &job).wait(&mut job, start, control);
    }
    if let Some((hand_over, control)) = hand_over.zip(control)
        && !job.has_outcome()
        && !control.is_interrupted()
        && let Ok(record) = job.record().cloned()
    {
        hand_over(Handover { job_id: job.id(), record, budget, notes: report.notes.clone() });
        while !job.has_outcome() && job.wait(None, Some(control.descriptor())) != Wake::Interrupted {}
        control.expect_no_reader();
    }
    if job.is_new() && control.is_some_and(CallControl::is_canceled) {
        stop(&mut job, &mut report.notes);
    }
    let mut result = report.with_output(&mut job, Since::Start, budget, control);
    if !job.is_new() {
        recall_changes(toolbox, &job, &mut result, true);
    }
    Ok(Approvable::Done(result))
}

pub(crate) fn request_of(toolbox: &Toolbox, command: ExecCommand) -> Result<Request, Refusal> {
    let (workspace, escalate) = (toolbox.workspace(), command.is_escalated());
    let context =
        command.context.map(|name| load_context(toolbox, &name, command.workdir.is_some())).transpose()?;
    let program = match (command.cmd, command.argv) {
        (Some(script), None) => Program::Script(script),
        (None, Some(argv)) => Program::Argv(argv.into_iter().map(Into::into).collect()),
        _ => return Err(Refusal::invalid("Give exactly one of `cmd` (a script) and `argv` (a list).")),
    };
    // One too many is enough to be refused, and each costs a look at the disk.
    let permissions = command.permissions.iter().take(stockade_policy::MAX_PERMISSIONS + 1);
    let permissions =
        permissions.map(|text| toolbox.requested_permission(text)).collect::<Result<Vec<_>, _>>()?;
    let workdir = command
        .workdir
        .map_or(Ok(workspace.into()), |workdir| resolve_workdir(toolbox, &workdir, &permissions))?;
    Ok(Request {
        env: command.env,
        input: match command.stdin {
            None if command.background || command.tty => Input::Open,
            text => Input::Text(text.unwrap_or_default()),
        },
        background: command.background,
        timeout: command.timeout_ms.map(Duration::from_millis),
        key: command.key,
        terminal: command.tty.then(Terminal::default),
        context,
        permissions,
        justification: command.justification,
        escalate,
        ..Request::new(program, workdir)
    })
}

fn resolve_workdir(toolbox: &Toolbox, workdir: &Path, asked: &[Permission]) -> Result<PathBuf, Refusal> {
    let (workspace, (session, config)) = (toolbox.workspace(), toolbox.working_session()?);
    let (given, overlays) = (workspace.join(workdir), &session.overlays);
    let found = match &session.image {
        Some(image) => {
            let granted = config
                .allow
                .iter()
                .chain(asked)
                .filter_map(|each| expand(each.path()?, workspace, toolbox.home()));
            let tops = Vec::from_iter(granted.map(|path| overlays.resolve(&path)).chain([workspace.into()]));
            RootFiles::new(&session, image).find(&given, &tops, overlays)
        }
        None => overlays.metadata(&given).map(|found| (overlays.resolve(&given), found)),
    };
    let problem = match found {
        Ok((folder, found)) if found.is_dir() => return Ok(folder),
        Ok(_) => "is not a folder".into(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".into(),
        Err(error) => format!("cannot be opened ({error})"),
    };
    let message = format!(
        "The workdir {:.300} {problem}. Name a folder in the workspace {}, or `cd` in the script.",
        format!("{workdir:?}"),
        workspace.display()
    );
    Err(Refusal::new(ErrorCode::InvalidWorkdir, message))
}

//! Has the tracker watch the workspace for as long as a call lasts.

use std::io;
use std::time::Instant;

use stockade_api::{CallChanges, ErrorCode, JobResult, Mode, Refusal, printable};
use stockade_changes::{Header, Origin, Scanned};
use stockade_engine::{Freshness, TrackerClient, Tracking, note_untracked};
use stockade_jobs::Job;
use stockade_journal::{ChangeLog, Session, TrackedCall};
use stockade_output::Masker;
use stockade_policy::Config;
use stockade_sandbox::Layout;
use stockade_view::Inputs;

use super::masking::{call_changes, mask_changes};
use crate::control::{CallControl, Progress};
use crate::host::{CallView, Toolbox};
use crate::masker::masker_for;

const MAX_RECALLED: usize = 10;

/// Until it is closed, what changes in the workspace counts as one call's.
#[derive(Debug, Default)]
pub struct CallTracking(Option<Box<Tracked>>);

#[derive(Debug)]
struct Tracked {
    tracking: io::Result<Tracking>,
    origin: Origin,
    /// `None` if its policy could not be worked out.
    call: Option<TrackedCall>,
    /// Where to record that tracking has failed.
    inputs: Inputs,
    masker: Masker,
}

fn report_to(control: Option<&CallControl>) -> impl Fn(Scanned) -> bool {
    let started = Instant::now();
    move |Scanned { files, bytes }| {
        if let Some(listener) = control.and_then(|control| control.listener.as_ref()) {
            let output = format!(
                "Taking a snapshot for undo: {files} files seen, {} copied",
                bytesize::ByteSize(bytes)
            );
            listener(Progress { job_id: 0, waited: started.elapsed(), output });
        }
        !control.is_some_and(CallControl::is_canceled)
    }
}

/// For a call that begins now.
pub(crate) fn origin_of_call(toolbox: &Toolbox, cause: String, job_id: Option<u64>) -> Origin {
    Origin::new(cause, job_id, toolbox.author().map(|author| author.id.clone()))
}

/// For a call that is about to launch `command`.
pub(crate) fn track_launch(
    toolbox: &Toolbox,
    view: &CallView,
    (config, layout): (&Config, Option<&Layout>),
    (command, job_id, is_acting): (&str, Option<u64>, bool),
    control: Option<&CallControl>,
) -> Result<CallTracking, Refusal> {
    toolbox.recover_writes(view.session())?;
    if !config.track_changes || config.mode == Mode::ReadOnly {
        return Ok(CallTracking::default());
    }
    let masker = masker_for(toolbox, config);
    let origin = origin_of_call(toolbox, masker.mask(command), job_id);
    let call = toolbox.hidden(config, layout).map(|hidden| TrackedCall {
        origin: origin.clone(),
        audience: toolbox.author().filter(|author| !author.may_have_aliases).map(|author| author.id.clone()),
        is_acting,
        hidden,
        limits: config.limits.clone(),
    });
    let tracking = match &call {
        Ok(call) => view.tracker(toolbox.keeper_program()).track(call, &report_to(control)),
        Err(refusal) => Err(io::Error::other(refusal.clone())),
    };
    if tracking.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {
        return Err(Refusal::new(
            ErrorCode::Internal,
            "Nothing ran: the call was canceled during the snapshot.",
        ));
    }
    Ok(CallTracking(Some(
        Tracked { tracking, origin, call: call.ok(), inputs: toolbox.inputs().clone(), masker }.into(),
    )))
}

/// For a call that waits for a job or acts on it. A job must stay within reach whatever is wrong elsewhere.
pub(crate) fn track_job(
    toolbox: &Toolbox,
    job: &Job,
    is_acting: bool,
    control: Option<&CallControl>,
) -> CallTracking {
    let Some(record) = job.record().ok().filter(|record| record.is_live()) else {
        return CallTracking::default();
    };
    let open = || {
        let view = toolbox.call_view()?;
        let config = Config { mode: record.sandbox.mode, ..record.grant.widen(view.config().clone()) };
        track_launch(toolbox, &view, (&config, None), (&record.command, Some(job.id()), is_acting), control)
    };
    open().unwrap_or_else(|refusal| {
        let origin = origin_of_call(toolbox, record.command.clone(), Some(job.id()));
        let (tracking, inputs) = (Err(io::Error::other(refusal)), toolbox.inputs().clone());
        CallTracking(Some(Tracked { tracking, origin, call: None, inputs, masker: Masker::default() }.into()))
    })
}

/// Brings the stored history up to now. Returns a warning if it may not be.
pub(crate) fn refresh_history(
    toolbox: &Toolbox,
    session: &Session,
    freshness: Freshness,
) -> Result<Option<String>, Refusal> {
    toolbox.recover_writes(session)?;
    let failure = TrackerClient::new(session, toolbox.keeper_program()).refresh_history(freshness).err();
    Ok(failure.map(|error| {
        format!("What jobs have changed lately is UNKNOWN: the tracker did not answer ({error}).")
    }))
}

/// What undo leaves out of the workspace, or `None` where nothing is tracked.
pub(crate) fn left_out_of_undo(toolbox: &Toolbox, config: &Config) -> Option<io::Result<Vec<String>>> {
    let survey = || {
        let session = toolbox.session().map_err(io::Error::other)?;
        let hidden = toolbox.hidden(config, None).map_err(io::Error::other)?;
        let (left_out, masker) = (
            TrackerClient::new(&session, toolbox.keeper_program()).survey(&hidden)?,
            masker_for(toolbox, config),
        );
        Ok(left_out.iter().map(|part| printable(&masker.mask_whole(part))).collect())
    };
    (config.track_changes && config.mode != Mode::ReadOnly).then(survey)
}

/// Names the job's changes that this result does not hold. A repeated call gets the first one's again.
pub(crate) fn recall_changes(toolbox: &Toolbox, job: &Job, result: &mut JobResult, is_repeat: bool) {
    if let Err(refusal) = try_to_recall(toolbox, job, result, is_repeat) {
        result.notes.push(format!("Whether the job has changed other files is UNKNOWN. {refusal}"));
    }
}

fn try_to_recall(
    toolbox: &Toolbox,
    job: &Job,
    result: &mut JobResult,
    is_repeat: bool,
) -> Result<(), Refusal> {
    // The result says already that there is none.
    let Ok(record) = job.record() else { return Ok(()) };
    let session = toolbox.session()?;
    result.notes.extend(refresh_history(toolbox, &session, Freshness::Jobs)?);
    // `list_changes` names a record that cannot be read.
    let since = ChangeLog::of(&session)
        .headers()?
        .flatten()
        .take_while(|header| header.unix_ms >= record.started_unix_ms);
    let is_other = |header: &Header| {
        header.origin.job_id == Some(job.id()) && Some(header.change_id) != result.changed.change_id
    };
    let (between, mut reported): (Vec<_>, Vec<_>) =
        since.filter(is_other).partition(|header| header.between_calls);
    if !between.is_empty() {
        let ids: Vec<String> =
            between.iter().take(MAX_RECALLED).rev().map(|header| header.change_id.to_string()).collect();
        let note = "Files also changed between calls while it ran, by it or by someone else: change";
        result.notes.push(format!("{note} {}.", ids.join(", ")));
    }
    if ChangeLog::of(&session)
        .uncovered()?
        .iter()
        .any(|call| call.touched.is_none() && call.between_calls && call.origin.job_id == Some(job.id()))
    {
        result.notes.push(
            "Tracking failed while it ran, so some of its changes are UNKNOWN, and undo does not cover them."
                .into(),
        );
    }
    if let Some(first) = reported.pop().filter(|_| is_repeat && result.changed.changes.is_none()) {
        // Without the configuration, it is not known what to mask.
        result.changed = call_changes(first, &masker_for(toolbox, &record.grant.widen(toolbox.config()?)));
    }
    Ok(())
}

impl CallTracking {
    pub(crate) fn started(&mut self, job: &Job) {
        if let Some(tracked) = &mut self.0 {
            tracked.origin.job_id = Some(job.id());
            tracked.tracking.iter_mut().for_each(|tracking| tracking.started(job.id()));
        }
    }

    /// A job that is over changes nothing more, so the tracker can look while the result is put together.
    pub(crate) fn prepare_to_close(&mut self, job: &Job) {
        if let Some(Ok(tracking)) = self.0.as_mut().map(|tracked| &mut tracked.tracking)
            && !job.is_live()
        {
            tracking.start_ending();
        }
    }

    pub(crate) fn close(self, result: &mut JobResult, control: Option<&CallControl>) {
        let Some(Tracked { tracking, origin, call, inputs, masker }) = self.0.map(|tracked| *tracked) else {
            return;
        };
        match tracking.and_then(|tracking| tracking.end(&report_to(control))) {
            Ok(tracked) => {
                let (mut changes, mut not_covered) = (tracked.changes, tracked.not_covered);
                mask_changes(changes.as_mut(), &mut not_covered, &masker);
                result.changed = CallChanges { changes, change_id: tracked.change_id, not_covered };
                result.notes.extend(tracked.notes);
                let left_out = Some(printable(&masker.mask_whole(&tracked.left_out.join(", "))))
                    .filter(|parts| !parts.is_empty());
                result.notes.extend(left_out.map(|parts| format!("Undo keeps no copy of: {parts}.")));
            }
            // The tracker goes on looking, and stores what it finds.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => result.notes.push(
                "The call was canceled before it was known which files changed. list_changes has them."
                    .into(),
            ),
            Err(error) => {
                // A state folder that cannot be opened refuses an undo as well.
                inputs
                    .open_session()
                    .iter()
                    .for_each(|session| note_untracked(session, &origin, call.as_ref()));
                result.notes.push(format!("Which files changed is UNKNOWN, and undo does not cover this call: tracking failed ({error})."))
            }
        }
    }
}

//! Has the tracker watch the workspace for as long as a call lasts.

use std::io;
use std::time::Instant;

use stockade_changes::{Header, Scanned};
use stockade_jobs::{Call, Job, Session, Tracking};
use stockade_output::Masker;
use stockade_policy::{Config, ErrorCode, Mode, Refusal};
use stockade_sandbox::Layout;

use crate::{CallControl, Progress, ToolResult, Toolbox};

/// The time in which changes are one call's.
#[derive(Debug, Default)]
pub struct Window {
    /// `None` if there is nothing to track.
    tracking: Option<io::Result<Tracking>>,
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

impl Toolbox {
    /// For a call that is about to launch `command`.
    pub(crate) fn open_window(
        &self,
        session: &Session,
        (config, layout): (&Config, Option<&Layout>),
        (command, job_id, is_acting): (&str, Option<u64>, bool),
        control: Option<&CallControl>,
    ) -> Result<Window, Refusal> {
        session.recover_writes()?;
        if !config.track_changes || config.mode == Mode::ReadOnly {
            return Ok(Window::default());
        }
        let (masker, limits) = (self.masker(config), config.limits.clone());
        let tracking = self.hidden(session, config, layout).map_err(io::Error::other).and_then(|hidden| {
            let call = Call { command: masker.mask(command), job_id, is_acting, hidden, limits };
            session.track(self.keeper_program(), &call, &report_to(control))
        });
        if tracking.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {
            return Err(Refusal::new(
                ErrorCode::Internal,
                "Nothing ran: the call was canceled during the snapshot.",
            ));
        }
        Ok(Window { tracking: Some(tracking), masker })
    }

    /// For a call that waits for a job or acts on it. A job must stay within reach whatever is wrong elsewhere.
    pub(crate) fn window_on(&self, job: &Job, is_acting: bool, control: Option<&CallControl>) -> Window {
        let Some(record) = job.record().ok().filter(|record| record.is_live()) else {
            return Window::default();
        };
        let open = || {
            let config = Config { mode: record.sandbox.mode, ..record.grant.widen(self.config()?) };
            self.open_window(
                &self.session()?,
                (&config, None),
                (&record.command, Some(job.id()), is_acting),
                control,
            )
        };
        open().unwrap_or_else(|refusal| Window {
            tracking: Some(Err(io::Error::other(refusal))),
            ..Window::default()
        })
    }

    /// Names the job's changes that this result does not hold. A repeated call gets the first one's again.
    pub(crate) fn recall_changes(&self, job: &Job, result: &mut ToolResult, is_repeat: bool) {
        let (Ok(record), Ok(session)) = (job.record(), self.session()) else { return };
        let _ = session.settle_history();
        let since = session
            .changes()
            .into_iter()
            .flatten()
            .flatten()
            .take_while(|header| header.unix_ms >= record.started_unix_ms);
        let is_other =
            |header: &Header| header.job_id == Some(job.id()) && Some(header.change_id) != result.change_id;
        let (between, mut reported): (Vec<_>, Vec<_>) =
            since.filter(is_other).partition(|header| header.between_calls);
        if let Some(first) = reported.pop().filter(|_| is_repeat && result.changes.is_none()) {
            result.add_change(first, &self.config().map(|config| self.masker(&config)).unwrap_or_default());
        }
        if !between.is_empty() {
            let ids: Vec<String> =
                between.iter().take(10).rev().map(|header| header.change_id.to_string()).collect();
            let note = "Files also changed between calls while it ran, by it or by someone else: change";
            result.notes.push(format!("{note} {}.", ids.join(", ")));
        }
    }
}

impl Window {
    pub(crate) fn started(&mut self, job: &Job) {
        if let Some(Ok(tracking)) = &mut self.tracking {
            tracking.started(job.id());
        }
    }

    /// A job that is over changes nothing more, so the tracker can look while the result is put together.
    pub(crate) fn prepare_to_close(&mut self, job: &Job) {
        if let Some(Ok(tracking)) = &mut self.tracking
            && !job.is_live()
        {
            tracking.start_ending();
        }
    }

    pub(crate) fn close(self, result: &mut ToolResult, control: Option<&CallControl>) {
        let Some(tracking) = self.tracking else { return };
        match tracking.and_then(|tracking| tracking.end(&report_to(control))) {
            Ok(tracked) => {
                (result.changes, result.change_id, result.not_covered) = (tracked.changes, tracked.change_id, tracked.not_covered);
                result.notes.extend(tracked.notes);
                result.mask_paths(&self.masker);
            }
            Err(error) => result.notes.push(format!(
                "Which files changed is UNKNOWN, and undo does not cover this call: tracking failed ({error})."
            )),
        }
    }
}

impl ToolResult {
    pub(crate) fn add_change(&mut self, header: Header, masker: &Masker) {
        self.change_id = Some(header.change_id).filter(|&id| id > 0);
        self.changes = Some(header.changes).filter(|changes| *changes != Default::default());
        self.not_covered = header.not_covered;
        self.mask_paths(masker);
    }

    fn mask_paths(&mut self, masker: &Masker) {
        let lists = self
            .changes
            .iter_mut()
            .flat_map(|all| [&mut all.added, &mut all.modified, &mut all.deleted, &mut all.folders]);
        lists.chain([&mut self.not_covered]).flatten().for_each(|path| *path = masker.mask_whole(path));
    }
}

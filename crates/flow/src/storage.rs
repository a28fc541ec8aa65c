//! Brings `storage/` before a run, and stores each step's files under its name.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use stockade_api::{ErrorCode, Mode, Refusal};
use stockade_toolbox::Toolbox;
use stockade_toolbox::store::Maker;

use crate::StepReport;

const MAX_NAMED: usize = 10;

#[derive(Default)]
pub struct Storage {
    /// `None` where nothing is to be pushed: on a worker, and when the mode lets nothing change.
    toolbox: Option<Toolbox>,
    /// The running task that last changed each file. Another's push leaves it to that one.
    claims: Mutex<HashMap<String, String>>,
}

impl Storage {
    /// For a run that has pulled already.
    pub fn of(toolbox: &Toolbox) -> Result<Self, Refusal> {
        let may_write = toolbox.config()?.mode != Mode::ReadOnly;
        Ok(Self { toolbox: may_write.then(|| toolbox.clone()), claims: Mutex::default() })
    }

    /// Also returns notes for the report. `changes` gets a line if any file was brought, even after an error.
    pub fn pull(toolbox: &Toolbox, changes: &mut Vec<String>) -> Result<(Self, Vec<String>), Refusal> {
        let (store, storage) = (toolbox.store()?, Self::of(toolbox)?);
        if storage.toolbox.is_none() {
            let note = (!store.list("")?.is_empty())
                .then(|| "storage/ was not pulled: the mode is read-only.".into());
            return Ok((storage, note.into_iter().collect()));
        }
        let pulled = store.pull()?;
        if !pulled.transferred.is_empty() {
            changes.push(format!("Files pulled to storage/: {}.", pulled.transferred.len()));
        }
        if let Some(problem) = pulled.failed.first() {
            let message = format!("Nothing ran: storage/ could not be pulled. {}", problem.error);
            return Err(Refusal::new(ErrorCode::StoreUnavailable, message));
        }
        let notes = pulled
            .kept
            .iter()
            .take(MAX_NAMED)
            .map(|path| format!("storage/{path} differs from the store, and was kept."));
        Ok((storage, notes.collect()))
    }

    /// `paths` start at the workspace.
    pub fn claim(&self, task: &str, paths: &[String]) {
        let claimed = paths
            .iter()
            .filter_map(|path| path.strip_prefix("storage/"))
            .map(|path| (path.into(), task.into()));
        self.claims.lock().unwrap_or_else(PoisonError::into_inner).extend(claimed);
    }

    /// A step whose files could not be kept has failed. A file that is not known to be its own is only noted.
    pub fn push(&self, run: &str, report: &mut StepReport) {
        let Some(toolbox) = &self.toolbox else { return };
        let claims = || self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let maker = Maker::Step { run: run.into(), step: report.name.clone() };
        let is_anothers = |path: &str| claims().get(path).is_some_and(|task| *task != report.name);
        let pushed = toolbox.store().and_then(|store| store.made_by(maker).push_except(&is_anothers));
        let (own, others): (Vec<_>, Vec<_>) = match pushed {
            Ok(pushed) => {
                let claims = claims();
                let failed = pushed.failed.into_iter().map(|problem| (problem.path, problem.error));
                failed.partition(|(path, _)| claims.get(path) == Some(&report.name))
            }
            Err(refusal) => (vec![(String::new(), refusal)], Vec::new()),
        };
        claims().retain(|_, task| *task != report.name);
        let describe = |(_, refusal): (String, Refusal)| format!("storage/ was not all pushed: {refusal}");
        own.into_iter().take(MAX_NAMED).map(describe).for_each(|problem| report.fail(problem));
        report.notes.extend(others.into_iter().take(MAX_NAMED).map(describe));
    }
}

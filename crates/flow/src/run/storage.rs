//! Brings `storage/` before a run, and stores each step's files under its name.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use stockade_toolbox::store::Maker;
use stockade_toolbox::{ErrorCode, Mode, Refusal, Toolbox};

use crate::StepReport;

pub(crate) struct Storage<'a> {
    /// `None` when the mode lets nothing change.
    toolbox: Option<&'a Toolbox>,
    /// The running task that last changed each file. Another's push leaves it to that one.
    claims: Mutex<HashMap<String, String>>,
}

impl<'a> Storage<'a> {
    /// Also returns notes for the report.
    pub fn pull(toolbox: &'a Toolbox) -> Result<(Self, Vec<String>), Refusal> {
        let (store, claims) = (toolbox.store()?, Mutex::default());
        if toolbox.config()?.mode == Mode::ReadOnly {
            let note = (!store.list("")?.is_empty())
                .then(|| "storage/ was not pulled: the mode is read-only.".into());
            return Ok((Self { toolbox: None, claims }, note.into_iter().collect()));
        }
        let pulled = store.pull()?;
        if let Some(problem) = pulled.failed.first() {
            let message = format!("Nothing ran: storage/ could not be pulled. {}", problem.error);
            return Err(Refusal::new(ErrorCode::StoreUnavailable, message));
        }
        let notes = pulled
            .kept
            .iter()
            .take(10)
            .map(|path| format!("storage/{path} differs from the store, and was kept."));
        Ok((Self { toolbox: Some(toolbox), claims }, notes.collect()))
    }

    /// `paths` start at the workspace.
    pub fn claim<'p>(&self, task: &str, paths: impl Iterator<Item = &'p String>) {
        let claimed =
            paths.filter_map(|path| path.strip_prefix("storage/")).map(|path| (path.into(), task.into()));
        self.claims.lock().unwrap_or_else(PoisonError::into_inner).extend(claimed);
    }

    /// A step whose files could not be kept has failed. A file that is not known to be its own is only noted.
    pub fn push(&self, run: &str, report: &mut StepReport) {
        let Some(toolbox) = self.toolbox else { return };
        let claims = || self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let maker = Maker::Step { run: run.into(), step: report.name.clone() };
        let is_anothers = |path: &str| claims().get(path).is_some_and(|task| *task != report.name);
        let pushed = toolbox.store().and_then(|store| store.made_by(maker).push_except(&is_anothers));
        let is_own = |path: &str| claims().get(path) == Some(&report.name);
        let problems: Vec<(bool, String)> = match pushed {
            Ok(pushed) => pushed
                .failed
                .into_iter()
                .take(10)
                .map(|problem| (is_own(&problem.path), problem.error.message))
                .collect(),
            Err(refusal) => vec![(true, refusal.message)],
        };
        claims().retain(|_, task| *task != report.name);
        for (is_own, problem) in problems {
            let problem = format!("storage/ was not all pushed: {problem}");
            if is_own { report.fail(problem) } else { report.notes.push(problem) }
        }
    }
}

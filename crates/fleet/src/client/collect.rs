//! Brings a run's files into the user's session, through the fork that was made when the run began.
//!
//! That fork is taken through the run's history. On the way, each piece of work that was not merged gets a fork of it, at
//! the very point where that work began. So merging such a fork later brings only that work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use stockade_api::v1::NewFork;
use stockade_api::{ErrorCode, Mode, Refusal, Status, name_some};
use stockade_changes::Gap;
use stockade_flow::parts::{Storage, Submission};
use stockade_flow::{FlowReport, StepReport, StepStatus};
use stockade_toolbox::{Arrival, Toolbox, drop_sessions, fork_on_terms, merge_fork, write_into_fork};

use crate::exchange::Exchange;
use crate::files::{Change, Tree, Version, contents};
use crate::ledger::{Ending, KeptWork, Outcome, inconsistent};

#[derive(Default)]
pub(super) struct Results {
    /// Of each entry.
    history: Vec<Vec<Change>>,
    kept: Vec<KeptWork>,
    /// By task: what it has written in `storage/`.
    stored: Vec<(String, Vec<String>)>,
}

/// What each path is to have, and whether it is loose.
type Wanted = BTreeMap<PathBuf, (Option<Version>, bool)>;

impl Results {
    pub fn entries(&self) -> usize {
        self.history.len()
    }

    pub fn add_entry(&mut self, changes: Vec<Change>) {
        self.history.push(changes);
    }

    pub fn add_ending(&mut self, task: &str, ending: &Ending) {
        self.kept.extend_from_slice(&ending.kept);
        self.stored.extend((!ending.stored.is_empty()).then(|| (task.into(), ending.stored.clone())));
    }

    /// `start` has the run's first files. Returns the run's fork if that is no longer needed. It can be repeated.
    pub fn bring_home(
        mut self,
        toolbox: &Toolbox,
        submission: &Submission,
        exchange: &Exchange,
        start: Tree,
        report: &mut FlowReport,
    ) -> Result<Option<String>, Refusal> {
        let existing = |name| match toolbox.existing_session(name) {
            Err(gone) if gone.code == ErrorCode::NoSession => Ok(None),
            session => session.map(Some),
        };
        let (name, target) = (&submission.fork, existing(&submission.session)?);
        let own = existing(name)?.filter(Toolbox::is_fork);
        if self.history.iter().all(Vec::is_empty) && self.kept.is_empty() {
            return Ok(own.map(|_| name.clone()));
        }
        // Any other fork has another starting point, so merging it could take back the user's own edits.
        let (fork, target) = match own {
            Some(own) => (own, target),
            None => (new_fork(toolbox, &format!("{name}-results"))?, None),
        };
        self.write_forks(&fork.within(Mode::Workspace), exchange, start, &report.run)?;

        let name = fork.session_name().to_owned();
        let merged = match &target {
            Some(target) => merge_fork(&target.within(Mode::Workspace), &name, None),
            None => Err(Refusal::new(
                ErrorCode::NotFound,
                "The session that it began in, or its fork, has been dropped.",
            )),
        };
        let (merged, target) = match (merged, target) {
            (Ok(merged), Some(target)) if merged.status == Status::Completed => (merged, target),
            (merged, _) => {
                let cause = merged.map_or_else(|refusal| refusal.message, |merged| merged.text);
                report.status = StepStatus::Failed;
                report.notes.push(format!("The run's files were NOT merged. They are in the fork {name}."));
                report.notes.extend(cause.lines().map(String::from));
                report.kept_forks.push(name);
                return Ok(None);
            }
        };
        report.notes.extend(
            merged.text.lines().filter(|line| !line.contains("in ignored folders")).map(String::from),
        );
        let lacks_storage = merged.left_behind.iter().any(|path| Path::new(path).starts_with("storage"));
        self.store(if lacks_storage { &fork } else { &target }, report)?;

        let files = fork.overlays()?;
        let is_cache = |path: &Path| {
            Gap::of_ignored(path, |name| files.metadata(&fork.workspace().join(path).join(name)).is_ok())
                == Gap::Cache
        };
        let wanted: Vec<&String> =
            merged.left_behind.iter().filter(|path| !is_cache(path.as_ref())).collect();
        if wanted.is_empty() {
            return Ok(Some(name));
        }
        report.notes.push(format!(
            "A merge leaves these behind, so the fork {name} is kept: {}. `{} run -- COMMAND` reaches them, and `{} drop {name}` frees them.",
            name_some(&wanted),
            fork.command(),
            target.command()
        ));
        Ok(None)
    }

    fn write_forks(
        &mut self,
        fork: &Toolbox,
        exchange: &Exchange,
        start: Tree,
        run: &str,
    ) -> Result<(), Refusal> {
        let wanted = |change: &Change| (change.path.clone(), (change.after.clone(), change.is_loose));
        let write = |fork: &Toolbox, wanted: Wanted| {
            exchange.fetch(&contents(wanted.values().map(|(version, _)| version)))?;
            let arrival = |(path, (version, is_unrecorded)): (_, (Option<Version>, _))| Arrival {
                path,
                node: version.as_ref().map(Version::node),
                is_unrecorded,
            };
            write_into_fork(
                fork,
                &format!("flow run {run}"),
                &Vec::from_iter(wanted.into_iter().map(arrival)),
                &exchange.cache,
            )
        };
        // An earlier try at collecting may have left them at any point.
        let at_start =
            |Change { path, is_loose, .. }: &Change| (path.clone(), (start.0.get(path).cloned(), *is_loose));
        let (mut pending, mut reached): (Wanted, _) =
            (self.history.iter().flatten().map(at_start).collect(), 0);
        self.kept.sort_by_key(|work| work.base);
        exchange
            .fetch(&Vec::from_iter(self.kept.iter().map(|work| work.outcome).collect::<BTreeSet<_>>()))?;
        for KeptWork { fork: name, outcome, index, base } in &self.kept {
            pending.extend(
                self.history.get(reached..*base).ok_or_else(inconsistent)?.iter().flatten().map(wanted),
            );
            reached = *base;
            write(fork, std::mem::take(&mut pending))?;
            let works = exchange.value::<Outcome>(*outcome)?.works;
            write(
                &new_fork(fork, name)?,
                works.get(*index).ok_or_else(inconsistent)?.iter().map(wanted).collect(),
            )?;
        }
        pending.extend(self.history[reached..].iter().flatten().map(wanted));
        write(fork, pending)
    }

    /// Pushes each task's files in `storage/` under its name.
    fn store(&self, target: &Toolbox, report: &mut FlowReport) -> Result<(), Refusal> {
        let storage = Storage::of(target)?;
        self.stored.iter().for_each(|(task, paths)| storage.claim(task, paths));
        for (task, _) in &self.stored {
            let mut own = StepReport::new(task, StepStatus::Completed, None);
            storage.push(&report.run, &mut own);
            report.status = if own.error.is_some() { StepStatus::Failed } else { report.status };
            report
                .notes
                .extend(own.error.into_iter().chain(own.notes).map(|problem| format!("{task}: {problem}")));
        }
        Ok(())
    }
}

/// In place of any that an earlier try at collecting has made.
fn new_fork(parent: &Toolbox, name: &str) -> Result<Toolbox, Refusal> {
    match drop_sessions(parent, &[name.into()], true) {
        Err(refusal) if refusal.code != ErrorCode::NotFound => Err(refusal),
        _ => Ok(fork_on_terms(parent, NewFork { name: Some(name.into()), ..NewFork::default() }, None)?.0),
    }
}

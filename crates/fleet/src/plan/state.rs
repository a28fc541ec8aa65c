//! A run as its ledger leaves it. Any machine gets the same from the same entries.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use stockade_api::Refusal;
use stockade_flow::StepReport;
use stockade_flow::parts::{Launch, Schedule, Task};

use crate::exchange::{Exchange, ObjectId};
use crate::files::{Change, Tree};
use crate::ledger::{Again, Ending, Entry, RunId, Start, Verdict, inconsistent};

pub(crate) struct RunState {
    pub schedule: Schedule,
    pub tree: Tree,
    /// By their assignments' numbers.
    pub running: BTreeMap<u64, Launch>,
    pub head: Option<ObjectId>,
    pub entries: u64,
    launched: u64,
    /// For each task that has come back from a conflict.
    again: HashMap<String, Again>,
    /// What its earlier launches have left.
    kept_forks: HashMap<String, Vec<String>>,
}

impl RunState {
    pub fn at_start(exchange: &Exchange, run: &RunId) -> Result<Self, Refusal> {
        let (Start { flow, past, files, .. }, mut tree) = (exchange.value(run.start)?, Tree::default());
        tree.apply(&exchange.value::<Vec<Change>>(files)?);
        let (running, head, entries, launched, again, kept_forks) = Default::default();
        Ok(Self {
            schedule: Schedule::new(Arc::new(flow), past),
            tree,
            running,
            head,
            entries,
            launched,
            again,
            kept_forks,
        })
    }

    pub fn replay(&mut self, id: ObjectId, entry: &Entry) -> Result<(), Refusal> {
        self.tree.apply(&entry.changes);
        entry.endings.iter().try_for_each(|ending| self.end(ending).map(drop))?;
        self.confirm(id, entry)
    }

    /// The last part of an entry: launches what it did, and checks that this comes out the same here.
    pub fn confirm(&mut self, id: ObjectId, entry: &Entry) -> Result<(), Refusal> {
        let launched = self.launch(entry.is_stopping);
        let own = launched.iter().map(|number| (number, &self.running[number].task.name));
        let is_same =
            own.eq(entry.assignments.iter().map(|assignment| (&assignment.number, &assignment.name)));
        (self.head, self.entries) = (Some(id), self.entries + 1);
        if is_same { Ok(()) } else { Err(inconsistent()) }
    }

    /// Returns its task, and its whole report if that has ended.
    pub fn end(&mut self, ending: &Ending) -> Result<(Task, Option<StepReport>), Refusal> {
        let launch = self.running.remove(&ending.number).ok_or_else(inconsistent)?;
        let task = launch.task.clone();
        let kept = self.kept_forks.entry(task.name.clone()).or_default();
        kept.extend(ending.kept.iter().map(|work| work.fork.clone()));
        match &ending.verdict {
            Verdict::Ended(report) | Verdict::Starved(report) => {
                let mut report = launch.with_earlier_cost((**report).clone());
                report.kept_forks = self.kept_forks.remove(&task.name).unwrap_or_default();
                // After a conflict its request is longer than the other items'.
                match (self.again.remove(&task.name), &ending.verdict) {
                    (None, Verdict::Starved(_)) => {
                        self.schedule.end_starved(launch, report.clone(), ending.spent)
                    }
                    _ => self.schedule.end(launch, report.clone(), ending.spent),
                }
                return Ok((task, Some(report)));
            }
            Verdict::Conflict(again) => {
                self.again.insert(task.name.clone(), again.clone());
                self.schedule.make_room();
            }
            Verdict::AwaitsMoney => {}
        }
        self.schedule.put_back(launch, ending.spent, ending.usage);
        Ok((task, None))
    }

    /// Returns their numbers.
    pub fn launch(&mut self, is_stopping: bool) -> Vec<u64> {
        let number = |launch| {
            self.launched += 1;
            self.running.insert(self.launched, launch);
            self.launched
        };
        self.schedule.launch(is_stopping).into_iter().map(number).collect()
    }

    pub fn again(&self, task: &Task) -> Option<Again> {
        self.again.get(&task.name).cloned()
    }

    /// The forks of tasks that were waiting to start again when the run was stopped.
    pub fn unclaimed_forks(&self) -> impl Iterator<Item = &String> {
        self.kept_forks.values().flatten()
    }
}

//! What a resumed run takes from its trace.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Event, Line, Submission};
use crate::money::Usd;
use crate::task::{Task, is_sub_agent, task_of};
use crate::{FlowReport, StepReport, StepStatus, Usage};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Past {
    /// By identity, or by name for an attempt that never ended.
    pub spent: HashMap<String, (Usd, Usage)>,
    /// By identity: those whose latest attempt completed, each with its digest and its line.
    pub completed: HashMap<String, (String, usize, StepReport)>,
    /// By step: the line at which it, or one of its items, last began.
    pub started: HashMap<String, usize>,
    /// Those of tasks that never ended, each with its session.
    #[serde(skip)]
    pub jobs: HashMap<String, Vec<(String, u64)>>,
    /// Those of tasks that never ended.
    #[serde(skip)]
    pub forks: HashMap<String, Vec<String>>,
    /// Those that never ended, and whose work is in the session all the same.
    #[serde(skip)]
    pub merged: BTreeSet<String>,
    /// Those that a report has named.
    #[serde(skip)]
    pub kept_forks: BTreeSet<String>,
    /// Where the files from other machines are, if they could not be merged.
    #[serde(skip)]
    pub results_fork: Option<String>,
    /// While other machines have the run. With it, how many of its ledger's entries the trace has.
    #[serde(skip)]
    pub submission: Option<(Submission, usize)>,
    #[serde(skip)]
    pub budget_usd: f64,
    /// Once their results have been collected.
    #[serde(skip)]
    pub collected: Option<FlowReport>,
}

impl Past {
    pub(super) fn of(lines: Vec<Line>) -> Self {
        let (mut past, mut session, mut reserved) = (Self::default(), String::new(), HashMap::new());
        for (line, Line { event, .. }) in lines.into_iter().enumerate() {
            match event {
                Event::RunStarted { session: name, budget_usd, .. } => {
                    (session, past.budget_usd, past.collected) = (name, budget_usd, None)
                }
                Event::Submitted(submission) => past.submission = Some((*submission, 0)),
                Event::Followed { entries } => past.submission.iter_mut().for_each(|known| known.1 = entries),
                Event::RunEnded { report, .. } => {
                    let own = past.submission.take().map(|(submission, _)| submission.fork);
                    let is_own = |fork: &String| own.as_ref().is_some_and(|own| fork.starts_with(own));
                    let (results, others): (Vec<_>, _) =
                        report.iter().flat_map(|it| it.kept_forks.clone()).partition(is_own);
                    past.kept_forks.extend(others);
                    (past.results_fork, past.collected) = (results.into_iter().next(), report.map(|it| *it));
                }
                Event::StepStarted { step, .. } => {
                    past.completed.remove(&step);
                    past.started.insert(step.split('[').next().unwrap_or_default().into(), line);
                }
                Event::Request { step, reserved_usd, .. } => {
                    past.spent.entry(task_of(&step).into()).or_default().0 += Usd::of(reserved_usd);
                    reserved.insert(step, Usd::of(reserved_usd));
                }
                Event::Reply { step, cost_usd, usage, .. } => {
                    let released = reserved.remove(&step).unwrap_or_default();
                    let (spent, tokens) = past.spent.entry(task_of(&step).into()).or_default();
                    *spent = *spent - released + Usd::of(cost_usd);
                    *tokens += usage;
                }
                Event::Lost { step, cost_usd } => past.spent.entry(step).or_default().0 += Usd::of(cost_usd),
                // Another machine's sessions are not this one's to clear up.
                Event::Job { .. } | Event::Fork { .. } | Event::Merge { .. } if past.submission.is_some() => {
                }
                Event::Job { step, job_id, session: own } => {
                    let job = (own.unwrap_or_else(|| session.clone()), job_id);
                    past.jobs.entry(task_of(&step).into()).or_default().push(job)
                }
                Event::Fork { step, fork } => past.forks.entry(task_of(&step).into()).or_default().push(fork),
                Event::Merge { step, change_id: Some(_), .. } if !is_sub_agent(&step) => {
                    past.merged.insert(task_of(&step).into());
                }
                Event::StepEnded { step, identity, digest, mut report } => {
                    past.kept_forks.extend(report.kept_forks.drain(..));
                    past.merged.remove(&step);
                    past.jobs.remove(&step);
                    past.forks.remove(&step);
                    let (spent, usage) = past.spent.remove(&step).unwrap_or_default();
                    let sum = past.spent.entry(identity.clone()).or_default();
                    sum.0 += spent;
                    sum.1 += usage;
                    match report.status {
                        StepStatus::Completed => past.completed.insert(identity, (digest, line, *report)),
                        _ => past.completed.remove(&identity),
                    };
                }
                _ => {}
            }
        }
        past
    }

    /// The task's earlier report, if it need not run again.
    pub(crate) fn standing_report(&self, task: &Task) -> Option<&StepReport> {
        let (digest, line, report) = self.completed.get(&task.identity)?;
        // What it needs may have left other files, even with the same words.
        let is_fresh = task.inputs.keys().all(|need| self.started.get(need) < Some(line));
        (*digest == task.digest && is_fresh).then_some(report)
    }

    pub(crate) fn spent_on(&self, task: &Task) -> (Usd, Usage) {
        let (keys, mut sum) =
            ([Some(&task.name), task.item.as_ref().map(|_| &task.identity)], (Usd::ZERO, Usage::default()));
        for (spent, usage) in keys.into_iter().flat_map(|key| self.spent.get(key?)) {
            sum.0 += *spent;
            sum.1 += *usage;
        }
        sum
    }

    pub fn total(&self) -> Usd {
        self.spent.values().fold(Usd::ZERO, |sum, (spent, _)| sum + *spent)
    }
}

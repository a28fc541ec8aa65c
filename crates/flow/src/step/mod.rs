//! Carries out one task, by one attempt or by several at once.

mod actor;
mod agents;
mod allowance;
mod attempt;
mod dialog;
pub(crate) mod extract;
mod fork;
mod funds;
mod halt;
mod scope;
mod script;
pub(crate) mod servers;
mod tools;
mod verify;

use std::sync::Arc;

use crate::context::RunContext;
use crate::money::Usd;
use crate::task::Task;
use crate::{StepReport, StepStatus};
use actor::Actor;
use attempt::{Finish, attempt};
pub use attempt::{Progress, describe_conflict, unresolved_conflict};
pub use fork::fork_name;
use funds::Funds;
use halt::Halt;

pub struct Ended {
    pub report: StepReport,
    pub spent: Usd,
    /// Its share could not pay for a first request.
    pub was_starved: bool,
    pub progress: Progress,
    /// Those that its merges have made.
    pub branches: Vec<String>,
}

/// With `earlier`, the attempt that had come so far goes on alone.
pub fn perform(run: &Arc<RunContext>, task: &Task, share: Usd, earlier: Option<Progress>) -> Ended {
    let used = earlier.as_ref().map(|earlier| earlier.elapsed).unwrap_or_default();
    let halt = Halt::new(run, task.step.time_limit(), used);
    let actor = Actor::new(run, &task.name, &task.step, halt, Funds::new(share));
    let (outcome, mut progress) = match (task.step.attempts.unwrap_or(1), earlier) {
        (count @ 2.., None) => race(&actor, task, count),
        (_, earlier) => {
            let mut progress = earlier.unwrap_or_default();
            (attempt(&actor, task, &mut progress, &Finish::default()), progress)
        }
    };
    progress.elapsed = actor.halt.time_used();

    let (mut report, record, spending) =
        (actor.report(outcome), std::mem::take(&mut *actor.task()), actor.funds.spending());
    progress.fill(&mut report);
    if let Some(cause) = record.survivor.map(|cause| run.secrets().mask(&cause))
        && !report.error.as_ref().is_some_and(|error| error.contains(&cause))
    {
        report.fail(cause);
    }
    (report.kept_forks, report.notes) = (record.kept_forks, record.notes);
    report.notes.dedup();
    report.notes.extend((spending.assumed > Usd::ZERO).then(|| {
        let dollars = spending.assumed.dollars();
        format!("${dollars:.4} of the cost is a worst case: the server never reported that usage.")
    }));
    // A script has run by the time that its judge is asked.
    let was_starved = report.status == StepStatus::Failed
        && spending.fell_short
        && !spending.has_asked
        && task.step.run.is_none();
    Ended { report, spent: spending.cost, was_starved, progress, branches: record.branches }
}

/// Returns the attempt that was merged, or else the first with the causes of all.
fn race(actor: &Actor, task: &Task, count: usize) -> (Result<(), String>, Progress) {
    let (halt, others) = actor.halt.with_switch("another attempt was merged first");
    let finish = Finish::new(Some(others));
    let run_one = |number: usize, funds| {
        let (own, mut progress) =
            (actor.start_child(&format!("attempt {number}"), halt.clone(), funds), Progress::default());
        let outcome = attempt(&own, task, &mut progress, &finish);
        own.end(outcome.clone());
        (outcome, progress)
    };
    let mut all: Vec<_> = std::thread::scope(|scope| {
        let parts = (1..).zip(actor.funds.split(count));
        let threads: Vec<_> =
            parts.map(|(number, funds)| scope.spawn(move || run_one(number, funds))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    if let Some(winner) = all.iter().position(|(outcome, _)| outcome.is_ok()) {
        actor.task().notes.insert(0, format!("Attempt {} of {count} was the first to pass.", winner + 1));
        return all.swap_remove(winner);
    }
    let mut causes: Vec<(usize, &String)> = (1..)
        .zip(&all)
        .filter_map(|(number, (outcome, _))| Some((number, outcome.as_ref().err()?)))
        .collect();
    causes.dedup_by_key(|(_, cause)| *cause);
    let causes: String =
        causes.iter().map(|(number, cause)| format!("\nAttempt {number}: {cause}")).collect();
    (Err(format!("none of its {count} attempts passed.{causes}")), all.swap_remove(0).1)
}

//! Carries out a schedule's tasks on this machine, each on a thread.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};

use stockade_api::name_some;

use super::schedule::{Launch, Schedule};
use crate::context::RunContext;
use crate::money::Usd;
use crate::step::{Ended, perform};
use crate::{Event, StepReport, StepStatus, Usage};

pub(super) fn run_all(run: &Arc<RunContext>, schedule: &mut Schedule) {
    let (sender, endings) = mpsc::channel();
    std::thread::scope(|scope| {
        loop {
            for launch in schedule.launch(*run.interrupted.borrow()) {
                let sender = sender.clone();
                scope.spawn(move || {
                    drop(sender.send(catch_unwind(AssertUnwindSafe(|| (carry_out(run, &launch), launch)))))
                });
            }
            if schedule.is_idle() {
                break;
            }
            for ending in endings.recv().into_iter().chain(endings.try_iter()) {
                match ending.unwrap_or_else(|panic| resume_unwind(panic)) {
                    (Turn::Ended(report, spent), launch) => schedule.end(launch, report, spent),
                    (Turn::Starved(report), launch) => schedule.end_starved(launch, report, Usd::ZERO),
                    (Turn::Waits, launch) => schedule.put_back(launch, Usd::ZERO, Usage::default()),
                }
            }
        }
    });
}

enum Turn {
    Ended(StepReport, Usd),
    Starved(StepReport),
    /// It has spent nothing, and is to start again when money has come back.
    Waits,
}

fn carry_out(run: &Arc<RunContext>, launch: &Launch) -> Turn {
    let Launch { task, share, may_wait, .. } = launch;
    // Without this line, a resume would keep the results of the steps that need this one.
    if let Err(error) = run.trace.write(Event::step_started(task, *share)) {
        let cause = format!("its start cannot be recorded: {error}");
        let report = StepReport::new(&task.name, StepStatus::Failed, Some(cause));
        return Turn::Ended(launch.with_earlier_cost(report), Usd::ZERO);
    }
    let Ended { mut report, spent, was_starved, branches, .. } = perform(run, task, *share, None);
    if was_starved && *may_wait {
        return Turn::Waits;
    }
    report.notes.extend(
        (!branches.is_empty()).then(|| format!("Its commits are on the branch {}.", name_some(&branches))),
    );
    run.storage.push(&run.trace.run, &mut report);
    let mut report = launch.with_earlier_cost(report);
    if let Err(error) = run.trace.write(Event::step_ended(task, &report)) {
        report.notes.push(format!("Its end could not be recorded ({error}), so a resume would repeat it."));
    }
    if was_starved { Turn::Starved(report) } else { Turn::Ended(report, spent) }
}

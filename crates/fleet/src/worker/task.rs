//! One try of one assignment.

use std::sync::Arc;
use std::time::Duration;

use stockade_api::{ErrorCode, Refusal};
use stockade_flow::fleet::Notify;
use stockade_flow::parts::{Connections, Ended, Progress, RunContext, Storage, Task, Trace, Usd, perform};
use stockade_flow::{StepReport, StepStatus};
use stockade_toolbox::{Toolbox, drop_sessions};

use super::hosted::{HostedRun, TaskFork};
use super::recorder::Recorder;
use super::{Lease, Standing, Worker};
use crate::exchange::{Exchange, ObjectId, Outage, on_this_machine};
use crate::files::{Change, changes_in, contents};
use crate::ledger::{Assignment, Entry, Outcome, RunId, inconsistent};
use crate::plan::Ticket;
use crate::spending::{Marks, mark_outcome};

const PAUSE: Duration = Duration::from_secs(2);

/// A task waits for the bucket, since giving up would throw away work that has been paid for.
struct Waiting {
    notify: Notify,
    lease: Arc<dyn Lease>,
}

impl Outage for Waiting {
    fn goes_on(&self, cause: &Refusal) -> bool {
        (self.notify)(&cause.message);
        self.lease.tell_trouble(Some(cause.message.clone()));
        std::thread::sleep(PAUSE);
        !*self.lease.interrupted().borrow()
    }

    fn has_ended(&self) {
        self.lease.tell_trouble(None);
    }
}

struct Try<'a> {
    worker: &'a Worker,
    hosted: Arc<HostedRun>,
    exchange: Exchange,
    assignment: Assignment,
    lease: Arc<dyn Lease>,
    recorder: Arc<Recorder>,
}

impl Worker {
    /// Returns its outcome. After an error the task has to be tried again, on this worker or on another.
    pub fn work(&self, run: &RunId, ticket: Ticket, lease: Arc<dyn Lease>) -> Result<ObjectId, Refusal> {
        self.try_once(run, ticket, lease)
            .inspect_err(|refusal| (self.notify)(&format!("A task is handed back. {refusal}")))
    }

    fn try_once(&self, run: &RunId, ticket: Ticket, lease: Arc<dyn Lease>) -> Result<ObjectId, Refusal> {
        let waiting = Waiting { notify: Arc::clone(&self.notify), lease: Arc::clone(&lease) };
        let exchange = self.exchange(run).waiting_out(Arc::new(waiting));
        let marks =
            if lease.attempt() == 1 { Marks::default() } else { Marks::read(&exchange, ticket.number)? };
        if let Some(outcome) = marks.outcome {
            return Ok(outcome);
        }
        let assignments = exchange.value::<Entry>(ticket.entry)?.assignments;
        let assignment =
            assignments.into_iter().find(|each| each.number == ticket.number).ok_or_else(inconsistent)?;
        let recorder = Arc::new(Recorder::new(exchange.clone(), ticket.number, Arc::clone(&lease)));
        let share = assignment.share - marks.spent_beside(None);
        let own =
            Try { worker: self, hosted: self.hosted(&exchange, run)?, exchange, assignment, lease, recorder };

        let outcome = own.carry_out(ticket.entry, share)?;
        let is_whole = !*own.lease.interrupted().borrow() || outcome.report.status == StepStatus::Completed;
        if !is_whole && own.lease.confirm() != Standing::Stopped {
            own.recorder.mark()?;
            return Err(Refusal::new(ErrorCode::Conflict, "Its worker is stopping, or was taken for dead."));
        }
        let id = own.exchange.put_value(&outcome)?;
        mark_outcome(&own.exchange, ticket.number, id)?;
        let status = if outcome.report.status == StepStatus::Completed { "has passed" } else { "has failed" };
        (self.notify)(&format!("{} of the run {} {status}.", own.assignment.name, own.hosted.name));
        Ok(id)
    }
}

impl Try<'_> {
    fn carry_out(&self, head: ObjectId, share: Usd) -> Result<Outcome, Refusal> {
        let (task, earlier) = self.task()?;
        let admitted = self.hosted.connections.clone();
        let admitted = admitted.and_then(|connections| {
            Ok((connections, self.hosted.place_for(&self.worker.policy, &task.step)?))
        });
        let (connections, place) = match admitted {
            Ok(admitted) => admitted,
            Err(refusal) => {
                let report = StepReport::new(&task.name, StepStatus::Failed, Some(refusal.message));
                let ended = Ended {
                    report,
                    spent: Usd::ZERO,
                    was_starved: false,
                    progress: Progress::default(),
                    branches: Vec::new(),
                };
                return Ok(self.outcome(&task, ended, 0, Vec::new()));
            }
        };
        let TaskFork { toolbox, base, fetched } = self.hosted.fork(&self.exchange, head, &place)?;
        if !fetched.is_empty() {
            let bytes = bytesize::ByteSize(fetched.iter().map(|(_, size)| size).sum());
            (self.worker.notify)(&format!(
                "Files fetched for the run {}: {}, of {bytes}.",
                self.hosted.name,
                fetched.len()
            ));
        }
        let mut ended = perform(&self.context(&toolbox, connections), &task, share, earlier);

        let mut forks = vec![toolbox.session_name().to_owned()];
        forks.append(&mut ended.report.kept_forks);
        let mut works = Vec::new();
        for (index, fork) in forks.iter().enumerate() {
            works.push(self.survey(&toolbox, fork, index == 0).unwrap_or_else(|refusal| {
                match index {
                    0 => ended.report.fail(format!("its work cannot leave the worker. {refusal}")),
                    _ => ended
                        .report
                        .notes
                        .push(format!("Work that was not merged cannot leave the worker. {refusal}")),
                }
                Vec::new()
            }));
        }
        if let Err(refusal) = drop_sessions(&self.hosted.toolbox, &forks, true) {
            (self.worker.notify)(&refusal.message);
        }
        let written = contents(
            works.iter().flatten().filter(|change| change.before != change.after).map(|change| &change.after),
        );
        self.exchange
            .upload(&Vec::from_iter(written.into_iter().map(|id| (id, self.exchange.cache.path(id.0)))))?;
        Ok(self.outcome(&task, ended, base, works))
    }

    fn task(&self) -> Result<(Task, Option<Progress>), Refusal> {
        let Assignment { name, step, item, inputs, again, .. } = &self.assignment;
        let step = Arc::new(self.hosted.flow.steps.get(*step).ok_or_else(inconsistent)?.clone());
        let inputs = Arc::new(inputs.map(|id| self.exchange.value(id)).transpose()?.unwrap_or_default());
        let mut earlier = None;
        if let Some(again) = again {
            let progress = earlier
                .insert(self.exchange.value::<Outcome>(again.outcome)?.progress.ok_or_else(inconsistent)?);
            progress.after_conflict(&step, &again.conflicts).map_err(|_| inconsistent())?;
        }
        let (identity, digest) = Default::default();
        Ok((
            Task { name: name.clone(), identity, digest, step, item: item.first().cloned(), inputs },
            earlier,
        ))
    }

    /// The fork stands in for the user's session.
    fn context(&self, fork: &Toolbox, connections: Arc<Connections>) -> Arc<RunContext> {
        let mut trace =
            Trace::new(self.hosted.name.clone(), Default::default(), Arc::clone(&self.recorder) as _);
        trace.secrets = connections.secrets.clone();
        Arc::new(RunContext {
            flow: Arc::clone(&self.hosted.flow),
            toolbox: fork.clone(),
            images: Default::default(),
            connections,
            trace: Arc::new(trace),
            storage: Storage::default(),
            runtime: self.worker.runtime.clone(),
            interrupted: self.lease.interrupted(),
            waits_for_approval: false,
        })
    }

    /// From what `own` began with to what `fork` has, which is about to be dropped.
    fn survey(&self, own: &Toolbox, fork: &str, takes_ignored: bool) -> Result<Vec<Change>, Refusal> {
        let (base, fork) = (own.overlays()?, own.in_session(fork)?.overlays()?);
        let upper = fork.holding(own.workspace()).and_then(|(stack, _)| stack.0.first());
        // Tests of permissions leave such files behind.
        upper.iter().for_each(|upper| stockade_disk::make_readable(upper));
        changes_in(own.workspace(), [&base, &fork], takes_ignored, &self.exchange.cache)
            .map_err(on_this_machine)
    }

    fn outcome(&self, task: &Task, ended: Ended, base: usize, works: Vec<Vec<Change>>) -> Outcome {
        let Ended { report, spent, was_starved, progress, .. } = ended;
        let may_conflict =
            report.status == StepStatus::Completed && works.first().is_some_and(|work| !work.is_empty());
        let progress = Some(progress).filter(|progress| may_conflict && progress.may_retry(&task.step));
        let (attempt, lines) = (self.lease.attempt(), self.recorder.take_lines());
        Outcome { attempt, report, spent, was_starved, progress, base, works, lines }
    }
}

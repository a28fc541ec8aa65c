//! Reads a run's ledger as it grows, and copies what has happened into the user's trace.

use std::sync::Arc;

use stockade_api::{ErrorCode, Refusal};
use stockade_flow::parts::{Line, Submission, Trace, Usd};
use stockade_flow::{Event, FlowReport};
use stockade_toolbox::Toolbox;

use super::cache_of;
use super::collect::Results;
use crate::exchange::{Exchange, ObjectId, on_this_machine};
use crate::ledger::{Entry, Outcome, RunId, Verdict, entries_up_to, inconsistent, marked_head};
use crate::plan::{Fate, Finished, Planner, RunState};

pub struct Follower {
    submission: Submission,
    /// In the session that gets the results.
    toolbox: Toolbox,
    exchange: Exchange,
    trace: Trace,
    /// How many entries the trace had at first.
    traced: usize,
    state: RunState,
    results: Results,
}

impl Follower {
    /// `trace` is the run's, with that submission and that many of its entries.
    pub fn new(
        toolbox: &Toolbox,
        trace: Trace,
        (submission, traced): (Submission, usize),
    ) -> Result<Self, Refusal> {
        let store = toolbox.store()?;
        if store.address() != submission.store {
            let message = format!(
                "The run {} is in the store {}, and this one is {}. Set store.url and store.tenant as they were.",
                trace.run,
                submission.store,
                store.address()
            );
            return Err(Refusal::new(ErrorCode::InvalidConfig, message));
        }
        let run = RunId::from(&submission);
        let exchange = Exchange::of(Arc::new(store), cache_of(toolbox, &trace.run)?, &run);
        let (state, toolbox) = (RunState::at_start(&exchange, &run)?, toolbox.clone());
        Ok(Self { submission, toolbox, exchange, trace, traced, state, results: Results::default() })
    }

    /// The latest entry that the bucket knows of.
    pub fn saved_head(&self) -> Result<Option<ObjectId>, Refusal> {
        marked_head(&self.exchange)
    }

    /// After the store has failed, it can be called again.
    pub fn catch_up(&mut self, head: Option<ObjectId>) -> Result<(), Refusal> {
        let (reached, entries) = entries_up_to(&self.exchange, head, |id| Some(id) == self.state.head)?;
        if reached != self.state.head {
            return Err(inconsistent());
        }
        let untraced = entries.iter().skip(self.traced.saturating_sub(self.results.entries()));
        let outcomes = untraced.flat_map(|(_, entry)| &entry.endings).filter_map(|ending| ending.outcome);
        self.exchange.fetch(&Vec::from_iter(outcomes))?;
        entries.into_iter().try_for_each(|(id, entry)| self.take(id, entry))
    }

    /// As far as it has caught up.
    pub(super) fn has_ended(&self) -> bool {
        self.state.head.is_some() && self.state.running.is_empty()
    }

    fn take(&mut self, id: ObjectId, entry: Entry) -> Result<(), Refusal> {
        let (is_new, mut lines) = (self.results.entries() >= self.traced, Vec::new());
        let line = |event| Line::at(entry.unix_ms, event);
        for ending in &entry.endings {
            let (task, report) = self.state.end(ending)?;
            self.results.add_ending(&task.name, ending);
            let outcome =
                ending.outcome.filter(|_| is_new).map(|id| self.exchange.value::<Outcome>(id)).transpose()?;
            lines.extend((ending.lost > Usd::ZERO).then(|| line(Event::lost(&task.name, ending.lost))));
            lines.extend(outcome.into_iter().flat_map(|outcome| outcome.lines));
            if let Verdict::Conflict(again) = &ending.verdict {
                lines.push(line(Event::failed_merge(&task.name, &again.conflicts)));
            }
            lines.extend(report.map(|report| line(Event::step_ended(&task, &report))));
        }
        // Its tree stays as at the start, which is what collecting goes by.
        self.state.confirm(id, &entry)?;
        let launches = entry.assignments.iter().map(|assignment| &self.state.running[&assignment.number]);
        lines.extend(launches.map(|launch| line(Event::step_started(&launch.task, launch.share))));
        lines.push(line(Event::Followed { entries: self.results.entries() + 1 }));
        self.results.add_entry(entry.changes);
        if is_new { self.trace.write_all(&lines).map_err(on_this_machine) } else { Ok(()) }
    }

    /// For a run whose workflow has ended at `head`. If the run itself had not, `cause` says why the workflow did.
    pub fn collect(mut self, head: Option<ObjectId>, cause: &str) -> Result<FlowReport, Refusal> {
        self.catch_up(head)?;
        let mut notes = self.submission.notes.clone();
        if !self.has_ended() {
            let lost = |&number: &u64| Finished { number, fate: Fate::Lost(cause.into()) };
            let lost: Vec<Finished> = self.state.running.keys().map(lost).collect();
            let planner = Planner::at(&self.exchange, &RunId::from(&self.submission), head, None)?;
            self.catch_up(Some(planner.advance(&self.exchange, &lost, true)?.1.head))?;
            notes.push(format!("The run was cut short: {cause}."));
        }
        let Self { submission, toolbox, exchange, trace, state, results, .. } = self;
        let (unclaimed, RunState { schedule, tree, .. }) =
            (Vec::from_iter(state.unclaimed_forks().cloned()), state);
        let mut report = FlowReport::of(schedule, &trace);
        report.notes.splice(..0, notes);
        report.kept_forks = unclaimed;
        let spent_fork = results.bring_home(&toolbox, &submission, &exchange, tree, &mut report)?;
        trace.write(Event::collected(&report)).map_err(on_this_machine)?;

        // Only now, since a collection that is cut off starts again from these.
        let dropped = stockade_toolbox::drop_sessions(&toolbox, spent_fork.as_slice(), false).map(drop);
        let cleared = stockade_disk::remove_tree(exchange.cache.root()).map(drop).map_err(on_this_machine);
        let leftovers = [dropped, cleared, exchange.set_open(false)].into_iter().filter_map(Result::err);
        report
            .notes
            .extend(leftovers.map(|refusal| format!("Not all of the run was cleared away. {refusal}")));
        Ok(report)
    }
}

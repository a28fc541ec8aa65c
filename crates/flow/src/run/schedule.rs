//! Decides which tasks start when, each with a share of the money that no other holds.
//!
//! It does no I/O, so the same endings in the same order give the same decisions on any machine.

use std::collections::VecDeque;
use std::sync::Arc;

use super::graph::{Graph, TaskPosition};
use crate::money::Usd;
use crate::task::Task;
use crate::trace::Past;
use crate::{Flow, StepReport, StepStatus, Usage};

const DEFAULT_PARALLEL: usize = 4;

pub struct Launch {
    pub position: TaskPosition,
    pub task: Task,
    pub share: Usd,
    /// Other tasks held money when it began, so starting it later may get it a larger share.
    pub may_wait: bool,
    /// What its earlier tries have cost.
    earlier: (Usd, Usage),
}

impl Launch {
    pub fn with_earlier_cost(&self, mut report: StepReport) -> StepReport {
        report.cost_usd = (Usd::of(report.cost_usd) + self.earlier.0).dollars();
        report.usage += self.earlier.1;
        report
    }
}

pub struct Schedule {
    graph: Graph,
    past: Past,
    /// Ready tasks, with no share yet.
    queue: VecDeque<Launch>,
    budget: Usd,
    spent: Usd,
    held: Usd,
    running: usize,
    most: usize,
    /// Fewer are launched together while an equal share pays for nothing.
    width: usize,
    /// No task has ended since the last launch, so there is no money to hand out.
    awaits_money: bool,
}

impl Schedule {
    pub fn new(flow: Arc<Flow>, past: Past) -> Self {
        let (budget, most) = (Usd::of(flow.budget_usd), flow.parallel.unwrap_or(DEFAULT_PARALLEL));
        let (spent, (queue, held, running, awaits_money)) = (past.total(), Default::default());
        Self {
            graph: Graph::new(flow),
            past,
            queue,
            budget,
            spent,
            held,
            running,
            most,
            width: most,
            awaits_money,
        }
    }

    /// The tasks to start now. Each has to come back through [`Self::end`] or [`Self::put_back`].
    pub fn launch(&mut self, is_interrupted: bool) -> Vec<Launch> {
        while self.take_ready(is_interrupted) {}
        let is_blocked = self.awaits_money && self.running > 0;
        let count =
            if is_blocked { 0 } else { self.queue.len().min(self.most - self.running).min(self.width) };
        let mut launches: Vec<Launch> = self.queue.drain(..count).collect();
        let spenders = launches.iter().filter(|launch| launch.task.step.uses_model()).count();
        let (share, may_wait) =
            ((self.budget - self.spent - self.held).split(spenders), self.running + count > 1);
        for launch in &mut launches {
            (launch.share, launch.may_wait) =
                (if launch.task.step.uses_model() { share } else { Usd::ZERO }, may_wait);
            self.held += launch.share;
        }
        self.width = if self.running == 0 { count.div_ceil(2).max(1) } else { self.width };
        (self.running, self.awaits_money) = (self.running + count, true);
        launches
    }

    /// `spent` is of this launch alone, and `report` has the earlier cost too.
    pub fn end(&mut self, launch: Launch, report: StepReport, spent: Usd) {
        self.release(&launch, spent);
        self.make_room();
        self.graph.finish(launch.position, report);
    }

    /// For one that could not pay for a first request with all the money that there is. The step's items that are no
    /// shorter fail with it, since starting each only to find that out can take hours.
    pub fn end_starved(&mut self, launch: Launch, report: StepReport, spent: Usd) {
        let length = |launch: &Launch| launch.task.item.as_ref().map_or(0, |item| item.to_string().len());
        let (step, least) = (launch.position.0, length(&launch));
        let (hopeless, others): (VecDeque<_>, _) =
            self.queue.drain(..).partition(|other| other.position.0 == step && length(other) >= least);
        for other in hopeless {
            let report = StepReport::new(&other.task.name, StepStatus::Failed, report.error.clone());
            self.graph.finish(other.position, other.with_earlier_cost(report));
        }
        self.end(launch, report, spent);
        (self.queue, self.width) = (others, 1);
    }

    /// For one that is to start again. Unless [`Self::make_room`] follows, it waits until another has ended.
    pub fn put_back(&mut self, mut launch: Launch, spent: Usd, usage: Usage) {
        self.release(&launch, spent);
        launch.earlier.0 += spent;
        launch.earlier.1 += usage;
        self.queue.push_front(launch);
    }

    pub fn make_room(&mut self) {
        (self.awaits_money, self.width) = (false, self.most);
    }

    /// After [`Self::launch`], whether the run is over.
    pub fn is_idle(&self) -> bool {
        self.running == 0
    }

    pub fn spent(&self) -> Usd {
        self.spent
    }

    pub fn is_over_budget(&self) -> bool {
        self.spent > self.budget.max(self.past.total())
    }

    pub fn into_reports(self) -> (Arc<Flow>, Vec<StepReport>) {
        self.graph.into_reports()
    }

    fn release(&mut self, launch: &Launch, spent: Usd) {
        (self.held, self.spent, self.running) =
            (self.held - launch.share, self.spent + spent, self.running - 1);
    }

    /// Returns whether there were any.
    fn take_ready(&mut self, is_interrupted: bool) -> bool {
        for launch in self.queue.drain(..if is_interrupted { self.queue.len() } else { 0 }) {
            let cause = Some("the run was interrupted".into());
            let report = StepReport::new(&launch.task.name, StepStatus::Skipped, cause);
            self.graph.finish(launch.position, launch.with_earlier_cost(report));
        }
        let ready = self.graph.take_ready();
        let has_any = !ready.is_empty();
        for (position, task) in ready {
            match self.past.standing_report(&task).cloned() {
                Some(report) => self.graph.finish(position, StepReport { name: task.name, ..report }),
                None => {
                    self.past.started.insert(task.step.name.clone(), usize::MAX);
                    let earlier = self.past.spent_on(&task);
                    self.queue.push_back(Launch {
                        position,
                        task,
                        share: Usd::ZERO,
                        may_wait: false,
                        earlier,
                    });
                }
            }
        }
        has_any
    }
}

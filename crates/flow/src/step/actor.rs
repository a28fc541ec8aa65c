//! One who works for a task: its step, one of that step's attempts, or a sub-agent.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::funds::Funds;
use super::halt::Halt;
use crate::context::RunContext;
use crate::{Event, Step, StepReport, StepStatus};

#[derive(Clone)]
pub(super) struct Actor {
    pub run: Arc<RunContext>,
    /// In the trace. It is its parent's with more in brackets, as in `fix[0][attempt 2]`.
    pub name: String,
    pub step: Arc<Step>,
    pub halt: Halt,
    pub funds: Arc<Funds>,
    /// How many sub-agents lie between the step and it, itself included.
    pub depth: usize,
    task: Arc<Mutex<TaskRecord>>,
}

/// What all of a task's actors add to.
#[derive(Default)]
pub(super) struct TaskRecord {
    pub sub_agents: usize,
    pub kept_forks: Vec<String>,
    pub branches: Vec<String>,
    pub notes: Vec<String>,
    /// Why a job may still run. That fails the task, whichever actor started it.
    pub survivor: Option<String>,
}

impl Actor {
    pub fn new(run: &Arc<RunContext>, name: &str, step: &Arc<Step>, halt: Halt, funds: Arc<Funds>) -> Self {
        let (run, step) = (Arc::clone(run), Arc::clone(step));
        Self { run, name: name.into(), step, halt, funds, depth: 0, task: Arc::default() }
    }

    /// One below it, with the same step. [`Self::end`] has to follow.
    pub fn start_child(&self, label: &str, halt: Halt, funds: Arc<Funds>) -> Self {
        let (step, parent) = (format!("{}[{label}]", self.name), self.name.clone());
        let share_usd = funds.left().dollars();
        self.run.trace.note(Event::AgentStarted { step: step.clone(), parent, share_usd });
        Self { name: step, halt, funds, ..self.clone() }
    }

    pub fn end(&self, outcome: Result<(), String>) {
        self.funds.hand_back();
        let report = self.report(outcome).into();
        self.run.trace.note(Event::AgentEnded { step: self.name.clone(), report });
    }

    pub fn report(&self, outcome: Result<(), String>) -> StepReport {
        let mut report = StepReport::new(&self.name, StepStatus::Completed, None);
        outcome.unwrap_or_else(|cause| report.fail(self.run.secrets().mask(&cause)));
        let spending = self.funds.spending();
        StepReport { cost_usd: spending.cost.dollars(), usage: spending.usage, ..report }
    }

    pub fn task(&self) -> MutexGuard<'_, TaskRecord> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

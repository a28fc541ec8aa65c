//! What a resumed run takes from its trace.

use std::collections::HashMap;

use super::{Event, Line};
use crate::money::Usd;
use crate::{StepReport, StepStatus, Usage};

#[derive(Debug, Default)]
pub(crate) struct Past {
    /// By identity, or by name for an attempt that never ended.
    pub spent: HashMap<String, (Usd, Usage)>,
    /// By identity: those whose latest attempt completed, each with its digest and its line.
    pub completed: HashMap<String, (String, usize, StepReport)>,
    /// By step: the line at which it, or one of its items, last began.
    pub started: HashMap<String, usize>,
    /// Those of tasks that never ended, each with its session.
    pub jobs: HashMap<String, Vec<(String, u64)>>,
}

impl Past {
    pub(super) fn of(lines: Vec<Line>) -> Self {
        let (mut past, mut session, mut reserved) = (Self::default(), String::new(), HashMap::new());
        for (line, Line { event, .. }) in lines.into_iter().enumerate() {
            match event {
                Event::RunStarted { session: name, .. } => session = name,
                Event::StepStarted { step, .. } => {
                    past.completed.remove(&step);
                    past.started.insert(step.split('[').next().unwrap_or_default().into(), line);
                }
                Event::Request { step, reserved_usd, .. } => {
                    past.spent.entry(step.clone()).or_default().0 += Usd::of(reserved_usd);
                    reserved.insert(step, Usd::of(reserved_usd));
                }
                Event::Reply { step, cost_usd, usage, .. } => {
                    let released = reserved.remove(&step).unwrap_or_default();
                    let (spent, tokens) = past.spent.entry(step).or_default();
                    *spent = *spent - released + Usd::of(cost_usd);
                    *tokens += usage;
                }
                Event::Job { step, job_id } => {
                    past.jobs.entry(step).or_default().push((session.clone(), job_id))
                }
                Event::StepEnded { step, identity, digest, report } => {
                    past.jobs.remove(&step);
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

    pub fn total(&self) -> Usd {
        self.spent.values().fold(Usd::ZERO, |sum, (spent, _)| sum + *spent)
    }
}

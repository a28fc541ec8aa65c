//! Takes a run one entry further.
//!
//! It only adds objects, so doing it twice does no harm: the entry that the workflow has recorded is the one that counts.

mod ending;
mod state;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use stockade_api::Refusal;
use stockade_flow::parts::unix_ms;

use crate::exchange::{Exchange, ObjectId};
use crate::ledger::{Assignment, Entry, RunId, entries_up_to, mark_head};
pub(crate) use state::RunState;

/// Leads to an assignment.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Ticket {
    pub number: u64,
    pub entry: ObjectId,
}

/// What the workflow has heard of an assignment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finished {
    pub number: u64,
    pub fate: Fate,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Fate {
    /// `attempt` is the try that has answered. It may have found the outcome of an earlier one.
    Done {
        outcome: ObjectId,
        attempt: u32,
    },
    /// The run was stopped while no worker had it.
    Canceled,
    Lost(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Planned {
    pub head: ObjectId,
    pub tickets: Vec<Ticket>,
}

pub(crate) struct Planner {
    pub state: RunState,
    /// By step, since all its items share them.
    inputs: HashMap<usize, ObjectId>,
}

impl Planner {
    /// Goes on from `earlier` if `head` follows from that.
    pub fn at(
        exchange: &Exchange,
        run: &RunId,
        head: Option<ObjectId>,
        earlier: Option<Self>,
    ) -> Result<Self, Refusal> {
        let known = earlier.as_ref().and_then(|earlier| earlier.state.head);
        let (reached, entries) = entries_up_to(exchange, head, |id| Some(id) == known)?;
        let mut planner = match earlier.filter(|_| reached == known) {
            Some(earlier) => earlier,
            None => Self { state: RunState::at_start(exchange, run)?, inputs: HashMap::new() },
        };
        entries.iter().try_for_each(|(id, entry)| planner.state.replay(*id, entry)).map(|()| planner)
    }

    /// It is consumed, since after a failure it would be ahead of the ledger.
    pub fn advance(
        mut self,
        exchange: &Exchange,
        finished: &[Finished],
        is_stopping: bool,
    ) -> Result<(Self, Planned), Refusal> {
        let outcome =
            |each: &Finished| if let Fate::Done { outcome, .. } = each.fate { Some(outcome) } else { None };
        // Only to have them come side by side. Each is asked for again.
        let _ = exchange.fetch(&Vec::from_iter(finished.iter().filter_map(outcome)));
        let (state, mut endings, mut changes) = (&mut self.state, Vec::new(), Vec::new());
        for finished in finished {
            let Some(launch) = state.running.get(&finished.number) else { continue };
            let (ending, own_changes) = ending::judge(exchange, &state.tree, launch, finished)?;
            state.tree.apply(&own_changes);
            state.end(&ending)?;
            changes.extend(own_changes);
            endings.push(ending);
        }
        let mut assignments = Vec::new();
        for number in state.launch(is_stopping) {
            let launch = &state.running[&number];
            let (task, step) = (&launch.task, launch.position.0);
            if !task.inputs.is_empty() && !self.inputs.contains_key(&step) {
                self.inputs.insert(step, exchange.put_value(&*task.inputs)?);
            }
            let (name, item, inputs) =
                (task.name.clone(), Vec::from_iter(task.item.clone()), self.inputs.get(&step).copied());
            assignments.push(Assignment {
                number,
                name,
                step,
                item,
                inputs,
                share: launch.share,
                again: state.again(task),
            });
        }
        let entry =
            Entry { previous: state.head, unix_ms: unix_ms(), endings, changes, is_stopping, assignments };
        let head = exchange.put_value(&entry)?;
        (state.head, state.entries) = (Some(head), state.entries + 1);
        mark_head(exchange, state.entries, head)?;
        let tickets =
            entry.assignments.iter().map(|assignment| Ticket { number: assignment.number, entry: head });
        Ok((self, Planned { head, tickets: tickets.collect() }))
    }
}

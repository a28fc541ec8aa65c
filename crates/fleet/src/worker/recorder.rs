//! A task's trace on a worker. It is also the gate for the task's requests to the model.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use stockade_api::Refusal;
use stockade_flow::Event;
use stockade_flow::parts::{Line, TraceSink, Usd};

use super::{Lease, Standing};
use crate::exchange::Exchange;
use crate::spending::mark_amount;

pub(super) struct Recorder {
    exchange: Exchange,
    assignment: u64,
    lease: Arc<dyn Lease>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lines: Vec<Line>,
    spent: Usd,
    /// For each actor that waits for a reply.
    reserved: HashMap<String, Usd>,
    marks: u64,
}

impl Recorder {
    pub fn new(exchange: Exchange, assignment: u64, lease: Arc<dyn Lease>) -> Self {
        Self { exchange, assignment, lease, state: Mutex::default() }
    }

    /// Records the most that the try has cost, or can cost by the requests that are under way.
    pub fn mark(&self) -> Result<(), Refusal> {
        let mut state = self.state();
        state.marks += 1;
        let (number, amount) =
            (state.marks, state.reserved.values().fold(state.spent, |sum, each| sum + *each));
        drop(state);
        mark_amount(&self.exchange, self.assignment, self.lease.attempt(), number, amount)
    }

    pub fn take_lines(&self) -> Vec<Line> {
        std::mem::take(&mut self.state().lines)
    }

    /// The mark comes first. So if the task is still this worker's after it, whoever takes over later will find it.
    fn reserve(&self, actor: &str, amount: Usd) -> io::Result<()> {
        self.state().reserved.insert(actor.into(), amount);
        let is_held = self.mark().map_err(io::Error::other).and_then(|()| match self.lease.confirm() {
            Standing::Held => Ok(()),
            _ => Err(io::Error::other("this worker no longer has the task")),
        });
        is_held.inspect_err(|_| _ = self.state().reserved.remove(actor))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TraceSink for Recorder {
    fn append(&self, lines: &[Value], last: &Event) -> io::Result<()> {
        match last {
            Event::Request { step, reserved_usd, .. } => self.reserve(step, Usd::of(*reserved_usd))?,
            Event::Reply { step, cost_usd, .. } => {
                let mut state = self.state();
                state.reserved.remove(step);
                state.spent += Usd::of(*cost_usd);
            }
            _ => {}
        }
        let lines = lines.iter().cloned().map(serde_json::from_value).collect::<Result<Vec<Line>, _>>()?;
        self.state().lines.extend(lines);
        Ok(())
    }
}

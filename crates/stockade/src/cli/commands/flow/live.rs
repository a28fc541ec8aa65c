//! Shows a run as it goes: on a terminal a line for each running step, and elsewhere a plain log.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use stockade_api::printable;
use stockade_flow::Event;
use stockade_toolbox::{Toolbox, describe, open_questions};

use super::report::word;

#[derive(Default)]
struct State {
    steps: HashMap<String, ProgressBar>,
    cost: f64,
    budget: f64,
    last_approval: String,
}

pub(super) struct Live {
    toolbox: Toolbox,
    screen: MultiProgress,
    total: ProgressBar,
    style: ProgressStyle,
    state: Mutex<State>,
}

impl Live {
    pub fn new(toolbox: Toolbox) -> anyhow::Result<Self> {
        let screen = MultiProgress::new();
        let total =
            screen.add(ProgressBar::no_length().with_style(ProgressStyle::with_template("{msg:.bold}")?));
        let style = ProgressStyle::with_template("{spinner:.cyan} {prefix:.bold} {elapsed:.dim} {wide_msg}")?;
        Ok(Self { toolbox, screen, total, style, state: Mutex::default() })
    }

    /// For a run that began earlier.
    pub fn begin(&self, budget: f64, cost: f64) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        (state.budget, state.cost) = (budget, cost);
    }

    pub fn show(&self, event: &Event) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let doing = |state: &State, step: &String, what: &str| {
            state.steps.get(step).iter().for_each(|line| line.set_message(printable(what)));
        };
        match event {
            Event::RunStarted { budget_usd, cost_usd, .. } => {
                (state.budget, state.cost) = (*budget_usd, *cost_usd)
            }
            Event::StepStarted { step, .. } | Event::AgentStarted { step, .. } => {
                state.steps.entry(step.clone()).or_insert_with(|| {
                    let line = ProgressBar::new_spinner()
                        .with_style(self.style.clone())
                        .with_prefix(printable(step));
                    let line = self.screen.insert_before(&self.total, line);
                    line.enable_steady_tick(Duration::from_millis(100));
                    line
                });
            }
            Event::Request { step, .. } => doing(&state, step, "waiting for the model"),
            Event::Reply { step, cost_usd, .. } => {
                state.cost += cost_usd;
                doing(&state, step, "checking");
            }
            Event::Retry { step, cause, wait_ms, .. } => {
                self.log(step, &format!("{cause}; retrying in {wait_ms} ms"))
            }
            Event::ToolCall { step, tool, arguments, .. } => {
                let subject = ["cmd", "path", "pattern", "agent", "prompt"]
                    .iter()
                    .find_map(|name| arguments[name].as_str());
                let what = format!("{tool:.64} {:.100}", subject.unwrap_or_default());
                doing(&state, step, &what);
                self.log(step, &what);
            }
            Event::Approval { step, approval_id: id, .. } if state.last_approval != *id => {
                state.last_approval.clone_from(id);
                let open = open_questions(&self.toolbox).unwrap_or_default();
                open.iter()
                    .filter(|open| open.approval.approval_id == *id)
                    .for_each(|open| self.print(&describe(&open.approval)));
                let what = format!("needs `stockade approve {id}` or `stockade deny {id}`");
                doing(&state, step, &what);
                self.log(step, &what);
            }
            Event::Check { step, failure: Some(failure), .. } => {
                self.log(step, failure.lines().next().unwrap_or_default())
            }
            Event::Lost { step, cost_usd, .. } => {
                state.cost += cost_usd;
                self.log(step, &format!("a worker was lost, which may have spent ${cost_usd:.4}"));
            }
            Event::StepEnded { step, report, .. } | Event::AgentEnded { step, report, .. } => {
                state.steps.remove(step).iter().for_each(ProgressBar::finish_and_clear);
                // A step's own cause is in the report.
                let cause = report.error.as_ref().filter(|_| matches!(event, Event::AgentEnded { .. }));
                let outcome = cause
                    .and_then(|cause| cause.lines().next())
                    .map_or(word(report.status), |cause| format!("ended: {cause:.200}"));
                self.log(step, &format!("{outcome} (${:.4})", report.cost_usd));
            }
            _ => {}
        }
        self.total.set_message(format!("${:.4} of ${}", state.cost, state.budget));
    }

    pub fn clear(&self) {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.steps.values().chain([&self.total]).for_each(ProgressBar::finish_and_clear);
    }

    fn log(&self, step: &str, what: &str) {
        self.print(&printable(&format!("[{step}] {what:.300}")));
    }

    pub fn print(&self, text: &str) {
        self.screen.suspend(|| drop(writeln!(io::stderr(), "{text}")));
    }
}

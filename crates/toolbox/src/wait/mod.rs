//! Blocking until something has happened to a job.

mod condition;
mod progress;

use std::time::Duration;

use serde::Deserialize;
use stockade_jobs::Job;
use stockade_output::Pattern;
use stockade_policy::Refusal;

use crate::budget::{budget, clamp};
use crate::{CallControl, Patience};
use condition::{Condition, OnPrompt};
pub(crate) use condition::{Position, Waited};

/// Clients give up at 60 s.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(45);
const WAIT_FOR_TERMINAL: Duration = Duration::from_secs(10);
const WAIT_AFTER_INPUT: Duration = Duration::from_secs(5);
const WAIT_BEFORE_HANDOVER: Duration = Duration::from_secs(2);
const MAX_WAIT_MS: u64 = 600_000;

/// What a call waits for. Any wait also ends when the job does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitMode {
    /// The end of the command.
    Completion,
    /// Output that the caller has not seen.
    Output,
}

/// How long a call waits, and how much it returns. A wait never changes a job's lifetime.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Wait {
    /// The longest wait, up to 600 s.
    pub yield_time_ms: Option<u64>,
    /// What to wait for.
    pub wait_mode: Option<WaitMode>,
    /// Return once the output matches this regular expression.
    pub wait_for: Option<String>,
    /// Return once this TCP port of the session has a listener.
    pub wait_for_port: Option<u16>,
    /// The budget for both streams, at 4 bytes a token: 2,048 by default and 16,384 at most.
    pub max_output_tokens: Option<u64>,
}

/// What the call did before it waits, which decides the defaults.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Launch,
    Input,
    EndOfInput,
    Poll,
}

/// A [`Wait`] that cannot be refused any more.
pub(crate) struct Checked {
    time: Option<Duration>,
    mode: Option<WaitMode>,
    pattern: Option<Pattern>,
    port: Option<u16>,
    is_explicit: bool,
    spent: Duration,
}

impl Wait {
    /// Whether the caller asked to wait. A budget alone does not.
    pub(crate) fn is_explicit(&self) -> bool {
        self.yield_time_ms.is_some()
            || self.wait_mode.is_some()
            || self.wait_for.is_some()
            || self.wait_for_port.is_some()
    }

    /// The output budget in bytes.
    pub(crate) fn budget(&self, notes: &mut Vec<String>) -> usize {
        budget(self.max_output_tokens, notes)
    }

    /// Call it before anything is started or sent.
    pub(crate) fn check(&self, notes: &mut Vec<String>) -> Result<Checked, Refusal> {
        if self.wait_for_port == Some(0) {
            return Err(Refusal::invalid("`wait_for_port` must be a port, from 1 to 65535."));
        }
        Ok(Checked {
            time: self
                .yield_time_ms
                .map(|ms| Duration::from_millis(clamp("yield_time_ms", ms, MAX_WAIT_MS, notes))),
            mode: self.wait_mode,
            pattern: self.wait_for.as_ref().map(|pattern| compile("wait_for", pattern)).transpose()?,
            port: self.wait_for_port,
            is_explicit: self.is_explicit(),
            spent: Duration::ZERO,
        })
    }
}

impl Checked {
    pub fn patience<'a>(&self, control: Option<&'a CallControl>) -> Patience<'a> {
        Patience { time: self.time.unwrap_or(DEFAULT_WAIT), control }
    }

    /// Takes the time that went on a person's answer off this wait, so that the call ends in its window.
    pub fn less(self, spent: Duration) -> Self {
        Self { spent, ..self }
    }

    pub fn is_only_for_the_end(&self) -> bool {
        self.pattern.is_none() && self.port.is_none() && self.mode != Some(WaitMode::Output)
    }

    pub fn before_handover(self) -> Self {
        Self { time: self.time.or(Some(WAIT_BEFORE_HANDOVER)), ..self }
    }

    pub fn condition(self, occasion: Occasion, job: &Job) -> Condition {
        let Self { time, mode, pattern, port, is_explicit, spent } = self;
        let is_terminal = job.record().is_ok_and(|record| record.terminal.is_some());
        let has_target = pattern.is_some() || port.is_some();
        // A server that reads its terminal is at a prompt long before it has done what was asked.
        let has_goal = has_target || mode == Some(WaitMode::Completion);
        let default_time = match occasion {
            _ if has_goal => DEFAULT_WAIT,
            Occasion::Launch if is_terminal => WAIT_FOR_TERMINAL,
            Occasion::Input | Occasion::EndOfInput => WAIT_AFTER_INPUT,
            Occasion::Launch | Occasion::Poll => DEFAULT_WAIT,
        };
        // A terminal echoes at once, so there the answer to input is its next prompt.
        let awaits_answer = occasion == Occasion::Input && !is_terminal && !has_goal;
        Condition {
            time: time
                .unwrap_or(default_time)
                .saturating_sub(spent)
                .max(time.unwrap_or(default_time).min(WAIT_AFTER_INPUT)),
            on_output: mode.map_or(awaits_answer, |mode| mode == WaitMode::Output),
            on_prompt: match occasion {
                _ if has_goal || !is_terminal => OnPrompt::Never,
                Occasion::Poll if is_explicit => OnPrompt::WithNews,
                _ => OnPrompt::Always,
            },
            // Someone who asks to wait on a command that has ended means what it left running.
            outlasts_command: has_target || is_explicit && occasion != Occasion::Launch && job.has_outcome(),
            pattern,
            port,
        }
    }
}

pub(crate) fn compile(argument: &str, pattern: &str) -> Result<Pattern, Refusal> {
    Pattern::new(pattern).map_err(|cause| {
        Refusal::invalid(format!(
            "`{argument}` is not a usable regex: {cause:.200}. Simplify it, and put \\ before any of .*+?()[]{{}}|^$ that is meant literally."
        ))
    })
}

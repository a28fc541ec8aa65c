//! Blocking until something has happened to a job.

use std::time::{Duration, Instant};

use serde::Deserialize;
use stockade_jobs::{Job, Wake};
use stockade_output::{Log, page};

use crate::{CallControl, Progress};

/// Clients give up at 60 s.
pub(crate) const DEFAULT_WAIT: Duration = Duration::from_secs(45);
pub(crate) const WAIT_AFTER_INPUT: Duration = Duration::from_secs(5);
const MAX_WAIT_MS: u64 = 600_000;

const BYTES_PER_TOKEN: u64 = 4;
const DEFAULT_TOKENS: u64 = 2048;
const MAX_TOKENS: u64 = 16_384;

/// Output comes in bursts. A wait for output lets one finish: until this long a pause, within a limit.
const BURST_PAUSE: Duration = Duration::from_millis(20);
const BURST_LIMIT: Duration = Duration::from_millis(200);

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
const PROGRESS_HEARTBEAT: Duration = Duration::from_secs(5);
const PROGRESS_BYTES: u64 = 1024;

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
    /// The budget for both streams, at 4 bytes a token: 2,048 by default and 16,384 at most.
    pub max_output_tokens: Option<u64>,
}

impl Wait {
    /// Whether the caller asked to wait. A budget alone does not.
    pub(crate) fn is_explicit(&self) -> bool {
        self.yield_time_ms.is_some() || self.wait_mode.is_some()
    }

    /// The output budget in bytes.
    pub(crate) fn budget(&self, notes: &mut Vec<String>) -> usize {
        let tokens = self.max_output_tokens.unwrap_or(DEFAULT_TOKENS);
        (clamp("max_output_tokens", tokens, MAX_TOKENS, notes) * BYTES_PER_TOKEN) as usize
    }

    pub(crate) fn condition(&self, time: Duration, mode: WaitMode, notes: &mut Vec<String>) -> Condition {
        let asked = self
            .yield_time_ms
            .map(|ms| Duration::from_millis(clamp("yield_time_ms", ms, MAX_WAIT_MS, notes)));
        Condition {
            time: asked.unwrap_or(time),
            mode: self.wait_mode.unwrap_or(mode),
            is_explicit: self.is_explicit(),
        }
    }
}

fn clamp(name: &str, asked: u64, most: u64, notes: &mut Vec<String>) -> u64 {
    if asked > most {
        notes.push(format!("{name} was clamped from {asked} to {most}."));
    }
    asked.min(most)
}

#[derive(Debug)]
pub(crate) struct Condition {
    time: Duration,
    mode: WaitMode,
    is_explicit: bool,
}

impl Condition {
    /// `seen` is how far into each stream the caller has read; `None` for a stream it ignores.
    pub fn wait(&self, job: &mut Job, seen: [Option<u64>; 2], control: Option<&CallControl>) {
        let started = Instant::now();
        let mut deadline = started + self.time;
        // Someone who asks to wait on a command that has ended means what it left running.
        let for_leftovers = self.is_explicit && job.has_outcome() && !job.is_new();
        let mut reporter = control.and_then(|control| Reporter::new(control, started, seen));
        let mut burst: Option<Instant> = None;
        let mut look_at_output = self.mode == WaitMode::Output;

        while job.is_live() && (for_leftovers || !job.has_outcome()) {
            let now = Instant::now();
            if now >= deadline || control.is_some_and(CallControl::is_interrupted) {
                return;
            }
            if std::mem::take(&mut look_at_output) {
                let Ok(logs) = job.logs() else { return };
                if logs.iter().zip(seen).any(|(log, seen)| seen.is_some_and(|seen| log.end() > seen)) {
                    let limit = *burst.get_or_insert(deadline.min(now + BURST_LIMIT));
                    deadline = limit.min(now + BURST_PAUSE);
                }
                job.wake_on_output(logs.iter().map(Log::end).sum());
            }
            let next_report = reporter.as_mut().map(|reporter| reporter.report(job, now));
            let until = next_report.map_or(deadline, |next| next.min(deadline));
            if job.wait(Some(until), control.map(CallControl::descriptor)) == Wake::Output {
                look_at_output = self.mode == WaitMode::Output;
                reporter.iter_mut().for_each(|reporter| reporter.has_news = true);
            }
        }
    }
}

/// Passes live output to a call's listener, at a pace that a client can display.
struct Reporter<'a> {
    listener: &'a (dyn Fn(Progress) + Send + Sync),
    started: Instant,
    last: Instant,
    reported: [u64; 2],
    has_news: bool,
}

impl<'a> Reporter<'a> {
    fn new(control: &'a CallControl, started: Instant, seen: [Option<u64>; 2]) -> Option<Self> {
        let reported = seen.map(Option::unwrap_or_default);
        Some(Self {
            listener: control.listener.as_deref()?,
            started,
            last: started,
            reported,
            has_news: true,
        })
    }

    /// Reports if it is time to. Returns when to call again.
    fn report(&mut self, job: &mut Job, now: Instant) -> Instant {
        let due =
            |this: &Self| this.last + if this.has_news { PROGRESS_INTERVAL } else { PROGRESS_HEARTBEAT };
        if now >= due(self) {
            let mut output = String::new();
            for (log, reported) in job.logs().iter().flatten().zip(&mut self.reported) {
                let from = log.end().saturating_sub(PROGRESS_BYTES / 2).max(*reported);
                output.extend(page(log, from, PROGRESS_BYTES as usize / 2).map(|page| page.text));
                *reported = log.end();
            }
            (self.listener)(Progress { job_id: job.id(), waited: now - self.started, output });
            job.wake_on_output(self.reported.iter().sum());
            (self.last, self.has_news) = (now, false);
        }
        due(self)
    }
}

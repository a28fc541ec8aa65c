//! What cuts work short: its step's deadline, an interrupted run, or whoever started it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::select_all;
use stockade_toolbox::CallControl;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::context::RunContext;

#[derive(Clone)]
pub(super) struct Halt {
    timeout: Duration,
    clock: Arc<Mutex<Clock>>,
    /// Each with the cause that it stands for, the outermost first.
    switches: Vec<(watch::Receiver<bool>, &'static str)>,
    runtime: Handle,
}

struct Clock {
    deadline: Instant,
    /// How many hold it still, and since when.
    pauses: usize,
    paused_at: Instant,
}

/// A clock that stands still is looked at this often, at most.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

impl Halt {
    /// `used` is the part of `timeout` that has passed already.
    pub fn new(run: &RunContext, timeout: Duration, used: Duration) -> Self {
        let now = Instant::now();
        Self {
            timeout,
            clock: Arc::new(
                Clock { deadline: now + timeout.saturating_sub(used), pauses: 0, paused_at: now }.into(),
            ),
            switches: vec![(run.interrupted.clone(), "it was interrupted")],
            runtime: run.runtime.clone(),
        }
    }

    /// One that is also reached when `true` is sent.
    pub fn with_switch(&self, cause: &'static str) -> (Self, watch::Sender<bool>) {
        let ((sender, receiver), mut halt) = (watch::channel(false), self.clone());
        halt.switches.push((receiver, cause));
        (halt, sender)
    }

    pub fn time_left(&self) -> Duration {
        let clock = self.clock();
        clock.deadline.saturating_duration_since(if clock.pauses > 0 {
            clock.paused_at
        } else {
            Instant::now()
        })
    }

    pub fn time_used(&self) -> Duration {
        self.timeout.saturating_sub(self.time_left())
    }

    /// For a wait that is not of the step's making.
    pub fn off_the_clock<T>(&self, wait: impl FnOnce() -> T) -> T {
        let mut clock = self.clock();
        clock.paused_at = if clock.pauses == 0 { Instant::now() } else { clock.paused_at };
        clock.pauses += 1;
        drop(clock);
        let done = wait();
        let clock = &mut *self.clock();
        clock.pauses -= 1;
        clock.deadline += if clock.pauses == 0 { clock.paused_at.elapsed() } else { Duration::ZERO };
        done
    }

    fn clock(&self) -> MutexGuard<'_, Clock> {
        self.clock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check(&self) -> Result<(), String> {
        match self.switches.iter().find(|(switch, _)| *switch.borrow()) {
            Some((_, cause)) => Err((*cause).into()),
            None if self.time_left().is_zero() => {
                Err(format!("it timed out: its timeout is {}", humantime::format_duration(self.timeout)))
            }
            None => Ok(()),
        }
    }

    async fn reached(self) -> String {
        let thrown = |(mut switch, _): (watch::Receiver<bool>, _)| {
            Box::pin(async move { switch.wait_for(|is| *is).await.is_ok() })
        };
        let mut any = select_all(self.switches.clone().into_iter().map(thrown));
        while !self.time_left().is_zero()
            && tokio::time::timeout(self.time_left().max(SHORTEST_WAIT), &mut any).await.is_err()
        {}
        self.check().err().unwrap_or_else(|| "the run has ended".into())
    }

    /// Cancels the control's calls when it is reached, until the result is dropped.
    pub fn guard(&self, control: &Arc<CallControl>) -> JoinSet<()> {
        let (reached, control, mut guard) = (self.clone().reached(), Arc::clone(control), JoinSet::new());
        let cancel = async move {
            reached.await;
            control.cancel();
        };
        guard.spawn_on(cancel, &self.runtime);
        guard
    }

    /// Blocks until `work` is done, or drops it.
    pub fn allow<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        self.check()?;
        self.runtime.block_on(async {
            tokio::select! {
                done = work => Ok(done),
                cause = self.clone().reached() => Err(cause),
            }
        })
    }
}

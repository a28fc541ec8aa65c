//! What cuts work short: its step's deadline, an interrupted run, or whoever started it.

use std::sync::Arc;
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
    deadline: Instant,
    /// Each with the cause that it stands for, the outermost first.
    switches: Vec<(watch::Receiver<bool>, &'static str)>,
    runtime: Handle,
}

impl Halt {
    /// `used` is the part of `timeout` that has passed already.
    pub fn new(run: &RunContext, timeout: Duration, used: Duration) -> Self {
        Self {
            timeout,
            deadline: Instant::now() + timeout.saturating_sub(used),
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
        self.deadline.saturating_duration_since(Instant::now())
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

    async fn reached(mut self) -> String {
        let switches = self.switches.iter_mut();
        let any = select_all(
            switches.map(|(switch, _)| Box::pin(async { switch.wait_for(|is| *is).await.is_ok() })),
        );
        let _ = tokio::time::timeout_at(self.deadline.into(), any).await;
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

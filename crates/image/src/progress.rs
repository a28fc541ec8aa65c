//! What the threads of a pull share: how far they are, and whether to go on.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use bytesize::ByteSize;
use stockade_api::printable;

use crate::error::{Error, Result};
use crate::store::Draft;

/// Gets one line for a person, ten times a second, on the caller's thread. It returns false to cancel.
pub type OnProgress<'a> = &'a (dyn Fn(&str) -> bool + Sync);

pub(crate) const TICK: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub bytes: Count,
    pub layers: Count,

    /// Why it was stopped. Later errors only follow from that.
    cause: OnceLock<Error>,
    setback: Mutex<Option<String>>,
}

#[derive(Debug, Default)]
pub(crate) struct Count {
    done: AtomicU64,
    total: AtomicU64,
}

impl Count {
    pub fn plan(&self, amount: u64) {
        self.total.fetch_add(amount, Relaxed);
    }

    pub fn advance(&self, amount: u64) {
        self.done.fetch_add(amount, Relaxed);
    }

    fn read(&self) -> [u64; 2] {
        [self.done.load(Relaxed), self.total.load(Relaxed)]
    }
}

impl Progress {
    /// Does `work` on another thread, which is free to block and to run an asynchronous runtime.
    pub fn watch<T: Send>(
        subject: &str,
        draft: &Draft,
        on_progress: OnProgress,
        work: impl FnOnce(&Self) -> Result<T> + Send,
    ) -> Result<T> {
        let progress = &Self::default();
        let (sender, outcome) = mpsc::channel();
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(work(progress))))?;
            loop {
                if !on_progress(&printable(&progress.line(subject))) {
                    progress.stop(Error::Canceled);
                }
                if progress.check().is_err() {
                    draft.stop_chores();
                }
                match outcome.recv_timeout(TICK) {
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::Canceled),
                    Ok(outcome) => return progress.cause.get().cloned().map_or(outcome, Err),
                }
            }
        })
    }

    pub fn stop(&self, cause: Error) {
        let _ = self.cause.set(cause);
    }

    pub fn check(&self) -> Result<()> {
        if self.cause.get().is_some() { Err(Error::Canceled) } else { Ok(()) }
    }

    /// What is being waited out, if anything.
    #[cfg(feature = "registry")]
    pub fn set_setback(&self, setback: Option<String>) {
        *self.setback.lock().unwrap_or_else(PoisonError::into_inner) = setback;
    }

    fn line(&self, subject: &str) -> String {
        let mut parts = Vec::new();
        if let [done, total @ (1..)] = self.bytes.read() {
            parts.push(format!("{} of {} fetched", ByteSize(done), ByteSize(total)));
        }
        if let [done, total @ (1..)] = self.layers.read() {
            parts.push(format!("{done} of {total} layers unpacked"));
        }
        parts.extend(self.setback.lock().unwrap_or_else(PoisonError::into_inner).clone());
        if parts.is_empty() { subject.into() } else { format!("{subject}: {}", parts.join(", ")) }
    }
}

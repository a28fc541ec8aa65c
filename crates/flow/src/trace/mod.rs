//! A run's events, as JSON Lines. They are for people, and are also all that a resume needs.

mod event;
mod file;
mod lane;
mod past;
mod runs;
mod timeline;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::secrets::Secrets;
pub use event::{Event, Submission};
pub use lane::{Lane, Stage};
pub use past::Past;
pub use runs::{RunLog, open_run, read_run, remove_old_runs, run_ids, runs_folder};
pub use timeline::{RunSummary, Timeline};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Line {
    version: u32,
    unix_ms: u64,
    #[serde(flatten)]
    event: Event,
}

impl Line {
    pub fn at(unix_ms: u64, event: Event) -> Self {
        Self { version: FORMAT, unix_ms, event }
    }
}

pub fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub type Listener = dyn Fn(&Event) + Send + Sync;

/// Where a trace's lines go.
pub trait TraceSink: Send + Sync {
    /// The lines hold no secret, and the last is of the event `last`. A request is sent only if this succeeds for it.
    fn append(&self, lines: &[Value], last: &Event) -> io::Result<()>;
}

pub struct Trace {
    pub run: String,
    pub path: PathBuf,
    sink: Arc<dyn TraceSink>,
    /// How many events `note` could not write, and the first cause.
    lost: Mutex<Option<(usize, io::Error)>>,
    pub secrets: Secrets,
    pub listener: Option<Box<Listener>>,
}

impl Trace {
    pub fn new(run: String, path: PathBuf, sink: Arc<dyn TraceSink>) -> Self {
        Self { run, path, sink, lost: None.into(), secrets: Secrets::default(), listener: None }
    }

    pub fn write(&self, event: Event) -> io::Result<()> {
        self.write_all(&[Line::at(unix_ms(), event)])
    }

    pub fn write_all(&self, lines: &[Line]) -> io::Result<()> {
        let Some(last) = lines.last() else { return Ok(()) };
        let mut masked = lines.iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>()?;
        masked.iter_mut().for_each(|line| self.secrets.mask_within(line));
        let written = self.sink.append(&masked, &last.event);
        if let Some(listener) = &self.listener {
            masked
                .into_iter()
                .try_for_each(|line| serde_json::from_value(line).map(|event| listener(&event)))?;
        }
        written
    }

    /// For an event that the run can go on without. A failure shows in [`Self::loss`].
    pub fn note(&self, event: Event) {
        if let Err(error) = self.write(event) {
            self.lost.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert((0, error)).0 += 1;
        }
    }

    pub fn loss(&self) -> Option<String> {
        let lost = self.lost.lock().unwrap_or_else(PoisonError::into_inner);
        lost.as_ref().map(|(count, error)| {
            format!(
                "The trace lacks {count} of the run's events ({error}). A resume may count a higher cost."
            )
        })
    }

    /// For a run that was refused, and is to leave nothing behind.
    pub fn discard_if_empty(&self) {
        if self.path.metadata().is_ok_and(|file| file.len() == 0) {
            // An empty trace is never resumed, so one that stays does no harm.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

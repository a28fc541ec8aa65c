//! A trace in the state folder.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::{Event, TraceSink};

/// Locked for as long as the run is alive. With it, the length of its whole lines.
pub(super) struct TraceFile(pub Mutex<(File, u64)>);

impl TraceSink for TraceFile {
    /// What a resume relies on is synced. The lines are written whole or not at all.
    fn append(&self, lines: &[Value], last: &Event) -> io::Result<()> {
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let (file, length) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A write that failed may have left a part of its line.
        if file.metadata()?.len() != *length {
            file.set_len(*length)?;
        }
        file.write_all(text.as_bytes()).inspect_err(|_| drop(file.set_len(*length)))?;
        *length += text.len() as u64;
        match last {
            Event::Request { .. }
            | Event::StepEnded { .. }
            | Event::Submitted(_)
            | Event::RunEnded { report: Some(_), .. } => file.sync_data(),
            _ => Ok(()),
        }
    }
}

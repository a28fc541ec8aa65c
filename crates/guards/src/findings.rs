//! What a job's results must say about its guards.

use std::path::{Path, PathBuf};

use stockade_api::printable;
use stockade_sandbox::Layout;

const MAX_NOTES: usize = 20;

#[derive(Debug, Default)]
pub struct Findings {
    pub notes: Vec<String>,
    /// A `write:` permission for each would have let a change through.
    pub denied_writes: Vec<PathBuf>,
}

impl Findings {
    /// A job chooses the names and keys in it.
    pub(crate) fn note(&mut self, note: String) {
        let note = match self.notes.len() {
            ..MAX_NOTES => printable(&format!("{note:.1000}")),
            _ => "More of this kind was found and dealt with than can be listed.".into(),
        };
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn deny(&mut self, path: &Path) {
        if self.denied_writes.len() < MAX_NOTES && !self.denied_writes.iter().any(|known| known == path) {
            self.denied_writes.push(path.into());
        }
    }
}

pub(crate) fn shown(layout: &Layout, path: &Path) -> String {
    format!("{:.200}", path.strip_prefix(&layout.workspace).unwrap_or(path).display().to_string())
}

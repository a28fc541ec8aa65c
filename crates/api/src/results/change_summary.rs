use schemars::JsonSchema;
use serde::Serialize;

use crate::changes::Changes;
use crate::printable::printable;
use crate::words::{in_words, shortened};

/// One entry of a session's history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ChangeSummary {
    /// What a diff or an undo takes.
    pub change_id: u64,
    /// When it was stored, in RFC 3339.
    pub time: String,
    /// The start of the command, or the tool.
    pub cause: String,
    /// The job, if a command made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<u64>,
    /// No call made it. The job was running, and anyone may have.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub between_calls: bool,
    /// A later change took it back, and still stands.
    #[serde(rename = "undone", skip_serializing_if = "std::ops::Not::not")]
    pub is_undone: bool,
    /// Its files.
    #[serde(flatten)]
    pub changes: Changes,
    /// What it touched that undo cannot restore.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_covered: Vec<String>,
    /// If it is undone, the part of `not_covered` that is still as the change left it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_undone: Vec<String>,
}

impl ChangeSummary {
    #[doc(hidden)]
    pub fn new(change_id: u64, time: String, cause: String, changes: Changes) -> Self {
        Self {
            change_id,
            time,
            cause,
            job_id: None,
            between_calls: false,
            is_undone: false,
            changes,
            not_covered: Vec::new(),
            not_undone: Vec::new(),
        }
    }

    /// Its paths, in words.
    #[doc(hidden)]
    pub fn summary(&self) -> String {
        in_words(&self.changes)
    }

    fn describe(&self) -> String {
        let cause = shortened(&self.cause, 80);
        let cause = match self.job_id {
            Some(job) if self.between_calls => format!("between calls, while job {job} ran: {cause}"),
            Some(job) => format!("job {job}: {cause}"),
            None => cause,
        };
        let (undone, gaps) = match self.is_undone {
            true if self.not_undone.is_empty() => (" (undone)", &self.not_undone),
            true => (" (partly undone)", &self.not_undone),
            false => ("", &self.not_covered),
        };
        let mut text =
            format!("{:<4} {}  {cause}{undone}\n     {}", self.change_id, self.time, self.summary());
        if !gaps.is_empty() {
            text += &format!("\n     not covered: {}", printable(&gaps.join(", ")));
        }
        text
    }
}

pub fn describe_changes(changes: &[ChangeSummary]) -> String {
    if changes.is_empty() {
        return "No changes are recorded.".into();
    }
    changes.iter().map(ChangeSummary::describe).collect::<Vec<_>>().join("\n")
}

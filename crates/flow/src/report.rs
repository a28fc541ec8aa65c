//! What a run returns.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Usage;

/// How a step or a flow ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// The model or the script finished, every check passed, and any fork was merged.
    Completed,
    /// `error` says why.
    Failed,
    /// It never started.
    Skipped,
}

/// The outcome of a flow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FlowReport {
    /// Completed only if every step is, and its files have reached the session.
    pub status: StepStatus,
    /// The id to resume it by, which is also the provenance of its files.
    pub run: String,
    /// All that it has spent, before a resume too.
    pub cost_usd: f64,
    /// In the flow's order.
    pub steps: Vec<StepReport>,
    /// Its JSON Lines trace.
    pub trace: std::path::PathBuf,
    /// After a run on other machines, the forks with results that were not merged and that no step names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_forks: Vec<String>,
    /// Whatever else a person should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// The outcome of a step, or of one of its items.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepReport {
    /// An item's is its step's with an index, as in `fix[0]`.
    pub name: String,
    /// How it ended.
    pub status: StepStatus,
    /// All the text that the model wrote, or what the script printed.
    pub result: String,
    /// The last block of it.
    pub conclusion: String,
    /// The JSON that it gave, or null. With `each`, an array of what the items gave.
    pub data: Value,
    /// A request whose usage never arrived counts at its worst case.
    pub cost_usd: f64,
    /// The judge's included.
    pub usage: Usage,
    /// Why it failed or was skipped.
    pub error: Option<String>,
    /// With `each`, the outcome of each item.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<StepReport>,
    /// The forks that hold work of its own that was not merged. They stay until they are dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_forks: Vec<String>,
    /// Whatever else a person should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl StepReport {
    #[doc(hidden)]
    pub fn new(name: &str, status: StepStatus, error: Option<String>) -> Self {
        let (result, conclusion, data, cost_usd, usage, items, kept_forks, notes) = Default::default();
        Self {
            name: name.into(),
            status,
            result,
            conclusion,
            data,
            cost_usd,
            usage,
            error,
            items,
            kept_forks,
            notes,
        }
    }

    /// An earlier cause stays first.
    #[doc(hidden)]
    pub fn fail(&mut self, cause: String) {
        self.status = StepStatus::Failed;
        self.error = Some(self.error.take().map_or(cause.clone(), |earlier| format!("{earlier}; {cause}")));
    }

    /// What later steps are given.
    pub(crate) fn value(&self) -> Value {
        if self.data.is_null() { self.conclusion.clone().into() } else { self.data.clone() }
    }
}

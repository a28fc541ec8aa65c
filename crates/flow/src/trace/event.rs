//! What a trace records.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stockade_blobs::Hash;

use crate::money::Usd;
use crate::task::Task;
use crate::{FlowReport, StepReport, StepStatus, Usage};

/// One that is longer is left out. Cut short, it could end in a part of a secret, which would not be masked.
const MAX_ITEM_BYTES: usize = 1000;

/// Something that happened in a run. `step` is the name of a step, an item, an attempt or a sub-agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Event {
    /// The run has begun, or been resumed with `cost_usd` spent.
    #[non_exhaustive]
    RunStarted { run: String, flow: Option<PathBuf>, session: String, budget_usd: f64, cost_usd: f64 },
    /// With `each`, `item` is the item, unless that is long.
    #[non_exhaustive]
    StepStarted {
        step: String,
        share_usd: f64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        item: Option<Value>,
    },
    /// A request is about to be sent. Until its reply it counts at `reserved_usd`.
    #[non_exhaustive]
    Request { step: String, reserved_usd: f64, max_output_tokens: u64 },
    /// A request has ended, well or not. `assumed_usd` is the part of its cost that the server did not report.
    #[non_exhaustive]
    Reply {
        step: String,
        cost_usd: f64,
        #[serde(default)]
        assumed_usd: f64,
        usage: Usage,
        text: String,
    },
    #[non_exhaustive]
    Retry { step: String, cause: String, wait_ms: u64 },
    /// This many old tool outputs were dropped from the context.
    #[non_exhaustive]
    Shed { step: String, outputs: usize },
    #[non_exhaustive]
    ToolCall { step: String, call_id: String, tool: String, arguments: Value },
    #[non_exhaustive]
    ToolResult {
        step: String,
        call_id: String,
        tool: String,
        result: String,
        is_error: bool,
        duration_ms: u64,
    },
    #[non_exhaustive]
    Job { step: String, job_id: u64, session: Option<String> },
    /// An attempt or a sub-agent has begun, with money taken from its parent's.
    #[non_exhaustive]
    AgentStarted { step: String, parent: String, share_usd: f64 },
    /// Its cost includes that of its own sub-agents.
    #[non_exhaustive]
    AgentEnded { step: String, report: Box<StepReport> },
    /// A fork is about to be made.
    #[non_exhaustive]
    Fork { step: String, fork: String },
    /// A fork was merged, unless there are `conflicts`.
    #[non_exhaustive]
    Merge { step: String, fork: String, change_id: Option<u64>, conflicts: Vec<String> },
    /// A worker was lost with this task, and may have spent this much on it.
    #[non_exhaustive]
    Lost { step: String, cost_usd: f64 },
    #[doc(hidden)]
    Submitted(Box<Submission>),
    /// The trace has all events of this many of the ledger's entries.
    #[doc(hidden)]
    Followed { entries: usize },
    /// A call waits for a person.
    #[non_exhaustive]
    Approval { step: String, approval_id: String },
    #[non_exhaustive]
    Check { step: String, check: String, failure: Option<String> },
    /// `identity` finds it again on a resume, and `digest` is of its definition and inputs.
    #[non_exhaustive]
    StepEnded { step: String, identity: String, digest: String, report: Box<StepReport> },
    /// `report` is there for a run on other machines, whose user may ask for it again.
    #[non_exhaustive]
    RunEnded {
        status: StepStatus,
        cost_usd: f64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        report: Option<Box<FlowReport>>,
    },
}

/// Where a run has gone that other machines carry out. It is all that is needed to follow it and collect it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    /// The workflow engine's address.
    pub engine: String,
    pub queue: String,
    pub workflow: String,
    /// The store that it travels through, and its folder there.
    pub store: String,
    pub generation: String,
    /// The first entry of its ledger: a SHA-256 and a size.
    pub start: (Hash, u64),
    /// The session that gets the results, and the fork of it that they come back in.
    pub session: String,
    pub fork: String,
    pub notes: Vec<String>,
}

#[doc(hidden)]
impl Event {
    pub fn step_started(task: &Task, share: Usd) -> Self {
        let item = task.item.clone().filter(|item| item.to_string().len() <= MAX_ITEM_BYTES);
        Self::StepStarted { step: task.name.clone(), share_usd: share.dollars(), item }
    }

    pub fn step_ended(task: &Task, report: &StepReport) -> Self {
        let (step, identity, digest) = (task.name.clone(), task.identity.clone(), task.digest.clone());
        Self::StepEnded { step, identity, digest, report: report.clone().into() }
    }

    pub fn failed_merge(step: &str, conflicts: &[String]) -> Self {
        let failure = Some(crate::step::describe_conflict(conflicts));
        Self::Check { step: step.into(), check: "merge".into(), failure }
    }

    pub fn lost(step: &str, cost: Usd) -> Self {
        Self::Lost { step: step.into(), cost_usd: cost.dollars() }
    }

    pub fn collected(report: &FlowReport) -> Self {
        Self::RunEnded {
            status: report.status,
            cost_usd: report.cost_usd,
            report: Some(report.clone().into()),
        }
    }
}

//! How jobs and calls end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a job, or a call, stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The command has not ended.
    Running,
    /// The command exited with 0, or a call that runs no command succeeded.
    Completed,
    /// The command exited with another code, or died of a signal.
    Failed,
    /// It was ended when its lifetime ran out.
    TimedOut,
    /// It was stopped on request.
    Canceled,
    /// It was ended for passing a limit.
    LimitExceeded,
    /// It may have run, and how it ended cannot be proved.
    Unknown,
    /// Nothing ran and nothing changed.
    Refused,
    /// Nothing has run: a person has to approve it first.
    PendingApproval,
}

/// The limit that a job passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// `limits.stored_output`, with `on_output_limit = "kill"`.
    Output,
    /// `limits.cpu`.
    Cpu,
    /// `limits.memory`.
    Memory,
    /// `limits.file_size`.
    FileSize,
    /// `limits.processes`.
    Processes,
}

display_as_serialized!(Status, Limit);

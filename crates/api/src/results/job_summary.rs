use schemars::JsonSchema;
use serde::Serialize;

use crate::refusal::Refusal;
use crate::status::Status;

/// One entry of `list_commands`.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobSummary {
    /// The job.
    pub job_id: u64,
    /// How it stands.
    pub status: Status,
    /// The first 500 characters of its command.
    pub command: String,
    /// The command's exit code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The signal that the command died of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// How long the command ran, or has run so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wall_ms: Option<u64>,
    /// The processes that outlived the command, as they were when it ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<String>,
    /// When the job's lifetime ends, and with it what is left running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_running_until_unix_ms: Option<u64>,
    /// How the processes that outlived the command were ended, unless they exited by themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_running_ended: Option<Status>,
    /// Why the job's record cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Refusal>,
}

impl JobSummary {
    /// With nothing known of the job.
    #[doc(hidden)]
    pub fn new(job_id: u64) -> Self {
        Self {
            job_id,
            status: Status::Unknown,
            command: String::new(),
            exit_code: None,
            signal: None,
            wall_ms: None,
            left_running: Vec::new(),
            left_running_until_unix_ms: None,
            left_running_ended: None,
            error: None,
        }
    }

    #[doc(hidden)]
    pub fn is_live(&self) -> bool {
        is_live(self.status, &self.left_running)
    }
}

pub(super) fn is_live(status: Status, left_running: &[String]) -> bool {
    status == Status::Running || !left_running.is_empty()
}

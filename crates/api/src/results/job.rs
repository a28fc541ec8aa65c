//! What the tools that run, feed and stop a command return.

use super::flat::ToolResult;
use super::text::with_job_text;
use crate::changes::CallChanges;
use crate::sandbox::SandboxInfo;
use crate::status::{Limit, Status};

/// How a job stands. Each field is described where [`ToolResult`] has it.
#[derive(Debug, Clone)]
pub struct JobState {
    pub job_id: u64,
    pub status: Status,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub wall_ms: Option<u64>,
    pub pipeline: Vec<i32>,
    pub limit: Option<Limit>,
    pub waiting_for_input: bool,
    pub matched: Option<bool>,
    pub left_running: Vec<String>,
    pub left_running_until_unix_ms: Option<u64>,
    pub left_running_ended: Option<Status>,
    pub denied: Vec<String>,
    pub denied_seen: Vec<String>,
    pub likely_denied: Option<String>,
    pub may_ask: bool,
    pub sandbox: Option<SandboxInfo>,
    pub approval_id: Option<String>,
    pub granted: Vec<String>,
    pub escalated: bool,
}

impl JobState {
    /// For a job whose record cannot be read.
    pub fn unknown(job_id: u64) -> Self {
        Self {
            job_id,
            status: Status::Unknown,
            exit_code: None,
            signal: None,
            wall_ms: None,
            pipeline: Vec::new(),
            limit: None,
            waiting_for_input: false,
            matched: None,
            left_running: Vec::new(),
            left_running_until_unix_ms: None,
            left_running_ended: None,
            denied: Vec::new(),
            denied_seen: Vec::new(),
            likely_denied: None,
            may_ask: false,
            sandbox: None,
            approval_id: None,
            granted: Vec::new(),
            escalated: false,
        }
    }

    pub(crate) fn flatten(self) -> ToolResult {
        ToolResult {
            job_id: Some(self.job_id),
            exit_code: self.exit_code,
            signal: self.signal,
            wall_ms: self.wall_ms,
            pipeline: self.pipeline,
            limit: self.limit,
            waiting_for_input: self.waiting_for_input,
            matched: self.matched,
            left_running: self.left_running,
            left_running_until_unix_ms: self.left_running_until_unix_ms,
            left_running_ended: self.left_running_ended,
            denied: self.denied,
            denied_seen: self.denied_seen,
            likely_denied: self.likely_denied,
            may_ask: self.may_ask,
            sandbox: self.sandbox,
            approval_id: self.approval_id,
            granted: self.granted,
            escalated: self.escalated,
            ..ToolResult::new(self.status)
        }
    }
}

/// A job, with what it printed and changed during a call.
#[derive(Debug, Clone)]
pub struct JobResult {
    pub job: JobState,
    pub stdout: String,
    pub stderr: String,
    /// How many bytes of output this result passes over.
    pub omitted_bytes: u64,
    pub changed: CallChanges,
    pub notes: Vec<String>,
}

impl JobResult {
    /// With no output and no changes yet.
    pub fn new(job: JobState, notes: Vec<String>) -> Self {
        let (stdout, stderr, changed) = Default::default();
        Self { job, stdout, stderr, omitted_bytes: 0, changed, notes }
    }
}

impl From<JobResult> for ToolResult {
    fn from(JobResult { job, stdout, stderr, omitted_bytes, changed, notes }: JobResult) -> Self {
        let CallChanges { changes, change_id, not_covered } = changed;
        with_job_text(Self {
            stdout,
            stderr,
            omitted_bytes,
            changes,
            change_id,
            not_covered,
            notes,
            ..job.flatten()
        })
    }
}

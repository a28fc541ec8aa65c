//! The one flat form that every tool's own result takes at a door: in JSON, and in the public library.

use schemars::JsonSchema;
use serde::Serialize;

use super::change_summary::ChangeSummary;
use super::job_summary::{JobSummary, is_live};
use crate::changes::Changes;
use crate::image::Image;
use crate::refusal::{ErrorCode, Refusal};
use crate::sandbox::{Backend, Mode, SandboxInfo};
use crate::status::{Limit, Status};

/// The result of any tool. In JSON, fields that say nothing are left out.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolResult {
    /// How the job stands, or the call if it is about no job.
    pub status: Status,
    /// The job, unique in its session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<u64>,
    /// The command's exit code. A command that died of a signal has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The number of the signal that the command died of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// How long the command ran, or has run so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wall_ms: Option<u64>,
    /// Standard output as a terminal would show it, within the budget.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stdout: String,
    /// Standard error, within the same budget.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    /// How many bytes of output this result passes over.
    #[serde(skip_serializing_if = "is_zero")]
    pub omitted_bytes: u64,
    /// From `read_output`: where the next page starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<u64>,
    /// From the tools that return a page: whether there is more already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_more: Option<bool>,
    /// Each stage's exit code, when an early stage of the last pipeline failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pipeline: Vec<i32>,
    /// The limit that ended the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// The command is blocked on its terminal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waiting_for_input: bool,
    /// With `wait_for` or `wait_for_port`: whether what was waited for came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<bool>,
    /// The first ten processes that outlived the command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<String>,
    /// When the job's lifetime ends, and with it what is left running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_running_until_unix_ms: Option<u64>,
    /// How the processes that outlived the command were ended, unless they exited by themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_running_ended: Option<Status>,
    /// The permissions that would have let it through. Nothing is rerun with them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<String>,
    /// Those of `denied` whose refusal Stockade saw itself. The others are inferred from the output.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_seen: Vec<String>,
    /// Where no permission can be named: how the sandbox probably got in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likely_denied: Option<String>,
    /// The sandbox as the job was launched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxInfo>,
    /// The approval that the call waits for, or that the job ran by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// The permissions that a rule or an approval gave the job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub granted: Vec<String>,
    /// A rule or an approval let the job run outside the sandbox.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub escalated: bool,
    /// The workspace's files that changed during the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// What `undo_changes` takes to restore them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_id: Option<u64>,
    /// Paths that were or may have been touched, and that undo cannot restore, each with the cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_covered: Vec<String>,
    /// The SHA-256 of the file that was read or written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
    /// From `read_file`, the lines; from `search_files`, what was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// From `read_file`, in place of content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// From `edit_file`, the start of what changed; from `list_changes`, a patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// From `list_changes`, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<ChangeSummary>>,
    /// From `list_commands`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<Vec<JobSummary>>,
    /// From `sandbox_status`: the mode that the next command gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// From `sandbox_status`: what would confine it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
    /// From `sandbox_status`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforced: Option<Vec<String>>,
    /// From `sandbox_status`, each with its fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_enforced: Option<Vec<String>>,
    /// Whatever else the caller should know: a clamped value, lost output, undelivered input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Why the call was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Refusal>,
    /// The whole result, as a model reads it.
    pub text: String,
    /// The approval that this very call posed.
    #[doc(hidden)]
    #[serde(skip)]
    pub new_question: Option<String>,
    /// Whether a call that asks for what was denied can be put to a person.
    #[serde(skip)]
    pub(crate) may_ask: bool,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl ToolResult {
    /// Those of `denied` that a grant would give. In read-only mode a note says that no `write:` would help.
    #[doc(hidden)]
    pub fn grantable(&self) -> impl Iterator<Item = &str> {
        let is_grantable =
            |denied: &&str| !self.sandbox.is_some_and(|sandbox| sandbox.mode.rules_out(denied));
        self.denied.iter().map(String::as_str).filter(is_grantable)
    }

    /// Whether any process of the job was alive.
    #[doc(hidden)]
    pub fn is_live(&self) -> bool {
        is_live(self.status, &self.left_running)
    }

    pub(crate) fn new(status: Status) -> Self {
        Self {
            status,
            job_id: None,
            exit_code: None,
            signal: None,
            wall_ms: None,
            stdout: String::new(),
            stderr: String::new(),
            omitted_bytes: 0,
            next_cursor: None,
            has_more: None,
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
            sandbox: None,
            approval_id: None,
            granted: Vec::new(),
            escalated: false,
            new_question: None,
            may_ask: false,
            changes: None,
            change_id: None,
            not_covered: Vec::new(),
            hash: None,
            content: None,
            image: None,
            diff: None,
            history: None,
            jobs: None,
            mode: None,
            backend: None,
            enforced: None,
            not_enforced: None,
            notes: Vec::new(),
            error: None,
            text: String::new(),
        }
    }

    /// A program that ignores `SIGXFSZ` shows only by its message that it met the limit.
    #[doc(hidden)]
    pub fn is_limit_inferred(&self) -> bool {
        let signal = libc::SIGXFSZ;
        self.limit == Some(Limit::FileSize)
            && self.signal != Some(signal)
            && self.exit_code != Some(128 + signal)
    }
}

impl From<Refusal> for ToolResult {
    fn from(refusal: Refusal) -> Self {
        let status = if refusal.code == ErrorCode::Unconfirmed { Status::Unknown } else { Status::Refused };
        Self { text: format!("{status}: {refusal}"), error: Some(refusal), ..Self::new(status) }
    }
}

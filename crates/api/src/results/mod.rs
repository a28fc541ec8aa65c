//! The results that several tools share, the flat form that all of them convert into, and its text.

mod change_summary;
mod flat;
mod job;
mod job_summary;
mod pending;
mod text;
mod write;

pub use change_summary::{ChangeSummary, describe_changes};
pub use flat::ToolResult;
pub use job::{JobResult, JobState};
pub use job_summary::JobSummary;
pub use pending::{Approvable, PendingApproval};
pub use text::explain_job;
pub(crate) use text::{job_table, with_file_text, with_job_text};
pub use write::WriteResult;

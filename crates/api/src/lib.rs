//! The tools as types: what each takes, what it returns, and why it may be refused.
//!
//! The command line, the MCP server, the library and flows all speak these. Nothing here does any I/O.
//!
//! This crate is internal to `stockade` and has no stable API, apart from what that re-exports.

/// Prints a keyword as JSON and the configuration spell it.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )*};
}

mod catalog;
mod changes;
mod image;
mod json_size;
pub mod keyword;
mod parameter;
mod printable;
mod refusal;
mod results;
mod sandbox;
mod selection;
mod sessions;
mod status;
mod stored_images;
mod stream;
mod tools;
pub mod v1;
mod words;

pub use catalog::{INSTRUCTIONS, TOOLS, Tool, ToolCall};
pub use changes::{CallChanges, ChangeCounts, Changes};
pub use image::Image;
pub use json_size::check_json_size;
pub use parameter::{flat_schema, read_arguments};
pub use printable::{printable, printable_lines};
pub use refusal::{ErrorCode, Refusal};
pub use results::{
    Approvable, ChangeSummary, JobResult, JobState, JobSummary, PendingApproval, ToolResult, WriteResult,
    describe_changes, explain_job,
};
pub use sandbox::{Backend, Mode, SandboxInfo};
pub use selection::Selection;
pub use sessions::{DropResult, ForkResult, MergeResult, MergeSide, SessionSummary};
pub use status::{Limit, Status};
pub use stored_images::{ImageExport, ImageList, ImageRemoval, ImageSession, ImageSummary};
pub use stream::Stream;
pub use tools::{
    ApplyPatch, EditFile, EditFileResult, ExecCommand, FileContent, ListChanges, ListChangesResult,
    ListCommands, ListCommandsResult, OutputPage, ReadFile, ReadFileResult, ReadOutput, ReadOutputResult,
    SandboxStatus, SandboxStatusResult, SearchFiles, SearchFilesResult, StopCommand, ToolArguments,
    UndoChanges, Wait, WaitMode, WriteFile, WriteFileResult, WriteStdin,
};
pub use words::{in_words, inferred_denials, name_some, shortened};

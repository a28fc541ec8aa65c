//! Runs commands for an AI agent: confined by the kernel, durable across crashes, with bounded output.
//!
//! ```no_run
//! use stockade::{ExecCommand, Status, Stockade};
//!
//! fn main() -> Result<(), stockade::Refusal> {
//!     stockade::init();
//!     let stockade = Stockade::builder().workspace("my-project").build()?;
//!     let result = stockade.exec_command(ExecCommand::script("cargo test"))?;
//!     assert_eq!(result.status, Status::Completed, "{}", result.text);
//!     Ok(())
//! }
//! ```
//!
//! Calls block, and a [`Stockade`] can be shared between threads. From async code, make them on a
//! blocking pool. Jobs belong to their session and not to this process: the `stockade` command, and
//! the next run of your program, see the same ones.

#![deny(missing_docs)]

// Shared with `stockade-worker`, and no part of the stable API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use stockade_api::Selection;
pub use stockade_api::{
    ApplyPatch, Backend, ChangeCounts, ChangeSummary, Changes, DropResult, EditFile, ErrorCode, ExecCommand,
    ForkResult, Image, JobSummary, Limit, ListChanges, MergeResult, MergeSide, Mode, ReadFile, ReadOutput,
    Refusal, SandboxInfo, SearchFiles, SessionSummary, Status, Stream, ToolResult, Wait, WaitMode, WriteFile,
    WriteStdin,
};
pub use stockade_toolbox::{
    Answer, Approval, CallControl, GrantScope, OutputEvent, Progress, Risk, SavedGrant, Subscription,
    describe,
};
use stockade_toolbox::{Approver, Options, Toolbox, tools};

/// Model steps and flows, with a hard budget and verified results.
#[cfg(feature = "flow")]
pub mod flow {
    pub use stockade_flow::{
        Api, Event, Flow, FlowReport, McpServer, Model, Output, Price, RunOptions, Step, StepReport,
        StepStatus, Usage,
    };
}

/// The file store: inputs brought to a workspace, and outputs kept with who made them.
pub mod store {
    pub use stockade_toolbox::store::{Expected, Link, Maker, Problem, Store, StoredFile, Synced, Transfer};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/tools.md")]
struct ManualExample;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/forks.md")]
struct ForksExample;

static INITIALIZED: AtomicBool = AtomicBool::new(false);

/// Lets this program serve as Stockade's background process. Call it first in `main`.
///
/// Stockade starts that process by running the current executable again. There this function does
/// not return; everywhere else it returns at once. It must run before any thread is started, so
/// outside `#[tokio::main]`. Where you do not own `main`, use [`Builder::program`].
pub fn init() {
    stockade_toolbox::run_keeper_if_asked();
    INITIALIZED.store(true, Ordering::Relaxed);
}

/// The host's choices. Each has the default that it has on the command line.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Builder(Options);

impl Builder {
    /// The folder that commands work in.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self(Options { workspace: Some(folder.into()), ..self.0 })
    }

    /// The session that owns the jobs, a `/tmp` and a loopback network.
    pub fn session(self, name: impl Into<String>) -> Self {
        Self(Options { session: Some(name.into()), ..self.0 })
    }

    /// The image that the session gets for its root at its first call, which pulls it if it is missing.
    pub fn image(self, reference: impl Into<String>) -> Self {
        Self(Options { image: Some(reference.into()), ..self.0 })
    }

    /// Has commands work in the image's working folder, and in no folder of the host. [`Self::build`] then pulls the
    /// image if it is missing.
    pub fn no_workspace(self) -> Self {
        Self(Options { no_workspace: true, ..self.0 })
    }

    /// A configuration file that wins over the user's and the workspace's.
    pub fn config(self, file: impl Into<PathBuf>) -> Self {
        Self(Options { config: Some(file.into()), ..self.0 })
    }

    /// Wins over every configuration file.
    pub fn mode(self, mode: Mode) -> Self {
        Self(Options { mode: Some(mode), ..self.0 })
    }

    /// Grants a permission, such as `net:example.com`, besides those in the configuration.
    pub fn allow(mut self, permission: impl Into<String>) -> Self {
        self.0.allow.push(permission.into());
        self
    }

    /// Has `decide` ask a person, on the calling thread, whenever a call needs approval. [`describe`] makes
    /// the text to show. With `None` the call returns as pending, for `stockade approve` to settle.
    pub fn on_approval(self, decide: impl Fn(&Approval) -> Option<Answer> + Send + Sync + 'static) -> Self {
        let approver = Approver::new("callback", move |question| decide(&question.approval));
        Self(Options { approver: Some(approver), ..self.0 })
    }

    /// Where records and output are kept.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self(Options { state: Some(folder.into()), ..self.0 })
    }

    /// A `stockade` binary of this version to use as the background process, in place of [`init`].
    pub fn program(self, path: impl Into<PathBuf>) -> Self {
        Self(Options { keeper_program: Some(path.into()), ..self.0 })
    }

    /// Checks the choices and the configuration, and takes a copy of the environment. Starts nothing.
    pub fn build(self) -> Result<Stockade, Refusal> {
        if self.0.keeper_program.is_none() && !INITIALIZED.load(Ordering::Relaxed) {
            let message =
                "Call stockade::init() first in main, or name a stockade binary with Builder::program.";
            return Err(Refusal::new(ErrorCode::InvalidConfig, message));
        }
        let toolbox = Toolbox::new(self.0)?.started()?;
        toolbox.config()?;
        Ok(Stockade { toolbox: Arc::new(toolbox), control: None })
    }
}

/// One session's tools. An `Err` from any of them means that nothing ran and nothing changed.
#[derive(Debug, Clone)]
pub struct Stockade {
    toolbox: Arc<Toolbox>,
    control: Option<Arc<CallControl>>,
}

impl Stockade {
    /// Starts from the defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The same session, with calls that `control` can cut short and that report progress to it.
    #[must_use]
    pub fn with_control(&self, control: Arc<CallControl>) -> Self {
        Self { toolbox: Arc::clone(&self.toolbox), control: Some(control) }
    }

    /// Calls a tool by name, with arguments as a model wrote them. A refusal is a result here.
    pub fn call(&self, tool: &str, arguments: serde_json::Value) -> ToolResult {
        self.toolbox.call(tool, arguments, self.control.as_deref())
    }

    /// Runs a command and waits for it. A command that fails, or that waits for approval, is still `Ok`.
    pub fn exec_command(&self, command: ExecCommand) -> Result<ToolResult, Refusal> {
        tools::exec_command(&self.toolbox, command, self.control.as_deref()).map(Into::into)
    }

    /// Sends a job input or waits for it, and returns the output that no call has returned yet.
    pub fn write_stdin(&self, write: WriteStdin) -> Result<ToolResult, Refusal> {
        tools::write_stdin(&self.toolbox, write, self.control.as_deref()).map(Into::into)
    }

    /// Reads a page of a job's stored output.
    pub fn read_output(&self, read: ReadOutput) -> Result<ToolResult, Refusal> {
        tools::read_output(&self.toolbox, read, self.control.as_deref()).map(Into::into)
    }

    /// Follows a job's output as events. Interrupting this handle's control ends the iteration.
    pub fn subscribe(&self, job_id: u64) -> Result<Subscription, Refusal> {
        Ok(stockade_toolbox::subscribe(self.toolbox.job(job_id)?, true, self.control.clone()))
    }

    /// Ends a job and all its processes, and returns once they are gone.
    pub fn stop_command(&self, job_id: u64) -> Result<ToolResult, Refusal> {
        tools::stop_command(&self.toolbox, job_id).map(Into::into)
    }

    /// Lists the live jobs and the latest finished ones, in [`ToolResult::jobs`].
    pub fn list_commands(&self) -> Result<ToolResult, Refusal> {
        tools::list_commands(&self.toolbox).map(Into::into)
    }

    /// Reads a page of a file, or an image, as a command of the session would see it.
    pub fn read_file(&self, read: ReadFile) -> Result<ToolResult, Refusal> {
        tools::read_file(&self.toolbox, read).map(Into::into)
    }

    /// Finds lines in files, or lists files.
    pub fn search_files(&self, search: SearchFiles) -> Result<ToolResult, Refusal> {
        tools::search_files(&self.toolbox, search, self.control.as_deref()).map(Into::into)
    }

    /// Replaces text in a file, and leaves its other bytes as they are.
    pub fn edit_file(&self, edit: EditFile) -> Result<ToolResult, Refusal> {
        tools::edit_file(&self.toolbox, edit, self.control.as_deref()).map(Into::into)
    }

    /// Makes or replaces a file.
    pub fn write_file(&self, write: WriteFile) -> Result<ToolResult, Refusal> {
        tools::write_file(&self.toolbox, write, self.control.as_deref()).map(Into::into)
    }

    /// Applies a unified diff or a `*** Begin Patch` patch, wholly or not at all.
    pub fn apply_patch(&self, patch: &str) -> Result<ToolResult, Refusal> {
        self.apply_patch_with(ApplyPatch::new(patch))
    }

    /// The same, with options such as the files' encoding.
    pub fn apply_patch_with(&self, patch: ApplyPatch) -> Result<ToolResult, Refusal> {
        tools::apply_patch(&self.toolbox, patch, self.control.as_deref()).map(Into::into)
    }

    /// Restores the files of a [`ToolResult::change_id`], or of the session's latest change.
    pub fn undo_changes(&self, change_id: Option<u64>) -> Result<ToolResult, Refusal> {
        tools::undo_changes(
            &self.toolbox,
            change_id.map_or(Selection::Latest, Selection::One),
            self.control.as_deref(),
        )
        .map(Into::into)
    }

    /// Takes back all changes after this one, as one change. 0 is the session's start.
    pub fn undo_to(&self, change_id: u64) -> Result<ToolResult, Refusal> {
        tools::undo_changes(&self.toolbox, Selection::After(change_id), self.control.as_deref())
            .map(Into::into)
    }

    /// Lists the session's changes in [`ToolResult::history`], and if asked shows them in [`ToolResult::diff`].
    pub fn list_changes(&self, wanted: ListChanges) -> Result<ToolResult, Refusal> {
        tools::list_changes(&self.toolbox, wanted).map(Into::into)
    }

    /// Makes a fork: a session with a private copy of this one's files as they are now. Returns its tools, and what
    /// there is to say about it. It lasts until it is dropped by [`Self::drop_session`].
    pub fn fork(&self, name: &str) -> Result<(Self, ForkResult), Refusal> {
        let result = stockade_toolbox::fork_session(&self.toolbox, &[name.into()], self.control.as_deref())?;
        Ok((Self { toolbox: self.toolbox.in_session(name)?.into(), control: None }, result))
    }

    /// The name of the session that these tools work in.
    pub fn session(&self) -> &str {
        self.toolbox.session_name()
    }

    /// Lists the workspace's sessions, forks included.
    pub fn sessions(&self) -> Result<Vec<SessionSummary>, Refusal> {
        stockade_toolbox::list_sessions(&self.toolbox)
    }

    /// Brings a fork's changes into this session, as one change. A conflict is still `Ok`, and changes nothing.
    pub fn merge(&self, fork: &str) -> Result<MergeResult, Refusal> {
        stockade_toolbox::merge_fork(&self.toolbox, fork, None)
    }

    /// The same, and where the two conflict at a file, it takes the whole of this side's.
    pub fn merge_preferring(&self, fork: &str, side: MergeSide) -> Result<MergeResult, Refusal> {
        stockade_toolbox::merge_fork(&self.toolbox, fork, Some(side))
    }

    /// Says what [`Self::merge`] would do, and changes nothing.
    pub fn check_merge(&self, fork: &str) -> Result<MergeResult, Refusal> {
        stockade_toolbox::check_merge(&self.toolbox, fork, None)
    }

    /// Ends a session and its jobs, and frees its space. A fork with work that is not merged needs `force`.
    pub fn drop_session(&self, name: &str, force: bool) -> Result<DropResult, Refusal> {
        stockade_toolbox::drop_sessions(&self.toolbox, &[name.into()], force)
    }

    /// Lets a model work through one step. A step that fails is still `Ok`.
    #[cfg(feature = "flow")]
    pub fn agent(
        &self,
        model: flow::Model,
        step: flow::Step,
        budget_usd: f64,
    ) -> Result<flow::FlowReport, Refusal> {
        self.run_flow(&flow::Flow::new(model, vec![step], budget_usd), flow::RunOptions::default())
    }

    /// Checks a flow and runs it. Interrupting this handle's control ends its steps and their jobs.
    #[cfg(feature = "flow")]
    pub fn run_flow(
        &self,
        flow: &flow::Flow,
        options: flow::RunOptions,
    ) -> Result<flow::FlowReport, Refusal> {
        stockade_flow::run(&self.toolbox, flow, options, self.control.clone())
    }

    /// Opens the workspace's file store, as it is configured now.
    pub fn store(&self) -> Result<store::Store, Refusal> {
        self.toolbox.store()
    }

    /// Saves permissions, as `stockade allow` does: all of them or none. They are the host's to give, not a model's.
    pub fn save_grants(
        &self,
        permissions: impl IntoIterator<Item = impl Into<String>>,
        scope: GrantScope,
    ) -> Result<Vec<SavedGrant>, Refusal> {
        let permissions: Vec<String> = permissions.into_iter().map(Into::into).collect();
        stockade_toolbox::save_grants(&self.toolbox, &permissions, scope, "library")
    }

    /// Removes saved permissions from this session and its workspace, and returns them.
    pub fn forget_grants(
        &self,
        permissions: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Vec<SavedGrant>, Refusal> {
        let permissions: Vec<String> = permissions.into_iter().map(Into::into).collect();
        stockade_toolbox::forget_grants(&self.toolbox, &permissions, None, "library")
    }

    /// Lists the saved permissions that this session's commands get.
    pub fn saved_grants(&self) -> Result<Vec<SavedGrant>, Refusal> {
        stockade_toolbox::saved_grants(&self.toolbox)
    }

    /// Builds a sandbox, and says what it enforces and what it does not.
    pub fn sandbox_status(&self) -> Result<ToolResult, Refusal> {
        tools::sandbox_status(&self.toolbox).map(Into::into)
    }
}

//! Lets a model work through the toolbox, within a budget and until a check passes.
//!
//! A [`Flow`] is checked, and then scheduled as tasks: one for each step, or for each of its items. Every task
//! goes through the same loop, and ends in a [`StepReport`].
//!
//! This crate is internal to `stockade` and has no stable API, apart from what that re-exports.

mod context;
mod destinations;
pub mod fleet;
mod http;
mod model;
mod money;
pub mod parsers;
mod remote;
mod report;
mod run;
mod secrets;
mod spec;
mod step;
mod storage;
mod task;
mod trace;

pub use destinations::AllowedServer;
pub use money::{Price, Usage};
pub use report::{FlowReport, StepReport, StepStatus};
pub use run::{RunOptions, run};
pub use spec::{Api, Fault, Flow, McpServer, Model, Output, Placement, Step, read_flow, read_schema};
pub use trace::{Event, Lane, RunLog, RunSummary, Stage, Timeline, remove_old_runs, run_ids, runs_folder};

/// What a run is made of, for one whose tasks are carried out on other machines.
pub mod parts {
    pub use crate::context::{Connections, RunContext};
    pub use crate::destinations::Destinations;
    pub use crate::money::Usd;
    pub use crate::run::{Launch, Schedule, image_session, open_trace, prepare, relay_interrupt};
    pub use crate::spec::check;
    pub use crate::step::{Ended, Progress, fork_name, perform, unresolved_conflict};
    pub use crate::storage::Storage;
    pub use crate::task::Task;
    pub use crate::trace::{Line, Listener, Past, Submission, Trace, TraceSink, open_run, read_run, unix_ms};
}

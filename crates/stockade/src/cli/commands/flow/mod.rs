//! `stockade flow`, `stockade agent` and `stockade worker`.

mod agent;
mod attend;
mod live;
mod report;
mod workers;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use stockade_api::printable;
use stockade_flow::fleet::{Fleet, SubmitSettings};
use stockade_flow::{Flow, Placement, RunOptions, StepStatus, read_flow};
use stockade_toolbox::Toolbox;

use crate::cli::exit;
use crate::cli::print::{print_json, print_line, warn};
pub use agent::{AGENT_EXAMPLES, Agent, agent};
use attend::attend;
use report::print_report;
pub use workers::{WORKER_EXAMPLES, Worker, worker};

pub const FLOW_EXAMPLES: &str = "Examples:
  stockade flow check flow.toml
  stockade flow run flow.toml --resume
  stockade flow run flow.toml --temporal --detach   # on the machines that run `stockade worker`
  stockade flow status 20260301T093000120-5f1c";

#[derive(Debug, Subcommand)]
pub enum FlowCommand {
    /// Run a flow; exits 1 if a step does not complete
    Run(RunFlow),
    /// Find the faults in a flow, and spend nothing
    Check {
        file: PathBuf,
        /// By the limits for a run on Temporal
        #[arg(long)]
        temporal: bool,
    },
    /// Follow a run on Temporal to its end, and merge its results; exits 1 if a step does not complete
    Status { run: String },
    /// End a run on Temporal and its jobs, and merge what it has completed
    Stop { run: String },
}

#[derive(Debug, Args)]
pub struct RunFlow {
    file: PathBuf,
    /// Go on with the file's latest run, repeating no step that completed
    #[arg(long)]
    resume: bool,
    /// With --resume: this run, and not the latest
    #[arg(long, value_name = "ID", requires = "resume")]
    run: Option<String>,
    /// Run the steps on the machines that run `stockade worker`
    #[arg(long)]
    temporal: bool,
    /// With --temporal: print the run's id, and do not wait for it
    #[arg(long, requires = "temporal")]
    detach: bool,
    /// With --temporal: the task queue
    #[arg(long, env = "TEMPORAL_TASK_QUEUE", default_value = workers::DEFAULT_QUEUE, value_name = "NAME")]
    queue: String,
    /// With --temporal: a worker that is silent for so long counts as dead
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = workers::worker_timeout, requires = "temporal")]
    worker_timeout: Duration,
}

pub fn flow(
    fleet: Option<&dyn Fleet>,
    toolbox: &Toolbox,
    command: FlowCommand,
    json: bool,
) -> anyhow::Result<u8> {
    match command {
        FlowCommand::Run(run) => run_flow(fleet, toolbox, run, json),
        FlowCommand::Status { run } => workers::follow(fleet, toolbox, &run, false, json),
        FlowCommand::Stop { run } => workers::follow(fleet, toolbox, &run, true, json),
        FlowCommand::Check { file, temporal } => {
            let Some(flow) = read(toolbox, &file, temporal, json)? else { return Ok(exit::FAILED) };
            let text = format!(
                "{} has no faults. Steps: {}. Budget: ${}.",
                file.display(),
                flow.steps.len(),
                flow.budget_usd
            );
            if json { print_json(&json!({"status": "completed", "faults": []})) } else { print_line(&text) }
                .map(|()| 0)
        }
    }
}

fn run_flow(fleet: Option<&dyn Fleet>, toolbox: &Toolbox, run: RunFlow, json: bool) -> anyhow::Result<u8> {
    // Before the file is read, which may be a pipe.
    let fleet = run.temporal.then(|| workers::provided(fleet)).transpose()?;
    let Some(flow) = read(toolbox, &run.file, run.temporal, json)? else { return Ok(exit::FAILED) };
    let mut options = RunOptions::default();
    (options.resume, options.run) = (run.resume, run.run);
    let Some(fleet) = fleet else {
        let (report, code) = attend(toolbox, &flow, options)?;
        return print_report(toolbox, &report, flow.budget_usd, json).map(|()| code);
    };
    toolbox.config()?.warnings.iter().for_each(warn);
    let settings = SubmitSettings { queue: run.queue, worker_timeout: run.worker_timeout };
    let id = fleet.submit(toolbox, &flow, &options, settings, workers::notify())?;
    warn(workers::advice(toolbox, &id));
    match run.detach {
        true if json => print_json(&json!({"status": "running", "run": id})).map(|()| 0),
        true => print_line(&id).map(|()| 0),
        false => workers::follow(Some(fleet), toolbox, &id, false, json),
    }
}

/// `None` if it has faults, which have been printed.
fn read(toolbox: &Toolbox, file: &Path, is_for_workers: bool, json: bool) -> anyhow::Result<Option<Flow>> {
    let placement = if is_for_workers { Placement::OnWorkers } else { Placement::Here };
    match read_flow(file, toolbox.config()?.mode, placement) {
        Ok(flow) => return Ok(Some(flow)),
        Err(faults) if json => print_json(
            &json!({"status": StepStatus::Failed, "cost_usd": 0.0, "steps": [], "faults": faults}),
        )?,
        Err(faults) => faults.iter().for_each(|fault| warn(printable(&fault.in_file(file)))),
    }
    Ok(None)
}

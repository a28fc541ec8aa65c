//! One run of a flow, from its checks to its report.

mod graph;
mod images;
mod leftovers;
mod local;
mod schedule;

use std::collections::HashSet;
use std::fmt;
use std::io;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use stockade_api::{ErrorCode, Refusal};
use stockade_toolbox::{CallControl, Toolbox};
use tokio::sync::watch;

use crate::context::{Connections, RunContext};
use crate::destinations::Destinations;
use crate::spec::Placement;
use crate::storage::Storage;
use crate::trace::{Listener, Past, Trace, open_run};
use crate::{Event, Flow, FlowReport, Step, StepReport, StepStatus};
pub use images::image_session;
pub use schedule::{Launch, Schedule};

/// How a flow is run.
#[derive(Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Go on with the latest run of the flow's file.
    pub resume: bool,
    /// Go on with the run that has this id.
    pub run: Option<String>,
    /// A person is watching, so a call that needs approval waits for it. Otherwise the model is told.
    pub waits_for_approval: bool,
    listener: Option<Box<Listener>>,
}

impl RunOptions {
    /// Calls `listener` for each event, from any thread.
    #[must_use]
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("RunOptions")
            .field("resume", &self.resume)
            .field("run", &self.run)
            .finish_non_exhaustive()
    }
}

/// An `Err` means that no request was sent, and nothing changed.
pub fn run(
    toolbox: &Toolbox,
    flow: &Flow,
    options: RunOptions,
    control: Option<Arc<CallControl>>,
) -> Result<FlowReport, Refusal> {
    crate::spec::check(flow, toolbox.config()?.mode, Placement::Here)?;
    let connections = Arc::new(Connections::new(flow, toolbox, &Destinations::Any)?);
    let finished = Arc::new(CallControl::new().map_err(failed)?);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().map_err(failed)?;
    let (mut trace, past) = open_trace(toolbox, flow, &options)?;
    (trace.secrets, trace.listener) = (connections.secrets.clone(), options.listener);
    let hidden = connections.secrets.hidden_from(toolbox);
    let mut notes = Vec::new();
    let prepared = images::open_all(&hidden, flow, &trace.run).and_then(|images| {
        let storage = prepare(toolbox, flow, &trace, &past, &mut notes);
        Ok((
            storage.inspect_err(|_| drop(images::close_all(toolbox, &images, past.started.is_empty())))?,
            images,
        ))
    });
    let ((storage, mut notes), images) = match prepared {
        Ok(prepared) => prepared,
        Err(refusal) if notes.is_empty() => {
            trace.discard_if_empty();
            return Err(refusal);
        }
        Err(refusal) => return Ok(not_started(flow, &trace, &past, &refusal, notes)),
    };
    let run = Arc::new(RunContext {
        flow: Arc::new(flow.clone()),
        toolbox: hidden,
        images,
        connections,
        trace: Arc::new(trace),
        storage,
        runtime: runtime.handle().clone(),
        interrupted: relay_interrupt(control, Arc::clone(&finished)),
        waits_for_approval: options.waits_for_approval,
    });

    let mut schedule = Schedule::new(Arc::clone(&run.flow), past);
    local::run_all(&run, &mut schedule);
    let mut report = FlowReport::of(schedule, &run.trace);
    notes.extend(images::close_all(toolbox, &run.images, report.status == StepStatus::Completed));
    report.notes.splice(..0, notes);
    run.trace.note(Event::RunEnded { status: report.status, cost_usd: report.cost_usd, report: None });
    report.notes.extend(run.trace.loss());
    finished.interrupt();
    runtime.shutdown_background();
    Ok(report)
}

/// Starts the run's trace, or takes over that of the run to resume.
pub fn open_trace(toolbox: &Toolbox, flow: &Flow, options: &RunOptions) -> Result<(Trace, Past), Refusal> {
    let (trace, past) = open_run(toolbox, flow.file.as_deref(), options.resume, options.run.as_deref())?;
    if past.submission.is_some() {
        let message = format!(
            "Nothing ran: the run {0} is on Temporal, and its result has not been collected. Run `{1} flow status {0}` first.",
            trace.run,
            toolbox.command()
        );
        return Err(Refusal::new(ErrorCode::Conflict, message));
    }
    Ok((trace, past))
}

/// All that comes before the first step. `changes` gets a line for each thing that it has changed.
pub fn prepare(
    toolbox: &Toolbox,
    flow: &Flow,
    trace: &Trace,
    past: &Past,
    changes: &mut Vec<String>,
) -> Result<(Storage, Vec<String>), Refusal> {
    leftovers::check_results_are_merged(toolbox, past)?;
    let (storage, mut notes) = Storage::pull(toolbox, changes)?;
    leftovers::end_jobs(toolbox, past, changes)?;
    notes.extend(leftovers::account_for_forks(toolbox, past));
    let started = Event::RunStarted {
        run: trace.run.clone(),
        flow: flow.file.clone(),
        session: toolbox.session_name().into(),
        budget_usd: flow.budget_usd,
        cost_usd: past.total().dollars(),
    };
    trace.write(started).map(|()| (storage, notes)).map_err(failed)
}

/// The report of a run that had changed something by the time it could not go on, and so is no refusal.
fn not_started(flow: &Flow, trace: &Trace, past: &Past, cause: &Refusal, notes: Vec<String>) -> FlowReport {
    let skipped = |step: &Step| StepReport::new(&step.name, StepStatus::Skipped, Some(cause.to_string()));
    FlowReport {
        status: StepStatus::Failed,
        run: trace.run.clone(),
        cost_usd: past.total().dollars(),
        steps: flow.steps.iter().map(skipped).collect(),
        trace: trace.path.clone(),
        kept_forks: Vec::new(),
        notes,
    }
}

impl FlowReport {
    /// For a schedule that has run out. The steps whose fate no task has recorded are added to the trace.
    #[doc(hidden)]
    pub fn of(schedule: Schedule, trace: &Trace) -> Self {
        let over = "The run is OVER its budget: the server reported more tokens than its requests allowed.";
        let (notes, cost_usd) =
            (Vec::from_iter(schedule.is_over_budget().then(|| over.into())), schedule.spent().dollars());
        let (flow, steps) = schedule.into_reports();
        let with_items: HashSet<&String> =
            flow.steps.iter().filter(|step| step.each.is_some()).map(|step| &step.name).collect();
        let has_failed = |report: &StepReport| report.status == StepStatus::Failed;
        let is_untold = |report: &&StepReport| {
            report.status == StepStatus::Skipped
                || has_failed(report)
                    && with_items.contains(&report.name)
                    && !report.items.iter().any(has_failed)
        };
        for StepReport { name, status, error, cost_usd, usage, .. } in steps.iter().filter(is_untold) {
            let report = StepReport {
                cost_usd: *cost_usd,
                usage: *usage,
                ..StepReport::new(name, *status, error.clone())
            };
            let (step, identity, report) = (name.clone(), name.clone(), report.into());
            trace.note(Event::StepEnded { step, identity, digest: String::new(), report });
        }
        let is_completed = steps.iter().all(|step| step.status == StepStatus::Completed);
        let status = if is_completed { StepStatus::Completed } else { StepStatus::Failed };
        Self {
            status,
            run: trace.run.clone(),
            cost_usd,
            steps,
            trace: trace.path.clone(),
            kept_forks: Vec::new(),
            notes,
        }
    }
}

fn failed(error: io::Error) -> Refusal {
    Refusal::new(ErrorCode::Internal, format!("Nothing ran: {error}."))
}

/// Its thread ends once `finished` is interrupted.
pub fn relay_interrupt(
    control: Option<Arc<CallControl>>,
    finished: Arc<CallControl>,
) -> watch::Receiver<bool> {
    let control = control.unwrap_or_else(|| Arc::clone(&finished));
    let (sender, receiver) = watch::channel(control.is_interrupted());
    std::thread::spawn(move || {
        let mut either = [&control, &finished]
            .map(|control| PollFd::from_borrowed_fd(control.descriptor(), PollFlags::IN));
        let _ = rustix::io::retry_on_intr(|| poll(&mut either, None));
        sender.send_replace(true);
    });
    receiver
}

//! The connection to Temporal, and what the user's end asks of it.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use stockade_api::{ErrorCode, Refusal};
use stockade_flow::parts::Submission;
use temporalio_client::errors::{WorkflowInteractionError, WorkflowStartError};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{
    Client, ClientOptions, Connection, WorkflowExecutionStatus, WorkflowHandle, WorkflowStartOptions,
};
use temporalio_common::protos::temporal::api::enums::v1::{
    PendingActivityState, PendingWorkflowTaskState, TaskQueueType,
};
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflow::v1::PendingActivityInfo;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;
use tokio::runtime::Runtime;

use crate::workflow::{FlowRun, Input, PROGRESS, Progress};

/// For one call, its retries included.
const PATIENCE: Duration = Duration::from_secs(10);
/// A worker that has just been started needs a moment.
const WAIT_FOR_WORKER: Duration = Duration::from_secs(5);
/// A worker's poll lasts a minute, and Temporal goes on listing it long after.
const LONGEST_POLL: Duration = Duration::from_secs(75);
/// A workflow that has had news for so long, and no worker to take it, has none.
const UNSERVED_FOR: Duration = Duration::from_secs(15);

pub fn runtime() -> Result<Arc<Runtime>, Refusal> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(4096)
        .enable_all()
        .build();
    runtime.map(Arc::new).map_err(|error| Refusal::new(ErrorCode::Internal, format!("Nothing ran: {error}.")))
}

pub struct Temporal {
    pub client: Client,
    /// Its server and its namespace.
    pub address: String,
    runtime: Arc<Runtime>,
}

/// A workflow as Temporal has it.
pub enum Sighting {
    Running {
        progress: Progress,
        lacks_worker: bool,
    },
    /// With why, in case the run itself has not ended.
    Ended(Progress, String),
    Unknown,
}

impl Temporal {
    /// By Temporal's own variables and profile.
    pub fn connect(runtime: &Arc<Runtime>) -> Result<Self, Refusal> {
        let misconfigured = |error: &dyn Error| {
            let message = format!(
                "Temporal's settings cannot be used: {error}. Check the TEMPORAL_ variables and the profile."
            );
            Refusal::new(ErrorCode::InvalidConfig, message)
        };
        let (connection, options) =
            ClientOptions::load_from_config(Default::default()).map_err(|error| misconfigured(&error))?;
        let (host, port) =
            (connection.target.host_str().unwrap_or_default(), connection.target.port_or_known_default());
        let address = format!("{host}:{}/{}", port.unwrap_or_default(), options.namespace);
        let connection = wait(runtime, &address, Connection::connect(connection))?
            .map_err(|error| failed(&address, &error))?;
        let client = Client::new(connection, options).map_err(|error| misconfigured(&error))?;
        Ok(Self { client, address, runtime: Arc::clone(runtime) })
    }

    pub fn await_worker(&self, queue: &str) -> Result<(), Refusal> {
        let deadline = Instant::now() + WAIT_FOR_WORKER;
        while !self.has_worker(queue)? {
            if Instant::now() > deadline {
                return Err(Refusal::new(ErrorCode::TemporalUnavailable, self.no_worker(queue)));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    pub fn no_worker(&self, queue: &str) -> String {
        format!(
            "No worker is listening on the queue {queue} at {}. Start one with `stockade worker --queue {queue}`.",
            self.address
        )
    }

    pub fn has_worker(&self, queue: &str) -> Result<bool, Refusal> {
        let request = DescribeTaskQueueRequest {
            namespace: self.client.options().namespace.clone(),
            task_queue: Some(TaskQueue { name: queue.into(), ..TaskQueue::default() }),
            task_queue_type: TaskQueueType::Workflow.into(),
            ..Default::default()
        };
        let described = self.wait(self.client.clone().describe_task_queue(request.into_request()))?;
        let pollers = described.map_err(|error| failed(&self.address, &error))?.into_inner().pollers;
        Ok(pollers
            .iter()
            .any(|poller| poller.last_access_time.is_some_and(|time| age(time.seconds) < LONGEST_POLL)))
    }

    pub fn start(&self, submission: &Submission, worker_timeout: Duration) -> Result<(), Refusal> {
        let input = Input { run: submission.into(), worker_timeout, head: None, waiting: Vec::new() };
        let options = WorkflowStartOptions::new(&submission.queue, &submission.workflow).build();
        match self.wait(self.client.start_workflow(FlowRun::run, input, options))? {
            // The answer to a first try was lost.
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(()),
            Err(error) => Err(failed(&self.address, &error)),
        }
    }

    pub fn cancel(&self, submission: &Submission) -> Result<(), Refusal> {
        match self.wait(self.handle(submission).cancel(Default::default()))? {
            Ok(()) | Err(WorkflowInteractionError::NotFound(_)) => Ok(()),
            Err(error) => Err(failed(&self.address, &error)),
        }
    }

    pub fn look_at(&self, submission: &Submission) -> Result<Sighting, Refusal> {
        let described = match self.wait(self.handle(submission).describe(Default::default()))? {
            Err(WorkflowInteractionError::NotFound(_)) => return Ok(Sighting::Unknown),
            described => described.map_err(|error| failed(&self.address, &error))?,
        };
        let mut progress: Progress = described
            .memo()
            .get(PROGRESS)
            .map_err(|error| failed(&self.address, &error))?
            .unwrap_or_default();
        let cause = match described.status() {
            WorkflowExecutionStatus::Running
            | WorkflowExecutionStatus::ContinuedAsNew
            | WorkflowExecutionStatus::Paused => {
                let news = described
                    .raw()
                    .pending_workflow_task
                    .as_ref()
                    .filter(|task| task.state() == PendingWorkflowTaskState::Scheduled);
                let since = news.and_then(|task| task.original_scheduled_time.or(task.scheduled_time));
                let lacks_worker = since.is_some_and(|time| age(time.seconds) > UNSERVED_FOR);
                let tasks = &described.raw().pending_activities;
                let told = progress.trouble.or_else(|| tasks.iter().find_map(trouble_of));
                let is_untaken = |task: &PendingActivityInfo| {
                    task.state() == PendingActivityState::Scheduled
                        && task.scheduled_time.is_some_and(|time| age(time.seconds) > UNSERVED_FOR)
                };
                let untaken = (!tasks.is_empty() && tasks.iter().all(is_untaken)).then(|| {
                    format!(
                        "No worker takes its tasks: none is listening on the queue {}, or all are busy.",
                        submission.queue
                    )
                });
                progress.trouble = told.map(|trouble| format!("A worker says: {trouble}")).or(untaken);
                return Ok(Sighting::Running { progress, lacks_worker });
            }
            WorkflowExecutionStatus::Terminated => "its workflow was terminated".into(),
            _ => progress.trouble.clone().unwrap_or("its workflow has ended early".into()),
        };
        Ok(Sighting::Ended(progress, cause))
    }

    /// Returns once the workflow has ended, or after `most`.
    pub fn await_end(&self, submission: &Submission, most: Duration) {
        let (handle, deadline) = (self.handle(submission), Instant::now() + most);
        let ended = self
            .runtime
            .block_on(async { tokio::time::timeout(most, handle.get_result(Default::default())).await });
        if !matches!(ended, Ok(Ok(_))) {
            std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        }
    }

    fn handle(&self, submission: &Submission) -> WorkflowHandle<Client, FlowRun> {
        self.client.get_workflow_handle(&submission.workflow)
    }

    fn wait<T>(&self, call: impl Future<Output = T>) -> Result<T, Refusal> {
        wait(&self.runtime, &self.address, call)
    }
}

/// What its worker waits for, or why it keeps being handed back.
fn trouble_of(task: &PendingActivityInfo) -> Option<String> {
    let details = task.heartbeat_details.as_ref().and_then(|details| details.payloads.first());
    let failure = task
        .last_failure
        .as_ref()
        .filter(|_| task.attempt > 2 && task.state() == PendingActivityState::Scheduled);
    details
        .and_then(|details| serde_json::from_slice(&details.data).ok()?)
        .or(failure.map(|failure| failure.message.clone()))
}

fn wait<T>(runtime: &Runtime, address: &str, call: impl Future<Output = T>) -> Result<T, Refusal> {
    let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, call).await });
    answer.map_err(|_| failed(address, &std::io::Error::other("there was no answer in 10 seconds")))
}

fn failed(address: &str, error: &(dyn Error + 'static)) -> Refusal {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    let cause = innermost
        .downcast_ref::<temporalio_client::tonic::Status>()
        .map_or_else(|| innermost.to_string(), |status| status.message().into());
    let message = format!(
        "Temporal at {address} cannot be reached, or refuses: {:.300}. Check the server, TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE.",
        cause.trim_end_matches('.')
    );
    Refusal::new(ErrorCode::TemporalUnavailable, message)
}

fn age(unix_seconds: i64) -> Duration {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .saturating_sub(Duration::from_secs(unix_seconds.max(0) as u64))
}

//! The workflow. It holds only the ledger's head, and has each ticket served as an activity.
//!
//! Its history is replayed, so what it does must depend on nothing but that history. All that knows about flows is in the
//! activities, and all that passes through here is a hash, a number or the text of an error.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};
use stockade_fleet::{Fate, Finished, ObjectId, Planned, RunId, Ticket};
use temporalio_common::{MemoValues, RetryPolicy};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, ContinueAsNewOptions,
    LocalActivityOptions, MemoValue, TimerOptions, WorkflowCancellationToken, WorkflowContext,
    WorkflowResult,
};

use crate::activities::{Activities, PlanRequest};

/// The key in the memo under which [`Progress`] is kept. A memo can be read with no worker listening.
pub const PROGRESS: &str = "progress";
/// A task that has taken so many workers with it is given up.
const MAX_TRIES: u32 = 20;
/// Above the longest timeout of a step, which its worker enforces.
const LONGEST_TRY: Duration = Duration::from_secs(8 * 86_400);
const LONGEST_PLAN: Duration = Duration::from_secs(3600);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);
/// Each failed plan adds to the history. With pauses that grow to this, an outage can last for weeks.
const LONGEST_PAUSE_SECONDS: u64 = 600;
/// A history is renewed only with no task running, so one round of tasks runs with slots to spare. This many run before.
const ROUNDS_IN_A_HISTORY: usize = 4;
/// Temporal allows 51,200, and the 1,000 tasks that may be running add up to 10,000 more.
const MOST_EVENTS: u32 = 30_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    pub run: RunId,
    pub worker_timeout: Duration,
    /// With `waiting`, what an earlier history has left.
    pub head: Option<ObjectId>,
    pub waiting: Vec<Ticket>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub head: Option<ObjectId>,
    /// Why no entry can be added for now.
    pub trouble: Option<String>,
}

#[workflow]
#[derive(Default)]
pub struct FlowRun;

type Context = WorkflowContext<FlowRun>;
/// Oldest first, each with how many the history had started before it.
type Running = Vec<(usize, LocalBoxFuture<'static, Finished>)>;

#[workflow_methods]
impl FlowRun {
    #[run(name = "stockade-flow")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, input: Input) -> WorkflowResult<Progress> {
        let (mut input, mut running, mut finished) = (input, Vec::new(), Vec::new());
        let (mut started, mut widest, mut failures) = (0, 0, 0);
        loop {
            let is_stopping = ctx.cancellation_token().is_cancelled();
            if is_stopping {
                finished.extend(
                    input
                        .waiting
                        .drain(..)
                        .map(|ticket| Finished { number: ticket.number, fate: Fate::Canceled }),
                );
            }
            if input.head.is_none() || !finished.is_empty() {
                let request = PlanRequest {
                    run: input.run.clone(),
                    head: input.head,
                    finished: finished.clone(),
                    is_stopping,
                };
                let mut progress = Progress { head: input.head, trouble: None };
                match plan(ctx, request).await {
                    Ok(Planned { head, tickets }) => {
                        (input.head, progress.head, failures) = (Some(head), Some(head), 0);
                        input.waiting.extend(tickets);
                        finished.clear();
                    }
                    Err(error) => (progress.trouble, failures) = (Some(cause_of(&error)), failures + 1),
                }
                ctx.upsert_memo([(PROGRESS, Some(MemoValue::new(progress.clone())))])?;
                // Whoever collects the run finds the outcomes that are not in the ledger.
                if running.is_empty() && if failures > 0 { is_stopping } else { input.waiting.is_empty() } {
                    return Ok(progress);
                }
                if failures > 0 {
                    // A stop cuts the pause short, once.
                    let (seconds, token) = match is_stopping {
                        true => (2, WorkflowCancellationToken::new()),
                        false => (LONGEST_PAUSE_SECONDS.min(failures), ctx.cancellation_token()),
                    };
                    ctx.timer(
                        TimerOptions::builder(Duration::from_secs(seconds)).cancellation_token(token).build(),
                    )
                    .await;
                    finished.extend(take_finished(&mut running, false).await);
                    continue;
                }
                if ctx.cancellation_token().is_cancelled() && !input.waiting.is_empty() {
                    continue;
                }
            }
            if !is_due_for_renewal(ctx, &running, started, widest) {
                for ticket in std::mem::take(&mut input.waiting) {
                    running.push((started, serve(ctx, &input, ticket)));
                    started += 1;
                }
                widest = widest.max(running.len());
            } else if running.is_empty() {
                // Left alone, the SDK passes on the memo that this history began with.
                let mut memo = MemoValues::new();
                memo.insert(PROGRESS, Progress { head: input.head, trouble: None });
                ctx.continue_as_new(input.clone(), ContinueAsNewOptions::builder().memo(memo).build())?;
            }
            finished = take_finished(&mut running, true).await;
        }
    }
}

/// `widest` is the most tasks that have run at once.
fn is_due_for_renewal(ctx: &Context, running: &Running, started: usize, widest: usize) -> bool {
    let few_rounds = ROUNDS_IN_A_HISTORY * widest;
    // Waiting for one that has outlasted so many others could leave all slots empty for hours.
    let has_long_task = running.first().is_some_and(|(earlier, _)| started - earlier > few_rounds);
    let is_convenient = started > few_rounds && !has_long_task;
    ctx.history_length() > MOST_EVENTS || ctx.continue_as_new_suggested() && is_convenient
}

/// In the workflow's own worker, so that it never waits for a slot behind tasks. A stop does not cancel it.
async fn plan(ctx: &Context, request: PlanRequest) -> Result<Planned, ActivityExecutionError> {
    let options = LocalActivityOptions::builder()
        .start_to_close_timeout(LONGEST_PLAN)
        .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
        .cancellation_token(WorkflowCancellationToken::new());
    ctx.execute_local_activity(Activities::plan, request, options.build()).await
}

fn serve(ctx: &Context, input: &Input, ticket: Ticket) -> LocalBoxFuture<'static, Finished> {
    let retries = RetryPolicy::builder().maximum_attempts(MAX_TRIES).maximum_interval(LONGEST_RETRY_PAUSE);
    let options = ActivityOptions::with_start_to_close_timeout(LONGEST_TRY)
        .heartbeat_timeout(input.worker_timeout)
        .retry_policy(retries.build())
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .do_not_eagerly_execute(true);
    let (ctx, request) = (ctx.clone(), (input.run.clone(), ticket));
    let served = async move {
        let fate = match ctx.execute_activity(Activities::task, request, options.build()).await {
            Ok(fate) => fate,
            Err(ActivityExecutionError::Cancelled(_)) => Fate::Canceled,
            Err(error) if error.as_timeout().is_some() => {
                Fate::Lost("its worker fell silent, and its jobs may still run there".into())
            }
            Err(error) => Fate::Lost(cause_of(&error)),
        };
        Finished { number: ticket.number, fate }
    };
    served.boxed_local()
}

/// In the order in which they began, which a replay repeats.
async fn take_finished(running: &mut Running, waits: bool) -> Vec<Finished> {
    poll_fn(|context| {
        let mut finished = Vec::new();
        running
            .retain_mut(|(_, task)| task.poll_unpin(context).map(|ended| finished.push(ended)).is_pending());
        if finished.is_empty() && waits { Poll::Pending } else { Poll::Ready(finished) }
    })
    .await
}

fn cause_of(error: &ActivityExecutionError) -> String {
    let innermost = std::iter::successors(error.failure(), |failure| failure.cause.as_deref()).last();
    format!("{:.1000}", innermost.map_or_else(|| error.to_string(), |failure| failure.message.clone()))
}

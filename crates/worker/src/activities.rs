//! The two things that the workflow has a worker do.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stockade_api::Refusal;
use stockade_fleet::{Fate, Finished, Lease, ObjectId, Planned, RunId, Standing, Ticket, Worker};
use temporalio_client::errors::AsyncActivityError;
use temporalio_client::{ActivityIdentifier, RpcOptions};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::{JoinError, spawn_blocking};

/// The answer to a heartbeat is also how a worker hears that the run is being stopped.
pub const HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub struct PlanRequest {
    pub run: RunId,
    pub head: Option<ObjectId>,
    pub finished: Vec<Finished>,
    pub is_stopping: bool,
}

pub struct Activities(pub Arc<Worker>);

#[activities]
impl Activities {
    #[activity(name = "stockade-plan")]
    pub async fn plan(
        self: Arc<Self>,
        _ctx: ActivityContext,
        request: PlanRequest,
    ) -> Result<Planned, ActivityError> {
        let PlanRequest { run, head, finished, is_stopping } = request;
        settle(spawn_blocking(move || self.0.plan(&run, head, &finished, is_stopping)).await)
    }

    #[activity(name = "stockade-task")]
    pub async fn task(
        self: Arc<Self>,
        ctx: ActivityContext,
        request: (RunId, Ticket),
    ) -> Result<Fate, ActivityError> {
        let (interrupt, trouble) = Default::default();
        let lease = Arc::new(ActivityLease { ctx, interrupt, trouble, runtime: Handle::current() });
        let (ActivityLease { ctx, interrupt, trouble, .. }, own) = (&*lease, Arc::clone(&lease));
        let mut work = spawn_blocking(move || self.0.work(&request.0, request.1, own));
        loop {
            let details: Option<String> = trouble.borrow().clone();
            tokio::select! {
                ended = &mut work => return settle(ended).map(|outcome| Fate::Done { outcome, attempt: ctx.info().attempt }),
                () = ctx.cancelled(), if !*interrupt.borrow() => interrupt.send_modify(|is| *is = true),
                // It fails only for details that cannot be encoded.
                () = tokio::time::sleep(HEARTBEAT) => drop(ctx.record_heartbeat(details).await),
            }
        }
    }
}

fn settle<T>(ended: Result<Result<T, Refusal>, JoinError>) -> Result<T, ActivityError> {
    // A panic's own text could hold anything, and this goes into the history.
    let ended = ended
        .map_err(|_| "The worker has met a fault of its own.".into())
        .and_then(|done| done.map_err(|refusal| refusal.message));
    ended.map_err(|cause| ApplicationFailure::new(cause).into())
}

struct ActivityLease {
    ctx: ActivityContext,
    interrupt: watch::Sender<bool>,
    /// It goes with each heartbeat.
    trouble: watch::Sender<Option<String>>,
    runtime: Handle,
}

impl Lease for ActivityLease {
    fn attempt(&self) -> u32 {
        self.ctx.info().attempt
    }

    fn interrupted(&self) -> watch::Receiver<bool> {
        self.interrupt.subscribe()
    }

    fn tell_trouble(&self, trouble: Option<String>) {
        self.trouble.send_replace(trouble);
    }

    /// By a heartbeat of its own, since the SDK's are sent later and give no answer.
    fn confirm(&self) -> Standing {
        let token = ActivityIdentifier::TaskToken(self.ctx.info().task_token.clone().into());
        let activity = self.ctx.client().get_async_activity_handle(token);
        let standing = loop {
            match self.runtime.block_on(activity.heartbeat(None::<()>, RpcOptions::default())) {
                Ok(answer) if answer.cancel_requested => break Standing::Stopped,
                Err(AsyncActivityError::NotFound(_)) => break Standing::Lost,
                _ if *self.interrupt.borrow() => break Standing::Lost,
                Ok(_) => return Standing::Held,
                Err(_) => std::thread::sleep(HEARTBEAT),
            }
        };
        self.interrupt.send_replace(true);
        standing
    }
}

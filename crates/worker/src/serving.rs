//! `stockade worker`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use stockade_api::{ErrorCode, Refusal};
use stockade_fleet::Worker;
use stockade_flow::fleet::{Notify, WorkerSettings};
use stockade_flow::parts::relay_interrupt;
use stockade_toolbox::{CallControl, Options};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};

use crate::activities::{Activities, HEARTBEAT};
use crate::client::{self, Temporal};
use crate::workflow::FlowRun;

/// How many runs it plans for at the same instant.
const PLANNING_SLOTS: usize = 16;
/// How long a run's planning waits for the worker that did it last, which may be dead.
const STICKY_FOR: Duration = Duration::from_secs(2);
const BETWEEN_TIDYINGS: Duration = Duration::from_secs(60);

pub fn serve(
    options: Options,
    settings: WorkerSettings,
    notify: Notify,
    control: Arc<CallControl>,
) -> Result<(), Refusal> {
    let (runtime, queue, slots) = (client::runtime()?, settings.queue.clone(), settings.slots);
    let worker = Arc::new(Worker::open(
        options,
        settings,
        login_files(),
        runtime.handle().clone(),
        Arc::clone(&notify),
    )?);
    let temporal = Temporal::connect(&runtime)?;
    // This is refused for a namespace that does not exist, and for a login that is not good.
    temporal.has_worker(&queue)?;

    let tuner = TunerHolder::builder()
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(PLANNING_SLOTS))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(PLANNING_SLOTS))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
    let served: Result<(), Box<dyn std::error::Error>> = runtime.block_on(async {
        let options = WorkerOptions::new(&queue)
            .register_workflow::<FlowRun>()?
            .register_activities(Activities(Arc::clone(&worker)))
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(HEARTBEAT)
            .sticky_queue_schedule_to_start_timeout(STICKY_FOR)
            .graceful_shutdown_period(Duration::ZERO);
        let sdk = Runtime::from_current_tokio(Default::default())?;
        let mut polling = temporalio_sdk::Worker::new(&sdk, temporal.client.clone(), options.build())?;
        let (shut_down, mut interrupted) = (polling.shutdown_handle(), relay_interrupt(None, control));
        let upkeep = async {
            while tokio::time::timeout(BETWEEN_TIDYINGS, interrupted.wait_for(|is| *is)).await.is_err() {
                let worker = Arc::clone(&worker);
                tokio::task::spawn_blocking(move || worker.tidy_idle());
            }
            notify("Handing the tasks that are under way to other workers.");
            shut_down();
            std::future::pending().await
        };
        notify(&format!(
            "Serving the queue {queue} at {}, with {slots} slots. Files travel through {}.",
            temporal.address,
            worker.store_address()
        ));
        tokio::select! {
            ended = polling.run() => Ok(ended?),
            never = upkeep => never,
        }
    });
    worker.tidy(Duration::ZERO);
    served.map_err(|error| Refusal::new(ErrorCode::Internal, format!("The worker has failed: {error}.")))
}

/// Where the worker's logins to Temporal and to the bucket can be.
fn login_files() -> Vec<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let settings = variable("XDG_CONFIG_HOME").or(std::env::home_dir().map(|home| home.join(".config")));
    let profile = temporalio_common::envconfig::load_client_config_profile(Default::default(), None);
    let key = match profile.ok().and_then(|profile| profile.tls?.client_key) {
        Some(temporalio_common::envconfig::DataSource::Path(path)) => Some(path.into()),
        _ => None,
    };
    let named = [
        "TEMPORAL_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_CONFIG_FILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ];
    let all = [settings.map(|folder| folder.join("temporalio")), key].into_iter().chain(named.map(variable));
    all.flatten().filter_map(|path| path.canonicalize().ok()).collect()
}

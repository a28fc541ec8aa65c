//! A machine that serves other people's runs: it plans for them, and carries out their tasks.

mod checkout;
mod hosted;
mod recorder;
mod task;

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use stockade_api::{ErrorCode, Refusal};
use stockade_blobs::{Blobs, Hash};
use stockade_flow::fleet::{Notify, WorkerSettings};
use stockade_flow::parts::Destinations;
use stockade_toolbox::store::Store;
use stockade_toolbox::{GcExtent, Options, Toolbox};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::exchange::{Exchange, ObjectId, on_this_machine};
use crate::ledger::RunId;
use crate::plan::{Finished, Planned, Planner};
use hosted::{HostedRun, Policy, clear, open};

/// A run that has had nothing for this worker for so long is cleared away. Its contents stay in the cache.
const IDLE_RUN: Duration = Duration::from_secs(10 * 60);
const CACHED_FOR: Duration = Duration::from_secs(7 * 86_400);

/// A worker's hold on one try of a task.
pub trait Lease: Send + Sync {
    /// Counts from 1.
    fn attempt(&self) -> u32;

    /// Turns true when the work is to end.
    fn interrupted(&self) -> watch::Receiver<bool>;

    /// Asks the workflow engine, and waits for as long as that cannot be reached. Unless the task is still held, it is
    /// interrupted afterwards.
    fn confirm(&self) -> Standing;

    /// Has the run's user told what the task is waiting for.
    fn tell_trouble(&self, trouble: Option<String>);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Held,
    /// Its user has stopped the run.
    Stopped,
    /// Another worker has it, or is going to.
    Lost,
}

pub struct Worker {
    policy: Policy,
    /// Beside the state folder, which can hold no workspace.
    folder: PathBuf,
    _lock: File,
    /// In an empty workspace.
    toolbox: Toolbox,
    store: Arc<Store>,
    runtime: Handle,
    notify: Notify,
    runs: Mutex<HashMap<RunId, (Arc<HostedRun>, Instant)>>,
    planners: Mutex<HashMap<RunId, (Planner, Instant)>>,
}

impl Worker {
    /// Checks the store, and ends what an earlier worker has left. No command can read the `logins`.
    pub fn open(
        options: Options,
        settings: WorkerSettings,
        logins: Vec<PathBuf>,
        runtime: Handle,
        notify: Notify,
    ) -> Result<Self, Refusal> {
        let mut folder = options.folders()?.state.components().as_path().as_os_str().to_owned();
        folder.push("-worker");
        let prepare = || {
            ["runs", "empty"].iter().try_for_each(|name| {
                DirBuilder::new().recursive(true).mode(0o700).create(PathBuf::from(&folder).join(name))
            })?;
            let folder = fs::canonicalize(&folder)?;
            Ok((File::open(&folder)?, folder))
        };
        let (lock, folder) = prepare().map_err(on_this_machine)?;
        lock.try_lock().map_err(|_| {
            let message = "Another worker has this state folder. Give that one more --slots, or set STOCKADE_STATE_DIR.";
            Refusal::new(ErrorCode::Conflict, message)
        })?;
        let toolbox = open(&options, &folder.join("empty"))?;
        let store = Arc::new(toolbox.store()?);
        store.objects()?;
        store.list("")?;

        let (destinations, hidden) =
            (Destinations::of_worker(settings.servers), [vec![folder.clone()], logins].concat());
        let policy = Policy { options, destinations, images: settings.images, hidden };
        let (runs, planners) = Default::default();
        let worker = Self { policy, folder, _lock: lock, toolbox, store, runtime, notify, runs, planners };
        worker.tidy(Duration::ZERO);
        Ok(worker)
    }

    pub fn store_address(&self) -> &str {
        self.store.address()
    }

    /// Adds an entry after `head`.
    pub fn plan(
        &self,
        run: &RunId,
        head: Option<ObjectId>,
        finished: &[Finished],
        is_stopping: bool,
    ) -> Result<Planned, Refusal> {
        let (exchange, earlier) = (self.exchange(run), lock(&self.planners).remove(run));
        let (planner, planned) = Planner::at(&exchange, run, head, earlier.map(|(planner, _)| planner))
            .and_then(|planner| planner.advance(&exchange, finished, is_stopping))
            .inspect_err(|refusal| (self.notify)(&format!("A run cannot go on for now. {refusal}")))?;
        if !planner.state.running.is_empty() {
            lock(&self.planners).insert(run.clone(), (planner, Instant::now()));
        }
        Ok(planned)
    }

    /// Call it now and then, to free what runs no longer use.
    pub fn tidy_idle(&self) {
        self.tidy(IDLE_RUN);
    }

    /// Clears away the runs that have had no task here for so long.
    pub fn tidy(&self, idle: Duration) {
        lock(&self.planners).retain(|_, (_, used)| used.elapsed() < IDLE_RUN);
        let mut runs = lock(&self.runs);
        runs.retain(|_, (hosted, used)| Arc::strong_count(hosted) > 1 || used.elapsed() < idle);
        let needed: Vec<PathBuf> = runs.keys().map(|run| self.workspace_of(run)).collect();
        let present =
            fs::read_dir(self.folder.join("runs")).into_iter().flatten().flatten().map(|found| found.path());
        let unused: Vec<PathBuf> = present.filter(|folder| !needed.contains(folder)).collect();
        for refusal in unused.iter().filter_map(|folder| clear(&self.policy.options, folder).err()) {
            (self.notify)(&format!("An earlier run's files were not all removed. {refusal}"));
        }
        if !unused.is_empty() {
            // What it cannot free now, it frees the next time.
            let _ = self.toolbox.collect_garbage(GcExtent::Usual);
        }
        if !unused.is_empty() && runs.is_empty() && lock(&self.planners).is_empty() {
            let cache = self.cache();
            let age = |hash| cache.path(hash).metadata().ok()?.accessed().ok()?.elapsed().ok();
            cache.retain(|hash| age(hash) < Some(CACHED_FOR));
        }
    }

    fn hosted(&self, exchange: &Exchange, run: &RunId) -> Result<Arc<HostedRun>, Refusal> {
        let known = || {
            lock(&self.runs).get_mut(run).map(|(hosted, used)| {
                *used = Instant::now();
                Arc::clone(hosted)
            })
        };
        if let Some(hosted) = known() {
            return Ok(hosted);
        }
        let start = exchange.value(run.start)?;
        let mut runs = lock(&self.runs);
        if !runs.contains_key(run) {
            let hosted = HostedRun::new(&self.policy, self.workspace_of(run), start)?;
            runs.insert(run.clone(), (Arc::new(hosted), Instant::now()));
        }
        Ok(Arc::clone(&runs[run].0))
    }

    fn workspace_of(&self, run: &RunId) -> PathBuf {
        let name = Hash::of(format!("{} {} {}", run.generation, run.workflow, run.start.0).as_bytes());
        self.folder.join(format!("runs/{:.16}", name.to_string()))
    }

    fn cache(&self) -> Blobs {
        Blobs::at(self.folder.join("cache"))
    }

    fn exchange(&self, run: &RunId) -> Exchange {
        Exchange::of(Arc::clone(&self.store), self.cache(), run)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

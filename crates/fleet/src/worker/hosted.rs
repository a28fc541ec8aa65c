//! One run as a worker holds it: a workspace of its own, under the worker's policy.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use stockade_api::v1::NewFork;
use stockade_api::{ErrorCode, Mode, Refusal};
use stockade_flow::parts::{Connections, Destinations, check, image_session};
use stockade_flow::{Flow, Placement, Step};
use stockade_toolbox::{
    ImagePattern, Options, Permission, Toolbox, check_image_allowed, drop_sessions, fork_on_terms,
};

use super::checkout::Checkout;
use crate::exchange::{Exchange, ObjectId, on_this_machine};
use crate::ledger::Start;

/// What a worker's owner has chosen.
pub(super) struct Policy {
    pub options: Options,
    pub destinations: Destinations,
    pub images: Vec<ImagePattern>,
    /// The worker's own files, and those with which it logs in.
    pub hidden: Vec<PathBuf>,
}

pub(super) struct HostedRun {
    pub name: String,
    pub flow: Arc<Flow>,
    /// Without any of the worker's own variables.
    pub toolbox: Toolbox,
    /// Or why this worker does not take the flow.
    pub connections: Result<Arc<Connections>, Refusal>,
    checkout: Mutex<Checkout>,
}

/// A fork of the run's files, and how many entries' changes those had.
pub(super) struct TaskFork {
    pub toolbox: Toolbox,
    pub base: usize,
    pub fetched: Vec<ObjectId>,
}

impl HostedRun {
    pub fn new(
        policy: &Policy,
        folder: PathBuf,
        Start { run, flow, mode, mut deny, files, .. }: Start,
    ) -> Result<Self, Refusal> {
        std::fs::create_dir_all(&folder).map_err(on_this_machine)?;
        deny.extend(policy.hidden.iter().cloned().map(Permission::Read));
        let own =
            open(&policy.options, &folder)?.within(mode.min(Mode::Workspace)).with_permissions(&[], &deny);
        let connections = check(&flow, own.config()?.mode, Placement::OnWorkers)
            .and_then(|()| Connections::new(&flow, &own, &policy.destinations).map(Arc::new));
        let is_workers = |name: &str, _: &str| {
            name.starts_with("AWS_")
                || name.starts_with("TEMPORAL_")
                || policy.destinations.variables().any(|key| key == name)
        };
        let toolbox =
            connections.as_ref().map_or(own.clone(), |connections| connections.secrets.hidden_from(&own));
        let (toolbox, checkout) = (toolbox.withholding(is_workers), Checkout::new(folder, files).into());
        Ok(Self { name: run, flow: Arc::new(flow), toolbox, connections, checkout })
    }

    /// The session that the step's tasks are forked from. It never runs anything itself.
    pub fn place_for(&self, policy: &Policy, step: &Step) -> Result<Toolbox, Refusal> {
        let Some(image) = self.flow.image_of(step) else { return Ok(self.toolbox.clone()) };
        check_image_allowed(&policy.images, &self.toolbox, image, "this worker")?;
        let _turn = self.checkout.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(image_session(&self.toolbox, image, &self.name)?.unwrap_or_else(|| self.toolbox.clone()))
    }

    pub fn fork(&self, exchange: &Exchange, head: ObjectId, place: &Toolbox) -> Result<TaskFork, Refusal> {
        let mut checkout = self.checkout.lock().unwrap_or_else(PoisonError::into_inner);
        let fetched = checkout.reach(exchange, head)?;
        let (toolbox, _) = fork_on_terms(place, NewFork::default(), None)?;
        Ok(TaskFork { toolbox, base: checkout.base(), fetched })
    }
}

pub(super) fn open(options: &Options, workspace: &Path) -> Result<Toolbox, Refusal> {
    let session = Some(stockade_toolbox::DEFAULT_SESSION.into());
    Toolbox::new(Options {
        workspace: Some(workspace.into()),
        no_workspace: false,
        session,
        ..options.clone()
    })
}

/// Ends the jobs in a run's workspace, and removes it with its sessions.
pub(super) fn clear(options: &Options, folder: &Path) -> Result<(), Refusal> {
    let empty = || {
        std::fs::read_dir(folder)?.try_for_each(|found| stockade_disk::remove_tree(&found?.path()).map(drop))
    };
    // First, since the run's own stockade.toml may be one that refuses everything.
    empty().map_err(on_this_machine)?;
    let toolbox = open(options, folder)?;
    let sessions: Vec<String> = toolbox.sessions()?.into_iter().map(|(name, _)| name).collect();
    toolbox.dismiss_engine();
    match drop_sessions(&toolbox, &sessions, true) {
        Err(refusal) if refusal.code != ErrorCode::NotFound => Err(refusal),
        _ => stockade_disk::remove_tree(folder).map(drop).map_err(on_this_machine),
    }
}

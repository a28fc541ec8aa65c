//! Forks supervisors, and keeps one ahead so that a call finds its sandbox already built.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::WaitOptions;
use stockade_policy::{ErrorCode, Refusal};
use stockade_sandbox::sys::{self, Channel};
use stockade_sandbox::{Layout, SessionNamespaces, Snapshot};

use crate::protocol::{Control, Ready, Update};
use crate::state::JobFolder;
use crate::{Session, supervisor};

pub(super) struct Supervisors {
    session: Session,
    namespaces: Option<SessionNamespaces>,
    spare: Option<Spare>,
    /// What the latest caller asked for, until a spare has been started for it.
    wanted: Option<Option<Layout>>,
    alive: usize,
}

/// Serves one job, and only if nothing that it was built from has changed.
struct Spare {
    channel: Channel,
    layout: Option<Layout>,
    snapshot: Option<Snapshot>,
}

impl Supervisors {
    pub fn new(session: Session) -> Self {
        Self { session, namespaces: None, spare: None, wanted: None, alive: 0 }
    }

    /// Passes the caller's connection to a supervisor whose sandbox has this layout.
    pub fn hand_over(&mut self, mut caller: Channel, layout: Option<Layout>) {
        let pass = |mut supervisor: Channel| supervisor.send_with(&(), &[caller.as_fd()]).is_ok();
        let spare = self.spare.take().filter(|spare| spare.layout == layout);
        let spare = spare.filter(|spare| spare.snapshot.as_ref().is_none_or(Snapshot::is_current));
        if !spare.is_some_and(|spare| pass(spare.channel)) {
            match self.fork(layout.as_ref(), false) {
                Ok(supervisor) => drop(pass(supervisor)),
                Err(refusal) => return drop(caller.post(&Ready::Err(refusal))),
            }
        }
        self.wanted = Some(layout);
    }

    pub fn prepare_spare(&mut self) {
        if let Some(layout) = self.wanted.take() {
            // Taken first, so that a change made while the sandbox is built shows as a change.
            let snapshot = layout.as_ref().map(Layout::snapshot);
            self.spare =
                self.fork(layout.as_ref(), true).ok().map(|channel| Spare { channel, layout, snapshot });
        }
    }

    pub fn discard_spare(&mut self) {
        self.spare = None;
    }

    pub fn reap(&mut self) {
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {
            self.alive = self.alive.saturating_sub(1);
        }
    }

    pub fn any_alive(&self) -> bool {
        self.alive > 0
    }

    fn fork(&mut self, layout: Option<&Layout>, is_spare: bool) -> Result<Channel, Refusal> {
        if layout.is_some() && self.namespaces.is_none() {
            let borrowed = self.session.dir.job_folders().find_map(|job| borrow_namespaces(&job));
            let namespaces = borrowed.map_or_else(SessionNamespaces::create, Ok);
            self.namespaces = Some(namespaces.map_err(supervisor::unavailable)?);
        }
        let confinement = self.namespaces.as_ref().zip(layout);
        let mut keep =
            vec![self.session.root.as_fd(), self.session.workspace_dir.as_fd(), self.session.dir.as_fd()];
        keep.extend(confinement.iter().flat_map(|(namespaces, _)| namespaces.descriptors()));
        let forked = sys::fork(c"stockade-job", &keep, |keeper| {
            supervisor::main(keeper, &self.session, confinement, is_spare);
        });
        let (_, channel) = forked.map_err(|error| {
            let message =
                format!("Nothing ran: no supervisor could be started ({error}). Stop some jobs and retry.");
            Refusal::new(ErrorCode::Internal, message)
        })?;
        self.alive += 1;
        Ok(channel)
    }
}

/// A job that outlived the last keeper still has the loopback that new jobs must share.
fn borrow_namespaces(job: &JobFolder) -> Option<SessionNamespaces> {
    let mut supervisor = Channel::new(job.connect().ok()??);
    supervisor.send(&Control::LendNamespaces).ok()?;
    let deadline = Instant::now() + Duration::from_secs(1);
    while !matches!(supervisor.receive(Some(deadline)).ok()?, Update::Namespaces) {}
    SessionNamespaces::from_descriptors(supervisor.take_descriptors())
}

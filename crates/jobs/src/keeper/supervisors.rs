//! Forks supervisors, and keeps one ahead so that a call finds its sandbox already built.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitOptions};
use stockade_policy::{ErrorCode, Refusal};
use stockade_sandbox::sys::{self, Channel};
use stockade_sandbox::{Command, Layout, SessionNamespaces, SetupError, Snapshot};

use super::gate;
use crate::Session;
use crate::protocol::{Control, Hello, Ready, Update};
use crate::state::JobFolder;
use crate::supervisor::{self, Setting};

pub(super) struct Supervisors {
    session: Session,
    namespaces: Option<SessionNamespaces>,
    spare: Option<Spare>,
    /// What the latest caller asked for, until a spare has been started for it.
    wanted: Option<(Option<Layout>, Option<Command>)>,
    alive: usize,
    gate: Option<(Pid, Channel)>,
}

/// Serves one job, and only if nothing that it was built from has changed.
struct Spare {
    channel: Channel,
    layout: Option<Layout>,
    snapshot: Option<Snapshot>,
}

impl Supervisors {
    pub fn new(session: Session) -> Self {
        Self { session, namespaces: None, spare: None, wanted: None, alive: 0, gate: None }
    }

    /// Passes the caller's connection to a supervisor whose sandbox has this layout.
    pub fn hand_over(&mut self, mut caller: Channel, Hello { layout, needs_gate, shell, .. }: Hello) {
        let uses_namespaces = layout.as_ref().is_some_and(|layout| layout.uses_namespaces);
        if let Err(error) = if uses_namespaces { self.prepare_session(needs_gate) } else { Ok(()) } {
            return drop(caller.post(&Ready::Err(error.into())));
        }
        let pass = |mut supervisor: Channel| supervisor.send_with(&(), &[caller.as_fd()]).is_ok();
        let spare = self.spare.take().filter(|spare| spare.layout == layout);
        let spare = spare.filter(|spare| spare.snapshot.as_ref().is_none_or(Snapshot::is_current));
        if !spare.is_some_and(|spare| pass(spare.channel)) {
            match self.fork(layout.as_ref(), false, None) {
                Ok(supervisor) => drop(pass(supervisor)),
                Err(refusal) => return drop(caller.post(&Ready::Err(refusal.into()))),
            }
        }
        // Landlock alone is told each readable entry, so a sandbox built ahead would miss newer ones.
        self.wanted = (uses_namespaces || layout.is_none()).then_some((layout, shell));
    }

    fn prepare_session(&mut self, needs_gate: bool) -> Result<(), SetupError> {
        let namespaces = match self.namespaces.take() {
            Some(namespaces) => namespaces,
            None => self
                .session
                .dir
                .job_folders()
                .find_map(|job| borrow_namespaces(&job))
                .map_or_else(SessionNamespaces::create, Ok)?,
        };
        let namespaces = self.namespaces.insert(namespaces);
        if needs_gate {
            let started = gate::ensure(&self.session, namespaces)
                .map_err(|error| SetupError::new("start the network gate", &error))?;
            self.gate = started.or(self.gate.take());
        }
        Ok(())
    }

    pub fn prepare_spare(&mut self) {
        if let Some((layout, shell)) = self.wanted.take() {
            // Taken first, so that a change made while the sandbox is built shows as a change.
            let snapshot = layout.as_ref().map(Layout::snapshot);
            self.spare = self.fork(layout.as_ref(), true, shell.as_ref()).ok().map(|channel| Spare {
                channel,
                layout,
                snapshot,
            });
        }
    }

    pub fn discard_spare(&mut self) {
        self.spare = None;
    }

    pub fn reap(&mut self) {
        while let Ok(Some((pid, _))) = rustix::process::wait(WaitOptions::NOHANG) {
            if self.gate.take_if(|(gate, _)| *gate == pid).is_none() {
                self.alive = self.alive.saturating_sub(1);
            }
        }
    }

    pub fn any_alive(&self) -> bool {
        self.alive > 0
    }

    fn fork(
        &mut self,
        layout: Option<&Layout>,
        is_spare: bool,
        shell: Option<&Command>,
    ) -> Result<Channel, Refusal> {
        let namespaces =
            self.namespaces.as_ref().filter(|_| layout.is_some_and(|layout| layout.uses_namespaces));
        let mut keep =
            vec![self.session.root.as_fd(), self.session.workspace_dir.as_fd(), self.session.dir.as_fd()];
        keep.extend(namespaces.iter().flat_map(|namespaces| namespaces.descriptors()));
        let forked = sys::fork(c"stockade-job", &keep, |keeper| {
            supervisor::main(keeper, Setting { session: &self.session, layout, namespaces }, is_spare, shell);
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

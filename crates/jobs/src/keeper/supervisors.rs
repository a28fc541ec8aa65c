//! Finds a supervisor for each caller, and forks one if none is idle.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitOptions};
use stockade_journal::{JobFolder, Session, home, job_folders};
use stockade_policy::{ErrorCode, Refusal};
use stockade_sandbox::sys::{self, Channel};
use stockade_sandbox::{SessionNamespaces, SetupError};

use super::gate;
use super::pool::{Pool, Vacancy};
use crate::protocol::{Control, Hello, Ready, SandboxSpec, Update};
use crate::supervisor::{self, Purpose, Setting};

pub(super) struct Supervisors {
    pub session: Session,
    namespaces: Option<SessionNamespaces>,
    pool: Option<Pool>,
    alive: usize,
    gate: Option<(Pid, Channel)>,
}

impl Supervisors {
    pub fn new(session: Session) -> Self {
        Self { session, namespaces: None, pool: None, alive: 0, gate: None }
    }

    /// Passes the caller's connection to a supervisor that has the sandbox that it asks for.
    pub fn hand_over(&mut self, mut caller: Channel, Hello { sandbox, needs_gate, may_share, .. }: Hello) {
        if let Err(error) = if sandbox.uses_namespaces() { self.prepare_session(needs_gate) } else { Ok(()) }
        {
            return drop(caller.post(&Ready::Err(error.into())));
        }
        let pass = |supervisor: &mut Channel| supervisor.send_with(&(), &[caller.as_fd()]).is_ok();
        self.pool.take_if(|pool| may_share && pool.spec != sandbox);
        if let Some(pool) = self.pool.as_mut().filter(|_| may_share) {
            // One that has exited while it was idle shows only now.
            while let Some(mut supervisor) = pool.take_idle() {
                if pass(&mut supervisor) {
                    return pool.add_busy(supervisor);
                }
            }
        }
        match self.fork(&sandbox, if may_share { Purpose::Pool } else { Purpose::OneCall }) {
            Ok(mut supervisor) => {
                if pass(&mut supervisor) && may_share {
                    self.pool.get_or_insert_with(|| Pool::new(sandbox)).add_busy(supervisor);
                }
            }
            Err(refusal) => drop(caller.post(&Ready::Err(refusal.into()))),
        }
    }

    fn prepare_session(&mut self, needs_gate: bool) -> Result<(), SetupError> {
        let namespaces = match self.namespaces.take() {
            Some(namespaces) => namespaces,
            None => {
                let jobs = job_folders(&self.session.dir);
                let jobs = jobs.map_err(|error| SetupError::new("look for running jobs", &error))?;
                let mut jobs = jobs.filter_map(|job| self.session.or_log("look at a job", job));
                let image =
                    self.session.image.as_ref().map(|image| (image.users, workspace_owner(&self.session)));
                let create = || SessionNamespaces::create(image).inspect(|_| home::forget_gap(&self.session));
                jobs.find_map(|job| borrow_namespaces(&job)).map_or_else(create, Ok)?
            }
        };
        let namespaces = self.namespaces.insert(namespaces);
        if needs_gate {
            let started = gate::ensure(&self.session, namespaces)
                .map_err(|error| SetupError::new("start the network gate", &error))?;
            self.gate = started.or(self.gate.take());
        }
        Ok(())
    }

    /// Readable when [`Self::hear`] has something to do.
    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.pool.iter().flat_map(Pool::channels)
    }

    /// Takes back those that have finished a call, and replaces one that stays with its job.
    pub fn hear(&mut self) {
        let Some(mut pool) = self.pool.take() else { return };
        if let Some(Vacancy { shell }) = pool.hear() {
            let spare = self.fork(&pool.spec, Purpose::Spare(shell));
            self.session
                .or_log("start a spare supervisor", spare)
                .into_iter()
                .for_each(|spare| pool.add_idle(spare));
        }
        self.pool = Some(pool);
    }

    pub fn dismiss_all(&mut self) {
        self.pool = None;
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

    fn fork(&mut self, spec: &SandboxSpec, purpose: Purpose) -> Result<Channel, Refusal> {
        let (session, namespaces) =
            (&self.session, self.namespaces.as_ref().filter(|_| spec.uses_namespaces()));
        let mut keep = vec![session.root.as_fd(), session.workspace_dir.as_fd(), session.dir.as_fd()];
        keep.extend(namespaces.iter().flat_map(|namespaces| namespaces.descriptors()));
        let forked = sys::fork(c"stockade-job", &keep, |keeper| {
            session
                .diagnostics()
                .run(|| supervisor::main(keeper, Setting { session, spec, namespaces }, purpose));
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

fn workspace_owner(session: &Session) -> Option<[u32; 2]> {
    let found = rustix::fs::stat(&session.identity).ok().filter(|_| !session.overlays.are_in_image());
    found.map(|stat| [stat.st_uid, stat.st_gid])
}

/// A job that outlived the last keeper still has the loopback that new jobs must share.
fn borrow_namespaces(job: &JobFolder) -> Option<SessionNamespaces> {
    let mut supervisor = Channel::new(job.connect().ok()??);
    supervisor.send(&Control::LendNamespaces).ok()?;
    let deadline = Instant::now() + Duration::from_secs(1);
    while !matches!(supervisor.receive(Some(deadline)).ok()?, Update::Namespaces) {}
    SessionNamespaces::borrow(supervisor.take_descriptors())
}

//! A server's bound on the jobs that are alive at once, in all of the workspace's sessions.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use stockade_jobs::Job;
use stockade_journal::list_jobs;
use stockade_policy::{ErrorCode, Refusal};

use super::Toolbox;

#[derive(Debug)]
pub(super) struct JobLimit {
    most: usize,
    taken: Mutex<Taken>,
}

#[derive(Debug)]
struct Taken {
    /// Those that have ended are only looked for when the limit is near.
    jobs: Vec<(String, u64)>,
    launching: usize,
}

/// Room for one job, given back if it is not filled.
pub(crate) struct JobSlot<'a>(&'a JobLimit);

impl Toolbox {
    /// The same, refusing a launch while `most` jobs are alive: those that are now, and those that it launches.
    pub fn with_job_limit(&self, most: usize) -> Result<Self, Refusal> {
        let (own, mut jobs) = (self.session()?, Vec::new());
        for (name, _) in own.siblings()? {
            let live = match own.sibling(&name) {
                Err(refusal) if refusal.code == ErrorCode::NotFound => continue,
                session => list_jobs(&session?, 0)?.jobs,
            };
            jobs.extend(live.into_iter().map(|(id, _)| (name.clone(), id)));
        }
        let limit = JobLimit { most, taken: Mutex::new(Taken { jobs, launching: 0 }) };
        Ok(Self { job_limit: Some(Arc::new(limit)), ..self.clone() })
    }

    /// `None` if there is no limit.
    pub(crate) fn reserve_job(&self) -> Option<Result<JobSlot<'_>, Refusal>> {
        self.job_limit.as_ref().map(|limit| limit.reserve(self))
    }

    /// How many jobs count towards the limit.
    pub fn limited_jobs(&self) -> usize {
        self.job_limit.as_ref().map_or(0, |limit| limit.lock().recount(self))
    }
}

impl JobLimit {
    pub fn reserve(&self, toolbox: &Toolbox) -> Result<JobSlot<'_>, Refusal> {
        let mut taken = self.lock();
        if taken.jobs.len() + taken.launching >= self.most && taken.recount(toolbox) >= self.most {
            let message = format!(
                "Nothing ran: this server allows {} jobs at once, in all sessions together. \
                 Wait for one to end or stop one, then try again. The user can raise --max-jobs.",
                self.most
            );
            return Err(Refusal::new(ErrorCode::TooManyJobs, message));
        }
        taken.launching += 1;
        Ok(JobSlot(self))
    }

    fn lock(&self) -> MutexGuard<'_, Taken> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Taken {
    fn recount(&mut self, toolbox: &Toolbox) -> usize {
        self.jobs.retain(|(session, id)| {
            match toolbox.session().and_then(|own| Job::open(&own.sibling(session)?, *id)) {
                Ok(job) => job.is_live(),
                Err(refusal) => refusal.code == ErrorCode::StateUnavailable,
            }
        });
        self.jobs.len() + self.launching
    }
}

impl JobSlot<'_> {
    pub fn fill(self, session: &str, id: u64) {
        self.0.lock().jobs.push((session.into(), id));
    }
}

impl Drop for JobSlot<'_> {
    fn drop(&mut self) {
        self.0.lock().launching -= 1;
    }
}

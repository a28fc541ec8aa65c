//! Keeps finished jobs within `limits.state`, the oldest going first.

use std::io;

use stockade_policy::Limits;

use super::admission::COUNTER;
use super::job_folder::RECORD;
use super::ledger::Ledger;
use super::session::{JOBS, SESSIONS, USAGE, WORKSPACES};
use super::{Dir, JobFolder, Reclaimed, Session};

impl Session {
    /// Counts a finished job. Only passing a limit costs a scan.
    pub(crate) fn account(&self, bytes: u64, limits: &Limits) -> io::Result<()> {
        self.enforce(Some(bytes), limits).map(drop)
    }

    /// With no `added`, the running totals are not trusted and everything is measured.
    pub(super) fn enforce(&self, added: Option<u64>, limits: &Limits) -> io::Result<Reclaimed> {
        let mut reclaimed = Reclaimed::default();
        match limits.workspace_state {
            Some(limit) => {
                let sessions = || subfolders(&self.workspace_dir, SESSIONS).collect();
                keep_within(&self.workspace_dir, sessions, added, limit, &mut reclaimed)?;
            }
            // This job goes uncounted there, so a total from before would be wrong.
            None => self.workspace_dir.remove(USAGE),
        }
        keep_within(
            &self.root,
            || all_sessions(&self.root).collect(),
            added,
            limits.state - super::audit::share(limits),
            &mut reclaimed,
        )?;
        Ok(reclaimed)
    }
}

pub(super) fn all_sessions(root: &Dir) -> impl Iterator<Item = Dir> {
    subfolders(root, WORKSPACES).flat_map(|workspace| subfolders(&workspace, SESSIONS))
}

fn subfolders(parent: &Dir, name: &str) -> impl Iterator<Item = Dir> + use<> {
    parent.open(name).into_iter().flat_map(|dir| {
        dir.names().unwrap_or_default().into_iter().filter_map(move |name| dir.open(&name).ok())
    })
}

fn keep_within(
    scope: &Dir,
    sessions: impl FnOnce() -> Vec<Dir>,
    added: Option<u64>,
    limit: u64,
    reclaimed: &mut Reclaimed,
) -> io::Result<()> {
    let usage = Ledger::lock(scope, USAGE)?;
    let total = match usage.read::<u64>().zip(added).map(|(known, added)| known.saturating_add(added)) {
        Some(total) if total <= limit => total,
        _ => prune(&sessions(), limit, reclaimed),
    };
    usage.write(&total)
}

/// Returns the bytes that remain.
fn prune(sessions: &[Dir], limit: u64, reclaimed: &mut Reclaimed) -> u64 {
    let mut jobs = Vec::new();
    for (session, dir) in sessions.iter().enumerate() {
        for job in dir.job_folders() {
            let finished = job.dir.stat(RECORD).map(|stat| (stat.st_mtime, stat.st_mtime_nsec));
            jobs.push((finished, job.id, session, job.size()));
        }
    }
    let mut total: u64 = jobs.iter().map(|(.., size)| size).sum();
    // Going a tenth under the limit spreads the cost of a scan over many jobs.
    let target = if total > limit { limit - limit / 10 } else { limit };
    jobs.sort_unstable();
    for (_, id, session, size) in jobs {
        if total <= target {
            break;
        }
        if delete_if_finished(&sessions[session], id, reclaimed) {
            total -= size;
        }
    }
    total
}

pub(super) fn delete_if_finished(session: &Dir, id: u64, reclaimed: &mut Reclaimed) -> bool {
    let Ok(dir) = session.open(JOBS).and_then(|jobs| jobs.open(&id.to_string())) else { return false };
    // A job that is being admitted has a folder before it has a lock or a record.
    let _admission = dir.stat(RECORD).is_none().then(|| Ledger::lock(session, COUNTER));
    let job = JobFolder { id, dir };
    let size = job.size();
    let deleted = !job.is_locked() && job.delete().is_ok();
    if deleted {
        reclaimed.jobs += 1;
        reclaimed.bytes += size;
    }
    deleted
}

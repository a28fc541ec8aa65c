//! Keeps finished jobs and changes within `limits.state`, the oldest going first.

use std::io;

use serde::Serialize;
use stockade_policy::Limits;

use crate::audit;
use crate::changes::folder::remove_change;
use crate::changes::records;
use crate::clock::unix_ms;
use crate::disk::dir::Dir;
use crate::disk::locked_value::LockedValue;
use crate::history::History;
use crate::jobs::folder::{JobFolder, RECORD};
use crate::jobs::listing::job_folders;
use crate::layout::{JOB_COUNTER, JOBS, SESSIONS, USAGE, WORKSPACES};
use crate::session::Session;

/// What a clean-up removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reclaimed {
    /// Finished jobs, with their output.
    pub jobs: u64,
    /// Whole sessions, whose workspaces are gone.
    pub sessions: u64,
    /// Disk space, that of temporary files and caches included.
    pub bytes: u64,
}

pub fn count_change(session: &Session, bytes: u64, limits: &Limits) {
    session.or_log("prune old jobs and changes", count_usage(session, bytes, limits));
}

/// Counts a finished job or a change. Only passing a limit costs a scan.
pub fn count_usage(session: &Session, bytes: u64, limits: &Limits) -> io::Result<()> {
    enforce(session, Some(bytes), limits).map(drop)
}

/// With no `added`, the running totals are not trusted and everything is measured.
pub(crate) fn enforce(session: &Session, added: Option<u64>, limits: &Limits) -> io::Result<Reclaimed> {
    let mut reclaimed = Reclaimed::default();
    match limits.workspace_state {
        Some(limit) => {
            // A file that nobody has trusted must not be able to discard the way back.
            keep_within(&session.workspace_dir, added, limit, || {
                prune(
                    &session.root,
                    session.workspace_dir.folders_in(SESSIONS)?,
                    limit,
                    false,
                    &mut reclaimed,
                )
            })?;
        }
        // This job goes uncounted there, so a total from before would be wrong.
        None => session.workspace_dir.unlink(USAGE)?,
    }
    let limit = limits.state - audit::share(limits);
    keep_within(&session.root, added, limit, || {
        prune(&session.root, all_sessions(&session.root)?, limit, true, &mut reclaimed)
    })?;
    Ok(reclaimed)
}

/// One at a time, since there can be more of them than a process has descriptors.
pub(crate) fn all_sessions(root: &Dir) -> io::Result<impl Iterator<Item = io::Result<Dir>> + use<>> {
    Ok(root.folders_in(WORKSPACES)?.flat_map(|workspace| {
        let (sessions, error) = match workspace.and_then(|workspace| workspace.folders_in(SESSIONS)) {
            Ok(sessions) => (Some(sessions), None),
            Err(error) => (None, Some(Err(error))),
        };
        sessions.into_iter().flatten().chain(error)
    }))
}

fn keep_within(
    scope: &Dir,
    added: Option<u64>,
    limit: u64,
    prune: impl FnOnce() -> io::Result<u64>,
) -> io::Result<()> {
    let usage = LockedValue::lock(scope, USAGE)?;
    let known = usage.read::<u64>().zip(added).map(|(known, added)| known.saturating_add(added));
    usage.write(&known.filter(|&total| total <= limit).map_or_else(prune, Ok)?)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Prunable {
    Job(u64),
    Change(u64),
}

/// Returns the bytes that remain.
fn prune(
    root: &Dir,
    sessions: impl Iterator<Item = io::Result<Dir>>,
    limit: u64,
    with_changes: bool,
    reclaimed: &mut Reclaimed,
) -> io::Result<u64> {
    let (mut items, mut paths) = (Vec::new(), Vec::new());
    for (session, dir) in sessions.enumerate() {
        let dir = dir?;
        paths.push(dir.path().strip_prefix(root.path()).map_err(io::Error::other)?.display().to_string());
        for job in job_folders(&dir)?.flatten() {
            let finished =
                job.dir.stat(RECORD).map(|stat| stat.st_mtime as u64 * 1000 + stat.st_mtime_nsec / 1_000_000);
            items.push((finished, Prunable::Job(job.id), session, job.size()));
        }
        // The latest that a call made stays whatever its size, or the worst mistakes could not be undone.
        let ids = with_changes.then(|| records::ids(&dir)).transpose()?.into_iter().flatten().rev();
        let mut has_spared = false;
        let headers = ids
            .flat_map(|id| records::header(&dir, id))
            .filter(|header| header.between_calls || std::mem::replace(&mut has_spared, true))
            .filter(|header| header.kept_until_unix_ms.is_none_or(|until| until <= unix_ms()));
        items.extend(
            headers.map(|header| {
                (Some(header.unix_ms), Prunable::Change(header.change_id), session, header.bytes)
            }),
        );
    }
    let mut total: u64 = items.iter().map(|(.., size)| size).sum();
    // Going a tenth under the limit spreads the cost of a scan over many jobs.
    let target = if total > limit { limit - limit / 10 } else { limit };
    let mut thinned = std::collections::BTreeSet::new();
    items.sort_unstable();
    for (_, item, session, size) in items {
        if total <= target {
            break;
        }
        let Ok(dir) = root.open(&paths[session]) else { continue };
        match item {
            Prunable::Job(id) if !delete_if_finished(&dir, id, reclaimed) => continue,
            Prunable::Job(_) => {}
            Prunable::Change(id) => {
                remove_change(&dir, id)?;
                thinned.insert(session);
            }
        }
        total -= size;
    }
    let sessions = thinned.into_iter().filter_map(|session| root.open(&paths[session]).ok());
    let histories = sessions
        .filter_map(|dir| History::existing(&dir).or_else(|| History::existing(&dir.open("../..").ok()?)));
    reclaimed.bytes += histories.map(|history| history.sweep_soon(false)).sum::<u64>();
    Ok(total)
}

pub(crate) fn delete_if_finished(session: &Dir, id: u64, reclaimed: &mut Reclaimed) -> bool {
    let Ok(dir) = session.open_below(JOBS, &id.to_string()) else { return false };
    // An earlier release gives a job its folder before its lock and its record.
    let _admission = dir.stat(RECORD).is_none().then(|| LockedValue::lock(session, JOB_COUNTER));
    let job = JobFolder { id, dir };
    let size = job.size();
    let deleted = !job.may_be_locked() && job.delete().is_ok();
    if deleted {
        reclaimed.jobs += 1;
        reclaimed.bytes += size;
    }
    deleted
}

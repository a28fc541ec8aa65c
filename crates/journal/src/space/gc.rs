//! Clearing out what no job will need again.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use stockade_disk::remove_tree;
use stockade_policy::Limits;

use crate::changes::log::ChangeLog;
use crate::clock::unix_ms;
use crate::disk::dir::{Dir, found};
use crate::disk::locked_value::LockedValue;
use crate::fork::{is_fork, manifest_of};
use crate::history::History;
use crate::home::{DOWNLOADS, IS_HOME};
use crate::jobs::folder::JobFolder;
use crate::jobs::listing::job_folders;
use crate::jobs::prepared::PreparedJob;
use crate::layout::{
    CACHES, CONTEXTS, HOME, IMAGE_FILE, JOB_COUNTER, SESSION_FILE, SESSIONS, TMP, WORKSPACES,
};
use crate::session::{Session, SessionFile};
use crate::space::prune::{Reclaimed, all_sessions, delete_if_finished, enforce};

const STALE_AFTER_SECONDS: i64 = 7 * 86_400;
const DISCARDED: &str = "discarded";

/// What a clean-up takes of its own session, besides the caches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GcExtent {
    Usual,
    Tmp,
    /// Also the finished jobs, the changes, the contexts and the home.
    All,
}

/// A clean-up goes on past an error, and is never a refusal: by then it may have removed something.
#[derive(Debug, Default)]
pub struct GcReport {
    pub reclaimed: Reclaimed,
    pub errors: Vec<String>,
    /// The session's `/tmp` was asked for, and a job that runs has kept it.
    pub kept_tmp: bool,
    /// The same for what it has changed in its home.
    pub kept_home: bool,
}

impl GcReport {
    fn attempt(&mut self, step: impl FnOnce(&mut Reclaimed) -> io::Result<()>) {
        let failed = step(&mut self.reclaimed).err();
        self.errors.extend(failed.map(|error| error.to_string()));
    }
}

/// Prunes to the limits, and clears this session's caches and stale sessions. `ask_tracker` has a
/// history's tracker sweep it, if one runs, and returns the bytes freed.
pub fn collect_garbage(
    session: &Session,
    limits: &Limits,
    extent: GcExtent,
    ask_tracker: fn(&History) -> Option<u64>,
) -> GcReport {
    let mut report = GcReport::default();
    PreparedJob::remove_abandoned(session);
    if extent >= GcExtent::Tmp {
        report.attempt(|reclaimed| clear(&session.dir, TMP).map(|bytes| reclaimed.bytes += bytes));
        report.kept_tmp = !session.dir.lacks(TMP) && !is_idle(&session.dir);
    }
    let has_changes = |store: fs::DirEntry| {
        fs::read_dir(store.path().join("upper")).is_ok_and(|mut all| all.next().is_some())
    };
    let mut stores = fs::read_dir(session.dir.path().join(HOME)).into_iter().flatten().flatten();
    report.kept_home = stores.any(has_changes) && !is_idle(&session.dir);
    if extent == GcExtent::All {
        report.attempt(|reclaimed| empty(session, reclaimed));
    }
    match all_sessions(&session.root) {
        Ok(all) => all.for_each(|each| report.attempt(|reclaimed| tidy(session, &each?, reclaimed))),
        Err(error) => report.errors.push(error.to_string()),
    }
    report.attempt(|reclaimed| {
        let pruned = enforce(session, None, limits)?;
        reclaimed.jobs += pruned.jobs;
        reclaimed.bytes += pruned.bytes;
        Ok(())
    });
    report.attempt(|reclaimed| sweep_histories(session, extent == GcExtent::All, ask_tracker, reclaimed));
    report
}

fn empty(session: &Session, reclaimed: &mut Reclaimed) -> io::Result<()> {
    for job in job_folders(&session.dir)?.flatten() {
        delete_if_finished(&session.dir, job.id, reclaimed);
    }
    ChangeLog::of(session).remove_all()?;
    reclaimed.bytes += clear(&session.dir, HOME)?;
    if session.dir.stat(CONTEXTS).is_some() {
        reclaimed.bytes += session.dir.at(CONTEXTS, remove_tree(&session.dir.path().join(CONTEXTS)))?;
    }
    Ok(())
}

fn tidy(own: &Session, session: &Dir, reclaimed: &mut Reclaimed) -> io::Result<()> {
    // A fork has the only copy of its work, and perhaps by now of the whole workspace. So has an image session of its root.
    let is_gone = workspace_is_gone(session) && !is_fork(session) && session.lacks(IMAGE_FILE);
    if is_gone {
        reclaimed.bytes += clear(session, HOME)?;
    }
    if is_gone || is_stale(session) || session.path() == own.dir.path() {
        reclaimed.bytes += clear(session, CACHES)? + clear_caches_in_home(session)?;
    }
    if is_stale(session) && is_idle(session) {
        reclaimed.bytes += clear(session, TMP)?;
        if is_gone {
            reclaimed.bytes += session.at("", remove_tree(session.path()))?;
            reclaimed.sessions += 1;
        }
    }
    Ok(())
}

fn sweep_histories(
    session: &Session,
    all: bool,
    ask_tracker: fn(&History) -> Option<u64>,
    reclaimed: &mut Reclaimed,
) -> io::Result<()> {
    for workspace in session.root.folders_in(WORKSPACES)? {
        let workspace = workspace?;
        let is_unused = workspace.folders_in(SESSIONS)?.all(|each| each.is_ok_and(|each| is_stale(&each)));
        for owner in workspace.folders_in(SESSIONS)?.chain([Ok(workspace)]) {
            let owner = owner?;
            let forgets_snapshot = is_unused || all && owner.path() == session.files_dir().path();
            reclaimed.bytes += History::existing(&owner).map_or(0, |history| {
                ask_tracker(&history).unwrap_or_else(|| history.sweep_soon(forgets_snapshot))
            });
        }
    }
    Ok(())
}

fn is_stale(session: &Dir) -> bool {
    let last_launch = session.stat(JOB_COUNTER).or_else(|| session.stat(SESSION_FILE));
    last_launch.is_some_and(|stat| (unix_ms() / 1000) as i64 - stat.st_mtime > STALE_AFTER_SECONDS)
}

fn is_idle(session: &Dir) -> bool {
    let is_over = |job: JobFolder| {
        !job.may_be_locked() || matches!(job.record(), Ok(Some(record)) if !record.is_live())
    };
    job_folders(session).is_ok_and(|mut jobs| jobs.all(|job| job.is_ok_and(is_over)))
}

fn workspace_is_gone(session: &Dir) -> bool {
    matches!(SessionFile::read(session), Some(SessionFile { version: 1, workspace }) if matches!(workspace.try_exists(), Ok(false)))
}

fn clear(session: &Dir, name: &str) -> io::Result<u64> {
    if session.lacks(name) && session.lacks(DISCARDED) {
        return Ok(0);
    }
    discard(session, || if session.lacks(name) { Ok(()) } else { session.rename(name, DISCARDED) })
}

/// Leaves the installs and settings.
fn clear_caches_in_home(session: &Dir) -> io::Result<u64> {
    let stores =
        fs::read_dir(session.path().join(HOME)).into_iter().flatten().flatten().map(|store| store.path());
    let mut bytes = 0;
    for store in stores.filter(|store| store.join(IS_HOME).exists()) {
        let caches = DOWNLOADS.map(|cache| store.join("upper").join(cache));
        // A job can have put a link on the way to one.
        let is_direct = |cache: &&PathBuf| cache.canonicalize().is_ok_and(|real| real == **cache);
        let move_aside = || {
            session.make(DISCARDED)?;
            // The next fork would take the caches for deleted, and hide the host's too.
            found(fs::remove_file(manifest_of(&store.join("upper"))))?;
            for (number, cache) in caches.iter().filter(is_direct).enumerate() {
                // An overlay must not lose folders while it is mounted. Without its mount point it is mounted anew.
                let _ = fs::remove_dir(store.join("merged"));
                fs::set_permissions(cache, Permissions::from_mode(0o700))?;
                fs::rename(cache, session.path().join(DISCARDED).join(number.to_string()))?;
            }
            Ok(())
        };
        if caches.iter().any(|cache| is_direct(&cache)) {
            bytes += discard(session, move_aside)?;
        }
    }
    Ok(bytes)
}

/// Removes what `move_aside` has made [`DISCARDED`]. Does nothing while a job runs there.
fn discard(session: &Dir, move_aside: impl FnOnce() -> io::Result<()>) -> io::Result<u64> {
    let remove = || match session.stat(DISCARDED) {
        Some(_) => session.at(DISCARDED, remove_tree(&session.path().join(DISCARDED))),
        None => Ok(0),
    };
    let from_before = remove()?;
    while_idle(session, move_aside)?.transpose()?;
    Ok(from_before + remove()?)
}

/// Runs `action` while no job can start in the session with this folder. `None` if one runs.
pub fn while_idle<T>(session: &Dir, action: impl FnOnce() -> T) -> io::Result<Option<T>> {
    let _admission = LockedValue::lock(session, JOB_COUNTER)?;
    Ok(is_idle(session).then(action))
}

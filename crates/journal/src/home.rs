//! Where a session keeps its changes to the host's home, and to the folders of the same kind outside it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_policy::Refusal;

use crate::error::unusable;
use crate::layout::HOME;
use crate::session::{Session, store_name};

/// From the home. They hold what can be fetched again, so an ordinary `gc` clears them.
pub const DOWNLOADS: [&str; 8] =
    [".cache", ".cargo/git", ".cargo/registry", ".gradle", ".local/share/pnpm", ".m2", ".npm", "go/pkg"];

/// An empty file that tells the store of a home from those of other folders.
pub(crate) const IS_HOME: &str = "is-home";
const GAP: &str = "home-gap";
const TOLD: &str = "told.json";
const FORMAT: u32 = 1;

/// A sandbox makes the stores that it needs, and would not make this folder private.
pub fn prepare(session: &Session) -> Result<(), Refusal> {
    session.dir.ensure(HOME).map_err(unusable)
}

pub fn store(session: &Session, folder: &Path) -> PathBuf {
    session.dir.path().join(HOME).join(store_name(folder))
}

/// Whether a folder is part of what the session has of the host's home, and not its `/tmp`, say.
pub fn is_store(session: &Session, folder: &Path) -> bool {
    folder.strip_prefix(session.dir.path()).is_ok_and(|within| within.starts_with(HOME))
}

/// With what a view depends on, so that the first sandbox does not outdate its own.
pub fn create_store(session: &Session, home: &Path) -> Result<PathBuf, Refusal> {
    let store = session.dir.open_or_create_below(HOME, &store_name(home)).map_err(unusable)?;
    for part in ["upper", "merged"].into_iter().filter(|part| store.lacks(part)) {
        store.ensure(part).map_err(unusable)?;
    }
    if store.lacks(IS_HOME) {
        store.file(IS_HOME, OFlags::WRONLY | OFlags::CREATE).map_err(unusable)?;
    }
    Ok(store.path().into())
}

/// A file that exists while the kernel is known to refuse the home's overlay, and says why.
pub fn gap_path(session: &Session) -> PathBuf {
    session.dir.path().join(GAP)
}

pub fn note_gap(session: &Session, why: &str) -> io::Result<()> {
    session.dir.write_atomically(GAP, why.as_bytes(), false)
}

/// So that the next call tries again.
pub fn forget_gap(session: &Session) {
    session.dir.remove(GAP);
}

/// Returns those of `subjects` that no result of this session has told of, and counts them as told.
pub fn tell_once(session: &Session, subjects: BTreeSet<String>) -> io::Result<Vec<String>> {
    let home = session.dir.open_or_create(HOME)?;
    let _alone = home.lock()?;
    let stored = home.read(TOLD)?.and_then(|json| serde_json::from_slice(&json).ok());
    let mut told: BTreeSet<String> =
        stored.filter(|(format, _)| *format == FORMAT).map(|(_, told): (u32, _)| told).unwrap_or_default();
    let new: Vec<String> = subjects.into_iter().filter(|subject| told.insert(subject.clone())).collect();
    if !new.is_empty() {
        home.write_atomically(TOLD, &serde_json::to_vec(&(FORMAT, told))?, false)?;
    }
    Ok(new)
}

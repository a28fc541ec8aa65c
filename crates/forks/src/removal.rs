//! Removes sessions, and the layers that nothing needs any more.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use stockade_disk::remove_tree;
use stockade_journal::fork::{LAYERS, MANIFEST};
use stockade_journal::{Dir, Fork, Layer, SESSIONS, Session, WORKSPACES, while_idle};

use crate::layers::{LayerStore, Manifest};
use crate::line;
use crate::merge::records;

/// Its processes leave once their folder does, and can write a last file on their way.
pub(crate) const REMOVAL_ATTEMPTS: usize = 5;

/// Removes it, if no job runs in it and `may_go` agrees while none can start. Returns the bytes freed, and what
/// came of `meanwhile`, which runs once the session is gone and while its files are being removed.
pub fn remove_session<T>(
    store: &LayerStore,
    session: &Session,
    may_go: impl FnOnce() -> bool,
    meanwhile: impl FnOnce() -> T,
) -> io::Result<Option<(u64, T)>> {
    let set_aside = || may_go().then(|| store.set_aside(session.dir.path())).transpose();
    let Some(aside) = while_idle(&session.dir, set_aside)?.transpose()?.flatten() else { return Ok(None) };
    let remove = || (0..REMOVAL_ATTEMPTS).find_map(|_| remove_tree(&aside.path).ok());
    std::thread::scope(|scope| {
        let (removal, outcome) = (std::thread::Builder::new().spawn_scoped(scope, remove), meanwhile());
        // What stays is a draft, which the next fork or `gc` removes.
        Ok(Some((removal.ok().and_then(|removal| removal.join().ok()?).unwrap_or(0), outcome)))
    })
}

impl LayerStore {
    /// After sessions have been removed. Returns the bytes freed.
    pub fn sweep(&self, session: &Session) -> io::Result<u64> {
        sweep(self, &session.workspace_dir, true)
    }
}

/// For every workspace. It also gives up the copies that are kept only to make the next fork quick.
pub fn collect_garbage(session: &Session) -> io::Result<u64> {
    let sweep_one = |workspace: io::Result<Dir>| match workspace? {
        workspace if workspace.lacks(LAYERS) => Ok(0),
        workspace => sweep(&LayerStore::lock(&workspace)?, &workspace, false),
    };
    session.root.folders_in(WORKSPACES)?.map(sweep_one).sum()
}

/// It removes nothing unless all that could need a layer has been read.
pub(crate) fn sweep(store: &LayerStore, workspace_dir: &Dir, keeps_copies: bool) -> io::Result<u64> {
    let (mut needed, mut owners) = (HashSet::<Layer>::new(), HashSet::new());
    let mut manifests = manifests_in(store.dir().path(), 0)?;
    for session in workspace_dir.folders_in(SESSIONS)? {
        let session = session?;
        for kind in ["files", "home", "caches"] {
            manifests.extend(manifests_in(&session.path().join(kind), 1)?);
        }
        let Some(fork) = Fork::read(&session)? else { continue };
        needed.extend(fork.folders.iter().chain(&fork.home).flat_map(|(_, layers)| layers));
        owners.insert(Some(fork.id));
        for point in line::read(&session)? {
            owners.insert(point.of);
            needed.extend(point.layers.concat());
        }
    }
    needed.extend(records::retain(store, &owners)?);
    let mut copies = Vec::new();
    for file in manifests {
        let layers = Manifest::layers_of(&file)?;
        match keeps_copies || layers.iter().all(|layer| needed.contains(layer)) {
            true => copies.extend(layers),
            false => fs::remove_file(file)?,
        }
    }
    needed.extend(copies);
    store.retain(&needed)
}

/// Those that lie `depth` folders below this one.
fn manifests_in(folder: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        listed => listed?,
    };
    let mut all = Vec::new();
    for entry in entries {
        match (entry?.path(), depth) {
            (path, 0) => {
                all.extend(Some(path).filter(|path| path.extension().is_some_and(|end| end == MANIFEST)))
            }
            (path, _) => all.extend(manifests_in(&path, depth - 1)?),
        }
    }
    Ok(all)
}

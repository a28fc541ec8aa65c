//! What makes a session a fork: the layers under its files, and under its home.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_disk::{Overlays, Placement, Stack};

use crate::disk::dir::Dir;
use crate::layout::{
    CACHES, FORK_FILE, HOME, IMAGE_FILE, JOB_COUNTER, SESSIONS, TERMS, WANTED_IMAGE, WORKSPACES,
};
use crate::session::{NO_WORKSPACE, Session, workspace_hash};

/// In a workspace's folder.
pub const LAYERS: &str = "layers";
pub const MANIFEST: &str = "manifest";
const FILES: &str = "files";
const FORMAT: u32 = 1;

/// A folder of files that never changes, and that any number of forks can share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layer(pub u32);

impl Layer {
    pub fn path(self, workspace_dir: &Path) -> PathBuf {
        workspace_dir.join(LAYERS).join(self.0.to_string())
    }
}

/// Folders by their paths, each with its layers, the topmost first.
pub type LayeredFolders = Vec<(PathBuf, Vec<Layer>)>;

/// It is written once, before the session has its name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fork {
    version: u32,
    /// Tells it from an earlier fork of the same name.
    pub id: u64,
    /// Empty if it starts from an image's working folder.
    pub parent: String,
    /// The workspace, and its repository if that lies elsewhere.
    pub folders: LayeredFolders,
    /// What its parent had changed in the home, by the paths of [`home_changes`].
    pub home: LayeredFolders,
}

impl Fork {
    pub fn new(id: u64, parent: String, folders: LayeredFolders, home: LayeredFolders) -> Self {
        Self { version: FORMAT, id, parent, folders, home }
    }

    /// `None` if the session in this folder is no fork.
    pub fn read(session: &Dir) -> io::Result<Option<Self>> {
        let Some(json) = session.read(FORK_FILE)? else { return Ok(None) };
        match serde_json::from_slice(&json) {
            Ok(fork @ Self { version: FORMAT, .. }) => Ok(Some(fork)),
            _ => session.at(FORK_FILE, Err(io::Error::other("it is corrupt, or from a newer Stockade"))),
        }
    }

    /// Of the fork that has this name now. It creates nothing.
    pub fn id_of(state: &Path, workspace: &Path, name: &str) -> Option<u64> {
        let session = state.join(WORKSPACES).join(workspace_hash(workspace)).join(SESSIONS).join(name);
        serde_json::from_slice::<Self>(&std::fs::read(session.join(FORK_FILE)).ok()?).ok().map(|fork| fork.id)
    }

    /// Whether nothing has run under this name, and the workspace has had forks or images, or a session without a
    /// workspace has the name. It creates nothing.
    pub fn may_be_mistyped(state: &Path, workspace: &Path, name: &str) -> bool {
        let folder = state.join(WORKSPACES).join(workspace_hash(workspace));
        let has = |file: &str| folder.join(SESSIONS).join(name).join(file).exists();
        let has_namesake = || Self::id_of(state, NO_WORKSPACE.as_ref(), name).is_some();
        ![JOB_COUNTER, FORK_FILE, IMAGE_FILE, WANTED_IMAGE, TERMS].into_iter().any(has)
            && (folder.join(LAYERS).exists() || has_namesake())
    }

    /// Makes `session`, which nobody uses yet, this fork.
    pub fn write(&self, session: &Dir) -> io::Result<()> {
        session.write_atomically(FORK_FILE, &serde_json::to_vec(self)?, true)
    }

    /// From the session's folder: where the fork's own changes to its folder with this index are.
    pub fn upper(index: usize) -> PathBuf {
        Path::new(FILES).join(index.to_string()).join("upper")
    }

    pub(crate) fn overlays(&self, workspace_dir: &Path, session: &Path) -> Overlays {
        let stack = |upper: PathBuf, layers: &[Layer]| {
            Stack([upper].into_iter().chain(layers.iter().map(|layer| layer.path(workspace_dir))).collect())
        };
        let folders = self.folders.iter().enumerate();
        let folders =
            folders.map(|(at, (path, layers))| (path.clone(), stack(session.join(Self::upper(at)), layers)));
        let home =
            self.home.iter().map(|(own, layers)| (session.join(own), stack(session.join(own), layers)));
        Overlays { stacks: folders.chain(home).collect(), placement: Placement::OnHost }
    }
}

pub(crate) fn is_fork(session: &Dir) -> bool {
    session.stat(FORK_FILE).is_some()
}

/// The folders in which a session keeps its changes to the home and to caches, from its own folder.
pub fn home_changes(session: &Session) -> io::Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for kind in [HOME, CACHES] {
        for store in session.dir.names_in(kind)? {
            all.extend(["upper", "alone"].map(|part| Path::new(kind).join(&store).join(part)));
        }
    }
    all.retain(|own| session.dir.path().join(own).is_dir());
    all.extend(session.fork.iter().flat_map(|fork| &fork.home).map(|(own, _)| own.clone()));
    all.sort();
    all.dedup();
    Ok(all)
}

/// The file that says what the folder `own` held when it was last copied into layers.
pub fn manifest_of(own: &Path) -> PathBuf {
    own.with_extension(MANIFEST)
}

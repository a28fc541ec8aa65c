//! What makes a session an image session: the image, and the folder that has its changes to it.
//!
//! That folder is among the images, and not in the session's own, since other users of the image own parts of it.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_disk::Stack;
use stockade_sandbox::Users;

use crate::disk::dir::Dir;
use crate::fork::Layer;
use crate::layout::{IMAGE_FILE, IMAGES, SESSIONS, WORKSPACES};
use crate::session::{SessionFile, workspace_hash};

/// In the folder of images.
pub const ROOTS: &str = "roots";
const FORMAT: u32 = 1;

/// It is written once, before the session's first job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionImage {
    version: u32,
    pub image: BaseImage,
    pub users: Users,
    pub root: RootId,
    /// What the sessions that it was forked from had changed, the topmost first.
    pub inherited: Vec<Layer>,
}

/// What a session needs to know of its image.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseImage {
    /// As it was asked for, in full.
    pub reference: String,
    /// The digest of its configuration, as in `sha256:…`.
    pub id: String,
    /// Each is `NAME=value`.
    pub environment: Vec<String>,
    pub working_folder: Option<PathBuf>,
    /// From the state folder, the topmost first.
    pub layers: Vec<PathBuf>,
}

/// A session and all that are forked from it are a **family**, and share layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RootId {
    pub family: u64,
    pub member: u64,
}

impl RootId {
    pub fn family_folder(self, state: &Path) -> PathBuf {
        state.join(IMAGES).join(ROOTS).join(self.family.to_string())
    }

    pub fn folder(self, state: &Path) -> PathBuf {
        self.family_folder(state).join(self.member.to_string())
    }
}

impl SessionImage {
    pub fn new(image: BaseImage, users: Users, root: RootId, inherited: Vec<Layer>) -> Self {
        Self { version: FORMAT, image, users, root, inherited }
    }

    /// `None` if the session in this folder has the host's files for its root.
    pub fn read(session: &Dir) -> io::Result<Option<Self>> {
        let Some(json) = session.read(IMAGE_FILE)? else { return Ok(None) };
        match serde_json::from_slice(&json) {
            Ok(image @ Self { version: FORMAT, .. }) => Ok(Some(image)),
            _ => session.at(IMAGE_FILE, Err(io::Error::other("it is corrupt, or from a newer Stockade"))),
        }
    }

    /// Of the session that has this name now. It creates nothing.
    pub fn of(state: &Path, workspace: &Path, name: &str) -> Option<Self> {
        let session = state.join(WORKSPACES).join(workspace_hash(workspace)).join(SESSIONS).join(name);
        serde_json::from_slice(&std::fs::read(session.join(IMAGE_FILE)).ok()?).ok()
    }

    pub fn write(&self, session: &Dir) -> io::Result<()> {
        session.write_atomically(IMAGE_FILE, &serde_json::to_vec(self)?, true)
    }

    /// All that differs from the image, the session's own upper layer first.
    pub fn changes(&self, state: &Path) -> Stack {
        let family = self.root.family_folder(state);
        let inherited = self.inherited.iter().map(|layer| layer.path(&family));
        Stack([self.root.folder(state).join("upper")].into_iter().chain(inherited).collect())
    }

    /// The whole root.
    pub fn stack(&self, state: &Path) -> Stack {
        let mut stack = self.changes(state);
        stack.0.extend(self.image.layers.iter().map(|layer| state.join(layer)));
        stack
    }
}

/// A session of any workspace that has an image.
#[derive(Debug)]
pub struct ImageUser {
    pub session: String,
    /// `None` if that cannot be read.
    pub workspace: Option<PathBuf>,
    pub image: SessionImage,
}

/// It fails unless every session could be read, since what none uses may be removed.
pub fn image_users(state: &Dir) -> io::Result<Vec<ImageUser>> {
    let mut all = Vec::new();
    for workspace in state.folders_in(WORKSPACES)? {
        for session in workspace?.folders_in(SESSIONS)? {
            let session = session?;
            all.extend(SessionImage::read(&session)?.map(|image| ImageUser {
                session: session.path().file_name().unwrap_or_default().to_string_lossy().into(),
                workspace: SessionFile::read(&session).map(|file| file.workspace),
                image,
            }));
        }
    }
    Ok(all)
}

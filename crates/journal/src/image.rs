//! What makes a session an image session: the image, and the folder that has its changes to it.
//!
//! That folder is among the images, and not in the session's own, since other users of the image own parts of it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use stockade_disk::Stack;
use stockade_sandbox::{ImageRoot, Users};

use crate::disk::dir::Dir;
use crate::fork::{LAYERS, Layer};
use crate::layout::{FORK_FILE, IMAGE_FILE, IMAGES, JOB_COUNTER, SESSIONS, WANTED_IMAGE, WORKSPACES};
use crate::session::{Session, SessionFile, workspace_hash};

/// In the folder of images.
pub const ROOTS: &str = "roots";
const STRAYS: &str = "strays";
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
    /// With no workspace on the host: the layer under its workspace that is only a copy of the image's folder.
    pub workspace_copy: Option<Layer>,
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
        Self { version: FORMAT, image, users, root, inherited, workspace_copy: None }
    }

    pub fn forked(&self, root: RootId, inherited: Vec<Layer>) -> Self {
        Self { root, inherited, ..self.clone() }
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

impl Session {
    pub fn image_root(&self) -> Option<ImageRoot> {
        self.image
            .as_ref()
            .map(|image| ImageRoot { stack: image.stack(self.state_path()), users: image.users })
    }

    /// What commands call a path of the host's that leads into their root.
    pub fn as_seen(&self, path: PathBuf) -> PathBuf {
        let top = self.image_root().map(|root| root.stack.mount_point());
        top.and_then(|top| Some(Path::new("/").join(path.strip_prefix(top).ok()?))).unwrap_or(path)
    }

    /// Whether its first call is yet to come, which fixes its image.
    pub fn is_undecided(&self) -> bool {
        let has_jobs = self.dir.stat(JOB_COUNTER).is_some_and(|counter| counter.st_size > 0);
        !has_jobs && [IMAGE_FILE, FORK_FILE, "changes"].iter().all(|name| self.dir.lacks(name))
    }

    /// Call it before a pull. Should that fail, a later call that names no image must not mean the host's files.
    pub fn note_wanted_image(&self, reference: &str) -> io::Result<()> {
        // From here on a new name in this workspace gets a warning, as it does among forks.
        self.workspace_dir.ensure(LAYERS)?;
        self.dir.write_atomically(WANTED_IMAGE, reference.as_bytes(), false)
    }

    /// The image that a call has asked for, if it has not got one.
    pub fn wanted_image(&self) -> io::Result<Option<String>> {
        Ok(self.dir.read(WANTED_IMAGE)?.map(|reference| String::from_utf8_lossy(&reference).into()))
    }

    /// Whether it has been given an image since it was opened.
    pub fn has_missed_image(&self) -> bool {
        self.image.is_none() && !self.dir.lacks(IMAGE_FILE)
    }

    pub fn image_file(&self) -> PathBuf {
        self.dir.path().join(IMAGE_FILE)
    }
}

/// Where [`stockade_sandbox::Strays`] are announced, by all sessions that work on the same files.
pub fn strays_file(session: &Session) -> PathBuf {
    session.files_dir().path().join(STRAYS)
}

pub fn open_strays(session: &Session) -> io::Result<File> {
    session.files_dir().file(STRAYS, OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)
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

//! One session's folders in the state folder.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;

use rustix::fs::{AtFlags, FileType, Mode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stockade_disk::{Overlays, Placement};
use stockade_policy::{ErrorCode, Refusal};

use crate::diagnostics::Diagnostics;
use crate::disk::dir::{Dir, found};
use crate::error::unusable;
use crate::fork::Fork;
use crate::image::SessionImage;
use crate::layout::{
    CACHES, DIAGNOSTIC_LOG, JOB_COUNTER, JOBS, SESSION_FILE, SESSIONS, STORE, TERMS, TMP, TOP_ENTRIES,
    WORKSPACES,
};

/// Stands for the workspace of all sessions that have none on the host. No real one has a relative path.
pub const NO_WORKSPACE: &str = "(no workspace)";
/// Where such a session works if its image does not say.
pub const DEFAULT_WORKING_FOLDER: &str = "/workspace";

/// In a workspace on the host it is never a fork.
pub const DEFAULT_SESSION: &str = "default";

/// See [`Session::command`].
pub fn command_for(workspace: &Path, session: &str) -> String {
    let workspace = if workspace == Path::new(NO_WORKSPACE) { " --no-workspace" } else { "" };
    let session = if session == DEFAULT_SESSION { String::new() } else { format!(" --session {session}") };
    format!("stockade{workspace}{session}")
}

/// Safe to use as a file name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SessionName(String);

impl SessionName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SessionName {
    type Err = Refusal;

    fn from_str(name: &str) -> Result<Self, Refusal> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if is_plain && (1..=64).contains(&name.len()) && !name.starts_with('.') {
            return Ok(Self(name.into()));
        }
        let message = format!(
            "{:.80} is not a session name. Use 1 to 64 letters, digits, `.`, `_` or `-`, and no `.` first.",
            format!("{name:?}")
        );
        Err(Refusal::new(ErrorCode::InvalidConfig, message))
    }
}

/// Says whose a session's folder is, since the folder's name is a hash.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SessionFile {
    pub version: u32,
    pub workspace: PathBuf,
}

impl SessionFile {
    pub fn read(session: &Dir) -> Option<Self> {
        serde_json::from_slice(&session.read(SESSION_FILE).ok()??).ok()
    }
}

/// The name of the workspace's folder.
pub(crate) fn workspace_hash(workspace: &Path) -> String {
    hex::encode(&Sha256::digest(workspace.as_os_str().as_bytes())[..12])
}

#[derive(Debug)]
pub struct Session {
    pub root: Dir,
    pub workspace_dir: Dir,
    pub dir: Dir,
    /// Where its commands find the workspace.
    pub workspace: PathBuf,
    /// Names the workspace among all others. It is that same path, or [`NO_WORKSPACE`].
    pub identity: PathBuf,
    pub name: SessionName,
    pub fork: Option<Fork>,
    pub image: Option<SessionImage>,
    /// Empty unless it is a fork.
    pub overlays: Overlays,
}

impl Session {
    /// Opens the session, creating it if need be. `workspace` has its links resolved.
    pub fn open(state: &Path, workspace: &Path, name: &SessionName) -> Result<Self, Refusal> {
        let open = || {
            let root = Dir::root(state, TOP_ENTRIES)?;
            let workspace_dir = root.open_or_create_below(WORKSPACES, &workspace_hash(workspace))?;
            let dir = workspace_dir.open_or_create_below(SESSIONS, name.as_str())?;
            // It is not synced, so a power cut can leave it empty.
            if dir.stat(SESSION_FILE).is_none_or(|stat| stat.st_size == 0) {
                Self::describe(&dir, workspace)?;
            }
            Self::in_folders([root, workspace_dir, dir], workspace, name.clone())
        };
        open().map_err(unusable)
    }

    /// `None` if there is no such session.
    pub fn existing(state: &Path, workspace: &Path, name: &SessionName) -> Result<Option<Self>, Refusal> {
        let open = || {
            let root = Dir::root(state, TOP_ENTRIES)?;
            let workspace_dir = root.open_below(WORKSPACES, &workspace_hash(workspace))?;
            let dir = workspace_dir.open_below(SESSIONS, name.as_str())?;
            Self::in_folders([root, workspace_dir, dir], workspace, name.clone())
        };
        found(open()).map_err(unusable)
    }

    /// Gives a new session's folder the file that says whose it is.
    pub fn describe(dir: &Dir, workspace: &Path) -> io::Result<()> {
        let description = SessionFile { version: 1, workspace: workspace.into() };
        dir.write_atomically(SESSION_FILE, &serde_json::to_vec(&description)?, false)
    }

    fn in_folders(
        [root, workspace_dir, dir]: [Dir; 3],
        identity: &Path,
        name: SessionName,
    ) -> io::Result<Self> {
        let (fork, image) = (Fork::read(&dir)?, SessionImage::read(&dir)?);
        let mut overlays =
            fork.as_ref().map(|fork| fork.overlays(workspace_dir.path(), dir.path())).unwrap_or_default();
        let mut workspace = identity.to_owned();
        if identity == Path::new(NO_WORKSPACE) {
            overlays.placement = Placement::InImage;
            let own = fork.as_ref().and_then(|fork| fork.folders.first());
            workspace = own.map_or(DEFAULT_WORKING_FOLDER.into(), |(folder, _)| folder.clone());
        }
        Ok(Self {
            root,
            workspace_dir,
            dir,
            workspace,
            identity: identity.into(),
            name,
            fork,
            image,
            overlays,
        })
    }

    /// How a command line starts that is about this session. In any other it could undo or drop the wrong thing.
    pub fn command(&self) -> String {
        command_for(&self.identity, self.name())
    }

    /// The session that it was forked from. One that stands on an image's working folder has none.
    pub fn parent(&self) -> Option<&str> {
        self.fork.as_ref().map(|fork| &*fork.parent).filter(|parent| !parent.is_empty())
    }

    /// Whether it has files that exist only in a sandbox with mounts.
    pub fn needs_mounts(&self) -> bool {
        self.fork.is_some() || self.image.is_some()
    }

    /// Where it keeps what is about its files, such as their history. Only a fork has files of its own.
    pub fn files_dir(&self) -> &Dir {
        if self.fork.is_some() { &self.dir } else { &self.workspace_dir }
    }

    /// Whether anything has ever run or been saved in it.
    pub fn is_used(&self) -> bool {
        self.needs_mounts()
            || [JOB_COUNTER, TERMS, "changes", "grants.json"].iter().any(|name| !self.dir.lacks(name))
    }

    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        let folders = [self.root.try_clone()?, self.workspace_dir.try_clone()?, self.dir.try_clone()?];
        Self::in_folders(folders, &self.identity, self.name.clone())
    }

    /// Another session of the same workspace. It is not created, since it may have been dropped.
    pub fn sibling(&self, name: &str) -> Result<Self, Refusal> {
        let name: SessionName = name.parse()?;
        let open = || {
            let Some(dir) = found(self.workspace_dir.open_below(SESSIONS, name.as_str()))? else {
                return Ok(None);
            };
            let folders = [self.root.try_clone()?, self.workspace_dir.try_clone()?, dir];
            Self::in_folders(folders, &self.identity, name.clone()).map(Some)
        };
        open().map_err(unusable)?.ok_or_else(|| {
            let message = format!(
                "There is no session {}. `{} sessions` lists them.",
                name.as_str(),
                command_for(&self.identity, DEFAULT_SESSION)
            );
            Refusal::new(ErrorCode::NotFound, message)
        })
    }

    /// The workspace's sessions, each with the time at which a job was last added or removed.
    pub fn siblings(&self) -> Result<Vec<(String, Option<SystemTime>)>, Refusal> {
        let sessions = self.workspace_dir.open(SESSIONS).map_err(unusable)?;
        let names = sessions.names().map_err(unusable)?.into_iter();
        let with_time = |name: String| {
            let jobs = sessions.path().join(&name).join(JOBS).symlink_metadata();
            (name, jobs.and_then(|jobs| jobs.modified()).ok())
        };
        Ok(names.filter(|name| name.parse::<SessionName>().is_ok()).map(with_time).collect())
    }

    /// How a background process is told which it serves.
    pub fn as_arguments(&self) -> [&OsStr; 3] {
        [self.state_path().as_ref(), self.identity.as_ref(), self.name.as_str().as_ref()]
    }

    pub fn from_arguments(arguments: &[OsString]) -> io::Result<Self> {
        let [state, workspace, name] = arguments else { return Err(io::ErrorKind::InvalidInput.into()) };
        let name = name.to_string_lossy().parse();
        name.and_then(|name| Self::open(state.as_ref(), workspace.as_ref(), &name)).map_err(io::Error::other)
    }

    /// The state folder, with its links resolved.
    pub fn state_path(&self) -> &Path {
        self.root.path()
    }

    /// Where the file store is by default.
    pub fn store_path(&self) -> PathBuf {
        self.root.path().join(STORE)
    }

    /// A private folder that the workspace's sessions share, created if need be.
    pub fn shared_folder(&self, name: &str) -> Result<PathBuf, Refusal> {
        Ok(self.workspace_dir.open_or_create(name).map_err(unusable)?.path().into())
    }

    /// The folder that confined jobs see as `/tmp`, created if need be.
    pub fn tmp(&self) -> Result<PathBuf, Refusal> {
        match self.dir.stat(TMP).filter(|stat| FileType::from_raw_mode(stat.st_mode).is_dir()) {
            Some(stat) if stat.st_mode & 0o700 == 0o700 => {}
            // A command has taken its own access away.
            Some(_) => self
                .dir
                .at(TMP, rustix::fs::chmodat(&self.dir, TMP, Mode::RWXU, AtFlags::empty()))
                .map_err(unusable)?,
            None => drop(self.dir.open_or_create(TMP).map_err(unusable)?),
        }
        Ok(self.dir.path().join(TMP))
    }

    /// Where this session keeps its changes to the host's cache at `path`.
    pub fn cache_store(&self, path: &Path) -> PathBuf {
        self.dir.path().join(CACHES).join(store_name(path))
    }

    /// Adds a line to the diagnostic log. Give it no command, output or variable, since those can hold secrets.
    pub fn log(&self, message: fmt::Arguments<'_>) {
        self.diagnostics().log(message);
    }

    /// Logs the error of a step that the work can go on without.
    pub fn or_log<T>(&self, step: impl Display, result: Result<T, impl Display>) -> Option<T> {
        result.inspect_err(|error| self.log(format_args!("cannot {step}: {error}"))).ok()
    }

    pub fn log_path(&self) -> PathBuf {
        self.state_path().join(DIAGNOSTIC_LOG)
    }

    pub fn diagnostics(&self) -> Diagnostics {
        Diagnostics::new(self.state_path(), &self.identity, self.name())
    }
}

/// Of the folder that holds a session's changes to the host's `folder`.
pub(crate) fn store_name(folder: &Path) -> String {
    hex::encode(&Sha256::digest(folder.as_os_str().as_bytes())[..8])
}

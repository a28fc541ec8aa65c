//! All that a view takes from its caller. Another process, given these, works out the same view.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_journal::{DEFAULT_SESSION, Fork, NO_WORKSPACE, Session, SessionName, Terms};
use stockade_policy::{ErrorCode, Mode, Narrowing, Permission, Refusal};

use crate::refusals::no_session;

/// A workspace's own configuration file.
pub const CONFIG_FILE: &str = "stockade.toml";
/// A folder that holds one of these is the top of a project.
pub const PROJECT_MARKERS: [&str; 2] = [".git", CONFIG_FILE];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs {
    pub session: String,
    /// The id that the session had as a fork. Once that is dropped, its name must not come to mean the host's files.
    pub fork: Option<u64>,
    /// The id in its terms, for a caller that must not make the session anew, or work in another of that name.
    pub pinned: Option<u64>,
    pub workspace: Workspace,
    /// With its links resolved.
    pub home: Option<PathBuf>,
    pub state: PathBuf,
    /// Where other callers keep their state when nothing says otherwise.
    pub default_state: Option<PathBuf>,
    pub sources: Sources,
    /// See [`crate::relevant_variables`].
    pub variables: BTreeMap<String, OsString>,
}

impl Inputs {
    /// Creates the session's folder if need be, unless it is pinned.
    pub fn open_session(&self) -> Result<Session, Refusal> {
        if let Some(id) = self.pinned {
            let session = Session::existing(&self.state, self.workspace.identity(), &self.session.parse()?)?;
            let terms = session.as_ref().map(|session| Terms::read(&session.dir)).transpose()?.flatten();
            let is_same = terms.is_some_and(|terms| terms.id == id);
            return session.filter(|_| is_same).ok_or_else(|| no_session(&self.session));
        }
        let check = |now: Option<u64>| {
            let message = format!("The fork {} has been dropped. Work in another session.", self.session);
            if now == self.fork { Ok(()) } else { Err(Refusal::new(ErrorCode::NotFound, message)) }
        };
        self.fork.map(|_| check(self.present_fork())).transpose()?;
        let session = Session::open(&self.state, self.workspace.identity(), &self.session.parse()?)?;
        self.fork.map(|_| check(session.fork.as_ref().map(|fork| fork.id))).transpose()?;
        Ok(session)
    }

    /// Names the session, notes which fork that is now, and takes on what its terms narrow.
    pub fn enter(&mut self, session: &SessionName) -> Result<Option<Terms>, Refusal> {
        let terms = Terms::of(&self.state, self.workspace.identity(), session.as_str())?;
        (self.session, self.pinned) = (session.as_str().into(), None);
        self.fork = self.present_fork();
        self.sources.narrowing = terms.as_ref().map(|terms| terms.narrowing.clone()).unwrap_or_default();
        Ok(terms)
    }

    /// The id of the fork that has the session's name now.
    pub fn present_fork(&self) -> Option<u64> {
        let id = || Fork::id_of(&self.state, self.workspace.identity(), &self.session);
        (self.session != DEFAULT_SESSION || !self.workspace.is_on_host()).then(id).flatten()
    }
}

/// The two things that are meant by a workspace. For one on the host they are the same path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    identity: PathBuf,
    path_inside: PathBuf,
}

impl Workspace {
    /// A folder of the host, which commands see in its own place. `folder` has its links resolved.
    pub fn live(folder: PathBuf) -> Self {
        Self { identity: folder.clone(), path_inside: folder }
    }

    /// A folder of an image, which the host does not have.
    pub fn in_image(folder: PathBuf) -> Self {
        Self { identity: NO_WORKSPACE.into(), path_inside: folder }
    }

    pub fn is_on_host(&self) -> bool {
        self.identity == self.path_inside
    }

    /// Names its share of the state folder: its sessions, trust, rules and history.
    pub fn identity(&self) -> &Path {
        &self.identity
    }

    /// Where a command finds its files.
    pub fn path_inside(&self) -> &Path {
        &self.path_inside
    }
}

/// The layers of a configuration, the lowest first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    pub user_folder: Option<PathBuf>,
    pub workspace_file: Option<PathBuf>,
    pub explicit_file: Option<PathBuf>,
    pub mode: Option<Mode>,
    pub image: Option<String>,
    /// No layer can choose a wider mode.
    pub widest: Option<Mode>,
    pub allow: Vec<Permission>,
    pub deny: Vec<Permission>,
    /// The session's own.
    pub narrowing: Narrowing,
}

impl Sources {
    pub(crate) fn user_file(&self) -> Option<PathBuf> {
        self.user_folder.as_ref().map(|folder| folder.join("config.toml"))
    }
}

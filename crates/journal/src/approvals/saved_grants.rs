//! The permissions that `allow` and `approve --for` have saved, for a session or for its workspace.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use stockade_policy::{ErrorCode, Permission, Refusal, keyword};

use crate::approvals::json::write_json;
use crate::disk::dir::Dir;
use crate::error::unusable;
use crate::layout::{SESSIONS, WORKSPACES};
use crate::session::{Session, workspace_hash};

pub(crate) const GRANTS: &str = "grants.json";
const FORMAT: u32 = 1;

/// Which commands get a saved permission.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GrantScope {
    /// Those of one session.
    Session,
    /// Those of every session in the workspace.
    Workspace,
}

pub const SCOPES: [GrantScope; 2] = [GrantScope::Workspace, GrantScope::Session];

impl fmt::Display for GrantScope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for GrantScope {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        keyword::parse(text).map_err(|error| Refusal::invalid(error.to_string()))
    }
}

fn folder(session: &Session, scope: GrantScope) -> &Dir {
    match scope {
        GrantScope::Session => &session.dir,
        GrantScope::Workspace => &session.workspace_dir,
    }
}

/// For whoever watches them.
pub fn paths(session: &Session) -> [PathBuf; 2] {
    SCOPES.map(|scope| folder(session, scope).path().join(GRANTS))
}

/// Whether the session is worth opening for them, which would create it.
pub fn may_exist(state: &Path, workspace: &Path, session: &str) -> bool {
    let folder = state.join(WORKSPACES).join(workspace_hash(workspace));
    [folder.join(SESSIONS).join(session), folder]
        .iter()
        .any(|each| each.join(GRANTS).symlink_metadata().is_ok())
}

/// The workspace's, and the session's.
pub fn load_all(session: &Session) -> Result<[Vec<Permission>; 2], Refusal> {
    Ok([load(session, GrantScope::Workspace)?, load(session, GrantScope::Session)?])
}

pub fn load(session: &Session, scope: GrantScope) -> Result<Vec<Permission>, Refusal> {
    let folder = folder(session, scope);
    let Some(json) = folder.read(GRANTS).map_err(unusable)? else { return Ok(Vec::new()) };
    let saved = match serde_json::from_slice::<(u32, Vec<String>)>(&json) {
        Ok((FORMAT, texts)) => texts.iter().map(|text| Permission::granted(text).ok()).collect(),
        _ => None,
    };
    saved.ok_or_else(|| {
        let path = folder.path().join(GRANTS);
        let message = format!("{} is corrupt, or from a newer Stockade. Remove it.", path.display());
        Refusal::new(ErrorCode::CorruptRecord, message)
    })
}

/// For the holder of the questions' lock.
pub(super) fn save(session: &Session, scope: GrantScope, permissions: &[Permission]) -> Result<(), Refusal> {
    write_json(folder(session, scope), GRANTS, &(FORMAT, permissions))
}

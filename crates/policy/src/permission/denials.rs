use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_shell::normalize;

use super::http::HttpRule;
use super::network_policy::NetworkPolicy;
use super::syntax::{Permission, expand};

/// What `deny` holds, with its paths made absolute.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denials {
    paths: Vec<(PathBuf, bool)>,
    others: Vec<Permission>,
    workspace: PathBuf,
    home: Option<PathBuf>,
}

impl Denials {
    pub fn new(deny: &[Permission], workspace: &Path, home: Option<&Path>) -> Self {
        let path = |denied: &Permission| {
            Some((
                normalize(&expand(denied.path()?, workspace, home)?),
                matches!(denied, Permission::Write(_)),
            ))
        };
        Self {
            paths: deny.iter().filter_map(path).collect(),
            others: deny.iter().filter(|denied| denied.path().is_none()).cloned().collect(),
            workspace: workspace.into(),
            home: home.map(PathBuf::from),
        }
    }

    /// Whether granting `permission` would be in vain.
    pub fn forbid(&self, permission: &Permission) -> bool {
        if let Some(place) = permission.place() {
            let policy = NetworkPolicy::new(&[], &self.others);
            let denies_requests = |port| {
                self.others.iter().any(|denied| match (denied, permission) {
                    (Permission::Http(denied), Permission::Http(rule)) => {
                        denied.place.denies(&place.host, port) && denied.takes_in(rule, HttpRule::denies)
                    }
                    _ => false,
                })
            };
            let is_in_vain = |port| policy.is_denied(&place.host, port) || denies_requests(port);
            return place.ports().into_iter().all(is_in_vain) || permission.is_denied_secret(&self.others);
        }
        let path = permission.path().and_then(|path| expand(path, &self.workspace, self.home.as_deref()));
        let Some(path) = path.map(|path| normalize(&path)) else { return self.others.contains(permission) };
        self.paths.iter().any(|(denied, only_writing)| {
            path.starts_with(denied)
                && (denied.starts_with(&self.workspace) || !path.starts_with(&self.workspace))
                && (!only_writing || matches!(permission, Permission::Write(_)))
        })
    }
}

//! The surroundings in which `setup` or `wrap` runs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

/// What the user's terminal has, and so what a client's server must be given.
#[derive(Debug, Clone)]
pub struct Terminal {
    pub home: PathBuf,
    /// Holds `stockade/config.toml`.
    pub config_home: PathBuf,
    pub state: PathBuf,
    pub program: PathBuf,
    /// Global flags that change the policy or the session.
    pub flags: Vec<(&'static str, String)>,
    /// The variables that `secret:` permissions name.
    pub secrets: BTreeSet<String>,
    pub variables: BTreeMap<OsString, OsString>,
}

impl Terminal {
    /// An empty one counts as unset.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(std::ffi::OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// The folder that a variable names, or else the default in the home folder.
    pub(crate) fn folder(&self, variable: &str, default: &str) -> PathBuf {
        let set = self.variables.get(std::ffi::OsStr::new(variable)).map(PathBuf::from);
        set.filter(|path| path.is_absolute()).unwrap_or_else(|| self.home.join(default))
    }
}

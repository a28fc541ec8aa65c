//! The part of a configuration that decides a layout.

use serde::{Deserialize, Deserializer, Serialize};
use stockade_policy::{Agent, BackendChoice, Config, Mode, Permission, Reads};

/// Two configurations that agree in this have the same layout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePolicy {
    /// Otherwise Landlock stands alone.
    pub uses_namespaces: bool,
    /// Otherwise the mode is read-only.
    pub may_write: bool,
    /// Otherwise only the system's folders and toolchains are readable.
    pub reads_host: bool,
    #[serde(deserialize_with = "granted")]
    pub allow: Vec<Permission>,
    #[serde(deserialize_with = "granted")]
    pub deny: Vec<Permission>,
    pub agents: Vec<Agent>,
    pub allows_user_namespaces: bool,
    pub renames_folders: bool,
}

impl FilePolicy {
    /// With the backend that a launch tries first. `None` in full-access mode, which confines nothing.
    pub fn first_choice(config: &Config) -> Option<Self> {
        (config.mode != Mode::FullAccess)
            .then(|| Self::new(config, config.backend != BackendChoice::Landlock))
    }

    pub fn new(config: &Config, uses_namespaces: bool) -> Self {
        let of_paths =
            |all: &[Permission]| all.iter().filter(|each| each.path().is_some()).cloned().collect();
        Self {
            uses_namespaces,
            may_write: config.mode == Mode::Workspace,
            reads_host: config.reads == Reads::Host,
            allow: of_paths(&config.allow),
            deny: of_paths(&config.deny),
            agents: Agent::ALL
                .into_iter()
                .filter(|&agent| config.allows(&Permission::Agent(agent)))
                .collect(),
            renames_folders: config.folder_renames,
            allows_user_namespaces: config.allows(&Permission::UserNamespaces),
        }
    }
}

/// A granted path has been resolved, so it may hold characters that a person could not write.
fn granted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Permission>, D::Error> {
    let read = |text: &String| Permission::granted(text).map_err(serde::de::Error::custom);
    Vec::<String>::deserialize(deserializer)?.iter().map(read).collect()
}

//! Each setting, with its default.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stockade_api::Mode;

use crate::permission::Permission;
use crate::rule::Rule;

/// When a person is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Approvals {
    /// For more access, and where a rule says so.
    OnRequest,
    /// Also for whatever no rule allows.
    Always,
    /// Whatever would ask is refused.
    Never,
}

impl fmt::Display for Approvals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What a failure in an early stage of a script's last pipeline means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pipefail {
    /// The script runs as written, and the result reports the failure.
    Report,
    /// The shell's own `pipefail` option.
    On,
    Off,
}

/// Which of the caller's variables a command inherits, from fewest to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Environment {
    Minimal,
    Inherit,
}

/// What may confine commands, the strongest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BackendChoice {
    Namespaces,
    /// Landlock where the machine forbids namespaces.
    Auto,
    Landlock,
}

/// How much of the host a command may read, the lesser first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reads {
    Strict,
    Host,
}

/// What happens once a job has stored all that it may, the stricter first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnOutputLimit {
    Kill,
    Rotate,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout: Duration,
    pub max_lifetime: Duration,
    pub grace: Duration,
    pub stored_output: u64,
    pub on_output_limit: OnOutputLimit,
    /// For the whole state folder.
    pub state: u64,
    /// For this workspace's share of it: a workspace's file must not evict another's logs.
    pub workspace_state: Option<u64>,
    pub memory: Option<u64>,
    pub cpu: Option<Duration>,
    pub processes: Option<u64>,
    pub file_size: Option<u64>,
    pub open_files: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoreConfig {
    pub quota: u64,
    pub max_file: u64,
    pub url: Option<String>,
    pub tenant: Option<String>,
    pub workspace: Option<String>,
    /// The keys with which an untrusted file points elsewhere. Going on without them would use the wrong store.
    pub untrusted: Vec<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub mode: Mode,
    pub backend: BackendChoice,
    pub reads: Reads,
    pub allow: Vec<Permission>,
    /// Those of `allow` that are there only because a person has saved them.
    pub saved: Vec<Permission>,
    pub deny: Vec<Permission>,
    /// More headers in which the gate replaces a placeholder, in lower case.
    pub credential_headers: Vec<String>,
    pub approvals: Approvals,
    pub rules: Vec<Rule>,
    /// What a new session gets for its root.
    pub image: Option<String>,
    pub shell: String,
    pub pipefail: Pipefail,
    pub environment: Environment,
    pub track_changes: bool,
    /// Whether renames are trapped, so that an overlay's folders can be renamed.
    pub folder_renames: bool,
    pub limits: Limits,
    pub store: StoreConfig,
    /// Settings that were read and not applied.
    pub warnings: Vec<String>,
}

impl Config {
    /// Whether `allow` holds this very permission, and `deny` does not.
    pub fn allows(&self, permission: &Permission) -> bool {
        self.allow.contains(permission) && !self.deny.contains(permission)
    }

    /// The variables that it or one of its rules has the gate add. No command inherits them, whatever their names.
    pub(crate) fn gate_variables(&self) -> impl Iterator<Item = &str> {
        self.allow.iter().chain(self.rules.iter().flat_map(|rule| &rule.permissions)).filter_map(
            |permission| match permission {
                Permission::GateSecret(name, _) => Some(&**name),
                _ => None,
            },
        )
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: Mode::Workspace,
            backend: BackendChoice::Auto,
            reads: Reads::Host,
            allow: Vec::new(),
            saved: Vec::new(),
            deny: Vec::new(),
            approvals: Approvals::OnRequest,
            rules: Vec::new(),
            image: None,
            credential_headers: Vec::new(),
            shell: "bash".into(),
            pipefail: Pipefail::Report,
            environment: Environment::Inherit,
            track_changes: true,
            folder_renames: true,
            limits: Limits {
                timeout: Duration::from_secs(15 * 60),
                max_lifetime: Duration::from_secs(24 * 3600),
                grace: Duration::from_secs(3),
                stored_output: 64 << 20,
                on_output_limit: OnOutputLimit::Rotate,
                state: 5 << 30,
                workspace_state: None,
                memory: None,
                cpu: None,
                processes: None,
                file_size: None,
                open_files: None,
            },
            store: StoreConfig {
                quota: 5 << 30,
                max_file: 512 << 20,
                url: None,
                tenant: None,
                workspace: None,
                untrusted: Vec::new(),
            },
            warnings: Vec::new(),
        }
    }
}

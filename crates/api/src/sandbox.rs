//! What confines a job.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::refusal::{ErrorCode, Refusal};

/// How much of the host a command may change, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    /// Only the session's `/tmp` is writable.
    ReadOnly,
    /// The workspace and the session's `/tmp` are writable.
    Workspace,
    /// Nothing is confined.
    FullAccess,
}

impl Mode {
    /// Whether granting this permission would have no effect.
    #[doc(hidden)]
    pub fn rules_out(self, permission: &str) -> bool {
        self == Self::ReadOnly && permission.starts_with("write:")
    }
}

impl FromStr for Mode {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        crate::keyword::parse(text).map_err(|error| Refusal::new(ErrorCode::InvalidConfig, error.to_string()))
    }
}

/// What confines commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Backend {
    /// Namespaces and seccomp, with Landlock where the kernel has it.
    Namespaces,
    /// Landlock and seccomp, where the machine forbids namespaces.
    Landlock,
    /// Nothing does.
    None,
}

display_as_serialized!(Mode, Backend);

/// The sandbox that a job was launched in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SandboxInfo {
    /// What the job could change.
    pub mode: Mode,
    /// What enforced that.
    pub backend: Backend,
}

impl SandboxInfo {
    #[doc(hidden)]
    pub fn new(mode: Mode, backend: Backend) -> Self {
        Self { mode, backend }
    }
}

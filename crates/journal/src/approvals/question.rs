//! A question for a person and its answer, as they are stored.

use std::ffi::OsString;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stockade_policy::{Mode, Permission, Risk, Rule};

use crate::approvals::saved_grants::GrantScope;

pub(super) const FORMAT: u32 = 1;
pub(super) const LIFE_MS: u64 = 24 * 3600 * 1000;

/// A request that waits for a person. Its texts come from a model: escape them before they are shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    /// What `stockade approve` and `stockade deny` take.
    pub approval_id: String,
    /// The session that asks.
    pub session: String,
    /// The whole command, with secrets masked.
    pub command: String,
    /// Where it would start.
    pub workdir: PathBuf,
    /// Why the model wants it.
    pub justification: Option<String>,
    /// How much it could change.
    pub risk: Risk,
    /// Why the policy asks.
    pub reasons: Vec<String>,
    /// What it would have beyond the configured sandbox.
    pub permissions: Vec<String>,
    /// Those of `permissions` that open as much as the whole home folder, or every host.
    #[serde(default)]
    pub wide: Vec<String>,
    /// Whether it would run outside the sandbox.
    pub escalate: bool,
    /// Whatever else shapes what runs, such as variables and input: a label and a text for each.
    pub details: Vec<(String, String)>,
    /// What the sandbox last denied in this session.
    pub last_denial: Option<String>,
    /// When it lapses, decided or not.
    pub expires_unix_ms: u64,
}

/// A person's answer to an [`Approval`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Run it, once.
    Approve,
    /// Run it, and let the model type to it.
    ApproveWithInput,
    /// Run it, and save a rule for this very command. That is refused for a shell or an interpreter.
    ApproveAlways,
    /// Run it, and save the permissions that it asks for, so that any command there gets them. That is refused if it
    /// asks for none, or to run outside the sandbox.
    ApproveFor(GrantScope),
    /// Do not run it. The model is given this reason, which may be empty.
    Deny(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Question {
    pub(super) version: u32,
    pub approval: Approval,
    /// What `ApproveAlways` saves, or why nothing can be.
    pub rule: Result<Rule, String>,
    pub answer: Option<Answer>,
    /// Where the answer was given.
    #[serde(default)]
    pub decider: Option<String>,
    #[serde(default)]
    pub grounds: Grounds,
    /// `None` if it is about no command, or an earlier release stored it.
    #[serde(default)]
    pub wanted: Option<Wanted>,
}

/// The permissions that a request lacks. It may get others from a rule.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wanted {
    pub permissions: Vec<String>,
    /// With them it would not ask.
    pub is_all: bool,
}

/// What a request rests on, as far as another process can look at it again. Once any of it has changed, no
/// call can use the approval.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Grounds {
    /// Where the caller's configuration came from, and a digest of it.
    pub config: Option<(ConfigLayers, String)>,
    /// A context's name, and a digest of its variables.
    pub context: Option<(String, String)>,
    /// The job that the input is for.
    pub job_id: Option<u64>,
}

/// A caller's own layers of configuration. The paths are bytes, since they need not be text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConfigLayers {
    pub user_folder: Option<OsString>,
    pub explicit_file: Option<OsString>,
    pub mode: Option<Mode>,
    pub widest: Option<Mode>,
    pub allow: Vec<Permission>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<Permission>,
}

impl Question {
    /// It gets its id and its time when it is posed.
    pub fn new(command: String, workdir: PathBuf, risk: Risk, rule: Result<Rule, String>) -> Self {
        let approval = Approval {
            approval_id: String::new(),
            session: String::new(),
            command,
            workdir,
            justification: None,
            risk,
            reasons: Vec::new(),
            permissions: Vec::new(),
            wide: Vec::new(),
            escalate: false,
            details: Vec::new(),
            last_denial: None,
            expires_unix_ms: 0,
        };
        Self {
            version: FORMAT,
            approval,
            rule,
            answer: None,
            decider: None,
            grounds: Grounds::default(),
            wanted: None,
        }
    }

    pub fn asked_unix_ms(&self) -> u64 {
        self.approval.expires_unix_ms.saturating_sub(LIFE_MS)
    }

    /// What `ApproveFor` saves, or why nothing can be.
    pub fn savable(&self) -> Result<&[String], &'static str> {
        match &self.wanted.as_ref().map_or(&self.approval.permissions, |wanted| &wanted.permissions)[..] {
            _ if self.approval.escalate => {
                Err("it asks to run outside the sandbox, which no permission stands for")
            }
            [] => Err("it asks for no permission"),
            permissions => Ok(permissions),
        }
    }
}

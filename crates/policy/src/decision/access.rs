//! What a request gets beyond the configured sandbox, and the proof that it may run.

use serde::{Deserialize, Deserializer, Serialize};
use stockade_api::{ErrorCode, Mode, Refusal};

use super::borrowing::Surroundings;
use super::paths::PathResolver;
use super::risk::Risk;
use crate::config::{Approvals, Config};
use crate::permission::{Denials, Permission};
use crate::request::Request;

/// What a job has beyond the configured sandbox, and who said so.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    #[serde(deserialize_with = "granted")]
    pub permissions: Vec<Permission>,
    /// It runs outside the sandbox.
    pub escalate: bool,
    /// Without one, a rule gave it.
    pub approval_id: Option<String>,
    /// The approval extends to whatever is typed to the job.
    pub covers_input: bool,
}

impl Grant {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What the request asks for and does not have already.
    pub(super) fn wanted(
        request: &Request,
        config: &Config,
        resolver: PathResolver<'_>,
        host: &dyn Surroundings,
    ) -> Result<Self, Refusal> {
        let is_confined = config.mode != Mode::FullAccess;
        let is_held = |wanted: &Permission| {
            !is_confined && wanted.variable().is_none()
                || config.allow.iter().any(|held| resolver.are_same(held, wanted))
                || config.has_saved(wanted, host)
        };
        let denials = Denials::new(&config.deny, resolver.workspace, resolver.home);
        for permission in &request.permissions {
            let cause = match permission {
                _ if denials.forbid(permission) => "the configuration's `deny` forbids it",
                Permission::Write(_) if config.mode == Mode::ReadOnly => "the mode is read-only",
                _ => continue,
            };
            let message =
                format!("{permission} cannot be granted: {cause}. Work without it, or tell the user.");
            return Err(Refusal::new(ErrorCode::NotPermitted, message));
        }
        let permissions = request.permissions.iter().filter(|wanted| !is_held(wanted)).cloned().collect();
        let wanted = Self { permissions, escalate: request.escalate && is_confined, ..Self::default() };
        if !wanted.is_empty() && request.justification.as_ref().is_none_or(|text| text.trim().is_empty()) {
            return Err(Refusal::invalid(
                "`permissions` and `require_escalated` need a `justification`: one sentence that tells the user why.",
            ));
        }
        Ok(wanted)
    }

    pub fn widen(&self, mut config: Config) -> Config {
        config.allow.extend_from_slice(&self.permissions);
        Config { mode: if self.escalate { Mode::FullAccess } else { config.mode }, ..config }
    }
}

impl Permission {
    /// Reads back one that was granted. Its path has been resolved, so it may hold what a person could not write.
    pub fn granted(text: &str) -> Result<Self, Refusal> {
        match text.split_once(':').filter(|(_, path)| path.starts_with('/')) {
            Some(("read", path)) => Ok(Self::Read(path.into())),
            Some(("write", path)) => Ok(Self::Write(path.into())),
            Some(("socket", path)) => Ok(Self::Socket(path.into())),
            Some(("device", path)) => Ok(Self::Device(path.into())),
            _ => text.parse(),
        }
    }
}

fn granted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Permission>, D::Error> {
    let read = |text: &String| Permission::granted(text).map_err(serde::de::Error::custom);
    Vec::<String>::deserialize(deserializer)?.iter().map(read).collect()
}

pub(super) fn check_workdir(
    request: &Request,
    config: &Config,
    resolver: PathResolver<'_>,
    host: &dyn Surroundings,
) -> Result<(), Refusal> {
    let workdir = &request.workdir;
    let opens_it = |permission: &Permission| {
        matches!(permission, Permission::Read(_) | Permission::Write(_))
            && resolver.path_of(permission).is_some_and(|granted| workdir.starts_with(granted))
    };
    let shown = workdir.display();
    let problem = if workdir.to_str().is_none() {
        "is not valid UTF-8. Name another folder".into()
    } else if config.mode != Mode::FullAccess
        && !workdir.starts_with(resolver.workspace)
        && !config.allow.iter().any(opens_it)
        && !request.starts_anywhere
        && !host.has_own_root()
    {
        let way = if config.approvals == Approvals::Never {
            "have the user grant"
        } else {
            "ask in `permissions` for"
        };
        format!(
            "is outside the workspace {}. Name a folder in the workspace, or {way} read:{shown} or write:{shown}",
            resolver.workspace.display()
        )
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::InvalidWorkdir, format!("The workdir resolves to {shown}, which {problem}.")))
}

/// A request that the policy allows or a person has approved.
#[derive(Debug, Clone)]
pub struct Clearance {
    pub(crate) request: Request,
    pub(crate) config: Config,
    pub(crate) configured_mode: Mode,
    pub(crate) grant: Grant,
    pub(crate) risk: Risk,
}

impl Clearance {
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// With what was granted.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    /// The key that an approval's job takes, unless its request has one.
    pub fn key_of(approval_id: &str) -> String {
        format!("\0approval {approval_id}")
    }
}

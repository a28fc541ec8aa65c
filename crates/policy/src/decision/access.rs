//! What a request gets beyond the configured sandbox, and the proof that it may run.

use serde::{Deserialize, Serialize};

use super::Risk;
use super::dangers::Places;
use crate::{Config, Denials, ErrorCode, Mode, Permission, Refusal, Request, expand, normalize};

/// What a job has beyond the configured sandbox, and who said so.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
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
    pub(super) fn wanted(request: &Request, config: &Config, places: Places<'_>) -> Result<Self, Refusal> {
        let is_confined = config.mode != Mode::FullAccess;
        let place = |permission: &Permission| expand(permission.path()?, places.workspace, places.home);
        let is_held = |wanted: &Permission| {
            !is_confined && !matches!(wanted, Permission::Secret(_))
                || config.allow.iter().any(|held| is_same(held, wanted, place))
        };
        let denials = Denials::new(&config.deny, places.workspace, places.home);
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

/// The same permission, however its path is spelled.
pub(super) fn is_same(
    one: &Permission,
    other: &Permission,
    place: impl Fn(&Permission) -> Option<std::path::PathBuf>,
) -> bool {
    one == other
        || std::mem::discriminant(one) == std::mem::discriminant(other)
            && place(one).is_some()
            && place(one).map(|path| normalize(&path)) == place(other).map(|path| normalize(&path))
}

pub(super) fn check_workdir(request: &Request, config: &Config, places: Places<'_>) -> Result<(), Refusal> {
    let workdir = &request.workdir;
    let opens_it = |permission: &Permission| match permission {
        Permission::Read(path) | Permission::Write(path) => expand(path, places.workspace, places.home)
            .is_some_and(|granted| workdir.starts_with(normalize(&granted))),
        _ => false,
    };
    let shown = workdir.display();
    let problem = if workdir.to_str().is_none() {
        "is not valid UTF-8. Name another folder".into()
    } else if config.mode != Mode::FullAccess
        && !workdir.starts_with(places.workspace)
        && !config.allow.iter().any(opens_it)
    {
        format!(
            "is outside the workspace {}. Name a folder in the workspace, or have the user grant read:{shown} or write:{shown}",
            places.workspace.display()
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

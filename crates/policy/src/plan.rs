//! From a request and a configuration to exactly what will run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};

use crate::{
    Config, Denials, ErrorCode, Host, Input, Limits, Mode, NetworkPolicy, Permission, Pipefail, Program,
    Refusal, Request, Terminal, environment,
};

/// What planning needs to know of the process that asks.
#[derive(Debug, Clone, Copy)]
pub struct Caller<'a> {
    pub workspace: &'a Path,
    pub home: Option<&'a Path>,
    pub environment: &'a [(OsString, OsString)],
    /// The configured shell, found on the host's `PATH`. Only scripts use it.
    pub shell: &'a Path,
    pub is_root: bool,
    /// The session's temporary folder, as a confined command sees it.
    pub tmp: &'a Path,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub mode: Mode,
    pub program: Program,
    pub shell: PathBuf,
    pub pipefail: Pipefail,
    pub workdir: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    /// The name and value of each variable that must be masked.
    pub secrets: Vec<(String, OsString)>,
    pub network: NetworkPolicy,
    pub denials: Denials,
    pub input: Input,
    pub background: bool,
    pub lifetime: Duration,
    pub limits: Limits,
    pub terminal: Option<Terminal>,
    pub context: Option<ContextPlan>,
    pub attended: bool,
    /// The at-most-once key, and the fingerprint of the request that it stands for.
    pub key: Option<(String, String)>,
    /// Where the plan departs from the request.
    pub notes: Vec<String>,
    /// What the request wants beyond the configured sandbox.
    extra_access: Vec<String>,
}

/// The context to save the shell's state in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ContextPlan {
    pub name: String,
    /// What a call with no context would have got. Only changes to it are saved.
    pub base_environment: Vec<(OsString, OsString)>,
}

/// A plan that policy allows. Nothing else can be launched.
#[derive(Debug, Clone)]
pub struct AuthorizedPlan(Plan);

impl AuthorizedPlan {
    pub fn plan(&self) -> &Plan {
        &self.0
    }
}

pub fn plan(request: Request, config: &Config, caller: Caller<'_>) -> Result<Plan, Refusal> {
    request.validate()?;
    check_workdir(&request.workdir, config.mode, caller.workspace)?;
    let context = request.context.as_ref();
    if context.is_some() && matches!(request.program, Program::Script(_)) && !caller.shell.ends_with("bash") {
        return Err(Refusal::invalid(
            "`context` needs bash, and the host has configured another shell. Leave it out.",
        ));
    }
    let workdir =
        context.and_then(|context| context.folder.clone()).unwrap_or_else(|| request.workdir.clone());
    let base = environment::base(&request, config, caller);
    let context = context.map(|context| ContextPlan {
        name: context.name.clone(),
        base_environment: base.clone().into_iter().collect(),
    });
    let environment = environment::complete(base, &request, &workdir)?;
    let key = request.key.clone().map(|key| (key, request.fingerprint()));

    let ceiling = config.limits.max_lifetime;
    let default =
        if request.background || request.terminal.is_some() { ceiling } else { config.limits.timeout };
    let mut notes = Vec::new();
    if let Some(asked) = request.timeout.filter(|&asked| asked > ceiling) {
        notes.push(format!(
            "The timeout of {} ms was clamped to {} (limits.max_lifetime).",
            asked.as_millis(),
            format_duration(ceiling)
        ));
    }

    let is_confined = config.mode != Mode::FullAccess;
    let network =
        if is_confined { NetworkPolicy::new(&config.allow, &config.deny) } else { NetworkPolicy::default() };
    if let Some(port) = network
        .published
        .iter()
        .find(|&&port| network.fixed_destinations().contains(&(Host::Localhost, port)))
    {
        let message =
            format!("port:{port} and net:localhost:{port} would lead to each other. Allow only one of them.");
        return Err(Refusal::new(ErrorCode::InvalidConfig, message));
    }
    if !is_confined && config.deny.iter().any(|denied| !matches!(denied, Permission::Secret(_))) {
        notes.push("`deny` is not enforced in full-access mode.".into());
    }

    let mut extra_access = request.permissions;
    if request.escalate {
        extra_access.push("running outside the sandbox".into());
    }
    Ok(Plan {
        mode: config.mode,
        program: request.program,
        shell: caller.shell.into(),
        pipefail: config.pipefail,
        workdir,
        environment,
        secrets: environment::secrets(config, caller),
        network,
        denials: Denials::new(&config.deny, caller.workspace, caller.home),
        input: request.input,
        background: request.background,
        lifetime: request.timeout.unwrap_or(default).min(ceiling),
        limits: config.limits.clone(),
        terminal: request.terminal,
        context,
        attended: request.attended,
        key,
        notes,
        extra_access,
    })
}

impl Plan {
    pub fn authorize(self) -> Result<AuthorizedPlan, Refusal> {
        match self.extra_access.first() {
            Some(access) if self.mode != Mode::FullAccess => Err(Refusal::new(
                ErrorCode::NotPermitted,
                format!(
                    "A call cannot widen the sandbox, and this one asks for {access:.200}. \
                     Work within the sandbox, or ask the user to add it to `allow` in the configuration."
                ),
            )),
            _ => Ok(AuthorizedPlan(self)),
        }
    }
}

fn check_workdir(workdir: &Path, mode: Mode, workspace: &Path) -> Result<(), Refusal> {
    let problem = if workdir.to_str().is_none() {
        "is not valid UTF-8".into()
    } else if mode != Mode::FullAccess && !workdir.starts_with(workspace) {
        format!("is outside the workspace {}", workspace.display())
    } else {
        return Ok(());
    };
    let message = format!(
        "The workdir resolves to {}, which {problem}. Name a folder in the workspace, or `cd` in the script.",
        workdir.display()
    );
    Err(Refusal::new(ErrorCode::InvalidWorkdir, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(change: impl FnOnce(&mut Request)) -> Result<Plan, Refusal> {
        let mut request = Request::new(Program::Script("true".into()), "/w".into());
        change(&mut request);
        let caller = Caller {
            workspace: Path::new("/w"),
            home: None,
            environment: &[],
            shell: Path::new("sh"),
            is_root: false,
            tmp: Path::new("/tmp"),
        };
        plan(request, &Config::default(), caller)
    }

    #[test]
    fn lifetime_depends_on_background_and_is_clamped_aloud() {
        let day = Duration::from_secs(86_400);
        assert_eq!(planned(|_| {}).unwrap().lifetime, Duration::from_secs(900));
        assert_eq!(planned(|request| request.background = true).unwrap().lifetime, day);
        let clamped = planned(|request| request.timeout = Some(day * 2)).unwrap();
        assert_eq!(clamped.lifetime, day);
        assert!(clamped.notes[0].contains("clamped to 1day"), "{:?}", clamped.notes);
    }

    #[test]
    fn a_sibling_with_the_same_prefix_is_outside_the_workspace() {
        let refusal = planned(|request| request.workdir = "/w2".into()).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::InvalidWorkdir);
    }

    #[test]
    fn a_request_for_more_access_is_not_authorized() {
        let plan = planned(|request| request.escalate = true).unwrap();
        assert_eq!(plan.authorize().unwrap_err().code, ErrorCode::NotPermitted);
    }
}

//! From a request and a configuration to exactly what will run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};
use stockade_api::{Mode, Refusal};

use crate::caller::Caller;
use crate::config::{Approvals, Limits, Pipefail};
use crate::decision::{Clearance, Grant, Risk};
use crate::environment::{self, GateSecret, Withheld};
use crate::permission::{Denials, NetworkPolicy, Permission};
use crate::request::{Input, Program, Terminal};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub mode: Mode,
    pub program: Program,
    pub is_builtin: bool,
    pub user: Option<String>,
    pub shell: PathBuf,
    pub pipefail: Pipefail,
    pub workdir: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    /// The name and value of each variable that must be masked.
    pub secrets: Vec<(String, OsString)>,
    /// No command gets these, so unlike a secret they keep no sandbox from being used again.
    pub withheld: Vec<Withheld>,
    /// Whether a call that asks for a permission can be put to a person.
    pub may_ask: bool,
    pub network: NetworkPolicy,
    /// Only the gate gets these.
    pub gate_secrets: Vec<GateSecret>,
    pub credential_headers: Vec<String>,
    pub denials: Denials,
    pub input: Input,
    pub background: bool,
    pub lifetime: Duration,
    /// When what the command leaves running is ended, from the start too.
    pub leftovers_lifetime: Duration,
    pub limits: Limits,
    pub terminal: Option<Terminal>,
    pub context: Option<ContextPlan>,
    pub attended: bool,
    /// The at-most-once key, and the fingerprint of the request that it stands for.
    pub key: Option<(String, String)>,
    /// Where the plan departs from the request.
    pub notes: Vec<String>,
    pub grant: Grant,
    pub risk: Risk,
}

/// The context to save the shell's state in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ContextPlan {
    pub name: String,
    /// The configured one. A script that ran outside the sandbox may have started from a confined one's state.
    pub mode: Mode,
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

pub fn plan(clearance: &Clearance, caller: Caller<'_>) -> Result<AuthorizedPlan, Refusal> {
    let (request, config) = (clearance.request.clone(), &clearance.config);
    let context = request.context.as_ref();
    if context.is_some() && matches!(request.program, Program::Script(_)) && !caller.shell.ends_with("bash") {
        return Err(Refusal::invalid(
            "`context` needs bash, and the session has another shell. Leave it out.",
        ));
    }
    let workdir = request.folder().to_owned();
    let is_confined = config.mode != Mode::FullAccess;
    let network =
        if is_confined { NetworkPolicy::new(&config.allow, &config.deny) } else { NetworkPolicy::default() };
    network.check_for_loops()?;
    let gate_secrets = GateSecret::all(network.requests.secrets(), caller.environment);
    let base = environment::base(&request, config, caller, (&network.requests, &gate_secrets));
    let context = context.map(|context| ContextPlan {
        name: context.name.clone(),
        mode: clearance.configured_mode,
        base_environment: base.clone().into_iter().collect(),
    });
    let environment = environment::complete(base, &request, &workdir)?;
    // The call's `env` or its context can set one of the same name. Git's numbered settings are only emptied.
    let is_set = |name: &str| environment.iter().any(|(key, value)| key == name && !value.is_empty());
    let withheld = caller
        .withheld
        .iter()
        .map(|each| Withheld { is_replaced: is_set(&each.name), ..each.clone() })
        .collect();
    // An approval is spent the way a key is, which holds under races and crashes.
    let key = request.key.clone().or(clearance.grant.approval_id.as_deref().map(Clearance::key_of));
    let key = key.map(|key| (key, request.fingerprint()));

    let ceiling = config.limits.max_lifetime;
    let default =
        if request.background || request.terminal.is_some() { ceiling } else { config.limits.timeout };
    let lifetime = request.timeout.unwrap_or(default).min(ceiling);
    let mut notes = Vec::new();
    if let Some(asked) = request.timeout.filter(|&asked| asked > ceiling) {
        notes.push(format!(
            "The timeout of {} ms was clamped to {} (limits.max_lifetime).",
            asked.as_millis(),
            format_duration(ceiling)
        ));
    }

    for permission in config.allow.iter().filter(|permission| !permission.is_denied_secret(&config.deny)) {
        match permission {
            Permission::GateSecret(..) if !is_confined => {
                notes.push(format!("{permission} has no effect outside the sandbox, where there is no gate."))
            }
            Permission::GateSecret(name, _) if gate_secrets.iter().all(|secret| secret.name != *name) => {
                notes.push(format!("{permission} has nothing to add: Stockade has no variable {name}."))
            }
            Permission::GateSecret(name, _) if config.allows(&Permission::Secret(name.clone())) => notes
                .push(format!(
                    "The command has the value of {name} itself, by secret:{name}, in spite of {permission}."
                )),
            _ => {}
        }
    }
    if !is_confined
        && config
            .deny
            .iter()
            .any(|denied| !matches!(denied, Permission::Secret(_) | Permission::GateSecret(..)))
    {
        notes.push("`deny` is not enforced outside the sandbox.".into());
    }

    Ok(AuthorizedPlan(Plan {
        mode: config.mode,
        program: request.program,
        is_builtin: request.is_builtin,
        user: request.user,
        shell: caller.shell.into(),
        pipefail: config.pipefail,
        workdir,
        environment,
        secrets: [&environment::secrets(config, caller.environment), caller.masked].concat(),
        withheld,
        may_ask: config.approvals != Approvals::Never,
        network,
        gate_secrets,
        credential_headers: config.credential_headers.clone(),
        denials: Denials::new(&config.deny, caller.workspace, caller.home),
        input: request.input,
        background: request.background,
        lifetime,
        leftovers_lifetime: if request.keeps_leftovers { ceiling } else { lifetime },
        limits: config.limits.clone(),
        terminal: request.terminal,
        context,
        attended: request.attended,
        key,
        notes,
        grant: clearance.grant.clone(),
        risk: clearance.risk,
    }))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use stockade_api::ErrorCode;

    use super::*;
    use crate::decision::tests::judge;
    use crate::{Config, Request};

    fn planned(change: impl FnOnce(&mut Request)) -> Result<Plan, Refusal> {
        let mut request = Request::new(Program::Script("true".into()), "/w".into());
        change(&mut request);
        let caller = Caller {
            is_in_fork: false,
            image: None,
            masked: &[],
            withheld: &[],
            workspace: Path::new("/w"),
            home: None,
            environment: &[],
            shell: Path::new("sh"),
            is_root: false,
            authorities: [""; 2],
            tmp: Path::new("/tmp"),
        };
        plan(&judge(request, Config::default())?.clear().unwrap(), caller).map(|planned| planned.0)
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
}

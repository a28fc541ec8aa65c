//! Which variables are inherited, dropped and set.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use stockade_api::{Mode, Refusal};

use super::credentials;
use super::gate::{self, GateSecret};
use crate::caller::Caller;
use crate::config::{Config, Environment};
use crate::permission::{Agent, Permission, RequestPolicy};
use crate::request::Request;

/// Set over whatever was inherited, so that no program waits for a person who is not there.
const NON_INTERACTIVE: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("AWS_PAGER", ""),
    // Git takes the message it prepared, so a merge or `rebase --continue` goes through.
    ("GIT_EDITOR", "true"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("NO_COLOR", "1"),
    ("TERM", "dumb"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("GH_PROMPT_DISABLED", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("PIP_NO_INPUT", "1"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Would bring back colour or a prompt, or describe the caller's process and not the command's.
pub(super) const DROPPED: &[&str] = &[
    "CLICOLOR_FORCE",
    "COLORTERM",
    "COLUMNS",
    "FORCE_COLOR",
    "GIT_ASKPASS",
    "GIT_SEQUENCE_EDITOR",
    "GPG_TTY",
    "LINES",
    "OLDPWD",
    "SSH_ASKPASS",
    "SUDO_ASKPASS",
    "_",
];

/// The gate goes through these itself, and a command could not reach them.
const PROXIES: &[&str] =
    &["http_proxy", "https_proxy", "all_proxy", "npm_config_proxy", "npm_config_https_proxy"];

const MINIMAL: &[&str] = &["PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TERM"];

/// All that a command in an image inherits, and only on a person's terminal.
const OF_TERMINAL: &[&str] = &["TERM", "COLORTERM"];

/// Set over [`NON_INTERACTIVE`] for a terminal that a model drives.
const MODEL_TERMINAL: &[(&str, &str)] = &[
    ("TERM", "xterm-256color"),
    // Python's newer prompt indents typed blocks a second time.
    ("PYTHON_BASIC_REPL", "1"),
];

pub(super) type Variables = BTreeMap<OsString, OsString>;

/// What the host gives a command, before its context and its own `env`.
pub(crate) fn base(
    request: &Request,
    config: &Config,
    caller: Caller<'_>,
    (policy, for_gate): (&RequestPolicy, &[GateSecret]),
) -> Variables {
    let has_person = request.attended && request.terminal.is_some();
    let mut variables = Variables::from_iter(caller.image.into_iter().flat_map(|image| image.all()));
    // With those of the rules that this command does not come under.
    let kept_back = GateSecret::all(config.gate_variables(), caller.environment);
    for (name, value) in caller.environment {
        let text = name.to_string_lossy();
        let wanted = match config.environment {
            _ if caller.image.is_some() => has_person && OF_TERMINAL.contains(&&*text),
            Environment::Inherit => has_person || !DROPPED.contains(&&*text),
            Environment::Minimal => MINIMAL.contains(&&*text) || text.starts_with("LC_"),
        };
        let is_proxy = config.mode != Mode::FullAccess && is_proxy(&text);
        let wanted = wanted && !is_proxy && !config.deny.contains(&Permission::Secret(text.to_string()));
        let is_for_gate = kept_back.iter().any(|secret| secret.name == text || secret.is_in(value));
        if wanted && !is_for_gate && !credentials::is_credential(&text, &value.to_string_lossy())
            || Agent::passes(config, &text)
        {
            variables.insert(name.clone(), value.clone());
        } else if wanted && text.starts_with("GIT_CONFIG_VALUE_") {
            // Git refuses to start if one of its numbered settings is missing.
            variables.insert(name.clone(), OsString::new());
        }
    }
    variables.extend(for_gate.iter().map(|secret| (secret.name.clone().into(), secret.placeholder().into())));
    variables
        .extend(secrets(config, caller.environment).into_iter().map(|(name, value)| (name.into(), value)));
    if !has_person {
        let for_terminal = if request.terminal.is_some() { MODEL_TERMINAL } else { &[] };
        variables.extend(
            NON_INTERACTIVE.iter().chain(for_terminal).map(|&(name, value)| (name.into(), value.into())),
        );
    }
    if config.mode != Mode::FullAccess {
        // The host's temporary folder, wherever it is, cannot be written from inside.
        variables.extend(caller.image.is_none().then(|| ("TMPDIR".into(), caller.tmp.into())));
        if caller.tmp != Path::new("/tmp") {
            // With no mounts, a cache can be private only by being elsewhere.
            variables.insert("XDG_CACHE_HOME".into(), caller.tmp.join(".cache").into());
            variables.insert("npm_config_cache".into(), caller.tmp.join(".npm").into());
        }
        for alias in ["TMP", "TEMP"].into_iter().filter(|_| caller.image.is_none()) {
            variables.entry(alias.into()).and_modify(|value| *value = caller.tmp.into());
        }
        // The cache and the workspace are different mounts, so uv would try hard links and warn at every install.
        variables.entry("UV_LINK_MODE".into()).or_insert("copy".into());
        if caller.is_in_fork {
            // A fork is a file system of its own, and its repository may lie above it.
            variables.entry("GIT_DISCOVERY_ACROSS_FILESYSTEM".into()).or_insert("1".into());
        }
        if caller.is_root && caller.image.is_none() {
            // As uid 0, tar restores owners and fails without the capability to do so.
            variables.entry("TAR_OPTIONS".into()).or_insert("--no-same-owner".into());
        }
    }
    if policy.may_inspect() {
        gate::add_trust(&mut variables, caller.authorities);
    }
    variables
}

pub(super) fn is_proxy(name: &str) -> bool {
    PROXIES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy))
}

/// The variables that `secret:` passes on, with the values that the caller has for them.
pub fn secrets(config: &Config, environment: &[(OsString, OsString)]) -> Vec<(String, OsString)> {
    let granted = config.allow.iter().filter(|permission| !config.deny.contains(permission));
    let with_value = |permission: &Permission| {
        let Permission::Secret(name) = permission else { return None };
        environment
            .iter()
            .find(|(key, _)| key == name.as_str())
            .map(|(_, value)| (name.clone(), value.clone()))
    };
    granted.filter_map(with_value).collect()
}

pub(crate) fn complete(
    mut variables: Variables,
    request: &Request,
    workdir: &Path,
) -> Result<Vec<(OsString, OsString)>, Refusal> {
    for (name, value) in request.context.iter().flat_map(|context| context.variables.clone()) {
        match value {
            Some(value) => variables.insert(name, value),
            None => variables.remove(&name),
        };
    }
    variables.insert("PWD".into(), workdir.into());
    for (index, pair) in request.env.iter().enumerate() {
        match pair.split_once('=') {
            Some((name, value)) if !name.is_empty() => variables.insert(name.into(), value.into()),
            _ => return Err(Refusal::invalid(format!("`env[{index}]` must have the form NAME=value."))),
        };
    }
    Ok(variables.into_iter().collect())
}

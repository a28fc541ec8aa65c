//! The variables that a command starts with.

mod credentials;

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::{Caller, Config, Environment, Mode, Refusal, Request};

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
const DROPPED: &[&str] = &[
    "CLICOLOR_FORCE",
    "COLORTERM",
    "FORCE_COLOR",
    "GIT_ASKPASS",
    "GIT_SEQUENCE_EDITOR",
    "GPG_TTY",
    "OLDPWD",
    "SSH_ASKPASS",
    "SUDO_ASKPASS",
    "_",
];

const MINIMAL: &[&str] = &["PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ"];

pub(crate) fn build(
    request: &Request,
    config: &Config,
    caller: Caller<'_>,
) -> Result<Vec<(OsString, OsString)>, Refusal> {
    let mut variables: BTreeMap<OsString, OsString> = caller
        .environment
        .iter()
        .filter(|(name, value)| is_inherited(&name.to_string_lossy(), &value.to_string_lossy(), config))
        .cloned()
        .collect();
    variables.extend(NON_INTERACTIVE.iter().map(|&(name, value)| (name.into(), value.into())));
    variables.insert("PWD".into(), request.workdir.clone().into());

    if config.mode != Mode::FullAccess {
        // The host's temporary folder, wherever it is, cannot be written from inside.
        variables.insert("TMPDIR".into(), "/tmp".into());
        for alias in ["TMP", "TEMP"] {
            variables.entry(alias.into()).and_modify(|value| *value = "/tmp".into());
        }
        if caller.is_root {
            // As uid 0, tar restores owners and fails without the capability to do so.
            variables.entry("TAR_OPTIONS".into()).or_insert("--no-same-owner".into());
        }
    }

    for (index, pair) in request.env.iter().enumerate() {
        match pair.split_once('=') {
            Some((name, value)) if !name.is_empty() => variables.insert(name.into(), value.into()),
            _ => return Err(Refusal::invalid(format!("`env[{index}]` must have the form NAME=value."))),
        };
    }
    Ok(variables.into_iter().collect())
}

fn is_inherited(name: &str, value: &str, config: &Config) -> bool {
    let wanted = match config.environment {
        Environment::Inherit => !DROPPED.contains(&name),
        Environment::Minimal => MINIMAL.contains(&name) || name.starts_with("LC_"),
    };
    wanted && !credentials::is_credential(name, value)
}

//! The part of the caller's environment that an approval is bound to.
//!
//! An approved command gets this part and no more, so whatever is left out cannot change what runs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::credentials;
use super::variables::{DROPPED, is_proxy};
use crate::config::Config;
use crate::permission::{Agent, Permission};
use crate::request::Request;

/// How the names start that describe one run of a client, or the terminal window that it runs in.
#[rustfmt::skip]
const OF_ONE_RUN: &[&str] = &[
    "AI_AGENT", "CLAUDE_CODE_", "CLAUDE_PID", "CODEX_THREAD_", "CURSOR_", "GEMINI_CLI_IDE_", "OPENCODE_", "VSCODE_",
    "npm_config_user_agent",
    "ALACRITTY_", "GHOSTTY_", "GNOME_TERMINAL_", "KITTY_", "KONSOLE_", "WEZTERM_", "WT_", "ZELLIJ_",
    "ATUIN_", "TERM_SESSION_ID", "TMUX_PANE", "WINDOWID", "WSL_INTEROP",
    "GIO_LAUNCHED_", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "XDG_SESSION_ID",
    "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY",
];

/// Each run of Codex puts a new folder with this name, of its own helpers, on the `PATH`.
const CODEX_HELPERS: &[u8] = b"codex-arg0";

/// `config` includes what the request would be granted.
pub fn steady(
    request: &Request,
    config: &Config,
    environment: &[(OsString, OsString)],
) -> Vec<(OsString, OsString)> {
    // A person's own command has no client to restart, and needs its terminal's variables.
    if request.attended {
        return environment.into();
    }
    let is_steady = |(name, value): &&(OsString, OsString)| {
        let name = name.to_string_lossy();
        let is_asked_for = config.allow.contains(&Permission::Secret(name.to_string()))
            || config.gate_variables().any(|wanted| wanted == name)
            || Agent::passes(config, &name);
        let is_withheld = DROPPED.contains(&&*name)
            || (credentials::is_credential(&name, &value.to_string_lossy())
                && !is_proxy(&name)
                && !name.starts_with("GIT_CONFIG_"));
        is_asked_for || !(is_withheld || OF_ONE_RUN.iter().any(|start| name.starts_with(start)))
    };
    let tidy = |(name, value): &(OsString, OsString)| {
        (name.clone(), if name == "PATH" { without_helpers(value) } else { value.clone() })
    };
    environment.iter().filter(is_steady).map(tidy).collect()
}

/// In order of their names. Those left out differ from one call to the next of a single shell, and reach no command unchanged.
pub(crate) fn bound_variables(environment: &[(OsString, OsString)]) -> BTreeMap<&OsStr, &OsStr> {
    let is_bound = |name: &OsStr| !["_", "OLDPWD", "PWD", "SHLVL"].iter().any(|each| name == *each);
    environment.iter().map(|(name, value)| (&**name, &**value)).filter(|(name, _)| is_bound(name)).collect()
}

fn without_helpers(path: &OsString) -> OsString {
    let folders = std::env::split_paths(path)
        .filter(|folder| !folder.file_name().is_some_and(|name| name.as_bytes().starts_with(CODEX_HELPERS)));
    std::env::join_paths(folders).unwrap_or_else(|_| path.clone())
}

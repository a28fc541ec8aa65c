//! The form of `allow --denied` that is suggested after a denial.

use std::ffi::OsString;

use stockade_api::{Status, ToolResult, printable};
use stockade_toolbox::{Options, Program, Toolbox, holds_secret};

use crate::cli::commands::run::Run;

const PLAIN: &str = "stockade allow --denied";
const MAX_CHARACTERS: usize = 200;

#[derive(Clone, Copy)]
pub enum SavingHint<'a> {
    /// `allow --denied` is what runs the job.
    None,
    Plain(&'a Toolbox),
    /// With the user's own command, where that helps and can be shown.
    Rerun {
        toolbox: &'a Toolbox,
        options: &'a Options,
        run: &'a Run,
    },
}

impl SavingHint<'_> {
    pub fn command(self, result: &ToolResult) -> Option<String> {
        // The form with a command saves only hosts, and none for a command that succeeds.
        let lacks_host = result.status != Status::Completed
            && result.denied.iter().any(|permission| permission.starts_with("net:"));
        let plain = |toolbox: &Toolbox| format!("{} allow --denied", toolbox.command());
        match self {
            // `allow --denied` saves none of those unasked.
            _ if result.grantable().all(super::is_request) => None,
            Self::None => None,
            Self::Rerun { toolbox, options, run } if lacks_host => {
                with_command(toolbox, options, run).or_else(|| Some(plain(toolbox)))
            }
            Self::Plain(toolbox) | Self::Rerun { toolbox, .. } => Some(plain(toolbox)),
        }
    }
}

/// `None` unless it is short, safe to show, and runs the same thing when pasted.
fn with_command(toolbox: &Toolbox, options: &Options, run: &Run) -> Option<String> {
    // `allow` has neither flag.
    if run.timeout.is_some() || run.key.is_some() {
        return None;
    }
    let mut words = global_flags(options);
    match &run.script {
        Some(script) => words.extend(["-c".into(), script.into()]),
        None => words.extend(["--".into()].into_iter().chain(run.argv.iter().cloned())),
    }
    let texts: Vec<&str> = words.iter().map(|word| word.to_str()).collect::<Option<_>>()?;
    if holds_secret(toolbox, &texts) || texts.iter().any(|text| has_login(text)) {
        return None;
    }
    let line = format!("{PLAIN} {}", Program::Argv(words).start(MAX_CHARACTERS));
    (line.chars().count() <= MAX_CHARACTERS && printable(&line) == line).then_some(line)
}

/// Without them the pasted command could run in another workspace, or less confined.
pub fn global_flags(options: &Options) -> Vec<OsString> {
    let single = [
        ("-C", options.workspace.clone().map(OsString::from)),
        ("--session", options.session.clone().map(OsString::from)),
        ("--image", options.image.clone().map(OsString::from)),
        ("--config", options.config.clone().map(OsString::from)),
        ("--mode", options.mode.map(|mode| mode.to_string().into())),
    ];
    let allowed = options.allow.iter().map(|permission| ("--allow", Some(permission.into())));
    single
        .into_iter()
        .chain(allowed)
        .filter_map(|(flag, value)| Some([flag.into(), value?]))
        .flatten()
        .chain(options.no_workspace.then(|| "--no-workspace".into()))
        .collect()
}

/// As in `https://me:token@index.example`, which no variable need hold.
fn has_login(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| rest.split(['/', ' ']).next().is_some_and(|host| host.contains('@')))
}

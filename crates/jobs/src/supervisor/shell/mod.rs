//! How a script reaches the shell, and how the shell reports back.
//!
//! The script travels in a file, so it has no length limit and `ps` does not show it. Bash first reads a start file,
//! which puts the line that runs the script in a variable. Being one line, that keeps the script's line numbers its own.

mod ahead;
mod context;
mod pipeline;
mod wrapper;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use stockade_policy::{Pipefail, Plan, Program};
use stockade_sandbox::{Command, Inherited, Mailbox, Paths};

pub(super) use ahead::{WaitingShell, predictable};
pub(super) use context::left_by;
pub(super) use pipeline::resolve;
use wrapper::{EVALUATE, Wrapper};

/// A context of the largest size, and the variables that did not change.
const MAX_REPORT_BYTES: u64 = 8 << 20;

pub(super) fn deliver(plan: &Plan, mailbox: &Mailbox) -> io::Result<()> {
    let Program::Script(script) = &plan.program else { return Ok(()) };
    mailbox.script.write_all_at(script.as_bytes(), 0)
}

/// Lets a shell that waits run its script. Call it once no other shell is left to take the cue.
pub(super) fn cue(plan: &Plan, mailbox: &Mailbox) -> io::Result<()> {
    let Program::Script(script) = &plan.program else { return Ok(()) };
    match mailbox.cue.as_ref().filter(|_| is_bash(plan)) {
        Some(mut cue) => cue.write_all(&[Wrapper::of(plan, script).cue()]),
        None => Ok(()),
    }
}

/// Call it before a shell is started. With a cue the file is the same for every script, so that a shell can be
/// started before there is one, and can do nothing before it is told to.
pub(super) fn write_start(plan: Option<&Plan>, mailbox: &Mailbox) -> io::Result<()> {
    let paths = &mailbox.paths;
    let text = match (plan.map(|plan| (plan, &plan.program)), &paths.cue) {
        (Some((_, Program::Argv(_))), _) | (None, None) => return Ok(()),
        (Some((plan, Program::Script(script))), None) => Wrapper::of(plan, script).start(paths),
        (_, Some(cue)) => {
            let case = |wrapper: Wrapper| {
                format!("{}) unset __s; {};;", char::from(wrapper.cue()), wrapper.start(paths))
            };
            let cases = Wrapper::ALL.map(case).concat();
            format!("read -rN1 __s <{cue} || exit; SECONDS=0; case $__s in {cases} *) exit 1;; esac")
        }
    };
    mailbox.start.write_all_at(text.as_bytes(), 0)
}

fn is_bash(plan: &Plan) -> bool {
    plan.shell.ends_with("bash")
}

pub(super) fn unchecked_pipeline_note(plan: &Plan) -> Option<String> {
    let Program::Script(script) = &plan.program else { return None };
    (plan.pipefail == Pipefail::Report && script.contains('|') && pipeline::sets_return_trap(script))
        .then(|| "The script sets a RETURN trap, so a failure early in a pipeline goes unreported.".into())
}

pub(super) fn command(plan: &Plan, inherited: Inherited, paths: &Paths) -> Command {
    let (program, argv) = invocation(plan, paths);
    let (environment, workdir) = (plan.environment.clone(), plan.workdir.clone());
    Command {
        program,
        argv,
        is_builtin: plan.is_builtin,
        user: plan.user.clone(),
        environment,
        workdir,
        inherited,
        file_size: plan.limits.file_size,
        open_files: plan.limits.open_files,
        // Another job could make it dump its memory into a folder that both can read.
        core_size: (!plan.grant.is_empty() && !plan.grant.escalate || !plan.secrets.is_empty()).then_some(0),
    }
}

/// The program to run, and its `argv`.
fn invocation(plan: &Plan, paths: &Paths) -> (OsString, Vec<OsString>) {
    if let Program::Argv(argv) = &plan.program {
        return (argv.first().cloned().unwrap_or_default(), argv.clone());
    }
    let name = plan.shell.file_name().unwrap_or_default();
    let pipefail = if plan.pipefail == Pipefail::On { &["-o", "pipefail"][..] } else { &[] };
    let wrapper = format!(". {}; {EVALUATE}", paths.start);
    let arguments = if is_bash(plan) {
        // Some builds read ~/.bashrc when they find that they were reached over SSH.
        [&["--norc"], pipefail, &["-c", &wrapper]].concat()
    } else {
        [pipefail, &[&paths.script]].concat()
    };
    (
        plan.shell.clone().into(),
        [name.to_owned()].into_iter().chain(arguments.into_iter().map(Into::into)).collect(),
    )
}

pub(super) fn read_report(mailbox: &Mailbox) -> Vec<u8> {
    let file = &mailbox.report;
    let mut report =
        vec![0; file.metadata().map_or(0, |metadata| metadata.len().min(MAX_REPORT_BYTES)) as usize];
    file.read_exact_at(&mut report, 0).map(|()| report).unwrap_or_default()
}

/// A subshell has its parent's command line, which is the wrapper and says nothing.
pub(super) fn describe(command_line: String) -> String {
    if command_line.starts_with("bash --norc ") && command_line.contains("__s") {
        return "bash (a subshell of the script)".into();
    }
    command_line
}

//! How a script reaches the shell, and how its last pipeline is reported back.
//!
//! The script travels in a memory file, so it has no length limit and `ps` does not show it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;

use rustix::fs::MemfdFlags;
use rustix::pipe::PipeFlags;
use stockade_policy::{Pipefail, Plan, Program};

/// Numbers that scripts do not use for themselves.
const SCRIPT_FD: i32 = 40;
const REPORT_FD: i32 = 41;

/// Sources the script with both descriptors closed. Bash keeps its copies, from 10 up, out of the
/// hands of children. Only a `RETURN` trap still sees the script's last `PIPESTATUS`; it also leaves
/// `EXIT` to the script, and does not fire on an explicit `exit`, after which the stages are stale.
const BASH_WRAPPER: &str = concat!(
    r#"trap '{ __stages="$? ${PIPESTATUS[@]}"; } 2>/dev/null' RETURN; "#,
    "{ . /dev/fd/10; } 40<&- 41>&-; ",
    r#"{ __code=$?; set +xv; trap - RETURN DEBUG; builtin printf %s "${__stages-}" >&41; } 2>/dev/null; "#,
    "exec 40<&- 41>&-; builtin exit $__code",
);

/// A stage that died of `SIGPIPE` was only told that its reader had seen enough.
const BROKEN_PIPE: i32 = 128 + 13;

pub(super) struct Invocation {
    pub program: OsString,
    pub argv: Vec<OsString>,
    /// Descriptors besides the standard three, each with its number.
    pub descriptors: Vec<(i32, OwnedFd)>,
    pub report: PipelineReport,
}

#[derive(Default)]
pub(super) struct PipelineReport(Option<(OwnedFd, Pipefail)>);

pub(super) fn invocation(plan: &Plan) -> io::Result<Invocation> {
    let script = match &plan.program {
        Program::Script(script) => script,
        Program::Argv(argv) => {
            let program = argv.first().cloned().unwrap_or_default();
            return Ok(Invocation {
                program,
                argv: argv.clone(),
                descriptors: Vec::new(),
                report: PipelineReport(None),
            });
        }
    };
    let mut file = File::from(rustix::fs::memfd_create("script", MemfdFlags::CLOEXEC)?);
    file.write_all(script.as_bytes())?;
    file.rewind()?;
    let mut descriptors = vec![(SCRIPT_FD, file.into())];

    let name = plan.shell.file_name().unwrap_or_default();
    let is_bash = name == "bash";
    let mut argv = vec![name.to_owned()];
    if is_bash {
        // Some builds read ~/.bashrc when they find that they were reached over SSH.
        argv.push("--norc".into());
    }
    if plan.pipefail == Pipefail::On {
        argv.extend(["-o".into(), "pipefail".into()]);
    }
    let mut report = PipelineReport(None);
    if is_bash {
        let (read, write) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        descriptors.push((REPORT_FD, write));
        report = PipelineReport(Some((read, plan.pipefail)));
        argv.extend(["-c".into(), BASH_WRAPPER.into()]);
    } else {
        argv.push(format!("/dev/fd/{SCRIPT_FD}").into());
    }
    Ok(Invocation { program: plan.shell.clone().into(), argv, descriptors, report })
}

/// A subshell has its parent's command line, which is the wrapper and says nothing.
pub(super) fn describe(command_line: String) -> String {
    if command_line.starts_with("bash --norc ") && command_line.contains("__stages=") {
        return "bash (a subshell of the script)".into();
    }
    command_line
}

impl PipelineReport {
    /// The job's exit code, and the stages of its last pipeline if an early one failed.
    pub fn resolve(self, shell_code: i32) -> (i32, Vec<i32>) {
        let mut buffer = [0; 1024];
        let report = self.0.and_then(|(pipe, pipefail)| {
            let length = rustix::io::read(pipe, &mut buffer).ok()?;
            interpret(str::from_utf8(&buffer[..length]).ok()?, shell_code, pipefail)
        });
        report.unwrap_or((shell_code, Vec::new()))
    }
}

fn interpret(report: &str, shell_code: i32, pipefail: Pipefail) -> Option<(i32, Vec<i32>)> {
    let numbers: Vec<i32> = report.split(' ').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [status, earlier @ .., last] = &numbers[..] else { return None };
    // A status that is not the pipeline's means the script went on to test it, as `if` and `!` do.
    let (is_the_result, excused) = match pipefail {
        Pipefail::Off => return None,
        Pipefail::On => (*status != 0, 0),
        Pipefail::Report => (status == last, BROKEN_PIPE),
    };
    let failed = *earlier.iter().rfind(|&&code| code != 0 && code != excused)?;
    let code = if shell_code == 0 { failed } else { shell_code };
    (is_the_result && *status == shell_code).then(|| (code, numbers[1..].to_vec()))
}

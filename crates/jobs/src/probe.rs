//! A short-lived process that finds out whether forks work here. A caller has threads, and could not try it itself.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use stockade_policy::{ErrorCode, Refusal};

/// The `argv[0]` that makes a program a probe. An empty folder in the state follows.
pub const NAME: &str = "stockade-probe";

/// Prints the cause and the fix, if there is one.
pub fn main(scratch: Option<OsString>) -> ! {
    let checked = stockade_sandbox::check_forks_work(scratch.unwrap_or_default().as_ref());
    print!("{}", checked.map_or_else(|error| error.explanation(), |()| WORKS.into()));
    let _ = std::io::Write::flush(&mut std::io::stdout());
    std::process::exit(0)
}

/// A caller that ignores `SIGCHLD` gets no exit status.
const WORKS: &str = "works";

/// `program`'s `main` starts with `run_keeper_if_asked`.
pub fn check_forks_work(program: &Path, scratch: &Path) -> Result<(), Refusal> {
    let run = || {
        let mut probe = Command::new(program)
            .arg0(NAME)
            .arg(scratch)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let answer = probe.stdout.take().map(std::io::read_to_string).transpose();
        let _ = probe.wait();
        answer
    };
    let cause = match run() {
        Ok(Some(answer)) if answer == WORKS => return Ok(()),
        Ok(Some(cause)) if !cause.is_empty() => cause,
        Ok(_) => format!("{} gave no answer.", program.display()),
        Err(error) => format!("{} did not start: {error}.", program.display()),
    };
    let message = format!("No fork was made. It takes user namespaces and an overlay: {cause}");
    Err(Refusal::new(ErrorCode::SandboxUnavailable, message))
}

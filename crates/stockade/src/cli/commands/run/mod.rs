//! `stockade run`: a job with the caller's streams, terminal and signals passed through.

mod signals;
mod stdin;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use signal_hook::consts::{SIGCONT, SIGSTOP};
use stockade_api::{Stream, ToolResult};
use stockade_toolbox::{
    ApprovalWait, Authorization, CallTracking, Cleared, DEFAULT_WAIT, Input, Job, Launched, Options,
    Passthrough, Program, Request, Terminal, Toolbox, Wake, authorize, launch,
};

use super::allow::SavingHint;
use super::folder::current_folder;
use super::logs::replay;
use super::wait::conclude;
use crate::cli::print::{print_json, print_line, warn};
use crate::cli::progress::snapshot_progress;
use crate::cli::streams::write;
use crate::cli::terminal::Console;
use crate::cli::{exit, prompt};
use signals::Forwarder;
pub(super) use signals::{ignores_hang_up, was_interrupted};
use stdin::Stdin;

#[derive(Debug, Clone, Default, Args)]
pub struct Run {
    /// A shell script to run in place of a program
    #[arg(short = 'c', value_name = "SCRIPT", conflicts_with = "argv", allow_hyphen_values = true)]
    pub script: Option<String>,
    /// End the command after this long, such as 30s [default: limits.timeout]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub timeout: Option<Duration>,
    /// Start it in the background, and print its job id
    #[arg(long)]
    pub detach: bool,
    /// With --detach: give it a terminal, for `stockade attach`
    #[arg(long, requires = "detach")]
    pub tty: bool,
    /// Run at most once: the same key again replays the first job
    #[arg(long)]
    pub key: Option<String>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "script", trailing_var_arg = true)]
    pub argv: Vec<OsString>,
    /// `NAME=value` pairs, from another verb.
    #[arg(skip)]
    pub env: Vec<String>,
}

/// A job that this call has started and seen end.
pub(super) struct Ended {
    pub job: Job,
    pub result: ToolResult,
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        Duration::ZERO => Err("it must be above zero".into()),
        duration => Ok(duration),
    }
}

pub fn run(toolbox: &Toolbox, options: &Options, run: Run, json: bool) -> anyhow::Result<u8> {
    toolbox.config()?.warnings.iter().for_each(warn);
    let hint = SavingHint::Rerun { toolbox, options, run: &run };
    run_once(toolbox, run.clone(), hint, json).map(|(code, _)| code)
}

/// Returns the exit code too.
pub(super) fn run_once(
    toolbox: &Toolbox,
    run: Run,
    hint: SavingHint<'_>,
    json: bool,
) -> anyhow::Result<(u8, Option<Ended>)> {
    let console = if json || run.detach { None } else { Console::for_run() };
    let program = run.script.map_or(Program::Argv(run.argv), Program::Script);
    let request = Request {
        input: if run.detach { Input::Open } else { Input::Caller },
        background: run.detach,
        attended: !run.detach,
        terminal: run.tty.then(Terminal::default).or(console.as_ref().map(Console::for_job)),
        timeout: run.timeout,
        env: run.env,
        key: run.key.filter(|key| !key.is_empty()),
        ..Request::new(program, current_folder(toolbox))
    };
    let approval_wait = ApprovalWait { time: DEFAULT_WAIT, control: None };
    let code = match authorize(&toolbox.with_approver(prompt::approver()), request, approval_wait)? {
        Authorization::Pending(pending) => {
            let result = ToolResult::from(pending);
            if json {
                print_json(&result)?
            } else {
                warn(&result.text)
            }
            Ok(exit::REFUSED)
        }
        Authorization::Ran(job) if run.detach => announce(*job, CallTracking::default(), json),
        Authorization::Ran(job) => repeat(toolbox, *job, json),
        Authorization::Cleared(cleared) if run.detach => {
            let Launched { job, notes, tracking } =
                launch(toolbox, &cleared, None, Some(&snapshot_progress()?))?;
            notes.iter().for_each(warn);
            announce(job, tracking, json)
        }
        Authorization::Cleared(cleared) => return attend(toolbox, &cleared, console, hint, json),
    };
    Ok((code?, None))
}

fn announce(mut job: Job, tracking: CallTracking, json: bool) -> anyhow::Result<u8> {
    let result = ToolResult::from(stockade_toolbox::summarize(&mut job, tracking, true));
    if json { print_json(&result) } else { print_line(&job.id().to_string()) }?;
    match result.exit_code {
        Some(code) if job.is_new() && job.record().is_ok_and(|record| record.never_started) => {
            write(Stream::Stderr, result.stderr.as_bytes())?;
            Ok(code as u8)
        }
        _ => Ok(0),
    }
}

fn attend(
    toolbox: &Toolbox,
    cleared: &Cleared,
    mut console: Option<Console>,
    hint: SavingHint<'_>,
    json: bool,
) -> anyhow::Result<(u8, Option<Ended>)> {
    let signals = Forwarder::install(console.is_some()).context("cannot catch signals")?;
    // It may have come between two runs.
    if was_interrupted() {
        return Ok((exit::INTERRUPTED, None));
    }
    let is_typed = cleared.clearance.request().terminal.is_some_and(|terminal| terminal.streams[0]);
    let mut stdin = Stdin::open().context("cannot pass standard input on")?;
    let passthrough =
        Passthrough { stdin: Some(stdin.as_fd()), follow: !json, merge_streams: !json && streams_are_one() };
    let control = signals.able_to_cancel(snapshot_progress()?)?;
    let Launched { mut job, notes, tracking } = launch(toolbox, cleared, Some(passthrough), Some(&control))?;
    notes.iter().for_each(warn);
    // Ctrl-C should end a replay, and not a job that another caller started.
    signals.start(toolbox.clone(), job.is_new().then_some(job.id()));

    if job.is_new() {
        if !is_typed {
            stdin.start();
        }
        let relayed = relay(&mut job, console.as_mut());
        drop(console);
        let fed = stdin.finish();
        let result = conclude(&mut job, tracking, hint, json)?;
        fed.context("the command's input was cut short, since standard input cannot be read")?;
        return relayed
            .map(|()| (exit::of_job(&result), Some(Ended { job, result })))
            .context("cannot write the command's output");
    }
    drop(tracking);
    Ok((repeat(toolbox, job, json)?, None))
}

fn repeat(toolbox: &Toolbox, mut job: Job, json: bool) -> anyhow::Result<u8> {
    warn(format_args!("this key or approval was used before, so nothing new ran: this is job {}", job.id()));
    if !json && job.record().is_ok() {
        replay(toolbox.job(job.id())?, true)?;
    }
    while !job.has_outcome() {
        job.wait(None, None);
    }
    conclude(&mut job, CallTracking::default(), SavingHint::Plain(toolbox), json)
        .map(|result| exit::of_job(&result))
}

/// Returns once the job has ended, with the first error that lost output.
fn relay(job: &mut Job, mut console: Option<&mut Console>) -> io::Result<()> {
    let mut lost = console.as_mut().map_or(Ok(()), |console| console.enter_raw_mode());
    while job.is_live() || job.has_early_output() {
        match job.wait(None, console.as_ref().map(|console| console.as_fd())) {
            Wake::Chunk(stream, bytes) => {
                if let Err(error) = write(stream, &bytes) {
                    job.close_stream(stream);
                    lost =
                        lost.and(if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
                }
            }
            Wake::Suspended => {
                match &mut console {
                    Some(console) => lost = lost.and(console.suspend(job)),
                    None => drop(signal_hook::low_level::raise(SIGSTOP)),
                }
                job.signal(SIGCONT);
            }
            _ => {}
        }
        // After every wake, so that a flood of output cannot keep Ctrl-C out.
        if let Some(keys) =
            console.as_mut().map(|console| console.take_input(job)).filter(|keys| !keys.is_empty())
        {
            signals::note_keys(&keys);
            job.press(&keys);
        }
    }
    lost
}

/// Whether our two streams lead to one place, where the order of their writes matters.
fn streams_are_one() -> bool {
    let identity = |fd| rustix::fs::fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino));
    let null = rustix::fs::stat("/dev/null").ok().map(|stat| (stat.st_dev, stat.st_ino));
    let stdout = identity(rustix::stdio::stdout());
    stdout == identity(rustix::stdio::stderr()) && stdout != null
}

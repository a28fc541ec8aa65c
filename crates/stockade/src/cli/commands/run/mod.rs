//! `stockade run`: a job with the caller's streams and signals passed through.

mod signals;
mod stdin;

use std::io;
use std::os::fd::AsFd;

use anyhow::Context;
use stockade_toolbox::{Input, Job, Passthrough, Program, Request, Toolbox, Wake};

use super::logs::{replay, write};
use super::wait::conclude;
use crate::cli::arguments::Run;
use crate::cli::{print_json, print_line, warn};
use signals::Forwarder;
use stdin::Stdin;

pub fn run(toolbox: &Toolbox, run: Run, json: bool) -> anyhow::Result<u8> {
    toolbox.config()?.warnings.iter().for_each(warn);
    let current = std::env::current_dir().ok().filter(|current| current.starts_with(toolbox.workspace()));
    let program = run.script.map_or(Program::Argv(run.argv), Program::Script);
    let request = Request {
        input: if run.detach { Input::Open } else { Input::Caller },
        background: run.detach,
        end_leftovers: !run.detach,
        timeout: run.timeout,
        key: run.key.filter(|key| !key.is_empty()),
        ..Request::new(program, current.unwrap_or_else(|| toolbox.workspace().into()))
    };
    if run.detach { detach(toolbox, request, json) } else { attend(toolbox, request, json) }
}

fn detach(toolbox: &Toolbox, request: Request, json: bool) -> anyhow::Result<u8> {
    let (job, notes) = toolbox.launch(request, None)?;
    notes.iter().for_each(warn);
    let result = stockade_toolbox::summarize(&job, false);
    if json { print_json(&result) } else { print_line(&job.id().to_string()) }?;
    Ok(0)
}

fn attend(toolbox: &Toolbox, request: Request, json: bool) -> anyhow::Result<u8> {
    let mut signals = Forwarder::install().context("cannot catch signals")?;
    let mut stdin = Stdin::open().context("cannot pass standard input on")?;
    let passthrough =
        Passthrough { stdin: stdin.as_fd(), follow: !json, merge_streams: !json && streams_are_one() };
    let (mut job, notes) = toolbox.launch(request, Some(passthrough))?;
    notes.iter().for_each(warn);

    if job.is_new() {
        stdin.start();
        let relayed = relay(&mut job, &mut signals);
        stdin.return_unread();
        let code = conclude(&job, json)?;
        return relayed.map(|()| code).context("cannot write the command's output");
    }
    // Ctrl-C should end this replay, and not a job that another caller started.
    signals.release();
    warn(format_args!("this key was used before, so nothing new ran: this is job {}", job.id()));
    if !json && job.record().is_ok() {
        replay(&mut job, true)?;
    }
    while !job.has_outcome() {
        job.wait(None, None);
    }
    conclude(&job, json)
}

/// Returns once the job has ended, with the first error that lost output.
fn relay(job: &mut Job, signals: &mut Forwarder) -> io::Result<()> {
    let mut lost = Ok(());
    while job.is_live() || job.has_early_output() {
        signals.forward(job);
        if let Wake::Chunk(stream, bytes) = job.wait(None, Some(signals.as_fd()))
            && let Err(error) = write(stream, &bytes)
        {
            job.close_stream(stream);
            if error.kind() != io::ErrorKind::BrokenPipe {
                lost = lost.and(Err(error));
            }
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

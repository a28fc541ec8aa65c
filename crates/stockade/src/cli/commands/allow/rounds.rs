//! `stockade allow --denied -- COMMAND`. An install stops at the first host that it is refused, so only another
//! run shows the next.

use stockade_api::Status;
use stockade_toolbox::{GrantScope, Job, JobDenial, Toolbox, denial_of, save_grants, saved_grants};

use super::{DECIDER, SavingHint, how_to_save, saving_command};
use crate::cli::commands::run::{Run, run_once, was_interrupted};
use crate::cli::exit;
use crate::cli::print::warn;

/// Enough for an index, its downloads and a port for each. `--help` and the docs state it.
const MAX_RUNS: usize = 5;

/// Returns the last run's exit code. Standard output is the command's alone.
pub(super) fn run_and_save(
    toolbox: &Toolbox,
    run: &Run,
    scope: Option<GrantScope>,
    json: bool,
) -> anyhow::Result<u8> {
    toolbox.config()?.warnings.iter().for_each(warn);
    let mut runs = 0;
    loop {
        let (code, ended) = run_once(toolbox, run.clone(), SavingHint::None, json)?;
        runs += 1;
        let Some(mut job) = ended.map(|ended| ended.job).filter(|job| !was_stopped(job, code)) else {
            return Ok(code);
        };
        let Some(denial) = denial_of(toolbox, &mut job)? else { return Ok(code) };
        let hosts = new_hosts(toolbox, &denial)?;
        if hosts.is_empty() || code == 0 || runs == MAX_RUNS {
            name_unsaved(toolbox, &denial, &hosts, code, scope);
            return Ok(code);
        }
        for grant in save_grants(toolbox, &hosts, scope.unwrap_or(GrantScope::Workspace), DECIDER)? {
            warn(format_args!("saved {grant}"));
        }
        warn(format_args!("running it again (run {} of at most {MAX_RUNS})", runs + 1));
    }
}

fn was_stopped(job: &Job, code: u8) -> bool {
    was_interrupted()
        || code == exit::INTERRUPTED
        || job.record().is_ok_and(|record| record.status() == Status::Canceled)
}

fn new_hosts(toolbox: &Toolbox, denial: &JobDenial) -> anyhow::Result<Vec<String>> {
    let saved = saved_grants(toolbox)?;
    let is_new = |host: &&String| !saved.iter().any(|grant| grant.permission == **host);
    Ok(denial.certain.iter().chain(&denial.companions).filter(is_new).cloned().collect())
}

fn name_unsaved(
    toolbox: &Toolbox,
    denial: &JobDenial,
    hosts: &[String],
    code: u8,
    scope: Option<GrantScope>,
) {
    if !hosts.is_empty() {
        let cause = match code {
            0 => "the command succeeded without these hosts".into(),
            _ => format!("{MAX_RUNS} runs is the limit, and the last was denied more hosts"),
        };
        let command = saving_command(toolbox, hosts, scope);
        warn(format_args!("{cause}, so they were not saved. If it needs them, run:\n  {command}"));
    }
    let guesses: Vec<&str> = denial.guessed.iter().map(String::as_str).collect();
    if !guesses.is_empty() {
        warn(how_to_save(toolbox, &guesses, scope));
    }
}

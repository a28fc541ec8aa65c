//! What a run's earlier tries have left, which a resume has to end or to name.

use stockade_api::{ErrorCode, Refusal, ToolResult, name_some};
use stockade_toolbox::{Toolbox, check_merge, drop_sessions, tools};

use crate::trace::Past;

/// A resume repeats no step that has completed, so their files have to be there.
pub(super) fn check_results_are_merged(toolbox: &Toolbox, past: &Past) -> Result<(), Refusal> {
    let Some(fork) = past.results_fork.as_ref().filter(|fork| has_unmerged_work(toolbox, fork)) else {
        return Ok(());
    };
    let message = format!(
        "Nothing ran: the files of the steps that have completed are in the fork {fork}, which is not merged. \
         Merge it with `{} merge {fork}`, or start a new run without --resume.",
        toolbox.command()
    );
    Err(Refusal::new(ErrorCode::Conflict, message))
}

/// `changes` gets a line for each.
pub(super) fn end_jobs(toolbox: &Toolbox, past: &Past, changes: &mut Vec<String>) -> Result<(), Refusal> {
    for (session, job) in past.jobs.values().flatten() {
        // Naming a fork that has been dropped would make a session of that name.
        let session = match toolbox.existing_session(session) {
            Err(gone) if gone.code == ErrorCode::NoSession => continue,
            session => session?,
        };
        for stopped in tools::stop_all(&session, [*job])?.into_iter().map(ToolResult::from) {
            changes.push(format!("Job {job}, which the run had left, was told to stop."));
            if stopped.is_live() {
                let message =
                    format!("Nothing ran: a job that the run left could not be ended: {}", stopped.text);
                return Err(Refusal::new(ErrorCode::Conflict, message));
            }
        }
    }
    Ok(())
}

/// Drops the forks of tasks that were cut off, unless they hold work. Returns notes on all that does.
pub(super) fn account_for_forks(toolbox: &Toolbox, past: &Past) -> Vec<String> {
    let stays = |fork: &&String| {
        drop_sessions(toolbox, &[(*fork).clone()], false)
            .is_err_and(|refusal| refusal.code != ErrorCode::NotFound)
    };
    let named = past.kept_forks.iter().filter(|fork| has_unmerged_work(toolbox, fork));
    let kept: Vec<&String> = named.chain(past.forks.values().flatten().filter(stays)).collect();
    let merged = Vec::from_iter(&past.merged);
    let notes = [
        (&kept, "Earlier tries have left work that is not merged, in these forks"),
        (&merged, "These were cut off after their work had been merged, so they have run AGAIN on top of it"),
    ];
    let note = |(names, what): (&Vec<&String>, &str)| {
        (!names.is_empty()).then(|| format!("{what}: {}.", name_some(names)))
    };
    notes.into_iter().filter_map(note).collect()
}

fn has_unmerged_work(toolbox: &Toolbox, fork: &str) -> bool {
    match check_merge(toolbox, fork, None) {
        Ok(merge) => merge.changes.is_some() || !merge.conflicts.is_empty() || !merge.branches.is_empty(),
        Err(refusal) => ![ErrorCode::NotFound, ErrorCode::InvalidArgument].contains(&refusal.code),
    }
}

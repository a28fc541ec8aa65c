//! What jobs did to the workspace, for a person who comes after their results.

use serde::Serialize;
use stockade_api::{Refusal, printable};
use stockade_jobs::Job;
use stockade_journal::{ChangeLog, Uncovered};
use stockade_output::Masker;

use super::masking::mask_changes;
use crate::host::Toolbox;
use crate::masker::masker_for;

#[derive(Debug, Default, Serialize)]
pub struct JobEffects {
    /// Oldest first.
    pub change_ids: Vec<u64>,
    pub not_covered: Vec<String>,
}

/// A call that left no change to undo.
#[derive(Debug, Serialize)]
pub struct UncoveredCall {
    pub job_id: Option<u64>,
    pub cause: String,
    pub not_covered: Vec<String>,
}

pub fn job_effects(toolbox: &Toolbox, job: &Job) -> Result<JobEffects, Refusal> {
    let (session, started) = (toolbox.session()?, job.record().map_err(Clone::clone)?.started_unix_ms);
    let (log, mut effects) = (ChangeLog::of(&session), JobEffects::default());
    let since = log.headers()?.flatten().take_while(|header| header.unix_ms >= started);
    for header in since.filter(|header| header.origin.job_id == Some(job.id())) {
        effects.change_ids.push(header.change_id);
        effects.not_covered.extend(header.not_covered);
    }
    let own = log.uncovered()?.into_iter().filter(|call| call.origin.job_id == Some(job.id()));
    effects.not_covered.extend(own.flat_map(gaps_of));
    effects.change_ids.reverse();
    effects.not_covered = shown(effects.not_covered, &masker_for(toolbox, &toolbox.config()?));
    Ok(effects)
}

/// The latest `most`, newest first.
pub fn uncovered_calls(toolbox: &Toolbox, most: usize) -> Result<Vec<UncoveredCall>, Refusal> {
    let (session, masker) = (toolbox.session()?, masker_for(toolbox, &toolbox.config()?));
    let calls = ChangeLog::of(&session).uncovered()?.into_iter().rev().map(|call| UncoveredCall {
        job_id: call.origin.job_id,
        cause: printable(&masker.mask(&call.origin.cause)),
        not_covered: shown(gaps_of(call), &masker),
    });
    Ok(calls.filter(|call| !call.not_covered.is_empty()).take(most).collect())
}

fn gaps_of(call: Uncovered) -> Vec<String> {
    call.touched.unwrap_or_else(|| vec!["whatever it changed while tracking had failed".into()])
}

fn shown(mut gaps: Vec<String>, masker: &Masker) -> Vec<String> {
    mask_changes(None, &mut gaps, masker);
    gaps.sort();
    gaps.dedup();
    gaps.iter().map(|gap| printable(gap)).collect()
}

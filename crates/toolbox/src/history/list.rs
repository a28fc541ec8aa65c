//! The history as a list.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use stockade_api::{ChangeSummary, Refusal, describe_changes};
use stockade_changes::Header;
use stockade_engine::Freshness;
use stockade_journal::{ChangeLog, Session, Uncovered};
use stockade_output::Masker;

use super::masking::mask_changes;
use super::tracking::refresh_history;
use super::undos::Undos;
use crate::host::Toolbox;
use crate::masker::masker_for;

const MAX_UNKNOWN_JOBS: usize = 10;

/// Oldest first.
#[derive(Debug, Serialize)]
pub struct ChangeList {
    pub changes: Vec<ChangeSummary>,
    /// What the list lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub text: String,
    #[serde(skip)]
    pub has_older: bool,
}

/// The newest `most` of those with these ids.
pub fn change_list(
    toolbox: &Toolbox,
    ids: RangeInclusive<u64>,
    most: usize,
    freshness: Freshness,
) -> Result<ChangeList, Refusal> {
    find_changes(toolbox, ids, most, freshness, |_| true)
}

/// The same, of those that are wanted.
pub fn find_changes(
    toolbox: &Toolbox,
    ids: RangeInclusive<u64>,
    most: usize,
    freshness: Freshness,
    is_wanted: impl Fn(&ChangeSummary) -> bool,
) -> Result<ChangeList, Refusal> {
    let (session, config) = (toolbox.session()?, toolbox.config()?);
    let mut notes = Vec::from_iter(refresh_history(toolbox, &session, freshness)?);
    let (mut changes, mut undos, mut has_older, masker) =
        (Vec::new(), Undos::default(), false, masker_for(toolbox, &config));
    for header in ChangeLog::of(&session).headers()? {
        let header = match header {
            Ok(header) if header.change_id < *ids.start() => break,
            Ok(header) => header,
            Err(refusal) => {
                notes.push(refusal.message);
                continue;
            }
        };
        has_older = changes.len() == most;
        if has_older {
            break;
        }
        let undone = undos.take(&session, &header);
        changes.extend(
            ids.contains(&header.change_id).then(|| summary_of(header, undone, &masker)).filter(&is_wanted),
        );
    }
    changes.reverse();
    notes.extend(unknown_jobs(&session, *ids.start())?);
    notes.extend(
        (!config.track_changes).then(|| "Changes are not being recorded: track_changes = false.".into()),
    );

    let mut lines = vec![describe_changes(&changes)];
    lines.extend(notes.iter().cloned());
    Ok(ChangeList { changes, notes, text: masker.mask_whole(&lines.join("\n")), has_older })
}

/// Every path that a change made or modified, where a result lists only the first.
pub fn written_paths(toolbox: &Toolbox, change_id: u64) -> Result<Vec<String>, Refusal> {
    let written = ChangeLog::of(&toolbox.session()?)
        .read(change_id)?
        .entries
        .into_iter()
        .filter(|entry| entry.after.is_some());
    Ok(written.map(|entry| entry.path.to_string_lossy().into()).collect())
}

fn unknown_jobs(session: &Session, from_change: u64) -> Result<Option<String>, Refusal> {
    let is_unknown = |call: &Uncovered| call.touched.is_none() && call.before_change >= from_change;
    let mut jobs: Vec<u64> = ChangeLog::of(session)
        .uncovered()?
        .into_iter()
        .filter(is_unknown)
        .filter_map(|call| call.origin.job_id)
        .collect();
    jobs.sort_unstable();
    jobs.dedup();
    let jobs: Vec<String> = jobs.iter().rev().take(MAX_UNKNOWN_JOBS).rev().map(u64::to_string).collect();
    Ok((!jobs.is_empty()).then(|| {
        format!(
            "Tracking failed while job {} ran, so some of its changes are UNKNOWN and not listed.",
            jobs.join(", ")
        )
    }))
}

fn summary_of(header: Header, undone: Option<Vec<String>>, masker: &Masker) -> ChangeSummary {
    let Header { change_id, unix_ms, origin, between_calls, mut changes, mut not_covered, .. } = header;
    let (is_undone, mut not_undone) = (undone.is_some(), undone.unwrap_or_default());
    mask_changes(None, &mut not_undone, masker);
    mask_changes(Some(&mut changes), &mut not_covered, masker);
    let time = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(unix_ms));
    let mut summary = ChangeSummary::new(change_id, time.to_string(), masker.mask(&origin.cause), changes);
    (summary.job_id, summary.between_calls) = (origin.job_id, between_calls);
    (summary.is_undone, summary.not_covered, summary.not_undone) = (is_undone, not_covered, not_undone);
    summary
}

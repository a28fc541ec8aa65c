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
use super::selection::undone_by;
use super::tracking::refresh_history;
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

/// A change that took others back, and still stands.
struct Undo {
    of: RangeInclusive<u64>,
    brought_back: Vec<String>,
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
        (Vec::new(), Vec::<Undo>::new(), false, masker_for(toolbox, &config));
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
        let id = header.change_id;
        let own: Vec<&Undo> = undos.iter().filter(|undo| undo.of.contains(&id)).collect();
        let undo = undone_by(&header).filter(|_| own.is_empty());
        let undo = undo.map(|of| Undo { of, brought_back: header.changes.added.clone() });
        changes.extend(ids.contains(&id).then(|| summary_of(header, &own, &masker)).filter(&is_wanted));
        undos.retain(|undo| *undo.of.start() < id);
        undos.extend(undo);
    }
    changes.reverse();
    notes.extend(unknown_jobs(&session, *ids.start())?);

    let mut lines = vec![describe_changes(&changes)];
    lines.extend(notes.iter().cloned());
    lines.extend(
        (!config.track_changes).then(|| "Changes are not being recorded: track_changes = false.".into()),
    );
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

/// `undos` are those of this change.
fn summary_of(header: Header, undos: &[&Undo], masker: &Masker) -> ChangeSummary {
    let Header { change_id, unix_ms, origin, between_calls, mut changes, mut not_covered, .. } = header;
    // A file whose later self had no copy comes back once that is out of the way, and the undo is repeated.
    let is_path_of =
        |gap: &String, path: &String| gap.strip_prefix(path).is_some_and(|rest| rest.starts_with(" ("));
    let is_back = |gap| undos.iter().flat_map(|undo| &undo.brought_back).any(|path| is_path_of(gap, path));
    let mut not_undone: Vec<String> =
        not_covered.iter().filter(|gap| !undos.is_empty() && !is_back(gap)).cloned().collect();
    mask_changes(None, &mut not_undone, masker);
    mask_changes(Some(&mut changes), &mut not_covered, masker);
    let time = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(unix_ms));
    let mut summary = ChangeSummary::new(change_id, time.to_string(), masker.mask(&origin.cause), changes);
    (summary.job_id, summary.between_calls) = (origin.job_id, between_calls);
    (summary.is_undone, summary.not_covered, summary.not_undone) =
        (!undos.is_empty(), not_covered, not_undone);
    summary
}

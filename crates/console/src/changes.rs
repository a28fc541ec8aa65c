//! What a session's calls have changed, as diffs that can be undone.

use std::io;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use stockade_api::{ChangeSummary, Changes, Refusal, Selection, ToolResult, printable, printable_lines};
use stockade_journal::ChangeLog;
use stockade_toolbox::{
    Freshness, Toolbox, UncoveredCall, find_changes, glance_at_diff, tools, uncovered_calls,
};

use crate::listing::{Filter, PAGE_ROWS, Page};
use crate::state::{Outcome, Shared, reply};

const MAX_FILE_BYTES: usize = 256 << 10;
/// A diff's page ends once it has either.
const PAGE_BYTES: usize = 256 << 10;
const PAGE_FILES: usize = 200;
const UNCOVERED_CALLS: usize = 20;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Fate {
    Standing,
    Undone,
    PartlyUndone,
}

impl Fate {
    fn of(change: &ChangeSummary) -> Self {
        match (change.is_undone, change.not_undone.is_empty()) {
            (false, _) => Self::Standing,
            (true, true) => Self::Undone,
            (true, false) => Self::PartlyUndone,
        }
    }
}

#[derive(Serialize)]
struct Row {
    id: u64,
    time: String,
    cause: String,
    job_id: Option<u64>,
    between_calls: bool,
    summary: String,
    status: Fate,
    /// What an undo would leave, or has left.
    left: Vec<String>,
}

impl Row {
    fn of(change: ChangeSummary) -> Self {
        let left = if change.is_undone { &change.not_undone } else { &change.not_covered };
        Self {
            id: change.change_id,
            cause: printable(&change.cause),
            job_id: change.job_id,
            between_calls: change.between_calls,
            summary: change.summary(),
            status: Fate::of(&change),
            left: left.iter().map(|gap| printable(gap)).collect(),
            time: change.time,
        }
    }
}

#[derive(Serialize)]
struct History {
    #[serde(flatten)]
    page: Page<u64, Row>,
    uncovered: Vec<UncoveredCall>,
}

pub(crate) async fn list(
    State(console): Shared,
    Path(name): Path<String>,
    Query(filter): Query<Filter<u64>>,
) -> Response {
    reply(move || {
        let toolbox = console.toolbox_in(&name)?;
        let session = toolbox.session()?;
        // A summary lists only the first paths of each kind.
        let unlisted = |change: &ChangeSummary| {
            let Changes { added, modified, deleted, counts, .. } = &change.changes;
            let is_cut = ((added.len() + modified.len() + deleted.len()) as u64)
                < counts.added + counts.modified + counts.deleted;
            let entries = is_cut.then(|| ChangeLog::of(&session).read(change.change_id).ok()).flatten();
            entries
                .into_iter()
                .flat_map(|all| all.entries)
                .map(|entry| entry.path.to_string_lossy().into_owned())
        };
        let is_found = |change: &ChangeSummary| {
            let Changes { added, modified, deleted, folders, .. } = &change.changes;
            filter.finds([added, modified, deleted, folders].into_iter().flatten().chain([&change.cause]))
                || filter.finds(unlisted(change))
        };
        let is_wanted = |change: &ChangeSummary| {
            filter.allows([Fate::of(change)]) && filter.number() != Some(change.change_id) && is_found(change)
        };
        let ids = 1..=filter.from.unwrap_or(u64::MAX);
        let found = find_changes(&toolbox, ids, PAGE_ROWS + 1, Freshness::Glance, is_wanted)?;
        let rows = found.changes.into_iter().rev().map(|change| (change.change_id, Row::of(change)));
        let mut page = Page { notes: found.notes, ..Page::of(rows) };
        if let Some(id) = filter.number().filter(|_| filter.from.is_none()) {
            page.rows.splice(..0, row_of(&toolbox, id)?.filter(|row| filter.allows([row.status])));
        }
        Ok(History { page, uncovered: uncovered_calls(&toolbox, UNCOVERED_CALLS)? })
    })
    .await
}

fn row_of(toolbox: &Toolbox, id: u64) -> Result<Option<Row>, Refusal> {
    Ok(find_changes(toolbox, id..=id, 1, Freshness::Glance, |_| true)?.changes.pop().map(Row::of))
}

/// `3`, `3..7`, or `3..` for that one and all after it.
fn selection_of(ids: &str) -> Result<Selection, Refusal> {
    match ids.strip_suffix("..").and_then(|first| first.parse::<u64>().ok()) {
        Some(first) => Ok(Selection::After(first.saturating_sub(1))),
        None => ids.parse().map_err(Refusal::invalid),
    }
}

#[derive(Deserialize)]
pub(crate) struct Files {
    /// How many the page has already.
    #[serde(default)]
    skip: usize,
}

#[derive(Serialize)]
struct Diff {
    first: u64,
    last: u64,
    digest: String,
    /// If one change was asked for.
    change: Option<Row>,
    /// Each file's part of the patch.
    files: Vec<String>,
    has_more: bool,
    notes: Vec<String>,
}

pub(crate) async fn diff(
    State(console): Shared,
    Path((name, ids)): Path<(String, String)>,
    Query(Files { mut skip }): Query<Files>,
) -> Response {
    reply(move || {
        let (toolbox, selection) = (console.toolbox_in(&name)?, selection_of(&ids)?);
        let (mut files, mut bytes, mut is_cut) = (Vec::new(), 0, false);
        let (made, digest) = glance_at_diff(&toolbox, selection, &mut |part| {
            if skip > 0 || part.is_empty() {
                skip -= usize::from(!part.is_empty());
                return Ok(());
            }
            if bytes >= PAGE_BYTES || files.len() == PAGE_FILES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let mut text = printable_lines(&String::from_utf8_lossy(&part[..part.len().min(MAX_FILE_BYTES)]));
            text.extend(
                (part.len() > MAX_FILE_BYTES).then_some("\n\\ The rest of this file's diff is left out\n"),
            );
            (bytes, is_cut) = (bytes + part.len(), is_cut || part.len() > MAX_FILE_BYTES);
            files.push(text);
            Ok(())
        })?;
        let (first, last) = made.ids.into_inner();
        let whole = format!(
            "a file's diff is cut at 256 KiB. `{} diff {first}..{last}` prints it all",
            toolbox.command()
        );
        let notes = made.notes.into_iter().chain(is_cut.then_some(whole)).collect();
        let change = if let Selection::One(id) = selection { row_of(&toolbox, id)? } else { None };
        Ok(Diff { first, last, digest, change, files, has_more: made.written.is_err(), notes })
    })
    .await
}

#[derive(Deserialize)]
pub(crate) struct Shown {
    digest: String,
}

pub(crate) async fn undo(
    State(console): Shared,
    Path((name, ids)): Path<(String, String)>,
    Json(shown): Json<Shown>,
) -> Response {
    reply(move || {
        let undone = tools::undo_as_shown(&console.toolbox_in(&name)?, selection_of(&ids)?, &shown.digest)?;
        Ok(Outcome::of(&ToolResult::from(undone)))
    })
    .await
}

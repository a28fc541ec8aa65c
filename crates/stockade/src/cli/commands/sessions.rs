//! `fork`, `sessions`, `merge` and `drop`.

use bytesize::ByteSize;
use serde_json::json;
use stockade_api::{MergeSide, SessionSummary, Status, name_some};
use stockade_toolbox::{Toolbox, check_merge, drop_sessions, fork_session, list_sessions, merge_fork};

use crate::cli::exit;
use crate::cli::print::{print_json, print_line, warn};
use crate::cli::progress::snapshot_progress;

pub const FORK_EXAMPLES: &str = "Examples:
  stockade fork one two                     # two private copies of the workspace, as it is now
  stockade --session one run -- make test   # work in one of them
  stockade merge one && stockade drop one   # bring its changes back
  stockade drop --force two                 # and give the other's up";

pub fn fork(toolbox: &Toolbox, names: &[String], json: bool) -> anyhow::Result<u8> {
    let result = fork_session(toolbox, names, Some(&snapshot_progress()?))?;
    if json {
        return print_json(&result).map(|()| 0);
    }
    let example = if let [only] = names { only } else { "NAME" };
    print_line(&format!(
        "Forked {} as {}. To work there, add {}--session {example}.",
        result.parent,
        name_some(names),
        if toolbox.has_host_workspace() { "" } else { "--no-workspace " }
    ))?;
    result.notes.iter().for_each(warn);
    Ok(0)
}

pub fn sessions(toolbox: &Toolbox, json: bool) -> anyhow::Result<u8> {
    let all = list_sessions(toolbox)?;
    if json {
        return print_json(&json!({ "sessions": all })).map(|()| 0);
    }
    let row = |each: &SessionSummary| {
        [
            each.name.clone(),
            each.parent.clone().unwrap_or("-".into()),
            each.live_jobs.to_string(),
            ByteSize(each.bytes).to_string(),
            each.image.clone().unwrap_or_default(),
        ]
    };
    let image = if all.iter().any(|each| each.image.is_some()) { "IMAGE" } else { "" };
    let rows: Vec<_> = [["SESSION", "FORK OF", "LIVE JOBS", "SIZE", image].map(String::from)]
        .into_iter()
        .chain(all.iter().map(row))
        .collect();
    let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|[name, parent, jobs, size, image]| {
        print_line(format!("{name:first$}  {parent:second$}  {jobs:9}  {size:10}  {image}").trim_end())
    })?;
    Ok(0)
}

pub fn merge(
    toolbox: &Toolbox,
    name: &str,
    check: bool,
    prefer: Option<MergeSide>,
    json: bool,
) -> anyhow::Result<u8> {
    let result = if check { check_merge(toolbox, name, prefer) } else { merge_fork(toolbox, name, prefer) }?;
    if json { print_json(&result) } else { print_line(&result.text) }?;
    Ok(if result.status == Status::Completed { 0 } else { exit::FAILED })
}

pub fn drop(toolbox: &Toolbox, names: &[String], force: bool, json: bool) -> anyhow::Result<u8> {
    let result = drop_sessions(toolbox, names, force)?;
    if json {
        return print_json(&result).map(|()| 0);
    }
    print_line(&format!("Dropped {}, which freed {}.", name_some(&result.dropped), ByteSize(result.bytes)))?;
    result.notes.iter().for_each(warn);
    Ok(0)
}

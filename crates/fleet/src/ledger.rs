//! What is stored of a run: its start, an entry for each time that tasks have ended, and each task's outcome.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stockade_api::{ErrorCode, Mode, Refusal};
use stockade_flow::parts::{Line, Past, Progress, Usd};
use stockade_flow::{Flow, StepReport, Usage};
use stockade_toolbox::Permission;

use crate::exchange::{Exchange, ObjectId};
use crate::files::Change;

const HEADS: &str = "entries";

/// Enough to find a run in the bucket.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub generation: String,
    pub workflow: String,
    pub start: ObjectId,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    /// As its user knows it.
    pub run: String,
    pub flow: Flow,
    /// What it has done before a resume.
    pub past: Past,
    /// The user's own, which can only narrow a worker's.
    pub mode: Mode,
    pub deny: Vec<Permission>,
    /// The changes that lead from an empty folder to the workspace.
    pub files: ObjectId,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub previous: Option<ObjectId>,
    pub unix_ms: u64,
    pub endings: Vec<Ending>,
    /// What merging their work has done to the run's files.
    pub changes: Vec<Change>,
    pub is_stopping: bool,
    pub assignments: Vec<Assignment>,
}

/// One launch of a task.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// Counts the run's launches.
    pub number: u64,
    pub name: String,
    /// Its position in the flow.
    pub step: usize,
    /// None, or the one of `each`. That may be null, so it is no `Option`.
    pub item: Vec<Value>,
    pub inputs: Option<ObjectId>,
    pub share: Usd,
    pub again: Option<Again>,
}

/// Its last launch has met a conflict, and it goes on from there.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Again {
    pub outcome: ObjectId,
    pub conflicts: Vec<String>,
}

/// What a worker has made of an assignment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// Which try it was. One that follows a worker's death has a higher number.
    pub attempt: u32,
    pub report: StepReport,
    pub spent: Usd,
    pub was_starved: bool,
    /// If it has a retry left for a conflict.
    pub progress: Option<Progress>,
    /// How many entries' changes the files had that it began on.
    pub base: usize,
    /// What it has done to those files, and then the same for each fork that it has kept.
    pub works: Vec<Vec<Change>>,
    pub lines: Vec<Line>,
}

/// What has come of an assignment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ending {
    pub number: u64,
    pub outcome: Option<ObjectId>,
    /// With `lost`.
    pub spent: Usd,
    /// What the tries that have no outcome may have spent.
    pub lost: Usd,
    pub usage: Usage,
    pub verdict: Verdict,
    pub kept: Vec<KeptWork>,
    /// The paths in `storage/` that it has written.
    pub stored: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Verdict {
    Ended(Box<StepReport>),
    /// It could not pay for a first request, with all the money that there was.
    Starved(Box<StepReport>),
    Conflict(Again),
    /// It starts again once another has handed money back.
    AwaitsMoney,
}

/// One of an outcome's `works` that was not merged, and the fork that the user is to find it in.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeptWork {
    pub fork: String,
    pub outcome: ObjectId,
    pub index: usize,
    pub base: usize,
}

type Entries = Vec<(ObjectId, Entry)>;

/// The entries up to `head` that come after one that `is_known`, oldest first. Also returns that one.
pub(crate) fn entries_up_to(
    exchange: &Exchange,
    head: Option<ObjectId>,
    is_known: impl Fn(ObjectId) -> bool,
) -> Result<(Option<ObjectId>, Entries), Refusal> {
    let (mut next, mut entries) = (head, Vec::new());
    while let Some(id) = next.filter(|&id| !is_known(id)) {
        let entry: Entry = exchange.value(id)?;
        next = entry.previous;
        entries.push((id, entry));
    }
    entries.reverse();
    Ok((next, entries))
}

/// For when the workflow engine has forgotten the run. `number` counts its entries.
pub(crate) fn mark_head(exchange: &Exchange, number: u64, (hash, size): ObjectId) -> Result<(), Refusal> {
    exchange.mark(HEADS, &format!("{number}.{hash}.{size}"))
}

pub(crate) fn marked_head(exchange: &Exchange) -> Result<Option<ObjectId>, Refusal> {
    let read = |name: &String| match name.split('.').collect::<Vec<_>>()[..] {
        [number, hash, size] => Some((number.parse::<u64>().ok()?, (hash.parse().ok()?, size.parse().ok()?))),
        _ => None,
    };
    Ok(exchange.marks(HEADS)?.iter().filter_map(read).max().map(|(_, head)| head))
}

pub(crate) fn inconsistent() -> Refusal {
    let message = "The run's records do not fit together. All machines need the same version of Stockade.";
    Refusal::new(ErrorCode::CorruptRecord, message)
}

//! Decides what has come of one assignment, and merges its work.

use stockade_api::{ErrorCode, Refusal};
use stockade_blobs::Hash;
use stockade_changes::MAX_FILE_BYTES;
use stockade_flow::parts::{Launch, Usd, fork_name, unix_ms, unresolved_conflict};
use stockade_flow::{StepReport, StepStatus};
use stockade_forks::merge_file;

use super::{Fate, Finished};
use crate::exchange::{Exchange, ObjectId, on_this_machine};
use crate::files::{Change, Tree, Version, contents, merge};
use crate::ledger::{Again, Ending, KeptWork, Outcome, Verdict};
use crate::spending::Marks;

/// Also returns the changes that it makes to `tree`.
pub(super) fn judge(
    exchange: &Exchange,
    tree: &Tree,
    launch: &Launch,
    finished: &Finished,
) -> Result<(Ending, Vec<Change>), Refusal> {
    // Waiting would not mend it, and would hold up all other tasks.
    judge_outcome(exchange, tree, launch, finished).or_else(|refusal| {
        if refusal.code != ErrorCode::CorruptRecord {
            return Err(refusal);
        }
        let lost = Marks::read(exchange, finished.number)?.spent_beside(None).min(launch.share);
        let report = StepReport::new(
            &launch.task.name,
            StepStatus::Failed,
            Some(format!("its outcome cannot be read. {refusal}")),
        );
        Ok((Ending::new(finished.number, None, report, Usd::ZERO, lost), Vec::new()))
    })
}

impl Ending {
    /// `own` is what the try with the outcome has spent.
    fn new(number: u64, outcome: Option<ObjectId>, mut report: StepReport, own: Usd, lost: Usd) -> Self {
        report.cost_usd = (own + lost).dollars();
        report.notes.extend((lost > Usd::ZERO).then(|| {
            format!("${:.4} of the cost is what a worker may have spent before it was lost.", lost.dollars())
        }));
        let (usage, verdict, (kept, stored)) =
            (report.usage, Verdict::Ended(report.into()), Default::default());
        Self { number, outcome, spent: own + lost, lost, usage, verdict, kept, stored }
    }
}

fn judge_outcome(
    exchange: &Exchange,
    tree: &Tree,
    launch: &Launch,
    Finished { number, fate }: &Finished,
) -> Result<(Ending, Vec<Change>), Refusal> {
    let is_first_try = matches!(fate, Fate::Done { attempt: 1, .. });
    let marks = if is_first_try { Marks::default() } else { Marks::read(exchange, *number)? };
    let id = if let Fate::Done { outcome, .. } = fate { Some(*outcome) } else { marks.outcome };
    let outcome: Option<Outcome> = id.map(|id| exchange.value(id)).transpose()?;
    let own = outcome.as_ref().map_or(Usd::ZERO, |outcome| outcome.spent);
    // A worker that counts as dead may go on making marks, but sends no request for them.
    let lost = marks.spent_beside(outcome.as_ref().map(|outcome| outcome.attempt)).min(launch.share - own);
    let ending = |report| Ending::new(*number, id, report, own, lost);
    let (Some(id), Some(Outcome { mut report, was_starved, progress, base, works, attempt, .. })) =
        (id, outcome)
    else {
        let (status, cause) = match fate {
            Fate::Lost(cause) => (StepStatus::Failed, format!("no worker has brought it to an end: {cause}")),
            _ if lost > Usd::ZERO => (StepStatus::Failed, "it was interrupted".into()),
            _ => (StepStatus::Skipped, "the run was interrupted".into()),
        };
        return Ok((ending(StepReport::new(&launch.task.name, status, Some(cause))), Vec::new()));
    };
    if was_starved && (launch.may_wait || lost > Usd::ZERO) {
        return Ok((Ending { verdict: Verdict::AwaitsMoney, ..ending(report) }, Vec::new()));
    } else if was_starved {
        return Ok((
            Ending { verdict: Verdict::Starved(report.clone().into()), ..ending(report) },
            Vec::new(),
        ));
    }
    report.notes.extend(
        (attempt > 1)
            .then(|| format!("This was its try number {attempt}, since a worker was lost or gave it up.")),
    );

    let own_work = works.first().filter(|_| report.status == StepStatus::Completed);
    let merged =
        own_work.map(|work| merge(tree, work, &|versions| merge_lines(exchange, versions))).transpose()?;
    let unmerged = works.iter().enumerate().skip(usize::from(matches!(merged, Some(Ok(_)))));
    let keep = |(index, _)| {
        let [a, b, c, d, ..] = Hash::of(format!("{} {index}", id.0).as_bytes()).0;
        KeptWork {
            fork: fork_name(&launch.task.name, u32::from_le_bytes([a, b, c, d])),
            outcome: id,
            index,
            base,
        }
    };
    let kept = unmerged.filter(|(_, work)| is_worth_keeping(work)).map(keep).collect();
    let changes = match merged {
        Some(Err(conflicts)) if progress.is_some() => {
            let verdict = Verdict::Conflict(Again { outcome: id, conflicts });
            return Ok((Ending { verdict, kept, ..ending(report) }, Vec::new()));
        }
        Some(Err(conflicts)) => {
            report.fail(unresolved_conflict(&conflicts));
            Vec::new()
        }
        merged => merged.and_then(Result::ok).unwrap_or_default(),
    };
    let written =
        changes.iter().filter(|change| change.after.is_some() && change.path.starts_with("storage"));
    let stored = written.map(|change| change.path.to_string_lossy().into()).collect();
    Ok((Ending { kept, stored, ..ending(report) }, changes))
}

/// As `drop` sees it: build output alone is no work.
fn is_worth_keeping(work: &[Change]) -> bool {
    let counts = |Change { path, is_loose, .. }: &Change| {
        !is_loose || path.starts_with(".git/refs") || path.starts_with("storage")
    };
    work.iter().any(|change| change.before != change.after && counts(change))
}

fn merge_lines(exchange: &Exchange, versions: [&Option<Version>; 3]) -> Result<Option<Version>, Refusal> {
    if versions.into_iter().any(|version| version.as_ref().is_none_or(Version::is_folder)) {
        return Ok(None);
    }
    let mut texts = contents(versions);
    texts.retain(|(_, size)| *size <= MAX_FILE_BYTES);
    exchange.fetch(&texts)?;
    let nodes = versions.map(|version| version.as_ref().map(Version::node));
    let Ok(Some(merged)) = merge_file(nodes.each_ref(), &exchange.cache).map_err(on_this_machine)? else {
        return Ok(None);
    };
    let is_new = |id: &_| !contents(versions).contains(id);
    exchange
        .upload(&Vec::from_iter(merged.blob().filter(is_new).map(|id| (id, exchange.cache.path(id.0)))))?;
    Ok(Some(Version::new(merged, unix_ms() as i64 * 1_000_000)))
}

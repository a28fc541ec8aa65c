use std::collections::HashSet;
use std::path::PathBuf;

use stockade_api::{
    Approvable, CallChanges, ErrorCode, Refusal, Selection, WriteResult, in_words, printable, shortened,
};
use stockade_changes::{Entry, Head, Reversal, Step, describe_gaps, reverse};
use stockade_engine::{Freshness, Writer};
use stockade_files::View;
use stockade_journal::{Session, unusable};

use crate::control::CallControl;
use crate::files::{Files, Intent, with_files};
use crate::history::{Selected, explain_conflicts, own_latest_change, refresh_history};
use crate::host::Toolbox;

pub fn undo_changes(
    toolbox: &Toolbox,
    selection: Selection,
    control: Option<&CallControl>,
) -> Result<Approvable<WriteResult>, Refusal> {
    undo(toolbox, selection, Caller::Model(control))
}

/// For a person, who needs nobody's approval.
pub fn undo_for_person(toolbox: &Toolbox, selection: Selection) -> Result<Approvable<WriteResult>, Refusal> {
    undo(toolbox, selection, Caller::Person(None))
}

/// The same, unless the changes are no longer those of the diff that had this digest.
pub fn undo_as_shown(
    toolbox: &Toolbox,
    selection: Selection,
    digest: &str,
) -> Result<Approvable<WriteResult>, Refusal> {
    undo(toolbox, selection, Caller::Person(Some(digest)))
}

#[derive(Clone, Copy)]
enum Caller<'a> {
    Model(Option<&'a CallControl>),
    /// With the digest of what they were shown.
    Person(Option<&'a str>),
}

fn undo(
    toolbox: &Toolbox,
    selection: Selection,
    caller: Caller<'_>,
) -> Result<Approvable<WriteResult>, Refusal> {
    let control = if let Caller::Model(control) = caller { control } else { None };
    // Before this thread gives up rights, which a tracker that it starts would lack.
    let warning = refresh_history(toolbox, &toolbox.session()?, Freshness::JobsAndCalls)?;
    with_files(toolbox, |files| {
        if !files.config.track_changes {
            let message =
                "Nothing changed: track_changes = false turns undo off. Only the user can change that.";
            return Err(Refusal::new(ErrorCode::NotPermitted, message));
        }
        files.is_for_person = matches!(caller, Caller::Person(_));
        let selection = match (selection, &warning) {
            (Selection::Latest, Some(warning)) => {
                return Err(refuse(ErrorCode::Conflict, format!("{warning} Name a change.")));
            }
            (Selection::Latest, None) => Selection::One(own_latest_change(toolbox, &files.session)?),
            (named, _) => named,
        };
        let selected = Selected::read(&files.session, selection)?;
        if matches!(caller, Caller::Person(Some(shown)) if shown != selected.digest()) {
            let problem = format!("more has happened in {selected} since it was shown. Look at it again.");
            return Err(refuse(ErrorCode::Conflict, problem));
        }
        let notes: Vec<String> =
            warning.into_iter().chain(caveats(toolbox, &files.session, &selected)?).collect();
        if selected.ids.is_empty() {
            let not_covered = selected
                .not_covered(&files.session)?
                .iter()
                .map(|gap| files.masker.mask_whole(gap))
                .collect();
            let headline = "No later change is recorded, so nothing was undone.".into();
            let changed = CallChanges { not_covered, ..CallChanges::default() };
            return Ok(Approvable::Done(WriteResult { headline, has_failed: false, changed, notes }));
        }
        let summary = in_words(&stockade_changes::summarize(&selected.span.entries()));
        let intent = Intent { cause: selected.cause_of_undo(), details: &[("it had", &summary)], control };
        files.restore(intent, |writer, result| {
            let steps = plan(files, writer, &selected, result)?;
            stockade_forks::doubt_merges(&files.session, &selected.ids, &selected.span).map_err(unusable)?;
            result.notes.extend(notes);
            let extent = if result.changed.not_covered.is_empty() { "" } else { ", as far as it is covered" };
            let cause =
                selected.header.as_ref().map(|header| format!(": {}", shortened(&header.origin.cause, 80)));
            Ok((format!("Undid {selected}{extent}{}", cause.unwrap_or_default()), steps))
        })
    })
}

fn refuse(code: ErrorCode, problem: String) -> Refusal {
    Refusal::new(code, format!("Nothing was undone: {problem}"))
}

/// What the caller might not expect to have been taken back, or to have been left.
fn caveats(toolbox: &Toolbox, session: &Session, selected: &Selected) -> Result<Vec<String>, Refusal> {
    let (span, moves) = (&selected.span, selected.head_moves(session)?);
    let now = moves.first().and_then(|_| Head::read(&session.overlays, toolbox.workspace(), &mut None));
    let head = Head::explain_moves(&moves, now.as_ref()).map(|moved| format!("{}.", printable(&moved)));

    let unsure = selected
        .of_unsure_origin()
        .map(|ids| format!("Someone else may have had a part in what is taken back, in change {ids}."));
    let is_others = |author: &Option<String>| {
        toolbox.author().is_some_and(|own| author.as_ref() != Some(&own.id) && !own.may_have_aliases)
    };
    let others =
        span.authors.iter().any(is_others).then(|| "This takes back work that is not yours as well.".into());
    Ok([head, unsure, others].into_iter().flatten().collect())
}

fn reversal(view: &View, writer: &Writer<'_>, selected: &Selected) -> Result<Reversal, Refusal> {
    // First, since looking for conflicts reads and copies the files.
    for net in selected.span.differences() {
        view.check_readable(&view.workspace.join(&net.entry.path))
            .map_err(|refusal| refuse(refusal.code, refusal.message))?;
    }
    reverse(&view.mounted.way_to(&view.workspace), &selected.span, &writer.blobs())
        .map_err(|error| refuse(ErrorCode::FileSystem, format!("{error}.")))
}

fn plan(
    files: &Files<'_>,
    writer: &Writer<'_>,
    selected: &Selected,
    result: &mut WriteResult,
) -> Result<Vec<(PathBuf, Step)>, Refusal> {
    let (view, ids) = (&files.view, selected.argument());
    let Reversal { entries, conflicts, not_covered } = reversal(view, writer, selected)?;
    if !conflicts.is_empty() {
        let rewind = Selected::read(&files.session, Selection::After(selected.ids.start() - 1));
        let can_rewind = rewind
            .and_then(|rewind| reversal(view, writer, &rewind))
            .is_ok_and(|all| all.conflicts.is_empty());
        return Err(refuse(
            ErrorCode::Conflict,
            explain_conflicts(&files.session, view, selected, &conflicts, can_rewind),
        ));
    }
    let left: HashSet<&PathBuf> = not_covered.iter().map(|(path, _)| path).collect();
    let way_back =
        selected.span.differences().find(|net| net.entry.is_blocked() && left.contains(&net.entry.path)).map(
            |net| {
                format!(
                    "The earlier {:.200} is kept: move the present one away, then undo {selected} again.",
                    view.show(&net.entry.path)
                )
            },
        );
    if entries.is_empty() && !not_covered.is_empty() {
        let (gaps, fix) = (
            printable(&describe_gaps(not_covered).join(", ")),
            way_back.as_deref().unwrap_or("Restore that by other means."),
        );
        return Err(refuse(ErrorCode::TooLarge, format!("there is no copy of {gaps}. {fix}")));
    }
    result.notes.extend(way_back);
    result.changed.not_covered = selected.not_covered(&files.session)?;
    let step = |entry: Entry| {
        let path = view.workspace.join(&entry.path);
        let (host, is_pinned) = view.check_writable(&path, entry.clears()).map_err(|refusal| {
            refuse(
                refusal.code,
                format!(
                    "{refusal} The user can run `{} undo {ids} --mode full-access`.",
                    files.session.command()
                ),
            )
        })?;
        Ok((path, Step::new(Entry { path: host, ..entry }, is_pinned)))
    };
    entries.into_iter().map(step).collect()
}

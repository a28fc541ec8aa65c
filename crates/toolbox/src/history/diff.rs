//! Changes as one patch.

use std::io;
use std::ops::RangeInclusive;
use std::path::Path;

use stockade_api::{ErrorCode, Refusal, Selection, name_some, printable};
use stockade_changes::{DiffOptions, Entry, write_diff};
use stockade_engine::Freshness;
use stockade_journal::{ChangeLog, History};

use super::selection::Selected;
use super::tracking::refresh_history;
use crate::host::Toolbox;
use crate::masker::masker_for;

/// What a patch was made of, and what it lacks.
#[derive(Debug)]
pub struct DiffSummary {
    pub ids: RangeInclusive<u64>,
    pub notes: Vec<String>,
    /// Whether `write` failed, and with what. The patch ends there.
    pub written: io::Result<()>,
}

/// Gives `write` each file's part of the patch, of all files or of those at or below `within`.
pub fn diff_changes(
    toolbox: &Toolbox,
    selection: Selection,
    within: Option<&Path>,
    shows_binary: bool,
    write: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> Result<DiffSummary, Refusal> {
    diff(toolbox, select(toolbox, selection, Freshness::JobsAndCalls)?, within, shows_binary, write)
}

/// The same for someone who watches, and must not disturb a call that is under way. It also returns the digest with
/// which [`crate::tools::undo_as_shown`] takes back these changes and no more.
pub fn glance_at_diff(
    toolbox: &Toolbox,
    selection: Selection,
    write: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> Result<(DiffSummary, String), Refusal> {
    let (selected, mut notes) = select(toolbox, selection, Freshness::Glance)?;
    notes.extend(selected.of_unsure_origin().map(|ids| {
        format!("change {ids} may hold your own edits or another agent's, since a job was running. An undo takes those back too")
    }));
    let digest = selected.digest();
    diff(toolbox, (selected, notes), None, false, write).map(|summary| (summary, digest))
}

/// With notes on what it lacks.
fn select(
    toolbox: &Toolbox,
    selection: Selection,
    freshness: Freshness,
) -> Result<(Selected, Vec<String>), Refusal> {
    let session = toolbox.session()?;
    let mut notes = Vec::from_iter(refresh_history(toolbox, &session, freshness)?);
    let selected = match Selected::read(&session, selection) {
        Err(refusal) if selection == Selection::After(0) && refusal.code == ErrorCode::NotFound => {
            notes.push(format!("this is not the whole session. {refusal}"));
            Selected::read(&session, Selection::After(ChangeLog::of(&session).oldest_unbroken_id()? - 1))?
        }
        selected => selected?,
    };
    Ok((selected, notes))
}

fn diff(
    toolbox: &Toolbox,
    (selected, mut notes): (Selected, Vec<String>),
    within: Option<&Path>,
    shows_binary: bool,
    write: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> Result<DiffSummary, Refusal> {
    let (session, config) = (toolbox.session()?, toolbox.config()?);
    notes.extend(
        (!config.track_changes).then(|| "changes are not being recorded: track_changes = false".into()),
    );
    let (hidden, masker, blobs) =
        (toolbox.hidden(&config, None)?, masker_for(toolbox, &config), History::open(&session)?.blobs());
    let within = within.map(|path| toolbox.workspace().join(path));
    let wanted = selected.span.differences().filter(|net| {
        within.as_ref().is_none_or(|path| toolbox.workspace().join(&net.entry.path).starts_with(path))
    });
    let (shown, left_out): (Vec<_>, Vec<_>) =
        wanted.partition(|net| !hidden.iter().any(|path| net.entry.path.starts_with(path)));
    let entries: Vec<Entry> = shown.iter().map(|net| net.entry.clone()).collect();

    let (mut is_masked, mut refused) = (false, None);
    let options = DiffOptions { shows_binary, mask: &|content| masker.mask_bytes(content) };
    let made = write_diff(&entries, &blobs, options, &mut |part| {
        is_masked |= masker.marks(part);
        write(&masker.mask_bytes(part)).map_err(|error| refused.insert(error).kind().into())
    });
    if let (Err(error), None) = (made, &refused) {
        return Err(Refusal::new(
            ErrorCode::StateUnavailable,
            format!("The diff of {selected} cannot be made: {error}."),
        ));
    }

    notes
        .extend(selected.not_covered(&session)?.iter().map(|gap| format!("not covered: {}", printable(gap))));
    let interrupted: Vec<&Path> =
        shown.iter().filter(|net| net.interrupted.is_some()).map(|net| &*net.entry.path).collect();
    notes.extend((!interrupted.is_empty()).then(|| {
        format!("it also holds what someone else did, between these changes, to {}", name_some(&interrupted))
    }));
    notes.extend(
        (!left_out.is_empty())
            .then(|| format!("{} paths are hidden by the policy, and left out", left_out.len())),
    );
    notes.extend(
        is_masked.then(|| "secrets are masked, so applying this would not give the same files".into()),
    );
    let notes = notes.iter().map(|note| masker.mask_whole(note)).collect();
    Ok(DiffSummary { ids: selected.ids, notes, written: refused.map_or(Ok(()), Err) })
}

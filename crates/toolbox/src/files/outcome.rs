//! Says what came of a write: all of it, none of it, or the part that could not be taken back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use stockade_api::{ErrorCode, Refusal, WriteResult, name_some};
use stockade_changes::{Conflict, Header, Obstacle};
use stockade_engine::Written;
use stockade_files::View;
use stockade_journal::{ChangeLog, Session, Uncovered};
use stockade_output::Masker;

use crate::history::call_changes;

const SHOWN_FAULTS: usize = 5;

/// A write whose steps have been tried.
pub(super) struct Commit<'a> {
    pub session: &'a Session,
    pub view: &'a View,
    pub masker: &'a Masker,
    pub is_tracked: bool,
    pub is_undo: bool,
    pub is_for_person: bool,
}

impl Commit<'_> {
    /// `names` has each step's path as a command sees it, by its path on the host.
    pub(super) fn conclude(
        &self,
        Written { header, outcome }: Written,
        names: &HashMap<PathBuf, PathBuf>,
        headline: &str,
        mut result: WriteResult,
    ) -> Result<WriteResult, Refusal> {
        let show = |host: &Path| {
            self.view.show(&names.get(host).cloned().unwrap_or_else(|| self.view.mounted.path_of(host)))
        };
        let rescued = outcome.rescued.iter().map(|(path, name)| {
            format!(
                "{} was saved twice at that moment. One save is there, and the other is now {}.",
                show(path),
                show(name)
            )
        });
        let faults = outcome
            .faults
            .iter()
            .take(SHOWN_FAULTS)
            .map(|fault| format!("This went wrong as well: {fault}."));
        let troubles: Vec<String> = rescued.chain(faults).collect();

        let headline = match &outcome.obstacle {
            None => headline.into(),
            Some((path, obstacle)) => {
                let (code, cause) = explain(&show(path), obstacle);
                if outcome.standing.is_empty() && troubles.is_empty() {
                    return Err(Refusal::new(code, format!("Nothing changed: {cause}")));
                }
                let standing: Vec<String> = outcome.standing.iter().map(|path| show(path)).collect();
                result = WriteResult { has_failed: true, ..WriteResult::default() };
                result.notes.extend((!standing.is_empty()).then(|| {
                    format!(
                        "These WERE changed and could not be put back, so check them: {}.",
                        name_some(&standing)
                    )
                }));
                format!("failed: {cause}")
            }
        };
        result.notes.extend(self.way_back(&header).into_iter().chain(troubles));
        result.notes.iter_mut().for_each(|note| *note = self.masker.mask_whole(note));
        if self.is_tracked {
            if header.entries() == 0 && !header.not_covered.is_empty() {
                ChangeLog::of(self.session)
                    .note_uncovered(Uncovered::new(&header.origin, Some(header.not_covered.clone())));
            }
            result.changed = call_changes(header, self.masker);
        }
        Ok(WriteResult { headline: self.masker.mask_whole(&headline), ..result })
    }

    /// For a write that has removed files, or put older ones in their place.
    fn way_back(&self, header: &Header) -> Option<String> {
        let (id, changes) = (header.change_id, &header.changes);
        let has_deleted = changes.counts.deleted > 0;
        if !self.is_tracked {
            return has_deleted.then(|| {
                format!(
                    "It deleted {}. With track_changes = false, no copy is kept.",
                    name_some(&changes.deleted)
                )
            });
        }
        let command = format!("`{} undo {id}`", self.session.command());
        let undo = if self.is_for_person {
            command
        } else {
            format!("undo_changes with change_id={id} ({command})")
        };
        if !self.is_undo {
            return has_deleted.then(|| format!("To bring the deleted files back: {undo}."));
        }
        let only_copies = match header.not_covered.is_empty() {
            true => "",
            false => " If any of it was moved from what is not covered, that is its ONLY copy now.",
        };
        (has_deleted || changes.counts.modified > 0)
            .then(|| format!("What this removed or replaced is kept for a week at least.{only_copies} To bring it back: {undo}."))
    }
}

fn explain(name: &str, obstacle: &Obstacle) -> (ErrorCode, String) {
    match obstacle {
        Obstacle::Conflict(conflict @ Conflict::OpenForWriting) => (
            ErrorCode::Conflict,
            format!(
                "{name} {conflict}. Let that program finish, or stop it (stop_command, if it is a job), then try again."
            ),
        ),
        Obstacle::Conflict(conflict) => (
            ErrorCode::Conflict,
            format!(
                "while this call ran, {name} {conflict}, by someone else. Look at it before you try again."
            ),
        ),
        Obstacle::Error(error) => (ErrorCode::FileSystem, format!("{name}: {error}.")),
    }
}

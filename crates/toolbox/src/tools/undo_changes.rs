use std::collections::HashSet;
use std::path::PathBuf;

use stockade_changes::{Change, Entry, Node, Step, describe_gaps, reverse};
use stockade_files::View;
use stockade_jobs::Writer;
use stockade_policy::{Approvals, ErrorCode, Refusal};

use crate::files::Intent;
use crate::history::{cause_of_undo, chosen_change, in_words};
use crate::{CallControl, ToolResult, Toolbox};

const SHOWN_CONFLICTS: usize = 10;

impl Toolbox {
    pub fn undo_changes(
        &self,
        id: Option<u64>,
        control: Option<&CallControl>,
    ) -> Result<ToolResult, Refusal> {
        self.undo(id, control, true)
    }

    /// For a person, who needs nobody's approval.
    pub fn undo_for_person(&self, id: Option<u64>) -> Result<ToolResult, Refusal> {
        self.undo(id, None, false)
    }

    fn undo(
        &self,
        id: Option<u64>,
        control: Option<&CallControl>,
        may_ask: bool,
    ) -> Result<ToolResult, Refusal> {
        self.with_files(|files| {
            if !files.config.track_changes {
                let message =
                    "Nothing changed: track_changes = false turns undo off. Only the user can change that.";
                return Err(Refusal::new(ErrorCode::NotPermitted, message));
            }
            if !may_ask {
                files.config.approvals = Approvals::OnRequest;
            }
            files.session.settle_history()?;
            let change = chosen_change(&files.session, id)?;
            let (id, summary) = (change.header.change_id, in_words(&change.header.changes));
            let intent = Intent { cause: cause_of_undo(id), details: &[("it had", &summary)], control };
            files.write(intent, |writer, result| {
                let steps = plan(&files.view, writer, &change, result)?;
                let extent = if result.not_covered.is_empty() { "" } else { ", as far as it is covered" };
                Ok((
                    format!("Undid change {id}{extent}: {:.80}", crate::printable(&change.header.cause)),
                    steps,
                ))
            })
        })
    }
}

fn plan(
    view: &View,
    writer: &Writer<'_>,
    change: &Change,
    result: &mut ToolResult,
) -> Result<Vec<(PathBuf, Step)>, Refusal> {
    let id = change.header.change_id;
    let refuse = |code, problem: String| Refusal::new(code, format!("Nothing was undone: {problem}"));
    // First, since looking for conflicts reads and copies the files.
    for entry in &change.entries {
        let path = view.workspace.join(&entry.path);
        view.check_readable(&path).map_err(|refusal| refuse(refusal.code, refusal.message))?;
    }
    let reversal = reverse(&view.workspace, &change.entries, &writer.blobs())
        .map_err(|error| refuse(ErrorCode::FileSystem, format!("{error}.")))?;
    if !reversal.conflicts.is_empty() {
        let mut all: Vec<String> = reversal
            .conflicts
            .iter()
            .take(SHOWN_CONFLICTS)
            .map(|(path, what)| format!("{:.200} {what}", view.show(path)))
            .collect();
        all.extend(
            reversal
                .conflicts
                .get(SHOWN_CONFLICTS)
                .map(|_| format!("{} more", reversal.conflicts.len() - SHOWN_CONFLICTS)),
        );
        let fix = "Undo the later changes first, or see `stockade diff` and edit by hand";
        return Err(refuse(ErrorCode::Conflict, format!("since change {id}, {}. {fix}.", all.join("; "))));
    }
    let left: HashSet<&PathBuf> = reversal.not_covered.iter().map(|(path, _)| path).collect();
    let way_back =
        change.entries.iter().find(|entry| entry.is_blocked() && left.contains(&entry.path)).map(|entry| {
            format!(
                "The earlier {:.200} is kept: move the present one away, then undo change {id} again.",
                view.show(&entry.path)
            )
        });
    if reversal.entries.is_empty() && !reversal.not_covered.is_empty() {
        let gaps = crate::printable(&describe_gaps(reversal.not_covered).join(", "));
        return Err(refuse(
            ErrorCode::TooLarge,
            format!(
                "there is no copy of {gaps}. {}",
                way_back.as_deref().unwrap_or("Restore that by other means.")
            ),
        ));
    }
    result.notes.extend(way_back);
    result.not_covered.clone_from(&change.header.not_covered);
    let step = |entry: Entry| {
        let path = view.workspace.join(&entry.path);
        let is_folder = |node: &Option<Node>| node.as_ref().map(Node::is_folder);
        let removes = entry.before.is_some() && is_folder(&entry.before) != is_folder(&entry.after);
        let (host, is_pinned) = view.check_writable(&path, removes).map_err(|refusal| {
            refuse(
                refusal.code,
                format!("{refusal} The user can run `stockade undo {id} --mode full-access`."),
            )
        })?;
        Ok((path, Step::new(Entry { path: host, ..entry }, is_pinned)))
    };
    reversal.entries.into_iter().map(step).collect()
}

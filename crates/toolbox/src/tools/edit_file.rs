use std::path::PathBuf;

use serde::Deserialize;
use stockade_blobs::Hash;
use stockade_changes::hunks;
use stockade_policy::Refusal;

use crate::files::Intent;
use crate::{CallControl, ToolResult, Toolbox};

const MAX_DIFF_BYTES: usize = 2048;
const MAX_DIFF_LINE_CHARS: usize = 200;

/// The arguments of `edit_file`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EditFile {
    path: PathBuf,
    old: String,
    new: String,
    /// Replace every exact match, where otherwise there must be only one.
    pub replace_all: bool,
    /// Refuse unless the file still has this [`ToolResult::hash`].
    pub expected_hash: Option<String>,
}

impl EditFile {
    /// Replaces `old` with `new`.
    pub fn new(path: impl Into<PathBuf>, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { path: path.into(), old: old.into(), new: new.into(), ..Self::default() }
    }
}

impl Toolbox {
    pub fn edit_file(&self, edit: EditFile, control: Option<&CallControl>) -> Result<ToolResult, Refusal> {
        let details = [
            ("old", &*edit.old),
            ("new", &edit.new),
            ("replaces", if edit.replace_all { "every match" } else { "one match" }),
        ];
        let intent =
            Intent { cause: format!("edit_file {}", edit.path.display()), details: &details, control };
        self.with_files(|files| {
            files.draft(intent, |draft, result| {
                let path = draft.target(&edit.path)?;
                edit.expected_hash.iter().try_for_each(|expected| draft.check_hash(&path, expected))?;
                let (name, before) = (files.view.show(&path), draft.read_text(&path)?);
                let edited = stockade_files::edit(
                    &name,
                    &before,
                    &edit.old,
                    &edit.new,
                    edit.replace_all,
                    &files.masker,
                )?;
                result.notes.extend(edited.note);
                result.hash = Some(Hash::of(&edited.bytes).to_string());
                result.diff = Some(shortened(&hunks(
                    &files.masker.mask_bytes(&before),
                    &files.masker.mask_bytes(&edited.bytes),
                    2,
                )));
                draft.write(path, edited.bytes, None, &before)?;
                Ok(match edited.replacements {
                    1 => format!("Edited {name}"),
                    count => format!("Edited {name} in {count} places"),
                })
            })
        })
    }
}

fn shortened(diff: &[u8]) -> String {
    let (diff, mut shown) = (String::from_utf8_lossy(diff), String::new());
    let mut lines = diff.lines();
    while shown.len() < MAX_DIFF_BYTES
        && let Some(line) = lines.next()
    {
        let cut = if line.chars().nth(MAX_DIFF_LINE_CHARS).is_some() { "…" } else { "" };
        shown += &format!("{line:.MAX_DIFF_LINE_CHARS$}{cut}\n");
    }
    match lines.count() {
        0 => shown,
        more => shown + &format!("[{more} more lines]\n"),
    }
}

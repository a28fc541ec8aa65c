use stockade_files::Patch;
use stockade_policy::Refusal;

use crate::files::Intent;
use crate::{CallControl, ToolResult, Toolbox};

const MAX_NOTES: usize = 10;

impl Toolbox {
    pub fn apply_patch(&self, text: &str, control: Option<&CallControl>) -> Result<ToolResult, Refusal> {
        self.with_files(|files| {
            let patch = Patch::parse(text)?;
            files.draft(
                Intent { cause: "apply_patch".into(), details: &[("patch", text)], control },
                |draft, result| {
                    result.notes = patch.draft(draft, &files.masker)?;
                    if let more @ 1.. = result.notes.len().saturating_sub(MAX_NOTES) {
                        result.notes.truncate(MAX_NOTES);
                        result.notes.push(format!("{more} more files had a match that was not exact."));
                    }
                    Ok("Applied the patch".into())
                },
            )
        })
    }
}

use std::path::Path;

use stockade_api::{Refusal, SearchFiles, SearchFilesResult};
use stockade_files::{Label, Query, search};

use crate::budget::{budget, clamp};
use crate::control::CallControl;
use crate::files::with_files;
use crate::host::Toolbox;

const DEFAULT_LIMIT: u64 = 100;
const MAX_LIMIT: u64 = 10_000;

pub fn search_files(
    toolbox: &Toolbox,
    wanted: SearchFiles,
    control: Option<&CallControl>,
) -> Result<SearchFilesResult, Refusal> {
    with_files(toolbox, |files| {
        let mut notes = Vec::new();
        let query = Query {
            pattern: wanted.pattern.as_deref(),
            is_literal: wanted.literal,
            glob: wanted.glob.as_deref(),
            path: wanted.path.as_deref().unwrap_or(Path::new(".")),
            label: Label::parse(wanted.encoding.as_deref())?,
            limit: clamp("limit", wanted.limit.unwrap_or(DEFAULT_LIMIT), MAX_LIMIT, &mut notes) as usize,
            budget: budget(wanted.max_output_tokens, &mut notes),
        };
        let found =
            search(&files.view, &query, &files.masker, &|| control.is_some_and(CallControl::is_canceled))?;
        let headline = match (found.lines.len(), query.pattern) {
            (0, _) => {
                "Nothing found. Ignored files and folders are searched only if `path` names them, and binary files never.".into()
            }
            (count, Some(_)) => format!("Matching lines: {count}"),
            (count, None) => format!("Files: {count}"),
        };
        notes.extend(found.notes);
        let missed_beyond_ascii =
            found.lines.is_empty() && query.pattern.is_some_and(|pattern| !pattern.is_ascii());
        if query.label.is_none()
            && (missed_beyond_ascii || found.lines.iter().any(|line| line.contains('\u{fffd}')))
        {
            notes.push(
                "Files with no byte order mark were read as UTF-8. For others, give `encoding`.".into(),
            );
        }
        Ok(SearchFilesResult { headline, lines: found.lines, has_more: found.is_cut, notes })
    })
}

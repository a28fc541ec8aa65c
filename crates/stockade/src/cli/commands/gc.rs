use serde_json::json;
use stockade_api::ErrorCode;
use stockade_toolbox::{GcExtent, GcReport, Reclaimed, Toolbox};

use crate::cli::exit;
use crate::cli::print::{print_json, print_line, warn};

pub fn gc(toolbox: &Toolbox, extent: GcExtent, json: bool) -> anyhow::Result<u8> {
    let GcReport { mut reclaimed, errors, kept_tmp, kept_home } = toolbox.collect_garbage(extent)?;
    let mut code = if errors.is_empty() { 0 } else { exit::STOCKADE_FAILED };
    let mut notes: Vec<String> =
        errors.iter().map(|error| format!("Not all was cleared: {error}.")).collect();
    if kept_home {
        notes.push(format!(
            "The session's home and caches were kept, because a job runs. `{} stop --all` ends it.",
            toolbox.command()
        ));
    }
    if kept_tmp {
        notes.push(format!(
            "The session's /tmp was kept, because a job runs. `{} stop --all` ends it.",
            toolbox.command()
        ));
        // With --all, /tmp goes only if nothing runs.
        code = code.max(if extent == GcExtent::Tmp { exit::FAILED } else { 0 });
    }
    let sweeps = [
        ("Old traces were not removed", stockade_flow::remove_old_runs(toolbox)),
        ("The file store was not swept", toolbox.store().and_then(|store| store.collect_garbage())),
    ];
    for (what, swept) in sweeps {
        match swept {
            Ok(bytes) => reclaimed.bytes += bytes,
            Err(refusal) => {
                notes.push(format!("{what}. {refusal}"));
                code = code.max(if refusal.code == ErrorCode::Conflict {
                    0
                } else {
                    exit::of_refusal(&refusal)
                });
            }
        }
    }
    let Reclaimed { jobs, sessions, bytes, .. } = reclaimed;
    if json {
        let mut report = json!(reclaimed);
        if !notes.is_empty() {
            report["notes"] = json!(notes);
        }
        print_json(&report)?;
    } else {
        print_line(&format!(
            "Freed {}. Jobs removed: {jobs}. Sessions removed: {sessions}.",
            bytesize::ByteSize(bytes)
        ))?;
    }
    notes.iter().for_each(warn);
    Ok(code)
}

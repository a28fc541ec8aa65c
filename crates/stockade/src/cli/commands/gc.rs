use stockade_toolbox::{ErrorCode, Reclaimed, Toolbox};

use crate::cli::{exit, print_json, print_line, warn};

pub fn gc(toolbox: &Toolbox, all: bool, json: bool) -> anyhow::Result<u8> {
    let mut reclaimed = toolbox.collect_garbage(all)?;
    reclaimed.bytes += stockade_flow::remove_old_runs(toolbox)?;
    let swept = toolbox.store().and_then(|store| store.collect_garbage());
    reclaimed.bytes += swept.as_ref().unwrap_or(&0);
    let Reclaimed { jobs, sessions, bytes, .. } = reclaimed;
    if json {
        print_json(&reclaimed)?;
    } else {
        print_line(&format!(
            "Freed {}. Jobs removed: {jobs}. Sessions removed: {sessions}.",
            bytesize::ByteSize(bytes)
        ))?;
    }
    Ok(match swept {
        Ok(_) => 0,
        Err(refusal) => {
            warn(format_args!("The file store was not swept. {refusal}"));
            if refusal.code == ErrorCode::Conflict { 0 } else { exit::of_refusal(&refusal) }
        }
    })
}

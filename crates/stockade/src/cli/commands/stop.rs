use stockade_toolbox::{Refusal, Status, ToolResult, Toolbox};

use crate::cli::{exit, print_json, print_line, warn};

/// With no id, stops every live job.
pub fn stop(toolbox: &Toolbox, id: Option<u64>, json: bool) -> anyhow::Result<u8> {
    let ids = id.map_or_else(|| ask_all_to_stop(toolbox), |id| Ok(vec![id]))?;
    let stopped = ids.into_iter().map(|id| toolbox.stop(id)).collect::<Result<Vec<_>, _>>()?;
    match (json, id) {
        (true, Some(_)) => stopped.iter().try_for_each(print_json)?,
        (true, None) => print_json(&serde_json::json!({ "jobs": stopped }))?,
        (false, _) => {
            for result in &stopped {
                print_line(result.text.lines().next().unwrap_or_default())?;
                result.notes.iter().for_each(warn);
            }
        }
    }
    let survives = |result: &ToolResult| result.status == Status::Running || !result.left_running.is_empty();
    Ok(if stopped.iter().any(survives) { exit::STOCKADE_FAILED } else { 0 })
}

/// Asks them all first, so that their grace periods run side by side.
fn ask_all_to_stop(toolbox: &Toolbox) -> Result<Vec<u64>, Refusal> {
    let jobs = toolbox.list(0)?.jobs.unwrap_or_default();
    let mut ids = Vec::new();
    for summary in jobs {
        match toolbox.job(summary.job_id) {
            Ok(mut job) if job.is_live() => {
                job.request_stop();
                ids.push(job.id());
            }
            Ok(_) => {}
            Err(refusal) => warn(refusal),
        }
    }
    Ok(ids)
}

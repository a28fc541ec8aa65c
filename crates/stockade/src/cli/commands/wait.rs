use std::time::{Duration, SystemTime};

use stockade_api::{Status, ToolResult, printable};
use stockade_toolbox::{CallTracking, Job, Toolbox};

use super::allow::SavingHint;
use crate::cli::exit;
use crate::cli::print::{print_json, warn};

/// The end of the year 9999.
const LAST_PRINTABLE_MS: u64 = 253_402_300_799_000;

pub fn wait(toolbox: &Toolbox, id: u64, json: bool) -> anyhow::Result<u8> {
    let mut job = toolbox.job(id)?;
    while !job.has_outcome() {
        job.wait(None, None);
    }
    conclude(&mut job, CallTracking::default(), SavingHint::Plain(toolbox), json)
        .map(|result| exit::of_job(&result))
}

/// Says what an exit code alone would not.
pub(super) fn conclude(
    job: &mut Job,
    tracking: CallTracking,
    hint: SavingHint<'_>,
    json: bool,
) -> anyhow::Result<ToolResult> {
    let result = ToolResult::from(stockade_toolbox::summarize(job, tracking, json));
    if json {
        print_json(&result)?;
    } else {
        match (result.status, result.limit) {
            (Status::TimedOut, _) => warn(format_args!("job {} timed out", job.id())),
            (Status::Canceled, _) => warn(format_args!("job {} was stopped", job.id())),
            (_, Some(limit)) if result.is_limit_inferred() => {
                warn(format_args!("job {} likely failed at its {limit} limit", job.id()))
            }
            (_, Some(limit)) => warn(format_args!("job {} was ended at its {limit} limit", job.id())),
            _ if !result.pipeline.is_empty() => {
                warn(format_args!("the last pipeline's stages exited with {:?}", result.pipeline))
            }
            _ => {}
        }
        if !result.granted.is_empty() {
            warn(format_args!("job {} ran with {}", job.id(), result.granted.join(", ")));
        }
        let flags: Vec<String> =
            result.grantable().map(|permission| format!("--allow {permission:?}")).collect();
        if !flags.is_empty() {
            let likely = if result.denied_seen == result.denied { "" } else { "likely " };
            warn(format_args!("the sandbox {likely}denied something; to allow it: {}", flags.join(" ")));
            if let Some(command) = hint.command(&result) {
                warn(format_args!("to allow it in this workspace from now on: {command}"));
            }
        }
        if let Some(until) = result.left_running_until_unix_ms {
            let until = SystemTime::UNIX_EPOCH + Duration::from_millis(until.min(LAST_PRINTABLE_MS));
            let until = humantime::format_rfc3339_seconds(until);
            warn(format_args!("job {} left processes running, until its lifetime ends at {until}", job.id()));
        }
        // Every build touches an ignored folder, and nobody expects undo there.
        for gap in result
            .not_covered
            .iter()
            .filter(|gap| !gap.ends_with("(an ignored folder)") && !gap.ends_with(" more"))
        {
            warn(format_args!("not covered by undo: {}", printable(gap)));
        }
        result
            .likely_denied
            .iter()
            .for_each(|hint| warn(format_args!("the sandbox may be the cause. {hint}")));
        result.notes.iter().for_each(warn);
    }
    Ok(result)
}

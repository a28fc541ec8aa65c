//! Runs a script of the flow's own, for a step or for a check.

use std::time::Duration;

use serde_json::Value;
use stockade_api::{ExecCommand, Status, Stream, ToolResult, WriteStdin};
use stockade_toolbox::tools::{exec_command, write_stdin};
use stockade_toolbox::{OutputEvent, Toolbox, subscribe};

use super::scope::StepScope;
use crate::spec::Script;

/// The longest that one call can wait.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Of a step's output. Text goes into later prompts, and JSON can be a list of 10,000 items.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_JSON_BYTES: usize = 4 << 20;

pub(super) fn command(script: &Script, input: &Value) -> ExecCommand {
    let mut command = ExecCommand::script(&script.text);
    (command.env, command.stdin) = (script.env.clone(), Some(format!("{input}\n")));
    command.wait.yield_time_ms = Some(LONGEST_WAIT.as_millis() as u64);
    command
}

/// Returns once the script has an outcome, good or bad. `what` names it in an error.
pub(super) fn run_to_end(
    scope: &StepScope<'_>,
    toolbox: &Toolbox,
    command: &ExecCommand,
    what: &str,
) -> Result<ToolResult, String> {
    let control = Some(&*scope.control);
    let mut result = scope.once_approved(|| {
        exec_command(toolbox, command.clone(), control).map_or_else(ToolResult::from, ToolResult::from)
    });
    while let (Status::Running, Some(job_id), Ok(())) = (result.status, result.job_id, scope.halt.check()) {
        scope.claim_files(&result);
        result = write_stdin(toolbox, WriteStdin::new(job_id), control)
            .map_or_else(ToolResult::from, ToolResult::from);
    }
    scope.claim_files(&result);
    scope.halt.check().map_err(|cause| format!("{cause}, during {what}"))?;
    match result.status {
        Status::Refused | Status::PendingApproval => Err(format!("{what} could not run: {}", result.text)),
        _ => Ok(result),
    }
}

/// Runs a step's script. Returns its standard output, and why it has failed if it has.
pub(super) fn run_step(
    scope: &StepScope<'_>,
    script: &Script,
    input: &Value,
) -> Result<(String, Result<(), String>), String> {
    scope.halt.check()?;
    let mut command = command(script, input);
    command.timeout_ms = Some(scope.halt.time_left().as_millis() as u64 + 1000);
    let result = run_to_end(scope, &scope.toolbox, &command, "its script")?;
    let most = if scope.step.gives_json() { MAX_JSON_BYTES } else { MAX_TEXT_BYTES };
    let job_id = result.job_id.unwrap_or_default();
    let (output, is_whole) = end_of_output(&scope.toolbox, job_id, most)
        .map_err(|cause| format!("its output cannot be read: {cause}"))?;
    let verdict = match result.status {
        Status::Completed if is_whole => Ok(()),
        Status::Completed if scope.step.gives_json() => {
            Err("its script printed over 4 MiB, or more than limits.stored_output. Send the rest to a file"
                .into())
        }
        Status::Completed => {
            scope.task().notes.push("The conclusion is only the end of what the script printed.".into());
            Ok(())
        }
        _ => Err(format!("its script did not succeed: {}", result.text)),
    };
    Ok((scope.run.secrets().mask(output.trim_end()), verdict))
}

/// Also returns whether that is all of it.
fn end_of_output(toolbox: &Toolbox, job_id: u64, most: usize) -> Result<(String, bool), String> {
    let (mut kept, mut total) = (Vec::new(), 0);
    for event in subscribe(toolbox.job(job_id).map_err(|refusal| refusal.message)?, false, None) {
        match event.map_err(|error| error.to_string())? {
            OutputEvent::Output { stream: Stream::Stdout, cursor, bytes, .. } => {
                total = cursor + bytes.len() as u64;
                kept.extend(bytes);
                if kept.len() > 2 * most {
                    kept.drain(..kept.len() - most);
                }
            }
            OutputEvent::Gap { stream: Stream::Stdout, range, .. } => (kept, total) = (Vec::new(), range.end),
            _ => {}
        }
    }
    let kept = &kept[kept.len().saturating_sub(most)..];
    Ok((String::from_utf8_lossy(kept).into(), kept.len() as u64 == total))
}

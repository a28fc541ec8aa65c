//! Results as a model reads them: the status first, then what to do next, then the output.

use std::time::SystemTime;

use super::flat::ToolResult;
use super::job_summary::JobSummary;
use crate::printable::printable;
use crate::status::Status;
use crate::words::{in_words, inferred_denials};

const LISTED_COMMAND_CHARS: usize = 80;

/// Fills in `text` for a result about files.
pub(crate) fn with_file_text(mut result: ToolResult, headline: &str) -> ToolResult {
    let hash = result.hash.as_ref().map(|hash| format!(" (hash {hash})")).unwrap_or_default();
    let lines = [format!("{headline}{hash}")]
        .into_iter()
        .chain(change_lines(&result))
        .chain(result.notes.iter().cloned());
    result.text = lines.collect::<Vec<_>>().join("\n");
    for (name, body) in [("content", &result.content), ("diff", &result.diff)] {
        result
            .text
            .extend(body.iter().filter(|body| !body.is_empty()).map(|body| format!("\n[{name}]\n{body}")));
    }
    result
}

/// Fills in `text` for a result about one job.
pub(crate) fn with_job_text(mut result: ToolResult) -> ToolResult {
    let id = result.job_id.unwrap_or_default();
    let elapsed = result.wall_ms.map(|ms| format!(", {}", duration(ms))).unwrap_or_default();
    let mut lines = vec![format!("{} (job {id}{elapsed})", standing(&result))];

    if result.status == Status::Running && !result.waiting_for_input && result.matched != Some(true) {
        lines.push(format!("To wait for it, call write_stdin with job_id={id}."));
    }
    lines.extend(findings(&result, Reader::Model));
    if let Some(cursor) = result.next_cursor {
        lines.push(format!("next_cursor={cursor} has_more={}", result.has_more.unwrap_or_default()));
    }
    result.text = lines.join("\n");
    for (name, output) in [("stdout", &result.stdout), ("stderr", &result.stderr)] {
        if !output.is_empty() {
            let separator = if result.text.ends_with('\n') { "" } else { "\n" };
            result.text += &format!("{separator}[{name}]\n{output}");
        }
    }
    result
}

/// All that a job's result says besides its output, for a person: how it stands, and then a line for each finding.
pub fn explain_job(result: &ToolResult) -> (String, Vec<String>) {
    (standing(result), findings(result, Reader::Person))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Model,
    /// Has no use for the names of tools.
    Person,
}

fn standing(result: &ToolResult) -> String {
    let mut facts = vec![result.status.to_string()];
    let likely = if result.is_limit_inferred() { "likely, going by its output, the " } else { "" };
    facts.extend(result.limit.map(|limit| format!("{likely}{limit} limit")));
    facts.extend(result.waiting_for_input.then(|| "waiting for input".into()));
    facts.extend(ending(result.exit_code, result.signal));
    facts.extend(result.left_running_ended.and_then(leftovers_fate).map(String::from));
    facts.join(", ")
}

fn findings(result: &ToolResult, reader: Reader) -> Vec<String> {
    let mut lines = Vec::new();
    let by = result.approval_id.as_ref().map_or("a rule".into(), |id| format!("approval {id}"));
    if result.escalated {
        lines.push(format!("It ran OUTSIDE the sandbox, by {by}."));
    } else if !result.granted.is_empty() {
        lines.push(format!("It ran with {}, by {by}.", printable(&result.granted.join(", "))));
    }
    if !result.pipeline.is_empty() {
        lines.push(format!(
            "An early stage of the last pipeline failed. Its stages exited with {:?}.",
            result.pipeline
        ));
    }
    if !result.left_running.is_empty() {
        let (id, commands) = (result.job_id.unwrap_or_default(), printable(&result.left_running.join("; ")));
        let until = match reader {
            Reader::Model => {
                format!("stop_command with job_id={id} or the end of the job's lifetime (timeout_ms)")
            }
            Reader::Person => "it is stopped or its lifetime ends".into(),
        };
        let left = time_until(result.left_running_until_unix_ms);
        lines.push(format!("Left running, until {until} in {left}: {commands}"));
    }
    for (claim, names) in [
        ("The sandbox denied", result.denied_seen.join(", ")),
        (
            "Going by the output, the sandbox likely denied",
            inferred_denials(&result.denied, &result.denied_seen),
        ),
    ] {
        if !names.is_empty() {
            lines.push(format!("{claim}: {}.", printable(&names)));
        }
    }
    lines.extend(way_to_get(result).filter(|_| reader == Reader::Model).map(String::from));
    lines.extend(result.likely_denied.iter().map(|hint| format!("The sandbox may be the cause. {hint}")));
    lines.extend(change_lines(result).chain(result.notes.iter().cloned()));
    lines
}

/// What a model can do about a denial.
fn way_to_get(result: &ToolResult) -> Option<&'static str> {
    result.grantable().next().map(|_| match result.may_ask {
        true => "If it is needed, ask the user: run the command again with that in `permissions`, and a `justification`.",
        false => "Only the user can grant that, since approvals are off.",
    })
}

fn change_lines(result: &ToolResult) -> impl Iterator<Item = String> {
    let id = result.change_id.map(|id| format!(" (change_id={id})")).unwrap_or_default();
    let changes = result.changes.as_ref().map(|changes| format!("Changed{id}: {}", in_words(changes)));
    let gaps = Some(printable(&result.not_covered.join(", "))).filter(|gaps| !gaps.is_empty());
    changes.into_iter().chain(gaps.map(|gaps| format!("Not covered by undo: {gaps}")))
}

pub(crate) fn job_table(jobs: &[JobSummary]) -> String {
    if jobs.is_empty() {
        return "This session has no jobs.".into();
    }
    let row = |id: &str, status: &str, exit: &str, time: &str, command: &str| {
        format!("{id:<4} {status:<10} {exit:<9} {time:<8} {command}")
    };
    let rows = jobs.iter().map(|job| {
        let mut command = format!("{:.LISTED_COMMAND_CHARS$}", printable(&job.command));
        if job.command.chars().count() > LISTED_COMMAND_CHARS {
            command.push('…');
        }
        if !job.left_running.is_empty() {
            command += &format!(
                "  [left processes running, for {} more]",
                time_until(job.left_running_until_unix_ms)
            );
        }
        command.extend(job.left_running_ended.and_then(leftovers_fate).map(|fate| format!("  [{fate}]")));
        let command = job.error.as_ref().map_or(command, |error| format!("[{error}]"));
        let exit = ending(job.exit_code, job.signal).unwrap_or_default();
        row(
            &job.job_id.to_string(),
            &job.status.to_string(),
            &exit,
            &job.wall_ms.map(duration).unwrap_or_default(),
            &command,
        )
    });
    [row("JOB", "STATUS", "END", "TIME", "COMMAND")].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

/// Nothing for a stop, which someone asked for.
fn leftovers_fate(status: Status) -> Option<&'static str> {
    match status {
        Status::TimedOut => Some("what it left running timed out"),
        Status::LimitExceeded => Some("what it left running passed a limit"),
        Status::Unknown => Some("what it left running is gone"),
        _ => None,
    }
}

fn time_until(unix_ms: Option<u64>) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    duration(unix_ms.unwrap_or(now).saturating_sub(now))
}

fn ending(exit_code: Option<i32>, signal: Option<i32>) -> Option<String> {
    exit_code.map(|code| format!("exit {code}")).or(signal.map(|signal| format!("signal {signal}")))
}

fn duration(ms: u64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..120_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min", ms / 60_000),
    }
}

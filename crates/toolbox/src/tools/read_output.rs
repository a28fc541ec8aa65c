use std::io;

use serde::Deserialize;
use stockade_output::{Log, Pattern, Stream, grep, page};
use stockade_policy::{ErrorCode, Refusal};

use crate::report::Report;
use crate::wait::{Occasion, Position, compile};
use crate::{CallControl, ToolResult, Toolbox, Wait};

/// The arguments of `read_output`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ReadOutput {
    job_id: u64,
    /// Which stream to read.
    pub stream: Stream,
    /// The byte offset to start at.
    pub cursor: u64,
    /// Return only the lines that match this regular expression, each with its cursor.
    pub grep: Option<String>,
    /// How long to wait, and how much to return. By default the call does not wait.
    #[serde(flatten)]
    pub wait: Wait,
}

impl ReadOutput {
    /// Reads the first page of this job's standard output.
    pub fn new(job_id: u64) -> Self {
        Self { job_id, ..Self::default() }
    }
}

impl Toolbox {
    pub fn read_output(
        &self,
        read: ReadOutput,
        control: Option<&CallControl>,
    ) -> Result<ToolResult, Refusal> {
        let ReadOutput { job_id, stream, cursor, grep, wait } = read;
        let mut report = Report::default();
        let pattern = grep.map(|grep| compile("grep", &grep)).transpose()?;
        let (checked, budget) = (wait.check(&mut report.notes)?, wait.budget(&mut report.notes));
        let mut job = self.job(job_id)?;
        if wait.is_explicit() {
            let seen = Stream::BOTH.map(|each| (each == stream).then_some(cursor));
            // A cursor says nothing of the other stream, unless it is the start.
            let unreturned = if cursor == 0 { [0; 2] } else { job.with_returned(|returned| *returned) };
            let search_from = [0, 1].map(|index| seen[index].or(Some(unreturned[index])));
            let condition = checked.condition(Occasion::Poll, &job);
            report.waited = condition.wait(&mut job, Position { seen, search_from, typed: None }, control);
        }

        let (mut result, _) = report.standing(&mut job);
        let text = job.logs().and_then(|logs| {
            let (log, other) = (&logs[stream as usize], &logs[1 - stream as usize]);
            if cursor > log.end() {
                result.notes.push(format!("The cursor is past the end: {stream} has {} bytes.", log.end()));
            }
            let other = Some(other).filter(|other| cursor == 0 && other.end() > 0);
            match &pattern {
                Some(pattern) => {
                    matching_lines(&mut result, log, other, cursor.min(log.end()), pattern, budget)
                }
                None => one_page(&mut result, log, other, cursor.min(log.end()), budget),
            }
        });
        let text = text.map_err(|error| {
            Refusal::new(ErrorCode::StateUnavailable, format!("The output cannot be read: {error}."))
        })?;
        match stream {
            Stream::Stdout => result.stdout = text,
            Stream::Stderr => result.stderr = text,
        }
        Ok(result.described())
    }
}

fn one_page(
    result: &mut ToolResult,
    log: &Log,
    other: Option<&Log>,
    cursor: u64,
    budget: usize,
) -> io::Result<String> {
    let page = page(log, cursor, budget)?;
    if let Some(gap) = page.gap {
        result.omitted_bytes = gap.end - gap.start;
        result.notes.push(format!(
            "The cursor is in a gap: bytes {} to {} were rotated out or lost (limits.stored_output). This page starts after it.",
            gap.start, gap.end
        ));
    }
    result
        .notes
        .extend(other.map(|other| format!("There are also {} bytes on {}.", other.end(), other.stream())));
    (result.next_cursor, result.has_more) = (Some(page.range.end), Some(page.has_more));
    Ok(page.text)
}

fn matching_lines(
    result: &mut ToolResult,
    log: &Log,
    other: Option<&Log>,
    cursor: u64,
    pattern: &Pattern,
    budget: usize,
) -> io::Result<String> {
    let matches = grep(log, cursor, pattern, budget)?;
    if matches.text.is_empty() {
        result.notes.push(format!(
            "No line of {} matches{}.",
            log.stream(),
            if matches.has_more { " so far" } else { "" }
        ));
    }
    if let missing @ 1.. = log.missing(cursor) {
        result.notes.push(format!(
            "{missing} bytes were rotated out or lost, and were not searched (limits.stored_output)."
        ));
    }
    if let Some(other) = other
        && !grep(other, 0, pattern, 0)?.text.is_empty()
    {
        result.notes.push(format!("There are matches with stream={}.", other.stream()));
    }
    (result.next_cursor, result.has_more) = (Some(matches.next_cursor), Some(matches.has_more));
    Ok(matches.text)
}

//! One file for each tool.

mod exec_command;
mod list_commands;
mod read_output;
mod sandbox_status;
mod stop_command;
mod write_stdin;

pub use exec_command::ExecCommand;
pub use read_output::ReadOutput;
pub use write_stdin::WriteStdin;

use stockade_jobs::Job;
use stockade_output::excerpts;

use crate::{CallControl, ToolResult, Wait};

/// Where an excerpt of a job's output starts.
#[derive(Clone, Copy)]
enum Since {
    Start,
    LastReturned,
}

/// How the job stands, with its output. That output then counts as returned.
fn report(
    job: &Job,
    since: Since,
    budget: usize,
    notes: Vec<String>,
    control: Option<&CallControl>,
) -> ToolResult {
    let mut result = ToolResult::of_job(job, notes);
    job.with_returned(|returned| {
        let cursors = match since {
            Since::Start => [0; 2],
            Since::LastReturned => *returned,
        };
        // Nobody reads the result of a canceled call.
        let is_read = !control.is_some_and(CallControl::is_canceled);
        *returned = add_output(&mut result, job, cursors, budget).filter(|_| is_read).unwrap_or(*returned);
    });
    result.described()
}

/// How a job stands, for a person: what a model has yet to be shown is left as it is.
pub fn summarize(job: &Job, with_output: bool) -> ToolResult {
    let mut result = ToolResult::of_job(job, Vec::new());
    if with_output {
        let budget = Wait::default().budget(&mut result.notes);
        add_output(&mut result, job, [0; 2], budget);
    }
    result.described()
}

/// Returns the cursors after the output that was added.
fn add_output(result: &mut ToolResult, job: &Job, cursors: [u64; 2], budget: usize) -> Option<[u64; 2]> {
    job.record().ok()?;
    let read = job.logs().and_then(|logs| excerpts(&logs, cursors, budget));
    let note = |error: &_| result.notes.push(format!("The job's output could not be read: {error}."));
    let [stdout, stderr] = read.inspect_err(note).ok()?;
    result.omitted_bytes = stdout.omitted_bytes + stderr.omitted_bytes;
    (result.stdout, result.stderr) = (stdout.text, stderr.text);
    Some([stdout.end, stderr.end])
}

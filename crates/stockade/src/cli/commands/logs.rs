use std::io;

use anyhow::bail;
use stockade_toolbox::{Job, OutputEvent, Record, Toolbox, subscribe};

use crate::cli::print::warn;
use crate::cli::streams::write;

pub fn logs(toolbox: &Toolbox, id: u64, follow: bool, json: bool) -> anyhow::Result<u8> {
    if json {
        bail!("`logs` prints raw bytes. For JSON, use: stockade call read_output '{{\"job_id\": {id}}}'");
    }
    replay(toolbox.job(id)?, follow)?;
    Ok(0)
}

/// Copies the stored bytes to our own streams, and with `follow` goes on until the job has ended.
pub(super) fn replay(job: Job, follow: bool) -> io::Result<()> {
    if job.record().is_ok_and(|record| record.has_damaged_output) {
        warn(format_args!("{}", Record::DAMAGED_OUTPUT));
    }
    for event in subscribe(job, follow, None) {
        match event? {
            OutputEvent::Output { stream, bytes, .. } => write(stream, &bytes)?,
            OutputEvent::Gap { stream, range, .. } => {
                warn(format_args!(
                    "{} bytes of {stream} were rotated out or lost here",
                    range.end - range.start
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

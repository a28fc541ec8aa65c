use std::io::{self, Write};

use anyhow::bail;
use stockade_toolbox::{Job, Stream, Toolbox};

use crate::cli::warn;

const CHUNK: u64 = 256 << 10;

pub fn logs(toolbox: &Toolbox, id: u64, follow: bool, json: bool) -> anyhow::Result<u8> {
    if json {
        bail!("`logs` prints raw bytes. For JSON, use: stockade call read_output '{{\"job_id\": {id}}}'");
    }
    replay(&mut toolbox.job(id)?, follow)?;
    Ok(0)
}

/// Copies the stored bytes to our own streams, and with `follow` goes on until the job has ended.
pub(super) fn replay(job: &mut Job, follow: bool) -> io::Result<()> {
    let mut cursors = [0; 2];
    loop {
        let is_last_pass = !follow || !job.is_live();
        for (log, cursor) in job.logs()?.iter().zip(&mut cursors) {
            for run in log.runs(*cursor).into_iter().chain(std::iter::once(log.end()..log.end())) {
                if run.start > *cursor {
                    warn(format_args!(
                        "{} bytes of {} were rotated out or lost here",
                        run.start - *cursor,
                        log.stream()
                    ));
                }
                for start in run.clone().step_by(CHUNK as usize) {
                    write(log.stream(), &log.read(start..run.end.min(start + CHUNK))?)?;
                }
                *cursor = run.end.max(*cursor);
            }
        }
        if is_last_pass {
            return Ok(());
        }
        job.wake_on_output(cursors.iter().sum());
        job.wait(None, None);
    }
}

pub(super) fn write(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    match stream {
        Stream::Stdout => Unbuffered(io::stdout()).write_all(bytes),
        Stream::Stderr => Unbuffered(io::stderr()).write_all(bytes),
    }
}

/// Also waits on a stream that another process has made non-blocking, as Node does to its pipes.
struct Unbuffered<Fd>(Fd);

impl<Fd: std::os::fd::AsFd> Write for Unbuffered<Fd> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        use rustix::event::{PollFd, PollFlags, poll};
        loop {
            match rustix::io::write(&self.0, bytes) {
                Err(rustix::io::Errno::AGAIN) => poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?,
                written => return Ok(written?),
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

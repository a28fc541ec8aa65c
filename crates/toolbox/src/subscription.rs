//! A job's output as a stream of events.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use stockade_api::v1::Until;
use stockade_api::{Stream, ToolResult};
use stockade_jobs::{Job, Wake};
use stockade_output::{Piece, Replay};

use crate::control::CallControl;
use crate::report::summarize;

/// Something that a job did, in a [`Subscription`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum OutputEvent {
    /// The job wrote these raw bytes.
    #[non_exhaustive]
    Output {
        /// Where it wrote them.
        stream: Stream,
        /// The offset of the first in that stream.
        cursor: u64,
        /// They can end inside a character.
        bytes: Vec<u8>,
    },
    /// Output was rotated out before the subscriber got to it, or was never stored.
    #[non_exhaustive]
    Gap {
        /// The stream that it was written to.
        stream: Stream,
        /// Its offsets in that stream.
        range: Range<u64>,
    },
    /// Every process of the job is gone. This is the last event.
    Ended(Box<ToolResult>),
}

/// Iterates over a job's output from its start, in order, and blocks for more until the job ends.
///
/// It reads the stored log, so a slow subscriber costs the job nothing.
#[derive(Debug)]
pub struct Subscription {
    job: Job,
    replay: Replay,
    control: Option<Arc<CallControl>>,
    until: Until,
    stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    New,
    Live,
    LastView,
    Done,
}

/// Without `follows`, it ends after what is stored now. It also ends when `control` is interrupted.
pub fn subscribe(job: Job, follows: bool, control: Option<Arc<CallControl>>) -> Subscription {
    Subscription::new(job, [0; 2], if follows { Until::End } else { Until::Now }, control)
}

impl Subscription {
    pub(crate) fn new(job: Job, cursors: [u64; 2], until: Until, control: Option<Arc<CallControl>>) -> Self {
        Self { job, replay: Replay::starting_at(cursors), control, until, stage: Stage::New }
    }

    pub(crate) fn into_job(self) -> Job {
        self.job
    }

    fn next_event(&mut self) -> io::Result<Option<OutputEvent>> {
        let control = self.control.as_deref();
        while self.stage != Stage::Done && !control.is_some_and(CallControl::is_interrupted) {
            match (self.replay.next_piece()?, self.stage) {
                (Some(Piece::Bytes { stream, cursor, bytes }), _) => {
                    return Ok(Some(OutputEvent::Output { stream, cursor, bytes }));
                }
                (Some(Piece::Gap { stream, range }), _) => {
                    return Ok(Some(OutputEvent::Gap { stream, range }));
                }
                (None, Stage::LastView) => {
                    self.stage = Stage::Done;
                    return Ok((!self.job.is_live()).then(|| {
                        OutputEvent::Ended(Box::new(
                            summarize(&mut self.job, Default::default(), false).into(),
                        ))
                    }));
                }
                (None, Stage::Live) => {
                    self.job.wake_on_output(self.replay.position());
                    if self.job.wait(None, control.map(CallControl::descriptor)) == Wake::Interrupted {
                        break;
                    }
                }
                (None, _) => {}
            }
            let goes_on = match self.until {
                Until::Now => false,
                Until::Exit => !self.job.has_outcome(),
                Until::End => self.job.is_live(),
            };
            self.stage = if goes_on { Stage::Live } else { Stage::LastView };
            self.job.refresh(&mut self.replay)?;
        }
        Ok(None)
    }
}

impl Iterator for Subscription {
    type Item = io::Result<OutputEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_event().inspect_err(|_| self.stage = Stage::Done).transpose()
    }
}

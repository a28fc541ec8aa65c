//! One run's timeline, kept up with its trace, and past that with what workers have done.

use stockade_api::Refusal;
use stockade_flow::{RunLog, Stage, Timeline};
use stockade_toolbox::Toolbox;

use super::remote::{Progress, Remote};

pub(super) struct Followed {
    timeline: Timeline,
    /// With it, the length of the trace from whose end it goes on.
    remote: Option<(Remote, u64)>,
}

impl Followed {
    pub fn new(run: &str) -> Self {
        Self { timeline: Timeline::new(run), remote: None }
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn read(&mut self, log: &RunLog) -> Result<&Timeline, Refusal> {
        // Someone is copying into the trace what the timeline has already.
        if self.remote.as_ref().is_some_and(|(_, length)| log.is_alive || *length != log.length) {
            *self = Self::new(&log.run);
        }
        log.read_into(&mut self.timeline).map(|()| &self.timeline)
    }

    /// After [`Self::read`]. `None` if the trace has all that there is to know.
    pub fn read_remote(&mut self, toolbox: &Toolbox, log: &RunLog) -> Option<Progress> {
        let known =
            self.timeline.submission.as_ref().filter(|_| self.timeline.summary.status == Stage::Submitted)?;
        let (remote, _) =
            self.remote.get_or_insert_with(|| (Remote::start(toolbox, &log.run, known.clone()), log.length));
        let (lines, progress) = remote.look();
        lines.into_iter().for_each(|line| self.timeline.add(line));
        self.timeline.conclude(false);
        Some(progress)
    }
}

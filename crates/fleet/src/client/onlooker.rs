//! Follows a run by the bucket alone. It needs no workflow engine, and leaves the user's trace to whoever collects the run.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use serde_json::Value;
use stockade_api::Refusal;
use stockade_flow::Event;
use stockade_flow::parts::{Line, Submission, Trace, TraceSink};
use stockade_toolbox::Toolbox;

use super::Follower;

pub struct Onlooker {
    follower: Follower,
    lines: mpsc::Receiver<Line>,
}

struct Forward(mpsc::Sender<Line>);

impl TraceSink for Forward {
    fn append(&self, lines: &[Value], _: &Event) -> io::Result<()> {
        lines
            .iter()
            .try_for_each(|line| self.0.send(serde_json::from_value(line.clone())?).map_err(io::Error::other))
    }
}

impl Onlooker {
    /// `known` is the run's submission, and how many of its ledger's entries the caller has seen.
    pub fn new(toolbox: &Toolbox, run: &str, known: (Submission, usize)) -> Result<Self, Refusal> {
        let (sender, lines) = mpsc::channel();
        let trace = Trace::new(run.into(), PathBuf::new(), Arc::new(Forward(sender)));
        Ok(Self { follower: Follower::new(toolbox, trace, known)?, lines })
    }

    /// What has happened since the last look that succeeded.
    pub fn look(&mut self) -> Result<Vec<Line>, Refusal> {
        self.follower.catch_up(self.follower.saved_head()?)?;
        Ok(self.lines.try_iter().collect())
    }

    pub fn has_ended(&self) -> bool {
        self.follower.has_ended()
    }
}

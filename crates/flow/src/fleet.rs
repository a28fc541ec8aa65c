//! What the command line needs of a program that runs flows on many machines. Only `stockade-worker` has one.

use std::sync::Arc;
use std::time::Duration;

use stockade_api::Refusal;
use stockade_toolbox::{CallControl, ImagePattern, Options, Toolbox};

use crate::trace::Listener;
use crate::{AllowedServer, Flow, FlowReport, RunOptions};

/// Hears, in a sentence, of what a person should know at once.
pub type Notify = Arc<dyn Fn(&str) + Send + Sync>;

pub struct WorkerSettings {
    pub queue: String,
    /// How many tasks it takes at once.
    pub slots: usize,
    pub servers: Vec<AllowedServer>,
    pub images: Vec<ImagePattern>,
}

pub struct SubmitSettings {
    pub queue: String,
    /// A worker that has been silent for so long counts as dead.
    pub worker_timeout: Duration,
}

pub struct Audience {
    pub listener: Box<Listener>,
    pub notify: Notify,
    /// Interrupting it ends the following, and not the run.
    pub control: Arc<CallControl>,
    /// The run is to be stopped first.
    pub stops_run: bool,
}

pub trait Fleet {
    /// Until `control` is interrupted.
    fn serve(
        &self,
        options: Options,
        settings: WorkerSettings,
        notify: Notify,
        control: Arc<CallControl>,
    ) -> Result<(), Refusal>;

    /// Returns the run's id.
    fn submit(
        &self,
        toolbox: &Toolbox,
        flow: &Flow,
        options: &RunOptions,
        settings: SubmitSettings,
        notify: Notify,
    ) -> Result<String, Refusal>;

    /// Follows the run to its end, and collects its results. `None` if it was interrupted before that.
    fn follow(&self, toolbox: &Toolbox, run: &str, audience: Audience)
    -> Result<Option<FlowReport>, Refusal>;
}

//! The user's end of a run: sending it off, following it, and bringing its results into their session.

mod collect;
mod follow;
mod onlooker;
mod repositories;
mod submit;

use stockade_api::Refusal;
use stockade_blobs::Blobs;
use stockade_flow::parts::Submission;
use stockade_toolbox::Toolbox;

use crate::ledger::RunId;
pub use follow::Follower;
pub use onlooker::Onlooker;
pub use submit::Draft;

impl From<&Submission> for RunId {
    fn from(Submission { generation, workflow, start, .. }: &Submission) -> Self {
        Self { generation: generation.clone(), workflow: workflow.clone(), start: *start }
    }
}

/// It lasts until the run has been collected.
fn cache_of(toolbox: &Toolbox, run: &str) -> Result<Blobs, Refusal> {
    Ok(Blobs::at(toolbox.shared_folder("transfers")?.join(run)))
}

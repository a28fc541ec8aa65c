//! What an actor's tools, servers and checks make their calls with.

use std::ops::Deref;
use std::sync::Arc;

use stockade_api::{PendingApproval, Refusal, Status, ToolResult};
use stockade_toolbox::{CallControl, Toolbox, written_paths};

use super::actor::Actor;
use crate::Event;
use crate::task::task_of;

/// An outcome that may be a wait for a person.
pub(super) trait Pending {
    fn approval_id(&self) -> Option<String>;
}

impl Pending for ToolResult {
    fn approval_id(&self) -> Option<String> {
        self.approval_id.clone().filter(|_| self.status == Status::PendingApproval)
    }
}

impl Pending for Result<Option<PendingApproval>, Refusal> {
    fn approval_id(&self) -> Option<String> {
        Some(self.as_ref().ok()?.as_ref()?.approval_id.clone())
    }
}

/// An actor in one session.
pub(super) struct StepScope<'a> {
    pub actor: &'a Actor,
    pub toolbox: Toolbox,
    pub control: Arc<CallControl>,
}

impl Deref for StepScope<'_> {
    type Target = Actor;

    fn deref(&self) -> &Actor {
        self.actor
    }
}

impl StepScope<'_> {
    /// Repeats a call that waits for approval, if a person is watching. Until then nothing has run.
    pub fn once_approved<T: Pending>(&self, call: impl Fn() -> T) -> T {
        loop {
            let result = call();
            let Some(approval_id) = result.approval_id() else { return result };
            self.run.trace.note(Event::Approval { step: self.name.clone(), approval_id });
            if !self.run.waits_for_approval || self.halt.check().is_err() {
                return result;
            }
        }
    }

    /// So that what the call wrote in `storage/` is stored under its task's name.
    pub fn claim_files(&self, result: &ToolResult) {
        if let Some(changes) = &result.changes {
            let recorded = result.change_id.and_then(|id| written_paths(&self.toolbox, id).ok());
            let written = recorded.unwrap_or_else(|| [&changes.added[..], &changes.modified].concat());
            self.run.storage.claim(task_of(&self.name), &written);
        }
    }
}

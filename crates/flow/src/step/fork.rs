//! A fork that one actor works in. It goes once its work is merged, and is otherwise kept and named.

use std::sync::Arc;

use stockade_api::v1::NewFork;
use stockade_api::{ErrorCode, MergeResult, Mode, name_some};
use stockade_toolbox::{CallControl, Toolbox, drop_sessions, fork_on_terms, merge_fork};

use super::actor::Actor;
use crate::Event;

const MAX_STEM: usize = 40;

/// Such as `fix-0-attempt-2-5f1c09a2`.
pub fn fork_name(actor: &str, salt: u32) -> String {
    let words = actor.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    format!("{:.MAX_STEM$}-{salt:08x}", if stem.is_empty() { "step" } else { &stem })
}

pub(super) struct ActorFork {
    pub toolbox: Toolbox,
    parent: Toolbox,
    merged: MergeResult,
}

impl ActorFork {
    pub fn new(actor: &Actor, parent: &Toolbox) -> Result<Self, String> {
        actor.halt.check()?;
        let name = fork_name(&actor.name, getrandom::u32().map_err(|error| error.to_string())?);
        actor.run.trace.note(Event::Fork { step: actor.name.clone(), fork: name.clone() });

        // A fork's files exist only inside the sandbox.
        let parent = parent.within(Mode::Workspace);
        let control = Arc::new(CallControl::new().map_err(|error| error.to_string())?);
        let _guard = actor.halt.guard(&control);
        let made = fork_on_terms(&parent, NewFork { name: Some(name), ..NewFork::default() }, Some(&control));
        let (toolbox, notes) = made.map_err(|refusal| actor.halt.check().err().unwrap_or(refusal.message))?;
        actor.task().notes.extend(notes);
        Ok(Self { toolbox, parent, merged: MergeResult::default() })
    }

    pub fn name(&self) -> &str {
        self.toolbox.session_name()
    }

    /// Its jobs have to have ended.
    pub fn merge_into(&mut self, actor: &Actor, target: &Toolbox) -> Result<&MergeResult, String> {
        if self.toolbox.config().is_ok_and(|config| config.mode == Mode::ReadOnly) {
            return Ok(&self.merged);
        }
        self.merged = merge_fork(target, self.name(), None).map_err(|refusal| refusal.message)?;
        let (step, fork) = (actor.name.clone(), self.name().into());
        let (change_id, conflicts) = (self.merged.change_id, self.merged.conflicts.clone());
        actor.run.trace.note(Event::Merge { step, fork, change_id, conflicts });
        Ok(&self.merged)
    }

    /// Returns whether it is kept. What there is to say of it, and of its merge, goes to the task's notes.
    pub fn leave(self, actor: &Actor) -> bool {
        let (name, MergeResult { mut notes, left_behind, branches, .. }) =
            (self.name().to_owned(), self.merged);
        // Such files would have gone to the store.
        let holds_storage = left_behind.iter().any(|path| path.split('/').next() == Some("storage"));
        let is_kept = holds_storage
            || drop_sessions(&self.parent, std::slice::from_ref(&name), false).is_err_and(|refusal| {
                let is_fault = ![ErrorCode::NotFound, ErrorCode::Conflict].contains(&refusal.code);
                notes.extend(is_fault.then(|| format!("A fork was not dropped. {refusal}")));
                refusal.code != ErrorCode::NotFound
            });
        if !is_kept {
            // These tell what is still to be found in the fork.
            notes.retain(|note| !note.contains(&format!(" {name} ")));
            notes.extend((!left_behind.is_empty()).then(|| {
                format!(
                    "What it changed in ignored folders is not merged, and is gone: {}.",
                    name_some(&left_behind)
                )
            }));
        }
        let task = &mut actor.task();
        task.branches.extend(branches);
        task.notes.append(&mut notes);
        task.kept_forks.extend(is_kept.then_some(name));
        is_kept
    }
}

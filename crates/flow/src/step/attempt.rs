//! One try at a task: the work, its checks, and for a fork the merge.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stockade_api::name_some;
use stockade_toolbox::Toolbox;
use tokio::sync::watch;

use super::actor::Actor;
use super::dialog::Dialog;
use super::fork::ActorFork;
use super::script::run_step;
use super::tools::Tools;
use super::verify::{Answer, Verifier};
use crate::spec::{Script, Verify, template};
use crate::task::Task;
use crate::{Event, Step, StepReport};

/// How far an attempt has come. After a conflict it goes on from there, on another machine if need be.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    dialog: Option<Dialog>,
    /// What a script has printed.
    output: String,
    data: Value,
    retries: u32,
    last_failure: Option<String>,
    pub(super) elapsed: Duration,
}

impl Progress {
    pub fn may_retry(&self, step: &Step) -> bool {
        self.retries < step.retries
    }

    /// The work is to be done again, on the files as they are now.
    pub fn after_conflict(&mut self, step: &Step, conflicts: &[String]) -> Result<(), String> {
        let advice = "You now work on a fresh copy of the files. It has the others' changes and NONE of yours, and your \
            jobs have ended. Read those files, make all your changes again, then give your whole answer again.";
        self.reject(step, describe_conflict(conflicts), advice).map_err(|_| unresolved_conflict(conflicts))
    }

    /// Fails with `failure` if no retry is left.
    fn reject(&mut self, step: &Step, failure: String, advice: &str) -> Result<(), String> {
        if !self.may_retry(step) {
            return Err(failure);
        }
        if let Some(dialog) = &mut self.dialog {
            dialog.tell(format!("Your work was not accepted: {failure}\n\n{advice}"));
        }
        (self.retries, self.last_failure) = (self.retries + 1, Some(failure));
        Ok(())
    }

    pub(super) fn fill(&self, report: &mut StepReport) {
        let said = self.dialog.as_ref().map(|dialog| (&dialog.result, &dialog.conclusion));
        let (result, conclusion) = said.unwrap_or((&self.output, &self.output));
        (report.result, report.conclusion, report.data) =
            (result.clone(), conclusion.clone(), self.data.clone());
    }

    fn with_last_failure(&self, cause: String) -> String {
        cause
            + &self
                .last_failure
                .as_ref()
                .map(|failure| format!(". Before that, {failure}"))
                .unwrap_or_default()
    }
}

pub fn describe_conflict(conflicts: &[String]) -> String {
    format!(
        "it cannot be merged, because others have changed the same files meanwhile: {}",
        name_some(conflicts)
    )
}

/// For a step that has no retry left.
pub fn unresolved_conflict(conflicts: &[String]) -> String {
    describe_conflict(conflicts) + ". Give the step more `retries`, or go on with --resume"
}

/// Lets only one of a task's attempts merge. That one then stops the others.
pub(super) type Finish = Mutex<Option<watch::Sender<bool>>>;

pub(super) fn attempt(
    actor: &Actor,
    task: &Task,
    progress: &mut Progress,
    finish: &Finish,
) -> Result<(), String> {
    let (run, step) = (&actor.run, &actor.step);
    let place = run.toolbox_for(step);
    let place = step.mode.map_or_else(|| place.clone(), |mode| place.within(mode));
    if !step.is_forked() {
        return work(actor, task, &place, progress);
    }
    loop {
        let mut fork = ActorFork::new(actor, &place)?;
        let conflicts = work(actor, task, &fork.toolbox, progress).and_then(|()| {
            let others = finish.lock().unwrap_or_else(PoisonError::into_inner);
            actor.halt.check()?;
            let merged = fork.merge_into(actor, &run.toolbox)?;
            if merged.conflicts.is_empty() {
                others.iter().for_each(|others| _ = others.send_replace(true));
            }
            Ok(merged.conflicts.clone())
        });
        fork.leave(actor);
        match conflicts? {
            none if none.is_empty() => return Ok(()),
            conflicts => {
                run.trace.note(Event::failed_merge(&actor.name, &conflicts));
                progress.after_conflict(step, &conflicts)?;
            }
        }
    }
}

/// Until its checks pass. Either way its jobs have ended.
fn work(actor: &Actor, task: &Task, toolbox: &Toolbox, progress: &mut Progress) -> Result<(), String> {
    let (step, item) = (&task.step, task.item.as_ref());
    let checks = step.verify.iter().map(|text| Ok((&**text, Verify::parse(text, item)?)));
    let checks = checks.collect::<Result<_, String>>()?;
    let script = step.run.as_ref().map(|script| Script::parse(script, item)).transpose()?;
    let asked = step.run.clone().map_or_else(|| prompt(task), Ok)?;
    let system = step.system.as_ref().map(|system| template::fill(system, item, |text| text)).transpose()?;
    let verifier = Verifier { step, prompt: &asked, checks };

    Tools::with(actor, toolbox, |tools| {
        loop {
            let answer = match &script {
                Some(script) => {
                    let (output, verdict) = run_step(&tools.scope, script, &json!(*task.inputs))?;
                    progress.output = output;
                    verdict.map(|()| Answer::of(&progress.output))
                }
                None => {
                    let begin = || Dialog::new(system.clone(), step.effort.clone(), asked.clone());
                    let answer = progress.dialog.get_or_insert_with(begin).answer(tools);
                    answer
                        .map_err(|cause| progress.with_last_failure(cause))?
                        .ok_or("the reply was empty".into())
                }
            };
            let verdict = match answer {
                Ok(answer) => verifier.verify(&answer, &mut progress.data, &tools.scope)?,
                Err(failure) => Err(failure),
            };
            let Err(failure) = verdict else { return Ok(()) };
            progress.reject(step, failure, "Fix that, then give your whole answer again.")?;
        }
    })
}

fn prompt(task: &Task) -> Result<String, String> {
    let step = &task.step;
    let mut prompt = template::fill(&step.prompt, task.item.as_ref(), |text| text)?;
    // As JSON, so that no text in them can pass for part of the prompt.
    if let Some(item) = task.item.as_ref().filter(|_| !template::mentions_item(&step.prompt)) {
        prompt += &format!("\n\nThe item to work on, as JSON:\n{item}");
    }
    for (name, value) in task.inputs.iter() {
        prompt += &format!("\n\nThe result of the step {name:?}, as JSON:\n{value}");
    }
    if step.gives_json() {
        prompt += "\n\nEnd your answer with one JSON value in a fenced json block.";
        prompt.extend(step.schema.iter().map(|schema| format!(" It must fit this JSON Schema:\n{schema}")));
    }
    Ok(prompt)
}

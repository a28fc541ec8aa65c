//! One sub-agent, on a thread of its own. It answers its prompt, and then each message, until it is recalled.

use std::collections::VecDeque;
use std::thread::JoinHandle;
use std::time::Duration;

use stockade_toolbox::Toolbox;
use tokio::sync::watch;

use crate::step::actor::Actor;
use crate::step::dialog::Dialog;
use crate::step::fork::ActorFork;
use crate::step::halt::Halt;
use crate::step::tools::Tools;

/// What it and its parent have for each other.
#[derive(Default)]
pub(super) struct Mailbox {
    messages: VecDeque<String>,
    /// Those that its parent has not read yet.
    answers: Vec<String>,
    /// It has answered everything.
    is_idle: bool,
    /// Why it has ended, if it has.
    end: Option<String>,
}

pub(super) struct SubAgent {
    pub name: String,
    pub actor: Actor,
    pub fork: Option<ActorFork>,
    mailbox: watch::Sender<Mailbox>,
    switch: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl SubAgent {
    /// `switch` halts `actor`. It works in `fork` if it has one, and otherwise with `toolbox`.
    pub fn start(
        name: String,
        (actor, switch): (Actor, watch::Sender<bool>),
        toolbox: &Toolbox,
        fork: Option<ActorFork>,
    ) -> Self {
        let mailbox = watch::Sender::new(Mailbox::default());
        let toolbox = fork.as_ref().map_or(toolbox, |fork| &fork.toolbox).clone();
        let (own, shared) = (actor.clone(), mailbox.clone());
        let thread = std::thread::spawn(move || {
            let outcome = Tools::with(&own, &toolbox, |tools| serve(tools, &shared));
            own.end(outcome.clone());
            let cause = outcome.err().or(own.halt.check().err()).unwrap_or_default();
            shared.send_modify(|mailbox| mailbox.end = Some(cause));
        });
        Self { name, actor, fork, mailbox, switch, thread: Some(thread) }
    }

    pub fn has_ended(&self) -> bool {
        self.mailbox.borrow().end.is_some()
    }

    pub fn tell(&self, message: String) {
        self.mailbox.send_modify(|mailbox| {
            mailbox.messages.push_back(message);
            mailbox.is_idle = false;
        });
    }

    /// Until it has answered everything, or has ended.
    pub fn wait(&self, parent: &Halt, patience: Duration) {
        let mut mailbox = self.mailbox.subscribe();
        let rest =
            async { mailbox.wait_for(|mailbox| mailbox.is_idle || mailbox.end.is_some()).await.is_ok() };
        // Its state says how far it has come.
        let _ = parent.allow(async { tokio::time::timeout(patience, rest).await });
    }

    /// Each is returned once.
    pub fn take_answers(&self) -> Vec<String> {
        let mut answers = Vec::new();
        self.mailbox.send_modify(|mailbox| answers = std::mem::take(&mut mailbox.answers));
        answers
    }

    pub fn state(&self) -> String {
        let (mailbox, funds) = (self.mailbox.borrow(), &self.actor.funds);
        let stage = match &mailbox.end {
            Some(cause) => format!("has ended: {cause}"),
            None if !mailbox.is_idle => "is still working".into(),
            None if mailbox.answers.is_empty() => "has answered, and waits for a message".into(),
            None => "has an answer for you".into(),
        };
        let (spent, left) = (funds.spending().cost.dollars(), funds.left().dollars());
        let fork = self.fork.as_ref().map(|_| " Its changes are in a fork, which recall_agent can merge.");
        format!(
            "{} {stage}. It has spent ${spent:.4}, and has ${left:.4}.{}",
            self.name,
            fork.unwrap_or_default()
        )
    }

    pub fn request_stop(&self) {
        self.switch.send_replace(true);
    }

    /// Returns once it and its jobs have ended.
    pub fn stop(&mut self) {
        self.request_stop();
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

fn serve(tools: &Tools<'_>, mailbox: &watch::Sender<Mailbox>) -> Result<(), String> {
    let (step, mut changes) = (&tools.scope.step, mailbox.subscribe());
    let mut dialog = Dialog::new(None, step.effort.clone(), step.prompt.clone());
    loop {
        let answer = dialog.answer(tools)?.map(|answer| answer.last_reply).unwrap_or_default();
        mailbox.send_modify(|mailbox| {
            mailbox.answers.push(answer);
            mailbox.is_idle = mailbox.messages.is_empty();
        });
        let message = async { changes.wait_for(|mailbox| !mailbox.messages.is_empty()).await.is_ok() };
        if tools.scope.halt.allow(message).is_err() {
            return Ok(());
        }
        mailbox.send_modify(|mailbox| dialog.tell(mailbox.messages.pop_front().unwrap_or_default()));
    }
}

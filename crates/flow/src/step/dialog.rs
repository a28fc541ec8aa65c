//! The one loop: ask the model and run its tools, until it answers.

use serde::{Deserialize, Serialize};

use super::allowance::ask;
use super::tools::Tools;
use super::verify::{Answer, add_paragraph};
use crate::model::{Content, Conversation, Message};

const DEFAULT_TURNS: u32 = 50;

#[derive(Serialize, Deserialize)]
pub(super) struct Dialog {
    conversation: Conversation,
    turns: u32,
    /// All that the model has written, and the last block of it.
    pub result: String,
    pub conclusion: String,
}

impl Dialog {
    pub fn new(system: Option<String>, effort: Option<String>, prompt: String) -> Self {
        let system = system.filter(|system| !system.trim().is_empty());
        let conversation = Conversation::new(system, Vec::new(), effort, prompt);
        Self { conversation, turns: 0, result: String::new(), conclusion: String::new() }
    }

    pub fn tell(&mut self, message: String) {
        self.conversation.messages.push(Message::User(message));
    }

    /// Goes on to the first reply that calls no tool. `None` if the model has neither said nor done anything.
    /// The sub-agents have ended by then, so that nothing works on while the answer is relied on.
    pub fn answer(&mut self, tools: &Tools<'_>) -> Result<Option<Answer>, String> {
        let (actor, mut answer, mut has_worked) = (tools.scope.actor, Answer::default(), false);
        let most = actor.step.max_turns.unwrap_or(DEFAULT_TURNS);
        self.conversation.tools = tools.offered();
        while self.turns < most {
            self.turns += 1;
            let (mut blocks, outcome) = ask(actor, &mut self.conversation);
            let (mut texts, mut calls) = (Vec::new(), Vec::new());
            for (index, block) in blocks.iter_mut().enumerate() {
                match &mut block.content {
                    Content::Text(text) if !text.trim().is_empty() => {
                        self.conclusion = actor.run.secrets().mask(text.trim());
                        add_paragraph(&mut self.result, &self.conclusion);
                        texts.push(self.conclusion.clone());
                    }
                    Content::Call(call) => {
                        if call.id.is_empty() {
                            call.id = format!("call_{}_{index}", self.turns);
                        }
                        calls.push(call.clone());
                    }
                    _ => {}
                }
            }
            outcome?;
            answer.add_reply(&texts);
            self.conversation.messages.push(Message::Assistant(blocks));
            if calls.is_empty() {
                tools.agents.recall_all();
                // An earlier answer's text must not pass for this one's.
                self.conclusion.clone_from(&answer.conclusion);
                return Ok((has_worked || !answer.all.is_empty()).then_some(answer));
            }
            has_worked = true;
            // Nobody would read what the last turn's tools return.
            if self.turns < most {
                self.conversation.messages.push(Message::Outputs(tools.call_all(&calls)));
            }
        }
        Err(format!("it reached max_turns ({most}) before it was done"))
    }
}

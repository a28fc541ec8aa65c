//! The sub-agents that one actor has started.

mod calls;
mod sub_agent;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use stockade_api::{ErrorCode, Refusal, in_words};

use super::actor::Actor;
use super::fork::ActorFork;
use super::scope::StepScope;
use crate::Step;
use crate::money::Usd;
use crate::spec::AGENTS;
pub(super) use calls::specs;
use calls::{AgentCall, MessageAgent, RecallAgent, StartAgent};
use sub_agent::SubAgent;

const MAX_DEPTH: usize = 3;
/// Of one parent, at a time.
const MAX_LIVE: usize = 8;
/// Over a task's whole tree.
const MAX_STARTED: usize = 100;
const MAX_NAME: usize = 32;
const MAX_ANSWER_CHARACTERS: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Agents(Mutex<Vec<SubAgent>>);

impl Agents {
    pub fn call(&self, scope: &StepScope<'_>, tool: &str, arguments: Value) -> Result<String, Refusal> {
        match AgentCall::parse(tool, arguments)? {
            AgentCall::Start(start) => self.start(scope, start),
            AgentCall::Message(message) => self.message(scope, message),
            AgentCall::Recall(recall) => self.recall(scope, recall),
            AgentCall::List => {
                let states: String = self.all().iter().map(|agent| agent.state() + "\n").collect();
                let states = if states.is_empty() { "You have no sub-agent.\n" } else { &states };
                Ok(format!("{states}You have ${:.4} left.", scope.funds.left().dollars()))
            }
        }
    }

    pub fn recall_all(&self) {
        let mut all = self.all();
        all.iter().for_each(SubAgent::request_stop);
        for agent in all.iter_mut() {
            agent.stop();
            agent.fork.take().map(|fork| fork.leave(&agent.actor));
        }
    }

    fn start(&self, scope: &StepScope<'_>, start: StartAgent) -> Result<String, Refusal> {
        let not_started =
            |cause| Refusal::new(ErrorCode::NotPermitted, format!("No agent was started: {cause}."));
        let mut all = self.all();
        let name = start.name.clone().unwrap_or_else(|| (all.len() + 1).to_string());
        check_name(&name, &all).map_err(not_started)?;
        let (step, share) =
            (step_of(scope, &start).map_err(not_started)?, share_of(scope, &start).map_err(not_started)?);
        if all.iter().filter(|agent| !agent.has_ended()).count() >= MAX_LIVE {
            return Err(not_started(format!("you have {MAX_LIVE}, which is the most at a time. Recall one")));
        }
        let number = {
            let started = &mut scope.task().sub_agents;
            *started += 1;
            *started
        };
        if number > MAX_STARTED {
            return Err(not_started(format!("a step starts {MAX_STARTED} at most. Do the rest yourself")));
        }

        let (halt, switch) = scope.halt.with_switch("it was recalled");
        let mut actor: Actor =
            scope.start_child(&format!("agent {name}"), halt, scope.funds.set_aside(share));
        (actor.step, actor.depth) = (Arc::new(step), scope.depth + 1);
        let toolbox = start.mode.map_or_else(|| scope.toolbox.clone(), |mode| scope.toolbox.within(mode));
        let fork = start.fork.then(|| ActorFork::new(&actor, &toolbox)).transpose();
        let fork = fork.inspect_err(|cause| actor.end(Err(cause.clone())));
        let fork = fork.map_err(|cause| not_started(cause.trim_end_matches('.').into()))?;
        all.push(SubAgent::start(name.clone(), (actor, switch), &toolbox, fork));
        Ok(format!(
            "Started the agent {name}, with ${:.4}. message_agent waits for its answer.",
            share.dollars()
        ))
    }

    fn message(&self, scope: &StepScope<'_>, call: MessageAgent) -> Result<String, Refusal> {
        let mut all = self.all();
        let agent = find(&mut all, &call.agent)?;
        if let Some(message) = call.message.filter(|message| !message.trim().is_empty()) {
            if agent.has_ended() {
                let message = format!("Nothing was sent: {} Start another.", agent.state());
                return Err(Refusal::new(ErrorCode::Conflict, message));
            }
            agent.tell(message);
        }
        if call.wait != Some(false) {
            agent.wait(&scope.halt, call.timeout_ms.map_or(Duration::MAX, Duration::from_millis));
        }
        Ok(news_of(agent))
    }

    fn recall(&self, scope: &StepScope<'_>, call: RecallAgent) -> Result<String, Refusal> {
        let mut all = self.all();
        let agent = find(&mut all, &call.agent)?;
        agent.stop();
        let Some(mut fork) = agent.fork.take() else {
            let none = if call.merge { "\nIt has no fork, so nothing was merged." } else { "" };
            return Ok(news_of(agent) + none);
        };
        let (mut text, name) = (news_of(agent), fork.name().to_owned());
        if call.merge {
            text += "\n";
            text += &match fork.merge_into(&agent.actor, &scope.toolbox) {
                Ok(merged) if merged.conflicts.is_empty() => {
                    format!("Merged: {}.", merged.changes.as_ref().map_or("no file differs".into(), in_words))
                }
                Ok(merged) => {
                    format!("Its work was NOT merged: {}.", super::describe_conflict(&merged.conflicts))
                }
                Err(cause) => cause,
            };
        }
        if fork.leave(&agent.actor) {
            text += &format!("\nWhat was not merged is kept for the user, in the fork {name}.");
        }
        Ok(text)
    }

    fn all(&self) -> MutexGuard<'_, Vec<SubAgent>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn find<'a>(all: &'a mut [SubAgent], name: &str) -> Result<&'a mut SubAgent, Refusal> {
    let message = format!("You have no sub-agent {name:.80}. list_agents names those that you have.");
    all.iter_mut().find(|agent| agent.name == name.trim()).ok_or(Refusal::new(ErrorCode::NotFound, message))
}

/// Its answers come as JSON, so that no text in them can pass for Stockade's.
fn news_of(agent: &SubAgent) -> String {
    let shown = |answer: String| {
        let cut = answer.chars().nth(MAX_ANSWER_CHARACTERS).map(|_| " [Cut short. Ask for less.]");
        let answer = answer.chars().take(MAX_ANSWER_CHARACTERS).collect::<String>();
        format!("Its answer, as JSON: {}{}\n", json!(answer), cut.unwrap_or_default())
    };
    agent.take_answers().into_iter().map(shown).collect::<String>() + &agent.state()
}

fn check_name(name: &str, others: &[SubAgent]) -> Result<(), String> {
    if name.len() > MAX_NAME
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    {
        return Err(format!("a name is up to {MAX_NAME} letters, digits, `-` or `_`"));
    }
    match others.iter().any(|agent| agent.name == name) {
        true => Err(format!("the name {name} is taken. Give another")),
        false => Ok(()),
    }
}

/// With no tool that its parent lacks.
fn step_of(parent: &Actor, start: &StartAgent) -> Result<Step, String> {
    let Step { tools, mcp, effort, max_turns, .. } = &*parent.step;
    let is_wanted =
        |name: &&String| start.tools.as_ref().map_or(*name != AGENTS, |named| named.contains(name));
    let step = Step {
        tools: tools.iter().filter(is_wanted).cloned().collect(),
        mcp: mcp.iter().filter(is_wanted).cloned().collect(),
        effort: effort.clone(),
        max_turns: *max_turns,
        ..Step::new("", &start.prompt)
    };
    let lacking = start.tools.iter().flatten().find(|name| !tools.contains(name) && !mcp.contains(name));
    if let Some(name) = lacking {
        return Err(format!(
            "`{name:.80}` is not yours to give. Choose from: {}",
            [&tools[..], mcp].concat().join(", ")
        ));
    }
    if step.delegates() && parent.depth + 1 >= MAX_DEPTH {
        return Err(format!("sub-agents go {MAX_DEPTH} deep at most, so this one cannot have `{AGENTS}`"));
    }
    if step.prompt.trim().is_empty() { Err("the prompt is empty".into()) } else { Ok(step) }
}

/// The parent has to keep enough to read the answer.
fn share_of(parent: &Actor, start: &StartAgent) -> Result<Usd, String> {
    let left = parent.funds.left();
    match start.budget_usd.map(Usd::of) {
        None => Ok(left.split(4)),
        Some(wanted) if wanted <= left.split(2) => Ok(wanted),
        Some(_) => {
            let most = (left.split(2).dollars() * 1e4).floor() / 1e4;
            Err(format!("`budget_usd` can be half of what you have left, which makes ${most:.4}"))
        }
    }
}

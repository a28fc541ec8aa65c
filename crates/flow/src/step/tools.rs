//! The tools that one actor may call, and the jobs that it has started.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde_json::{Map, Value};
use stockade_api::{ErrorCode, Refusal, Status, TOOLS, ToolResult};
use stockade_toolbox::tools::stop_all;
use stockade_toolbox::{Author, CallControl, Program, Request, Risk, Toolbox, check_request};

use super::actor::Actor;
use super::agents::{self, Agents};
use super::extract::is_too_deep;
use super::scope::StepScope;
use super::servers::Server;
use crate::Event;
use crate::model::{Call, ToolOutput, ToolSpec};

const SIDE_BY_SIDE: usize = 8;

pub(super) struct Tools<'a> {
    pub scope: StepScope<'a>,
    pub agents: Agents,
    own_jobs: Arc<Mutex<BTreeSet<u64>>>,
    /// Keeps its keys and contexts apart from every other actor's.
    salt: u64,
    servers: Vec<Server>,
    /// Of all that the model can call, in the order in which the step lists them.
    names: Vec<String>,
}

impl<'a> Tools<'a> {
    /// Starts the actor's servers for `work`. Afterwards it ends them, with its jobs and its sub-agents.
    pub fn with(
        actor: &'a Actor,
        toolbox: &Toolbox,
        work: impl FnOnce(&Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let own_jobs = Arc::<Mutex<BTreeSet<u64>>>::default();
        let (jobs, trace, step) = (Arc::clone(&own_jobs), Arc::clone(&actor.run.trace), actor.name.clone());
        let session = Some(toolbox.session_name().to_owned());
        let control =
            Arc::new(CallControl::new().map_err(|error| error.to_string())?.on_launch(move |job_id| {
                jobs.lock().unwrap_or_else(PoisonError::into_inner).insert(job_id);
                trace.note(Event::Job { step: step.clone(), job_id, session: session.clone() });
            }));
        let _guard = actor.halt.guard(&control);
        let salt = getrandom::u64().map_err(|error| error.to_string())?;
        let scope = StepScope { actor, toolbox: toolbox.with_author(Author::unique()), control };
        let mut tools =
            Self { scope, agents: Agents::default(), own_jobs, salt, servers: Vec::new(), names: Vec::new() };
        let outcome = tools.start_servers().and_then(|()| work(&tools));
        tools.agents.recall_all();
        let ended = tools.end_jobs().inspect_err(|cause| actor.task().survivor = Some(cause.clone()));
        outcome.and(ended)
    }

    fn start_servers(&mut self) -> Result<(), String> {
        let Actor { run, step, .. } = self.scope.actor;
        for (name, spec) in run.flow.mcp.iter().filter(|(name, _)| step.mcp.contains(name)) {
            let server = Server::start(&self.scope, name, spec, &self.servers)
                .map_err(|cause| format!("the MCP server {name} failed: {cause}"))?;
            self.servers.push(server);
        }
        let mut offered = self.offered();
        offered.sort_by_key(|tool| {
            step.tools.iter().position(|named| *named == tool.name).unwrap_or(usize::MAX)
        });
        self.names = offered.into_iter().map(|tool| tool.name).collect();
        Ok(())
    }

    /// All that the model can call.
    pub fn offered(&self) -> Vec<ToolSpec> {
        let can_widen = self.scope.toolbox.can_widen();
        let own = TOOLS.iter().filter(|tool| self.has(tool.name)).map(|tool| ToolSpec {
            name: tool.name.into(),
            description: tool.description.into(),
            schema: tool.input_schema(can_widen),
        });
        let for_agents = self.scope.step.delegates().then(agents::specs).unwrap_or_default();
        own.chain(for_agents).chain(self.servers.iter().flat_map(Server::tools).cloned()).collect()
    }

    /// In order, but those that only read run side by side with their like.
    pub fn call_all(&self, calls: &[Call]) -> Vec<ToolOutput> {
        let calls: Vec<(&Call, bool)> =
            calls.iter().map(|call| (call, calls.len() > 1 && self.only_reads(call))).collect();
        let batches =
            calls.chunk_by(|one, next| one.1 && next.1).flat_map(|readers| readers.chunks(SIDE_BY_SIDE));
        let run = |batch: &[(&Call, bool)]| {
            std::thread::scope(|scope| {
                let threads: Vec<_> = batch.iter().map(|(call, _)| scope.spawn(|| self.call(call))).collect();
                let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                };
                threads.into_iter().map(join).collect::<Vec<_>>()
            })
        };
        batches.flat_map(run).collect()
    }

    fn end_jobs(&mut self) -> Result<(), String> {
        self.servers.drain(..).for_each(|server| server.close(&self.scope.run.runtime));
        let jobs = std::mem::take(&mut *self.own_jobs());
        let stopped = stop_all(&self.scope.toolbox, jobs)
            .map_err(|refusal| format!("its jobs could not be ended: {refusal}"))?;
        match stopped.into_iter().map(ToolResult::from).find(ToolResult::is_live) {
            Some(survivor) => Err(format!("one of its jobs could not be ended: {}", survivor.text)),
            None => Ok(()),
        }
    }

    fn own_jobs(&self) -> std::sync::MutexGuard<'_, BTreeSet<u64>> {
        self.own_jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has(&self, tool: &str) -> bool {
        self.scope.step.tools.iter().any(|named| named == tool)
    }

    fn only_reads(&self, call: &Call) -> bool {
        let is_routine = || {
            let arguments = call.parsed().ok().filter(|arguments| !arguments.contains_key("context"))?;
            let script = Program::Script(arguments.get("cmd")?.as_str()?.into());
            Some(
                check_request(
                    &self.scope.toolbox,
                    Request::new(script, self.scope.toolbox.workspace().into()),
                )
                .ok()?
                .risk
                    == Risk::Routine,
            )
        };
        TOOLS.iter().any(|tool| tool.name == call.name && tool.read_only)
            || call.name == "exec_command" && is_routine() == Some(true)
    }

    fn call(&self, call: &Call) -> ToolOutput {
        let (step, call_id, tool) = (self.scope.name.clone(), call.id.clone(), call.name.clone());
        let arguments = call.parsed().ok().map(Value::Object).filter(|parsed| !is_too_deep(parsed));
        let arguments = arguments.unwrap_or_else(|| call.arguments.clone().into());
        let started = Instant::now();
        let event =
            Event::ToolCall { step: step.clone(), call_id: call_id.clone(), tool: tool.clone(), arguments };
        self.scope.run.trace.note(event);
        let output = self.dispatch(call).unwrap_or_else(|refusal| self.present(refusal.into()));
        let (result, is_error) = (self.scope.run.secrets().mask(&output.text), output.is_error);
        let duration_ms = started.elapsed().as_millis() as u64;
        self.scope.run.trace.note(Event::ToolResult {
            step,
            call_id,
            tool,
            result: result.clone(),
            is_error,
            duration_ms,
        });
        ToolOutput {
            call_id: call.id.clone(),
            text: result,
            stub: self.scope.run.secrets().mask(&output.stub),
            ..output
        }
    }

    fn dispatch(&self, call: &Call) -> Result<ToolOutput, Refusal> {
        let not_run = |cause: String| Refusal::new(ErrorCode::NotPermitted, format!("Nothing ran: {cause}."));
        self.scope.halt.check().map_err(not_run)?;
        let names = &self.names;
        if !names.contains(&call.name) {
            let advice = if names.is_empty() {
                "It has none, so answer in text".into()
            } else {
                format!("Use one of: {}", names.join(", "))
            };
            return Err(not_run(format!("`{:.80}` is not a tool of this step. {advice}", call.name)));
        }
        let mut arguments = call.parsed().map_err(|error| {
            not_run(format!("the arguments are not a JSON object ({error}). Call it again"))
        })?;
        if let Some(server) =
            self.servers.iter().find(|server| server.tools().any(|tool| tool.name == call.name))
        {
            return server.call(&self.scope, &call.name, arguments);
        }
        if !self.has(&call.name) {
            let stub = "[This result was dropped to save context.]".into();
            let text = self.agents.call(&self.scope, &call.name, arguments.into())?;
            return Ok(ToolOutput { text, stub, ..ToolOutput::default() });
        }
        self.keep_to_step(&call.name, &mut arguments).map_err(not_run)?;
        let result = self.scope.once_approved(|| {
            self.scope.toolbox.call(&call.name, arguments.clone().into(), Some(&self.scope.control))
        });
        self.scope.claim_files(&result);
        Ok(self.present(result))
    }

    /// Steps share the session with each other and with people. So a step can only read another's job, and has
    /// keys and contexts of its own.
    fn keep_to_step(&self, tool: &str, arguments: &mut Map<String, Value>) -> Result<(), String> {
        let number = |name: &str| {
            let value = arguments.get(name)?;
            value
                .as_f64()
                .or_else(|| value.as_str()?.trim().parse().ok())
                .map(|number| number as u64)
                .filter(|&id| id > 0)
        };
        if let Some(id) = number("job_id").filter(|id| tool != "read_output" && !self.own_jobs().contains(id))
        {
            return Err(format!("job {id} is not one that this step started"));
        }
        for name in ["key", "context"] {
            if let Some(Value::String(text)) = arguments.get_mut(name).filter(|value| **value != "") {
                *text = stockade_blobs::Hash::of(format!("{} {text}", self.salt).as_bytes()).to_string();
            }
        }
        Ok(())
    }

    fn present(&self, result: ToolResult) -> ToolOutput {
        let way_back = match result.job_id {
            Some(id) if self.has("read_output") => {
                format!("read_output with job_id={id} and cursor=0 has it")
            }
            Some(id) => format!("It is in the log of job {id}"),
            None => "Repeat the call if it only reads".into(),
        };
        let stub = format!(
            "{:.200}\n[The rest was dropped to save context. {way_back}.]",
            result.text.lines().next().unwrap_or_default()
        );
        ToolOutput {
            call_id: String::new(),
            is_error: result.status == Status::Refused,
            text: result.text,
            image: result.image,
            stub,
        }
    }
}

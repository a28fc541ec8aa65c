//! The methods that a client calls.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, ContentBlock, GetTaskParams,
    GetTaskResult, Implementation, InitializeResult, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, Tool, ToolAnnotations, UpdateTaskParams,
};
use rmcp::{ErrorData, ServerHandler};
use serde_json::Map;
use stockade_api::{ErrorCode, INSTRUCTIONS, Refusal, Status, TOOLS, ToolResult};
use stockade_toolbox::{DEFAULT_WAIT, Toolbox, open_questions};
use tokio::sync::{Mutex, watch};

use super::call::{Calls, Step};
use super::cancellation::Cancellations;
use super::context::{Context, remote};
use super::elicitation;
use super::error::internal;
use super::tasks::Tasks;
use super::workspace::Workspace;

/// Claude Code would hide these behind a search, and a model that cannot see them runs and edits nothing.
const ALWAYS_LOADED: &[&str] = &[
    "exec_command",
    "write_stdin",
    "read_output",
    "stop_command",
    "read_file",
    "search_files",
    "edit_file",
    "write_file",
];
/// Above any result. Claude Code would show only a preview of a large one.
const RESULT_CHARS: u32 = 100_000;
/// The tools that take a budget large enough for that.
const BUDGET: &str = "max_output_tokens";

#[derive(Clone)]
pub(crate) struct Handler {
    workspace: Arc<Workspace>,
    structured: bool,
    /// The approvals that were put to this client in a result. It can answer no others.
    asked: Arc<Mutex<HashSet<String>>>,
    has_answered: Arc<AtomicBool>,
    calls: Calls,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> InitializeResult {
        let notice = self.workspace.notice();
        InitializeResult::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("stockade", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                notice.map_or(INSTRUCTIONS.into(), |notice| format!("{INSTRUCTIONS}\n\n{notice}")),
            )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let can_widen = self.workspace.can_widen();
        let tools = TOOLS.iter().map(|tool| {
            let (schema, mut meta) = (tool.input_schema(can_widen), Map::new());
            if ALWAYS_LOADED.contains(&tool.name) {
                meta.insert("anthropic/alwaysLoad".into(), true.into());
            }
            if schema["properties"].get(BUDGET).is_some() {
                meta.insert("anthropic/maxResultSizeChars".into(), RESULT_CHARS.into());
            }
            let annotations = ToolAnnotations::new().read_only(tool.read_only);
            let listed = Tool::new(tool.name, tool.description, schema).with_annotations(annotations);
            if meta.is_empty() { listed } else { listed.with_meta(meta.into()) }
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let (tool, started) = (request.name.clone(), Instant::now());
        let settled = self.workspace.settle(&request, &context).await;
        let mut step = match (settled, self.toolbox(&context)) {
            (Ok(Some(question)), _) => return Ok(CallToolResponse::InputRequired(question)),
            (Ok(None), Ok(toolbox)) => self.call_and_ask(&toolbox, request, &context).await?,
            (Err(refusal), _) | (_, Err(refusal)) => Step::Done(Box::new(refusal.into())),
        };
        if matches!(step, Step::Done(_)) && !context.ct.is_cancelled() {
            // Not every client shows its model the instructions.
            let is_first = !self.has_answered.swap(true, Ordering::Relaxed);
            step = step.with_notes(is_first.then(|| self.workspace.notice()).flatten());
            let unheard = std::mem::take(&mut *self.calls.unheard.lock().await);
            step = step.with_notes(unheard.into_iter().map(|id| {
                format!(
                    "Your client gave up on an earlier call, and its job {id} was not stopped. \
                     write_stdin waits for it, and stop_command ends it."
                )
            }));
        }
        let (status, response) = match step {
            Step::Ask(question) => (Status::PendingApproval, CallToolResponse::InputRequired(question)),
            Step::Task(task) => (Status::Running, CallToolResponse::Task(task)),
            Step::Done(result) => match &result.error {
                Some(refusal) if refusal.code == ErrorCode::UnknownTool => {
                    return Err(ErrorData::invalid_params(refusal.message.clone(), None));
                }
                _ => (result.status, self.as_content(*result)?.into()),
            },
        };
        remote(&context).inspect(|remote| remote.metrics.count_call(&tool, status, started.elapsed()));
        Ok(response)
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Result<GetTaskResult, ErrorData> {
        let (handler, toolbox) = (self.clone(), self.toolbox(&context).map_err(internal)?);
        let get =
            move || handler.calls.tasks.get(&toolbox, &request.task_id, |result| handler.as_content(result));
        tokio::task::spawn_blocking(get).await.map_err(internal)?.map(GetTaskResult::new)
    }

    /// A task never asks for input, so there is none to take.
    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Result<(), ErrorData> {
        Tasks::job(&*self.toolbox(&context).map_err(internal)?, &request.task_id).map(drop)
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Result<(), ErrorData> {
        let toolbox = self.toolbox(&context).map_err(internal)?;
        tokio::task::spawn_blocking(move || Tasks::cancel(&toolbox, &request.task_id))
            .await
            .map_err(internal)?
    }
}

impl Handler {
    pub fn new(workspace: Workspace, structured: bool, closing: watch::Receiver<bool>) -> Self {
        Self {
            workspace: Arc::new(workspace),
            structured,
            asked: Arc::default(),
            has_answered: Arc::default(),
            calls: Calls::new(closing),
        }
    }

    pub fn cancellations(&self) -> Cancellations {
        self.calls.cancellations.clone()
    }

    fn toolbox(&self, context: &Context) -> Result<Arc<Toolbox>, Refusal> {
        remote(context).map_or_else(|| self.workspace.toolbox(), |remote| Ok(Arc::clone(&remote.toolbox)))
    }

    fn as_content(&self, mut result: ToolResult) -> Result<CallToolResult, ErrorData> {
        let mut content = vec![ContentBlock::text(result.text.clone())];
        content.extend(result.image.take().map(|image| ContentBlock::image(image.data, image.mime_type)));
        let mut response = match result.status {
            Status::Refused => CallToolResult::error(content),
            _ => CallToolResult::success(content),
        };
        if self.structured {
            response.structured_content = Some(serde_json::to_value(result).map_err(internal)?);
        }
        Ok(response)
    }

    async fn call_and_ask(
        &self,
        toolbox: &Arc<Toolbox>,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<Step, ErrorData> {
        let call = async |waits| self.calls.run(Arc::clone(toolbox), request.clone(), context, waits).await;
        // Whoever holds the agent's token could answer a form, and that token must not approve.
        if remote(context).is_some() {
            return call(true).await;
        }
        if let Some(id) = &request.request_state
            && self.asked.lock().await.remove(id)
        {
            let reply = elicitation::reply_in(request.input_responses.as_ref());
            let recorded = elicitation::record(toolbox, id, reply);
            return Ok(call(recorded == Ok(true)).await?.with_unrecorded_answer(recorded.err()));
        }
        let step = call(true).await?;
        let Step::Done(result) = &step else { return Ok(step) };
        let posed =
            result.new_question.as_ref().filter(|_| elicitation::is_supported(context)).and_then(|id| {
                let open = open_questions(toolbox).ok()?;
                let question = open.iter().find(|open| open.approval.approval_id == *id)?;
                Some((id.clone(), elicitation::form(question)?))
            });
        let Some((id, form)) = posed else { return Ok(step) };
        if elicitation::is_stateless(context) {
            self.asked.lock().await.insert(id.clone());
            return Ok(Step::Ask(elicitation::as_result(form, id)));
        }
        // A task of its own, since the answer counts even if it comes after this call has returned.
        let (peer, recorder) = (context.peer.clone(), Arc::clone(toolbox));
        let asking = async move { elicitation::record(&recorder, &id, elicitation::send(&peer, form).await) };
        match context.ct.run_until_cancelled(tokio::time::timeout(DEFAULT_WAIT, tokio::spawn(asking))).await {
            Some(Ok(Ok(Ok(true)))) => call(true).await,
            Some(Ok(Ok(Err(refusal)))) => Ok(step.with_unrecorded_answer(Some(refusal))),
            _ => Ok(step),
        }
    }
}

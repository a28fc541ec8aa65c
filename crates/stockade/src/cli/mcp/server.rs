//! Maps MCP's requests, progress and cancellation onto the toolbox.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, InitializeResult,
    InputRequiredResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use stockade_toolbox::{
    CallControl, DEFAULT_WAIT, ErrorCode, INSTRUCTIONS, Progress, Refusal, Status, ToolResult, Toolbox,
};
use tokio::sync::{Mutex, mpsc, watch};

use super::elicitation;

/// Once input has ended, calls get this long to finish, so that piping requests in works.
const LAST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Server {
    pub toolbox: Result<Arc<Toolbox>, Refusal>,
    pub structured: bool,
    /// True once the client has closed our input.
    pub closing: watch::Receiver<bool>,
    /// The approvals that were put to this client in a result. It can answer no others.
    pub asked: Mutex<HashSet<String>>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> InitializeResult {
        InitializeResult::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("stockade", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let can_widen = self.toolbox.as_ref().is_ok_and(|toolbox| toolbox.can_widen());
        let tools = stockade_toolbox::tools().map(|tool| {
            let annotations = ToolAnnotations::new().read_only(tool.read_only);
            Tool::new(tool.name, tool.description, tool.input_schema(can_widen)).with_annotations(annotations)
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut result = match &self.toolbox {
            Ok(toolbox) => match self.call_and_ask(toolbox, request, &context).await? {
                Step::Done(result) => *result,
                Step::Ask(question) => return Ok(CallToolResponse::InputRequired(question)),
            },
            Err(refusal) => refusal.clone().into(),
        };
        if let Some(refusal) = result.error.as_ref().filter(|refusal| refusal.code == ErrorCode::UnknownTool)
        {
            return Err(ErrorData::invalid_params(refusal.message.clone(), None));
        }
        let mut content = vec![ContentBlock::text(result.text.clone())];
        content.extend(result.image.take().map(|image| ContentBlock::image(image.data, image.mime_type)));
        let mut response = match result.status {
            Status::Refused => CallToolResult::error(content),
            _ => CallToolResult::success(content),
        };
        if self.structured {
            response.structured_content = Some(serde_json::to_value(result).map_err(internal)?);
        }
        Ok(response.into())
    }
}

enum Step {
    Done(Box<ToolResult>),
    Ask(InputRequiredResult),
}

impl Server {
    async fn call_and_ask(
        &self,
        toolbox: &Arc<Toolbox>,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<Step, ErrorData> {
        let call =
            async |waits| self.call(Arc::clone(toolbox), request.clone(), context, waits).await.map(Box::new);
        if let Some(id) = &request.request_state
            && self.asked.lock().await.remove(id)
        {
            let is_answered =
                elicitation::record(toolbox, id, elicitation::reply_in(request.input_responses.as_ref()));
            return call(is_answered).await.map(Step::Done);
        }
        let result = call(true).await?;
        let posed =
            result.new_question.as_ref().filter(|_| elicitation::is_supported(context)).and_then(|id| {
                let question = toolbox
                    .open_questions()
                    .ok()?
                    .into_iter()
                    .find(|open| open.approval.approval_id == *id)?;
                Some((id.clone(), elicitation::form(&question)?))
            });
        let Some((id, form)) = posed else { return Ok(Step::Done(result)) };
        if elicitation::is_stateless(context) {
            self.asked.lock().await.insert(id.clone());
            return Ok(Step::Ask(elicitation::as_result(form, id)));
        }
        // A task of its own, since the answer counts even if it comes after this call has returned.
        let (peer, recorder) = (context.peer.clone(), Arc::clone(toolbox));
        let asking =
            tokio::spawn(
                async move { elicitation::record(&recorder, &id, elicitation::send(&peer, form).await) },
            );
        match context.ct.run_until_cancelled(tokio::time::timeout(DEFAULT_WAIT, asking)).await {
            Some(Ok(Ok(true))) => call(true).await.map(Step::Done),
            _ => Ok(Step::Done(result)),
        }
    }

    async fn call(
        &self,
        toolbox: Arc<Toolbox>,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        waits: bool,
    ) -> Result<ToolResult, ErrorData> {
        let (token, started) = (context.meta.get_progress_token(), std::time::Instant::now());
        let (reports, mut progress) = mpsc::channel::<Progress>(8);
        let mut control = CallControl::new().map_err(internal)?;
        if token.is_some() {
            control = control.on_progress(move |report| drop(reports.try_send(report)));
        }
        if !waits {
            control.interrupt();
        }
        let control = Arc::new(control);
        let mut call = tokio::task::spawn_blocking({
            let control = Arc::clone(&control);
            move || {
                toolbox.call(
                    &request.name,
                    request.arguments.map_or(Value::Null, Value::Object),
                    Some(&control),
                )
            }
        });

        let cut_short = async {
            let mut closing = self.closing.clone();
            let client_left = async {
                let _ = closing.wait_for(|closing| *closing).await;
                tokio::time::sleep(LAST_WAIT).await;
            };
            // A client that leaves has not asked for anything to stop.
            tokio::select! {
                () = context.ct.cancelled() => control.cancel(),
                () = client_left => control.interrupt(),
            }
            std::future::pending().await
        };
        let relay_progress = async {
            while let Some((report, token)) = progress.recv().await.zip(token.clone()) {
                let Progress { job_id, output, .. } = report;
                let message = if output.is_empty() { format!("job {job_id} is running") } else { output };
                let notification = ProgressNotificationParam::new(token, started.elapsed().as_secs_f64())
                    .with_message(message);
                let _ = context.peer.notify_progress(notification).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = &mut call => result.map_err(internal),
            never = cut_short => never,
            never = relay_progress => never,
        }
    }
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

//! Puts an approval to the client's user, in either generation of the protocol.

use rmcp::model::{
    ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult, InputResponses, ServerRequest,
};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use serde_json::json;
use stockade_api::{ErrorCode, Refusal};
use stockade_toolbox::{
    Answer, GrantScope, Question, Toolbox, answer_question, describe, summarize_approval,
};

const FORM: &str = "approval";
/// From this version on a server sends no requests, and returns its questions in a result.
const FIRST_STATELESS: &str = "2026-07-28";

pub(super) fn is_supported(context: &RequestContext<RoleServer>) -> bool {
    let declared = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    // One that names no mode means forms.
    declared.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

pub(super) fn is_stateless(context: &RequestContext<RoleServer>) -> bool {
    context.protocol_version().is_some_and(|version| version.as_str() >= FIRST_STATELESS)
}

/// The answer is required and has no default, so that a client which accepts every form approves nothing.
pub(super) fn form(question: &Question) -> Option<ElicitRequest> {
    let mut properties = json!({
        "approve": {"type": "boolean", "title": "Run this?"},
        "reason": {"type": "string", "title": "If not, what should the agent be told?"},
    });
    if question.rule.is_ok() {
        properties["always"] = json!({"type": "boolean", "title": "Allow this very command from now on"});
    }
    if question.savable().is_ok() {
        properties["workspace"] =
            json!({"type": "boolean", "title": "Give these permissions to every command in this workspace"});
    }
    let schema = json!({"type": "object", "properties": properties, "required": ["approve"]});
    Some(ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: format!("{}\n\n{}", summarize_approval(&question.approval), describe(&question.approval)),
        requested_schema: serde_json::from_value(schema).ok()?,
    }))
}

pub(super) async fn send(peer: &Peer<RoleServer>, form: ElicitRequest) -> Option<ElicitResult> {
    match peer.send_request(ServerRequest::ElicitRequest(form)).await {
        Ok(ClientResult::ElicitResult(reply)) => Some(reply),
        _ => None,
    }
}

pub(super) fn as_result(form: ElicitRequest, approval_id: String) -> InputRequiredResult {
    InputRequiredResult::new(Some([(FORM.into(), InputRequest::Elicitation(form))].into()), Some(approval_id))
}

pub(super) fn reply_in(responses: Option<&InputResponses>) -> Option<ElicitResult> {
    serde_json::from_value(responses?.get(FORM)?.clone()).ok()
}

/// Returns whether a person has answered. Some clients decline without asking, so that decides nothing.
pub(super) fn record(
    toolbox: &Toolbox,
    approval_id: &str,
    reply: Option<ElicitResult>,
) -> Result<bool, Refusal> {
    let accepted = reply.filter(|reply| reply.action == ElicitationAction::Accept);
    let fields = accepted.and_then(|reply| reply.content).unwrap_or_default();
    let answer = match fields["approve"].as_bool() {
        Some(true) if fields["workspace"] == true => Answer::ApproveFor(GrantScope::Workspace),
        Some(true) if fields["always"] == true => Answer::ApproveAlways,
        Some(true) => Answer::Approve,
        Some(false) => Answer::Deny(fields["reason"].as_str().unwrap_or_default().into()),
        None => return Ok(false),
    };
    match answer_question(toolbox, approval_id, answer, "MCP client", None) {
        // Repeating the call says what became of it: the denial that came first, or a new question.
        Err(refusal) if matches!(refusal.code, ErrorCode::Denied | ErrorCode::Conflict) => Ok(true),
        answered => answered.map(|_| true),
    }
}

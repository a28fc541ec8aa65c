//! Puts a request to a person, and waits for the answer.

use std::time::{Duration, Instant};

use stockade_api::{ErrorCode, PendingApproval, Refusal, printable};
use stockade_journal::{Answer, Approval, AuditEvent, LockedQuestions, Question, Session, audit};
use stockade_policy::{Approvals, Config, Decision, Grant, Permission};

use super::answers::answer_question;
use crate::control::CallControl;
use crate::host::Toolbox;

/// How long a call that repeats a question waits for its answer.
#[derive(Debug, Clone, Copy)]
pub struct ApprovalWait<'a> {
    pub time: Duration,
    pub control: Option<&'a CallControl>,
}

pub(crate) enum ApprovalState {
    Approved {
        id: String,
        covers_input: bool,
        /// What the person was shown that it gets.
        permissions: Vec<String>,
    },
    /// Another caller has used the approval that this one was waiting for.
    Spent(String),
    /// The policy no longer asks this question.
    Moot,
    Pending(PendingApproval),
}

/// Finds or poses the question about the request with this digest. A denial is a refusal. While there
/// is no answer, `is_moot` is asked at each wake.
pub(crate) fn seek(
    toolbox: &Toolbox,
    session: &Session,
    config: &Config,
    digest: &str,
    question: impl Fn() -> Question,
    is_moot: impl Fn() -> Result<bool, Refusal>,
    approval_wait: ApprovalWait<'_>,
) -> Result<ApprovalState, Refusal> {
    let deadline = Instant::now() + approval_wait.time;
    let mut questions = LockedQuestions::lock(session)?;
    let (mut current, is_new) = match questions.find(digest)? {
        Some(known) => (known, false),
        None => {
            let mut question = question();
            question.approval.details.extend(last_refusal(&questions.all()?, toolbox.session_name()));
            (questions.pose(digest, question)?, true)
        }
    };
    let id = current.approval.approval_id.clone();
    if is_new && let Err(refusal) = audit_question(session, config, &current.approval) {
        // Left in place, it could be approved without ever having been logged.
        session.or_log("withdraw a question", questions.spend(&id));
        return Err(refusal);
    }
    if let Some(approver) =
        toolbox.approver().filter(|_| matches!(current.answer, None | Some(Answer::Deny(_))))
    {
        drop(questions);
        let answer = (approver.ask)(&current);
        match answer
            .map(|answer| answer_question(toolbox, &id, answer, approver.name, current.answer.as_ref()))
        {
            // Someone else has been quicker, and the stored question says what they did.
            Some(Err(Refusal { code: ErrorCode::NotFound | ErrorCode::Denied, .. })) => {}
            Some(Err(refusal)) => return Err(refusal),
            Some(Ok(_)) | None => {}
        }
        questions = LockedQuestions::lock(session)?;
    }
    loop {
        match questions.find(digest)?.filter(|latest| latest.approval.approval_id == id) {
            Some(latest) => current = latest,
            None => return Ok(ApprovalState::Spent(id)),
        }
        let is_over = is_new
            || Instant::now() >= deadline
            || approval_wait.control.is_some_and(CallControl::is_interrupted);
        match &current.answer {
            Some(Answer::Deny(reason)) => return Err(denied(reason)),
            Some(answer) => {
                let covers_input = *answer == Answer::ApproveWithInput;
                return Ok(ApprovalState::Approved {
                    id,
                    covers_input,
                    permissions: current.approval.permissions,
                });
            }
            None if !is_new && is_moot()? => return Ok(ApprovalState::Moot),
            None if is_over => {
                let (reasons, workspace) = (current.approval.reasons, toolbox.workspace().into());
                return Ok(ApprovalState::Pending(PendingApproval {
                    approval_id: id,
                    reasons,
                    workspace,
                    is_new,
                }));
            }
            None => questions.into_watch().wait(deadline, approval_wait.control.map(CallControl::descriptor)),
        }
        questions = LockedQuestions::lock(session)?;
    }
}

/// For an action that is no job, and so spends its approval before it acts. `None` lets it go ahead.
pub(crate) fn seek_once(
    toolbox: &Toolbox,
    config: &Config,
    digest: &str,
    question: impl Fn() -> Question,
    approval_wait: ApprovalWait<'_>,
) -> Result<Option<PendingApproval>, Refusal> {
    if config.approvals == Approvals::Never {
        let reasons = question().approval.reasons.join("; ");
        let message = format!(r#"Nothing was done: {reasons}, and approvals = "never". Tell the user."#);
        return Err(Refusal::new(ErrorCode::NotPermitted, message));
    }
    let session = toolbox.session()?;
    loop {
        match seek(toolbox, &session, config, digest, &question, || Ok(false), approval_wait)? {
            ApprovalState::Approved { id, .. } if LockedQuestions::lock(&session)?.spend(&id)? => {
                return Ok(None);
            }
            ApprovalState::Pending(result) => return Ok(Some(result)),
            ApprovalState::Approved { .. } | ApprovalState::Spent(_) | ApprovalState::Moot => {}
        }
    }
}

pub(super) fn denied(reason: &str) -> Refusal {
    let reason = if reason.is_empty() { String::new() } else { format!(": {}", printable(reason)) };
    let message =
        format!("The user denied this{reason}. Do not try another way to the same end; ask them what to do.");
    Refusal::new(ErrorCode::Denied, message)
}

fn audit_question(session: &Session, config: &Config, approval: &Approval) -> Result<(), Refusal> {
    let grant = Grant {
        permissions: approval.permissions.iter().flat_map(|text| Permission::granted(text)).collect(),
        escalate: approval.escalate,
        approval_id: Some(approval.approval_id.clone()),
        covers_input: false,
    };
    let event = AuditEvent::Request {
        command: &approval.command,
        workdir: &approval.workdir,
        mode: config.mode,
        risk: approval.risk,
        decision: Decision::Ask,
        job_id: None,
        grant: &grant,
        reasons: &approval.reasons,
        justification: approval.justification.as_deref(),
        details: &approval.details,
    };
    audit::append(session, &event, &config.limits)
}

/// What a person said to the latest request of this session that they denied.
fn last_refusal(all: &[Question], session: &str) -> Option<(String, String)> {
    all.iter().rev().filter(|question| question.approval.session == session).find_map(|question| {
        match &question.answer {
            Some(Answer::Deny(reason)) => {
                Some(("last refused".into(), format!("{:.200}\n{reason}", question.approval.command)))
            }
            _ => None,
        }
    })
}

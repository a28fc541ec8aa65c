//! Takes a command, or input for one, through the policy and if need be past a person.

use std::ffi::OsString;

use stockade_api::{Backend, ErrorCode, Mode, PendingApproval, Refusal, inferred_denials, printable};
use stockade_blobs::Hash;
use stockade_jobs::Job;
use stockade_journal::{
    Answer, AuditEvent, LockedQuestions, Question, Session, Wanted, audit, job_of_key, list_jobs,
};
use stockade_policy::{
    Approvals, Clearance, Config, Decision, Input, Request, Risk, Verdict, first_release, steady,
};

use super::seek::{ApprovalState, ApprovalWait, denied, seek, seek_once};
use crate::host::{CallView, Toolbox, check_can_run, steering};
use crate::launch::Cleared;
use crate::masker::masker_for;

/// How many of the latest jobs are searched for a denial to show.
const RECENT_JOBS: usize = 10;
const INTERRUPT: char = '\u{3}';

#[derive(Debug)]
pub enum Authorization {
    Cleared(Box<Cleared>),
    /// Its key, or the approval that it waited for, has run this job.
    Ran(Box<Job>),
    Pending(PendingApproval),
}

/// How a request is told from others, with the variables that it is bound to.
enum Binding {
    Current(Vec<(OsString, OsString)>),
    /// The first release has stored a question about it, which is bound to the whole environment.
    FirstRelease(Vec<(OsString, OsString)>),
}

impl Binding {
    fn digest(&self, request: &Request, config: &Config) -> String {
        match self {
            Self::Current(variables) => request.digest(config, variables),
            Self::FirstRelease(variables) => first_release::command_digest(request, config, variables),
        }
    }
}

/// The one way to a [`Clearance`], without which nothing launches.
pub fn authorize(
    toolbox: &Toolbox,
    request: Request,
    approval_wait: ApprovalWait<'_>,
) -> Result<Authorization, Refusal> {
    let view = toolbox.working_view()?;
    let (session, verdict) = (view.session(), toolbox.judge(&view, request)?);
    let (request, config) = (&verdict.request, &verdict.config);
    // Nobody is asked about what could not run.
    check_can_run(session, config, verdict.grant.escalate)?;
    if verdict.decision() == Decision::Allow {
        let may_be_by_grant = !request.permissions.is_empty() && !config.saved.is_empty();
        if may_be_by_grant || config.rules.iter().any(|rule| rule.is_exact) {
            settle_by_policy(session, &binding_of(toolbox, session, &verdict).digest(request, config))?;
        }
        return cleared(verdict.clear(), view);
    }
    let job_of = |key: &str| {
        job_of_key(session, key, &request.fingerprint()).map(|id| id.map(|id| Job::repeated(session, id)))
    };
    if let Some(job) = request.key.as_deref().map(job_of).transpose()?.flatten() {
        return Ok(Authorization::Ran(job.into()));
    }
    if verdict.decision() == Decision::Deny {
        return Err(forbid(toolbox, session, &verdict));
    }
    let binding = binding_of(toolbox, session, &verdict);
    let digest = binding.digest(request, config);
    let is_moot = || {
        let now = toolbox.judge(&toolbox.working_view()?, request.clone())?;
        Ok(now.decision() != Decision::Ask
            || now.steering != verdict.steering
            || binding.digest(request, &now.config) != digest)
    };
    match seek(
        toolbox,
        session,
        config,
        &digest,
        || question_about(toolbox, session, &verdict),
        is_moot,
        approval_wait,
    )? {
        ApprovalState::Pending(result) => Ok(Authorization::Pending(result)),
        // A saved grant that it relied on has been forgotten, so it would get more than the person was shown.
        ApprovalState::Approved { id, permissions, .. }
            if verdict.to_approve.iter().any(|wanted| !permissions.contains(&wanted.to_string())) =>
        {
            // Unless that grant has only just been saved, and the verdict is out of date.
            if toolbox.config()?.saved == config.saved {
                LockedQuestions::lock(session)?.spend(&id)?;
            }
            authorize(toolbox, verdict.request, approval_wait)
        }
        // The policy may have changed while this call waited.
        ApprovalState::Approved { id, covers_input, .. }
            if let now = toolbox.config()?
                && now.saved == config.saved
                && binding.digest(request, &now) == digest
                && toolbox.judge(&toolbox.working_view()?, request.clone())?.steering == verdict.steering =>
        {
            steering::accept_shown(session, &verdict.steering);
            cleared(verdict.clear_by_approval(&id, covers_input), toolbox.working_view()?)
        }
        ApprovalState::Spent(id) if let Some(job) = job_of(&Clearance::key_of(&id))? => {
            Ok(Authorization::Ran(job.into()))
        }
        ApprovalState::Approved { .. } | ApprovalState::Spent(_) | ApprovalState::Moot => {
            authorize(toolbox, verdict.request, approval_wait)
        }
    }
}

fn binding_of(
    toolbox: &Toolbox,
    session: &Session,
    Verdict { request, config, grant, steering, .. }: &Verdict,
) -> Binding {
    let whole = Binding::FirstRelease(toolbox.environment().into());
    if steering.is_empty() && LockedQuestions::may_have_asked(session, &whole.digest(request, config)) {
        return whole;
    }
    // Saving a `secret:` for other commands must not change what this one is bound to.
    let allow = config.configured_allow().chain(&grant.permissions).chain(&request.permissions);
    let config = Config { allow: allow.cloned().collect(), ..config.clone() };
    let mut variables = steady(request, &config, toolbox.environment());
    // So that an approval does not hold for a remote that has changed again. No variable has this name.
    variables.extend(steering.iter().map(|reason| ("=steering".into(), reason.into())));
    Binding::Current(variables)
}

fn forbid(toolbox: &Toolbox, session: &Session, verdict: &Verdict) -> Refusal {
    let masker = masker_for(toolbox, &verdict.grant.widen(verdict.config.clone()));
    let reasons: Vec<String> = verdict.reasons.iter().map(|reason| masker.mask(reason)).collect();
    let event = AuditEvent::Request {
        command: &masker.mask(&verdict.request.program.preview()),
        workdir: verdict.request.folder(),
        mode: verdict.config.mode,
        risk: verdict.risk,
        decision: Decision::Deny,
        job_id: None,
        grant: &verdict.grant,
        reasons: &reasons,
        justification: None,
        details: &[],
    };
    session.or_log("audit a refused command", audit::append(session, &event, &verdict.config.limits));
    let message =
        format!("Nothing ran: {}. Work without it, or tell the user.", printable(&reasons.join("; ")));
    Refusal::new(ErrorCode::NotPermitted, message)
}

fn question_about(toolbox: &Toolbox, session: &Session, verdict: &Verdict) -> Question {
    let Verdict { request, grant, .. } = verdict;
    let masker = masker_for(toolbox, &grant.widen(verdict.config.clone()));
    let rule = verdict.narrowest_rule(&toolbox.surroundings(&verdict.config));
    let rule = rule.map_err(|cause| masker.mask(&cause)).and_then(|rule| {
        let holds_secret = rule.prefix.iter().any(|word| masker.holds_secret(word.as_bytes()));
        if holds_secret { Err("the command holds a secret".into()) } else { Ok(rule) }
    });
    let command = masker.mask(&request.program.start(usize::MAX));
    let mut question = Question::new(command, request.folder().into(), verdict.risk, rule);
    question.grounds = toolbox.grounds(verdict);
    let permissions = verdict.to_approve.iter().map(ToString::to_string).collect();
    question.wanted = Some(Wanted { permissions, is_all: !verdict.asks_for_more });
    let approval = &mut question.approval;
    approval.justification = request.justification.as_ref().map(|text| masker.mask(text));
    approval.reasons = verdict.reasons.iter().map(|reason| masker.mask(reason)).collect();
    approval.permissions = grant.permissions.iter().map(ToString::to_string).collect();
    let wide = grant.permissions.iter().filter(|permission| toolbox.wide_extent(permission).is_some());
    approval.wide = wide.map(ToString::to_string).collect();
    approval.escalate = grant.escalate;
    approval.details = details(verdict).map(|(label, text)| (label.into(), masker.mask(&text))).collect();
    approval.last_denial = last_denial(session);
    question
}

/// Input can make a job do anything that it is able to. `None` lets it through.
pub fn authorize_input(
    toolbox: &Toolbox,
    job: &Job,
    chars: &str,
    approval_wait: ApprovalWait<'_>,
) -> Result<Option<PendingApproval>, Refusal> {
    let only_interrupts = chars.chars().all(|character| character == INTERRUPT);
    let Some(record) =
        job.record().ok().filter(|record| record.is_live() && !record.grant.covers_input && !only_interrupts)
    else {
        return Ok(None);
    };
    let config = toolbox.config()?;
    let is_outside = record.sandbox.backend == Backend::None && config.mode != Mode::FullAccess;
    let reason = match config.approvals {
        _ if is_outside => "the job runs outside the sandbox, so its input needs approval",
        Approvals::Always => r#"input needs approval under approvals = "always""#,
        Approvals::OnRequest | Approvals::Never => return Ok(None),
    };
    let question = || {
        let rule = Err("it is input and not a command".into());
        let mut question =
            Question::new(record.command.clone(), record.workdir.clone(), Risk::Elevated, rule);
        question.approval.reasons = vec![reason.into()];
        question.approval.escalate = is_outside;
        question.grounds.job_id = Some(job.id());
        question.approval.details =
            vec![(format!("input for job {}", job.id()), masker_for(toolbox, &config).mask(chars))];
        question
    };
    let digest = Hash::of(format!("input {} {chars}", job.id()).as_bytes()).to_string();
    seek_once(toolbox, &config, &digest, question, approval_wait)
}

/// A saved rule or grant may allow a request that was put to a person before. It does not outweigh their denial.
fn settle_by_policy(session: &Session, digest: &str) -> Result<(), Refusal> {
    if !LockedQuestions::may_have_asked(session, digest) {
        return Ok(());
    }
    let questions = LockedQuestions::lock(session)?;
    match questions.find(digest)? {
        Some(Question { answer: Some(Answer::Deny(reason)), .. }) => Err(denied(&reason)),
        Some(question) => questions.spend(&question.approval.approval_id).map(drop),
        None => Ok(()),
    }
}

fn cleared(clearance: Option<Clearance>, view: CallView) -> Result<Authorization, Refusal> {
    let refusal = || Refusal::new(ErrorCode::Internal, "Nothing ran: the decision does not allow it.");
    clearance.map(|clearance| Authorization::Cleared(Cleared { clearance, view }.into())).ok_or_else(refusal)
}

fn details(verdict: &Verdict) -> impl Iterator<Item = (&'static str, String)> {
    let request = &verdict.request;
    let carried =
        request.context.iter().flat_map(|context| &context.variables).map(|(name, value)| match value {
            Some(value) => ("from context", format!("{}={}", name.display(), value.display())),
            None => ("from context", format!("unset {}", name.display())),
        });
    let input = match &request.input {
        Input::Text(text) if !text.is_empty() => Some(("stdin", text.clone())),
        Input::Open if verdict.grant.escalate => {
            Some(("input", "stays open; each line will need approval".into()))
        }
        Input::Open => Some(("input", "stays open, and the model can type to it".into())),
        Input::Caller if request.is_builtin => {
            Some(("by", "a program, through the sandbox API; any content is not shown".into()))
        }
        Input::Text(_) | Input::Caller => None,
    };
    let network = verdict.needs_network().then(|| ("network", "it is likely to need the network".into()));
    let denials = (verdict.grant.escalate && !verdict.config.deny.is_empty())
        .then(|| ("warning", "`deny` is not enforced outside the sandbox".into()));
    request
        .env
        .iter()
        .map(|pair| ("variable", pair.clone()))
        .chain(carried)
        .chain(request.user.clone().map(|user| ("as the user", user)))
        .chain(input)
        .chain(network)
        .chain(denials)
}

fn last_denial(session: &Session) -> Option<String> {
    let jobs = list_jobs(session, RECENT_JOBS).ok()?.jobs;
    jobs.into_iter().rev().find_map(|(id, record)| {
        let record = record.ok()?;
        let (seen, inferred) =
            (record.denied_seen.join(", "), inferred_denials(&record.denied, &record.denied_seen));
        let likely = Some(inferred).filter(|names| !names.is_empty()).or(record.likely_denied);
        let likely = likely.map(|what| format!("{what} (likely, going by its output)"));
        let what: Vec<String> =
            Some(seen).filter(|seen| !seen.is_empty()).into_iter().chain(likely).collect();
        (!what.is_empty()).then(|| format!("{} (job {id}: {:.100})", what.join("; "), record.command))
    })
}

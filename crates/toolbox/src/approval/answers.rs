//! The person's side: what waits, and what comes of an answer.

use stockade_api::{ErrorCode, Refusal, printable};
use stockade_journal::{Answer, Approval, GrantScope, LockedQuestions, Question};
use stockade_policy::{Config, Limits, Permission};

use crate::grants::{SavedGrant, Saving};
use crate::host::Toolbox;

const MAX_REASON_CHARS: usize = 2000;

#[derive(Debug)]
pub struct Answered {
    pub approval: Approval,
    /// The grants that the answer has saved.
    pub saved: Vec<SavedGrant>,
    /// What the answer has done, for the person who gave it.
    pub text: String,
}

/// Those of all the workspace's sessions that nobody has answered, oldest first.
pub fn open_questions(toolbox: &Toolbox) -> Result<Vec<Question>, Refusal> {
    let mut open = LockedQuestions::lock(&toolbox.session()?)?.all()?;
    open.retain(|question| question.answer.is_none());
    for question in &mut open {
        // One that cannot be judged must not hide the others, and can still be denied.
        let obsolete = toolbox.why_obsolete(question).unwrap_or_else(|refusal| Some(refusal.message));
        question.approval.details.extend(obsolete.map(|cause| ("cannot run".into(), cause)));
    }
    Ok(open)
}

/// Records the answer of a person who was shown the question while it had the answer `shown`. A denial that
/// has come since then holds. No tool leads here.
pub fn answer_question(
    toolbox: &Toolbox,
    id: &str,
    answer: Answer,
    decider: &str,
    shown: Option<&Answer>,
) -> Result<Answered, Refusal> {
    record_answer(toolbox, id, answer, decider, |denial| Some(denial) == shown)
}

/// Records an answer in place of any earlier one, which the text then names.
pub fn overrule_answer(
    toolbox: &Toolbox,
    id: &str,
    answer: Answer,
    decider: &str,
) -> Result<Answered, Refusal> {
    record_answer(toolbox, id, answer, decider, |_| true)
}

fn record_answer(
    toolbox: &Toolbox,
    id: &str,
    mut answer: Answer,
    decider: &str,
    may_lift: impl FnOnce(&Answer) -> bool,
) -> Result<Answered, Refusal> {
    if let Answer::Deny(reason) = &mut answer {
        *reason = reason.trim().chars().take(MAX_REASON_CHARS).collect();
    }
    let may_replace = |question: &Question| {
        if matches!(answer, Answer::Deny(_)) {
            return Ok(());
        }
        if let Some(denial @ Answer::Deny(_)) = &question.answer
            && !may_lift(denial)
        {
            let message = format!(
                "Nothing was approved: it has just been {}. `stockade approve {}` overrules that.",
                past_tense(denial, question),
                question.approval.approval_id
            );
            return Err(Refusal::new(ErrorCode::Denied, message));
        }
        toolbox.why_obsolete(question)?.map_or(Ok(()), |cause| {
            let message = format!(
                "Nothing was approved: the request can no longer run, because {cause}. \
                 The call has to be made again."
            );
            Err(Refusal::new(ErrorCode::Conflict, message))
        })
    };
    let limits = match toolbox.config() {
        // A denial needs no policy. These limits keep all of the audit log that any could.
        Err(_) if matches!(answer, Answer::Deny(_)) => Limits { state: u64::MAX, ..Config::default().limits },
        config => config?.limits,
    };
    let session = toolbox.session()?;
    let (questions, mut saving) = (LockedQuestions::lock(&session)?, None);
    // What is saved lies apart from the question, which keeps an answer that every release can read.
    let (stored, scope) = match answer {
        Answer::ApproveFor(scope) => (Answer::Approve, Some(scope)),
        _ => (answer.clone(), None),
    };
    let before = questions.answer(id, stored, decider, &limits, |question| {
        may_replace(question)?;
        saving = scope.map(|scope| saving_for(toolbox, question, scope)).transpose()?;
        Ok(())
    })?;
    let mut text = String::from(match answer {
        Answer::Deny(_) => "Denied.",
        Answer::ApproveAlways => "Approved, and saved as a rule: `stockade rules` lists it.",
        Answer::ApproveFor(_) => "Approved. It runs when the call is repeated.",
        _ => "Approved. It runs once, when the call is repeated.",
    });
    let committed =
        saving.map(|saving| saving.commit(&questions, decider, Some(&before.approval.approval_id)));
    // The approval stands by now, so this is no refusal.
    let saved = committed.transpose().unwrap_or_else(|refusal| {
        text += &format!(" Its permissions were NOT saved: {refusal}");
        None
    });
    let saved = saved.unwrap_or_default();
    text.extend(saved.iter().map(|grant| format!(" Saved {grant}.")));
    if let Some(earlier) = &before.answer {
        text = format!("It had been {}, which this overrules. {text}", past_tense(earlier, &before));
    }
    Ok(Answered { approval: before.approval, saved, text })
}

/// A session's grant is for the one that asked, whichever the answer is given in.
fn saving_for(toolbox: &Toolbox, question: &Question, scope: GrantScope) -> Result<Saving, Refusal> {
    let check = || {
        let texts = question.savable().map_err(|cause| {
            let message = format!("it has no permissions to save, because {cause}. Approve it for once.");
            Refusal::new(ErrorCode::NotPermitted, message)
        })?;
        let permissions: Vec<_> =
            texts.iter().map(|text| Permission::granted(text)).collect::<Result<_, _>>()?;
        Saving::check(
            &toolbox.in_session(&question.approval.session)?,
            permissions.clone(),
            &permissions,
            scope,
        )
    };
    check().map_err(|refusal| Refusal::new(refusal.code, format!("Nothing was approved: {refusal}")))
}

fn past_tense(answer: &Answer, question: &Question) -> String {
    let place =
        question.decider.as_ref().map(|decider| format!(" through the {decider}")).unwrap_or_default();
    match answer {
        Answer::Deny(reason) if reason.is_empty() => format!("denied{place}"),
        Answer::Deny(reason) => format!("denied{place} ({})", printable(reason)),
        _ => format!("approved{place}"),
    }
}

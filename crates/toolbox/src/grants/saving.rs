//! Saves grants and forgets them.

use stockade_api::{ErrorCode, Mode, Refusal, printable};
use stockade_journal::{AuditEvent, GrantChange, GrantScope, LockedQuestions, Session, audit, saved_grants};
use stockade_policy::{Config, Denials, NetworkPolicy, Permission};

use super::listing::SavedGrant;
use crate::host::Toolbox;

/// For a workspace, and again for each of its sessions.
const MAX_GRANTS: usize = 200;

/// Permissions that have been found fit to save. Hold the questions' lock from the check to the commit.
pub(crate) struct Saving {
    toolbox: Toolbox,
    session: Session,
    config: Config,
    scope: GrantScope,
    asked: Vec<Permission>,
    /// What the scope has already, and what it lacks of `asked`.
    old: Vec<Permission>,
    new: Vec<Permission>,
}

/// Saves all of them or none, and returns them as they are stored.
pub fn save_grants(
    toolbox: &Toolbox,
    permissions: &[String],
    scope: GrantScope,
    decider: &str,
) -> Result<Vec<SavedGrant>, Refusal> {
    let session = toolbox.session()?;
    let questions = LockedQuestions::lock(&session)?;
    let check = || {
        // One too many is enough to be refused, and each costs a look at the disk.
        let texts = || permissions.iter().take(MAX_GRANTS + 1);
        let resolved = texts().map(|text| toolbox.requested_permission(text)).collect::<Result<_, _>>()?;
        let written: Vec<Permission> = texts().map(|text| text.parse()).collect::<Result<_, _>>()?;
        Saving::check(toolbox, resolved, &written, scope)
    };
    let saving =
        check().map_err(|refusal| Refusal::new(refusal.code, format!("Nothing was saved: {refusal}")))?;
    saving.commit(&questions, decider, None)
}

impl Saving {
    /// `written` has the same permissions before their links were resolved, since a command may have made one.
    pub fn check(
        toolbox: &Toolbox,
        permissions: Vec<Permission>,
        written: &[Permission],
        scope: GrantScope,
    ) -> Result<Self, Refusal> {
        let (session, config) = (toolbox.session()?, toolbox.config()?);
        let denials = Denials::new(&config.deny, toolbox.workspace(), toolbox.home());
        if let Some(forbidden) =
            permissions.iter().chain(written).find(|permission| denials.forbid(permission))
        {
            let message = format!(
                "the configuration's `deny` forbids {}, and wins over any grant. Remove it from `deny` first.",
                printable(&forbidden.to_string())
            );
            return Err(Refusal::new(ErrorCode::NotPermitted, message));
        }
        let (old, mut asked) = (saved_grants::load(&session, scope)?, Vec::new());
        for permission in &permissions {
            if !asked.contains(permission) {
                asked.push(permission.clone());
            }
        }
        let new: Vec<Permission> = asked.iter().filter(|each| !old.contains(each)).cloned().collect();
        if permissions.len().max(old.len() + new.len()) > MAX_GRANTS {
            let message = format!(
                "a {scope} can have {MAX_GRANTS} saved grants. Remove some with `stockade allow --forget`, or put \
                 them in the configuration's `allow`."
            );
            return Err(Refusal::new(ErrorCode::TooLarge, message));
        }
        if !new.is_empty() {
            try_out(toolbox, &config, written)?;
        }
        Ok(Self { toolbox: toolbox.clone(), session, config, scope, asked, old, new })
    }

    pub fn commit(
        self,
        questions: &LockedQuestions<'_>,
        decider: &str,
        approval_id: Option<&str>,
    ) -> Result<Vec<SavedGrant>, Refusal> {
        let Self { toolbox, session, config, scope, asked, old, new } = self;
        if !new.is_empty() {
            let event = AuditEvent::GrantSaved(GrantChange::new(&new, scope, decider, approval_id));
            audit::append(&session, &event, &config.limits)?;
            questions.save_grants(&session, scope, &[old, new].concat())?;
        }
        // A request that is left on the list runs all the same when it is repeated.
        session.or_log("withdraw the requests that a grant answers", withdraw_answered(&toolbox, questions));
        Ok(asked.iter().map(|permission| SavedGrant::new(&toolbox, &config, permission, scope)).collect())
    }
}

/// A grant with which no sandbox can be built would have every later command refused.
fn try_out(toolbox: &Toolbox, config: &Config, permissions: &[Permission]) -> Result<(), Refusal> {
    let mut config = Config { mode: config.mode.min(Mode::Workspace), ..config.clone() };
    config.allow.extend_from_slice(permissions);
    NetworkPolicy::new(&config.allow, &config.deny).check_for_loops()?;
    toolbox.with_launcher(&toolbox.working_view()?, &config, |launcher| launcher.probe()).map(drop)
}

/// The removal of its question wakes a call that waits, which then runs. A denial stays.
fn withdraw_answered(toolbox: &Toolbox, questions: &LockedQuestions<'_>) -> Result<(), Refusal> {
    for question in questions.all()? {
        let wanted = question.wanted.as_ref().filter(|wanted| wanted.is_all && question.answer.is_none());
        let Some(wanted) = wanted else { continue };
        let asker = toolbox.in_session(&question.approval.session)?;
        let config = asker.config()?;
        let host = asker.surroundings(&config);
        let is_saved =
            |text: &String| Permission::granted(text).is_ok_and(|each| config.has_saved(&each, &host));
        if wanted.permissions.iter().all(is_saved) {
            questions.spend(&question.approval.approval_id)?;
        }
    }
    Ok(())
}

/// Forgets all of them or none, in that scope or else in both. Returns what was removed.
pub fn forget_grants(
    toolbox: &Toolbox,
    permissions: &[String],
    scope: Option<GrantScope>,
    decider: &str,
) -> Result<Vec<SavedGrant>, Refusal> {
    let (session, config) = (toolbox.session()?, toolbox.config()?);
    let questions = LockedQuestions::lock(&session)?;
    let mut lists = Vec::new();
    for each in saved_grants::SCOPES.into_iter().filter(|each| scope.is_none_or(|scope| scope == *each)) {
        lists.push((each, saved_grants::load(&session, each)?));
    }
    let mut unwanted = Vec::new();
    for text in permissions {
        // As it is listed comes first: a link may have taken the path's place since.
        let spellings = [Permission::granted(text), toolbox.requested_permission(text)].into_iter().flatten();
        let found = { spellings }.find(|each| lists.iter().any(|(_, saved)| saved.contains(each)));
        unwanted.push(found.ok_or_else(|| {
            let place = scope.map_or("session or workspace".into(), |scope| scope.to_string());
            let message = format!(
                "Nothing was forgotten: {:.200} is not saved for this {place}. `stockade allow` lists what is.",
                printable(text)
            );
            Refusal::new(ErrorCode::NotFound, message)
        })?);
    }
    let mut forgotten = Vec::new();
    for (scope, saved) in lists {
        let (removed, kept): (Vec<_>, Vec<_>) = saved.into_iter().partition(|each| unwanted.contains(each));
        if removed.is_empty() {
            continue;
        }
        questions.save_grants(&session, scope, &kept)?;
        // Access must be able to shrink even when the log cannot grow.
        let event = AuditEvent::GrantForgotten(GrantChange::new(&removed, scope, decider, None));
        session.or_log("audit a forgotten grant", audit::append(&session, &event, &config.limits));
        forgotten
            .extend(removed.iter().map(|permission| SavedGrant::new(toolbox, &config, permission, scope)));
    }
    Ok(forgotten)
}

//! Makes, lists and revokes the tokens for a workspace's servers. No tool leads here.

use stockade_api::{ErrorCode, Refusal};
use stockade_journal::tokens::{self, StoredToken};
use stockade_journal::{AuditEvent, Terms, audit, unusable};

use crate::host::Toolbox;

/// For the toolbox's session and its forks if it `is_for_session`, and otherwise for all. Returns its text too.
pub fn create_token(toolbox: &Toolbox, is_for_session: bool) -> Result<(StoredToken, String), Refusal> {
    let (session, config) =
        if is_for_session { toolbox.working_session()? } else { (toolbox.session()?, toolbox.config()?) };
    let scope = || {
        let terms = Terms::ensure(&session.dir)?;
        Terms::sync(&session.dir).map(|()| (session.name().into(), terms.id)).map_err(unusable)
    };
    let (token, text) = tokens::create(&session.workspace_dir, is_for_session.then(scope).transpose()?)?;
    let event =
        AuditEvent::TokenCreated { token_id: &token.id, opens: is_for_session.then_some(session.name()) };
    // Nobody has seen it yet.
    audit::append(&session, &event, &config.limits)
        .inspect_err(|_| _ = tokens::revoke(&session.workspace_dir, &token.id))?;
    Ok((token, text))
}

/// Each with whether its session has been dropped since.
pub fn list_tokens(toolbox: &Toolbox) -> Result<Vec<(StoredToken, bool)>, Refusal> {
    let own = toolbox.session()?;
    let is_there = |(name, id): &(String, u64)| {
        own.sibling(name)
            .and_then(|session| Terms::read(&session.dir))
            .is_ok_and(|terms| terms.is_some_and(|terms| terms.id == *id))
    };
    let all = tokens::list(&own.workspace_dir).map_err(unusable)?.into_iter();
    Ok(all.map(|token| (token.clone(), token.session.is_some_and(|session| !is_there(&session)))).collect())
}

pub fn revoke_token(toolbox: &Toolbox, id: &str) -> Result<(), Refusal> {
    let session = toolbox.session()?;
    if tokens::revoke(&session.workspace_dir, id).map_err(unusable)?.is_none() {
        let message =
            format!("This workspace has no token with the id {id:.40}. `stockade token ls` lists them.");
        return Err(Refusal::new(ErrorCode::NotFound, message));
    }
    // A broken configuration must not keep a token alive.
    let limits = toolbox.config().unwrap_or_default().limits;
    session.or_log(
        "audit a revoked token",
        audit::append(&session, &AuditEvent::TokenRevoked { token_id: id }, &limits),
    );
    Ok(())
}

/// `None` unless `text` is one of the workspace's tokens.
pub fn find_token(toolbox: &Toolbox, text: &str) -> Result<Option<StoredToken>, Refusal> {
    tokens::find(&toolbox.session()?.workspace_dir, text).map_err(unusable)
}

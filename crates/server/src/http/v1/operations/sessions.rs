use stockade_api::v1::{
    DropQuery, Merge, NewFork, NewSession, Problem, ServerInfo, SessionInfo, SessionList,
};
use stockade_api::{DropResult, ErrorCode, MergeResult};
use stockade_toolbox::{
    check_image_allowed, check_merge, create_session, describe_session, fork_on_terms, list_some_sessions,
    merge_fork,
};

use crate::http::v1::call::Call;
use crate::http::v1::shapes::{Json, Query};

pub(super) fn server(call: &mut Call, (): ()) -> Result<Json<ServerInfo>, Problem> {
    let session = call.access()?.session.clone().map(|(name, _)| name);
    Ok(Json(ServerInfo { version: env!("CARGO_PKG_VERSION").into(), session }))
}

pub(super) fn list(call: &mut Call, (): ()) -> Result<Json<SessionList>, Problem> {
    let (access, toolbox) = (call.access()?, &call.api.sessions.toolbox);
    Ok(Json(SessionList { sessions: list_some_sessions(toolbox, |name| access.opens_name(toolbox, name))? }))
}

pub(super) fn create(call: &mut Call, Json(new): Json<NewSession>) -> Result<Json<SessionInfo>, Problem> {
    if let Some((own, _)) = &call.access()?.session {
        let message = format!("No session was made: this token opens only {own}. Work there, or fork it.");
        return Err(Problem::new(ErrorCode::NotPermitted, message));
    }
    let (sessions, toolbox) = (&call.api.sessions, &call.api.sessions.toolbox);
    new.image
        .iter()
        .try_for_each(|image| check_image_allowed(&call.api.images, toolbox, image, "this server"))?;
    let is_reuse = new.reuse && new.name.as_ref().is_some_and(|name| toolbox.existing_session(name).is_ok());
    Ok(Json(describe_session(
        &sessions.add((new.name.is_some(), is_reuse), || create_session(toolbox, new))?.toolbox,
    )?))
}

pub(super) fn describe(call: &mut Call, (): ()) -> Result<Json<SessionInfo>, Problem> {
    Ok(Json(describe_session(&*call.session()?)?))
}

pub(super) fn drop(call: &mut Call, Query(query): Query<DropQuery>) -> Result<Json<DropResult>, Problem> {
    let session = call.session()?;
    Ok(Json(call.api.sessions.remove(session.session_name(), query.force)?))
}

pub(super) fn fork(call: &mut Call, Json(mut new): Json<NewFork>) -> Result<Json<SessionInfo>, Problem> {
    let parent = call.session()?;
    // It could otherwise take a name that someone else is about to work under.
    if call.access()?.session.is_some() && new.name.is_some() {
        let message =
            "No fork was made: a token for one session cannot choose a fork's name. Leave `name` out.";
        return Err(Problem::new(ErrorCode::NotPermitted, message));
    }
    // Nor can it outlast its session by a fork.
    if call.access()?.session.is_some() {
        let parents = parent.terms().and_then(|terms| terms.ttl_ms);
        new.terms.ttl_ms = new.terms.ttl_ms.into_iter().chain(parents).min();
    }
    let mut notes = Vec::new();
    let fork = call.api.sessions.add((new.name.is_some(), false), || {
        let made;
        (made, notes) = fork_on_terms(&parent, new, Some(&call.control))?;
        Ok(made)
    })?;
    Ok(Json(SessionInfo { notes, ..describe_session(&fork.toolbox)? }))
}

pub(super) fn merge(call: &mut Call, Json(merge): Json<Merge>) -> Result<Json<MergeResult>, Problem> {
    let (target, fork) = (call.session()?, call.open(&merge.fork)?);
    let act = if merge.check { check_merge } else { merge_fork };
    Ok(Json(act(&target, fork.session_name(), merge.prefer)?))
}

//! Lets a request be repeated, and do its work once.

use axum::http::HeaderMap;
use stockade_api::v1::Problem;
use stockade_api::{ErrorCode, Refusal};
use stockade_toolbox::Claim;

use super::call::Call;
use super::route::Route;
use super::shapes::Answer;
use super::upload::Incoming;

pub(super) const KEY_HEADER: &str = "Idempotency-Key";
pub(super) const MAX_KEY_BYTES: usize = 255;

pub(super) fn key_in(headers: &HeaderMap) -> Result<Option<String>, Refusal> {
    match Vec::from_iter(headers.get_all(KEY_HEADER))[..] {
        [] => Ok(None),
        [key]
            if let Ok(key) = key.to_str()
                && key.len() <= MAX_KEY_BYTES =>
        {
            Ok(Some(key.into()).filter(|_| !key.is_empty()))
        }
        _ => Err(Refusal::invalid("Send one Idempotency-Key, of up to 255 characters of ASCII.")),
    }
}

/// An upload's digest is known only after the work, so it is stored in front of the answer.
pub(super) fn run_once(call: &mut Call, route: &Route, key: &str) -> Result<Answer, Problem> {
    let request = [format!("{} {}\n", route.method, call.uri).as_bytes(), &call.whole_body].concat();
    let mut owner = call.access().map_or("console", |access| &access.owner).to_owned();
    // A later session of the same name has keys of its own.
    if route.path().contains("{session}") && !route.ends_session {
        owner.extend(call.session()?.terms().map(|terms| format!(" {}", terms.id)));
    }
    let digest = |call: &mut Call| call.incoming.as_mut().map_or(Ok(String::new()), Incoming::digest);
    let claimed = match call.api.sessions.toolbox.claim_request((&owner, key), &request)? {
        Claim::Answered(stored) => {
            let message =
                "Nothing was done: this key was used before, for other content. Give each upload its own.";
            let json = stored.strip_prefix(digest(call)?.as_bytes());
            return json
                .map(|json| Answer::Json(json.into()))
                .ok_or(Problem::new(ErrorCode::KeyConflict, message));
        }
        Claim::New(claimed) => claimed,
    };
    let outcome = (route.run)(call);
    match &outcome {
        Ok(Answer::Json(json)) => claimed.answer(&[digest(call)?.as_bytes(), json].concat()),
        Err(problem) if problem.refusal.code != ErrorCode::Unconfirmed => claimed.give_up(),
        _ => {}
    }
    outcome
}

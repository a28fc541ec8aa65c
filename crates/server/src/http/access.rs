//! What an agent's or a program's token opens, and how often it may ask.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use stockade_api::Refusal;
use stockade_toolbox::{Toolbox, find_token};

use super::guard::{bearer, unauthorized};
use super::refusal::turn_away;
use super::token::Token;
use crate::threads::locked;

const REQUESTS_PER_SECOND: u32 = 5000;
/// A token that has been quiet can make this many seconds' requests at once.
const BURST: Duration = Duration::from_secs(2);

pub(super) struct Doorkeeper {
    toolbox: Arc<Toolbox>,
    own_token: Token,
    /// For each token, when it will have waited off all its requests.
    paid_until: Mutex<HashMap<String, Instant>>,
}

/// Comes with each request that has been let in.
#[derive(Clone)]
pub(super) struct Access {
    /// Tells one token from another. It is empty for the server's own.
    pub owner: String,
    /// The name and the id of the one session that it opens, with its forks.
    pub session: Option<(String, u64)>,
    stored: Option<(Token, Arc<Toolbox>)>,
}

impl Doorkeeper {
    pub fn new(toolbox: Arc<Toolbox>, own_token: Token) -> Arc<Self> {
        Arc::new(Self { toolbox, own_token, paid_until: Mutex::default() })
    }

    fn access_of(&self, token: Token) -> Result<Option<Access>, Refusal> {
        if token == self.own_token {
            return Ok(Some(Access { owner: String::new(), session: None, stored: None }));
        }
        let found = find_token(&self.toolbox, token.as_str())?;
        let stored = Some((token, Arc::clone(&self.toolbox)));
        Ok(found.map(|found| Access { owner: found.id, session: found.session, stored }))
    }

    fn may_ask_now(&self, owner: &str) -> bool {
        let (now, mut all) = (Instant::now(), locked(&self.paid_until));
        let paid_until = all.entry(owner.into()).or_insert(now);
        charge(paid_until, now)
    }
}

fn charge(paid_until: &mut Instant, now: Instant) -> bool {
    let has_credit = *paid_until < now + BURST;
    if has_credit {
        *paid_until = now.max(*paid_until) + Duration::from_secs(1) / REQUESTS_PER_SECOND;
    }
    has_credit
}

impl Access {
    /// Whether its token has been revoked since, for a request that goes on and on.
    pub fn has_lapsed(&self) -> bool {
        self.stored
            .as_ref()
            .is_some_and(|(token, toolbox)| !matches!(find_token(toolbox, token.as_str()), Ok(Some(_))))
    }

    /// Whether it opens the session with these tools.
    pub fn opens(&self, session: &Toolbox) -> bool {
        self.session.as_ref().is_none_or(|(_, id)| session.terms().is_some_and(|terms| terms.is_within(*id)))
    }

    /// The same, by its name, which may be any text.
    pub fn opens_name(&self, toolbox: &Toolbox, name: &str) -> bool {
        let is_within =
            |id| toolbox.terms_of(name).is_ok_and(|terms| terms.is_some_and(|terms| terms.is_within(id)));
        self.session.as_ref().is_none_or(|(_, id)| is_within(*id))
    }
}

pub(super) async fn admit(
    State(keeper): State<Arc<Doorkeeper>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(token) = bearer(request.headers()) else { return unauthorized(request) };
    let access = match keeper.access_of(token) {
        Ok(Some(access)) => access,
        Ok(None) => return unauthorized(request),
        Err(_) => {
            let message =
                "The token cannot be checked, since the server's state folder is unusable. Try again.";
            return turn_away(request, StatusCode::SERVICE_UNAVAILABLE, message);
        }
    };
    if !keeper.may_ask_now(&access.owner) {
        let message = "Nothing was done: a token may make 5,000 requests a second. Try again.";
        return ([(RETRY_AFTER, "1")], turn_away(request, StatusCode::TOO_MANY_REQUESTS, message))
            .into_response();
    }
    request.extensions_mut().insert(access);
    next.run(request).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_let_through_and_then_only_the_rate() {
        let start = Instant::now();
        let mut paid_until = start;
        let mut admitted_at = |now| (0..20_000).filter(|_| charge(&mut paid_until, now)).count();
        assert_eq!(admitted_at(start), 10_000);
        assert_eq!(admitted_at(start + Duration::from_secs(1)), 5000);
        assert_eq!(admitted_at(start + Duration::from_secs(60)), 10_000);
    }
}

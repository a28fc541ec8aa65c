//! `/mcp`. Nothing is kept between requests in either generation of the protocol, so no client notices a restart.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use rmcp::model::RequestId;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use stockade_api::check_json_size;
use stockade_toolbox::{Author, Lease, Toolbox};
use tokio::sync::watch;

use super::access::Access;
use super::body::{Unread, read_whole};
use super::connections::Connection;
use super::refusal::refusal;
use super::sessions::Sessions;
use super::token::Token;
use crate::limits::{MAX_MESSAGE_BYTES, TOO_LARGE};
use crate::mcp::{Cause, Handler, Remote, Workspace};
use crate::metrics::Metrics;
use crate::threads::locked;

const SESSION: &str = "stockade-session";
/// All that it is used for here is to tell one client's request ids and changes from another's.
const CLIENT: &str = "mcp-session-id";

/// Whose token it has, and its id.
type Client = (String, HeaderValue);
type Cancel = watch::Sender<Option<Cause>>;

struct Endpoint {
    sessions: Arc<Sessions>,
    metrics: Arc<Metrics>,
    protocol: StreamableHttpService<Handler, NeverSessionManager>,
    cancelable: Mutex<HashMap<(Client, RequestId), Cancel>>,
}

/// As much of a message as it takes to route a cancellation.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    method: String,
    id: Option<RequestId>,
    params: Option<Cancellation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancellation {
    request_id: Option<RequestId>,
    reason: Option<String>,
}

pub(super) fn routes(
    sessions: &Arc<Sessions>,
    metrics: &Arc<Metrics>,
    structured: bool,
    closing: watch::Receiver<bool>,
) -> Router {
    let handler = Handler::new(Workspace::Known(Ok(Arc::clone(&sessions.toolbox))), structured, closing);
    // The guard has checked Host and Origin.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_MESSAGE_BYTES);
    let endpoint = Endpoint {
        sessions: Arc::clone(sessions),
        metrics: Arc::clone(metrics),
        protocol: StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config),
        cancelable: Mutex::default(),
    };
    Router::new().route("/mcp", post(receive).with_state(Arc::new(endpoint)))
}

async fn receive(
    State(endpoint): State<Arc<Endpoint>>,
    Extension(access): Extension<Access>,
    request: Request,
) -> Response {
    let (mut head, body) = request.into_parts();
    let body = match read_whole(body, MAX_MESSAGE_BYTES).await {
        Ok(body) => body,
        Err(Unread::TooLarge) => return refusal(StatusCode::PAYLOAD_TOO_LARGE, TOO_LARGE),
        Err(Unread::Cut) => return refusal(StatusCode::BAD_REQUEST, "The body was cut short."),
        Err(Unread::Late) => {
            return refusal(StatusCode::REQUEST_TIMEOUT, "The body did not arrive within 60 seconds.");
        }
    };
    if let Err(too_large) = check_json_size(&body) {
        return refusal(StatusCode::PAYLOAD_TOO_LARGE, &too_large.message);
    }
    let (toolbox, lease) = match endpoint.session_for(&head, &access).await {
        Ok(session) => session,
        Err(cause) if access.session.is_some() => return refusal(StatusCode::FORBIDDEN, &cause),
        Err(cause) => {
            return refusal(
                StatusCode::BAD_REQUEST,
                &format!("The Stockade-Session header is unusable. {cause}"),
            );
        }
    };
    // The protocol's own parser answers whatever this one cannot read.
    let outline: Outline = serde_json::from_slice(&body).unwrap_or_default();
    // Without an id, the client could not cancel its calls.
    let new_client = match (outline.method == "initialize").then(Token::generate).transpose() {
        Ok(id) => id.and_then(|id| HeaderValue::from_str(id.as_str()).ok()),
        Err(error) => {
            return refusal(
                StatusCode::INTERNAL_SERVER_ERROR,
                &format!("No id can be made for the client: {error}."),
            );
        }
    };
    let canceled =
        endpoint.route_cancellation(head.headers.get(CLIENT).map(|id| (access.owner, id.clone())), outline);
    head.extensions.insert(Remote {
        toolbox,
        _lease: lease.map(Arc::new),
        canceled,
        metrics: Arc::clone(&endpoint.metrics),
    });
    let mut response =
        endpoint.protocol.handle(Request::from_parts(head, Body::from(body))).await.into_response();
    if let Some(id) = new_client {
        response.headers_mut().insert(CLIENT, id);
    }
    response
}

/// The newer protocol has no id for a client, which leaves its connection. A proxy's may carry several clients.
fn author_of(head: &Parts) -> Author {
    let is_proxied =
        ["forwarded", "via", "x-forwarded-for"].iter().any(|name| head.headers.contains_key(*name));
    match (head.headers.get(CLIENT), head.extensions.get::<Connection>()) {
        (Some(id), _) => Author::named(id),
        (None, Some(connection)) if !is_proxied => connection.author.clone(),
        _ => Author::of_connection(),
    }
}

impl Endpoint {
    async fn session_for(
        &self,
        head: &Parts,
        access: &Access,
    ) -> Result<(Arc<Toolbox>, Option<Lease>), String> {
        let name = match head.headers.get_all(SESSION).iter().collect::<Vec<_>>()[..] {
            [] => access.session.clone().map(|(own, _)| own),
            [name] => Some(String::from_utf8_lossy(name.as_bytes()).into()),
            _ => return Err("Send it once.".into()),
        };
        let Some(name) = name else {
            return Ok((self.sessions.toolbox.with_author(author_of(head)).into(), None));
        };
        let (sessions, access) = (Arc::clone(&self.sessions), access.clone());
        // It waits if the session is just expiring.
        let open = tokio::task::spawn_blocking(move || match access.session {
            Some(_) => sessions.open(&access, &name),
            None => sessions.open_or_make(&name),
        });
        let open = open.await.map_err(|error| error.to_string())?.map_err(|refusal| refusal.message)?;
        Ok((open.toolbox.with_author(author_of(head)).into(), open.lease))
    }

    /// Passes a cancellation on to its call, and returns the way for one to reach this request.
    fn route_cancellation(&self, client: Option<Client>, outline: Outline) -> watch::Receiver<Option<Cause>> {
        let ((cancel, canceled), mut calls) = (watch::channel(None), locked(&self.cancelable));
        calls.retain(|_, cancel| !cancel.is_closed());
        match (client, &*outline.method, outline.id, outline.params) {
            (Some(client), "tools/call", Some(id), _) => drop(calls.insert((client, id), cancel)),
            (
                Some(client),
                "notifications/cancelled",
                _,
                Some(Cancellation { request_id: Some(id), reason }),
            ) => {
                let cause = Cause::of(reason.as_deref());
                calls
                    .get(&(client, id))
                    .inspect(|cancel| cancel.send_modify(|first| _ = first.get_or_insert(cause)));
            }
            _ => {}
        }
        canceled
    }
}

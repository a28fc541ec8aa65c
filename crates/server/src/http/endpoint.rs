//! `/mcp`. Nothing is kept between requests in either generation of the protocol, so no client notices a restart.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::StreamExt;
use rmcp::model::RequestId;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use stockade_api::check_json_size;
use stockade_toolbox::{Author, Toolbox};
use tokio::sync::watch;

use super::connections::Connection;
use super::refusal::{discard, refusal};
use super::token::Token;
use crate::limits::{MAX_MESSAGE_BYTES, TOO_LARGE};
use crate::mcp::{Cause, Handler, Remote, Workspace};
use crate::metrics::Metrics;
use crate::threads::locked;

const SESSION: &str = "stockade-session";
/// All that it is used for here is to tell one client's request ids and changes from another's.
const CLIENT: &str = "mcp-session-id";
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

type Cancel = watch::Sender<Option<Cause>>;

struct Endpoint {
    toolbox: Arc<Toolbox>,
    metrics: Arc<Metrics>,
    protocol: StreamableHttpService<Handler, NeverSessionManager>,
    cancelable: Mutex<HashMap<(HeaderValue, RequestId), Cancel>>,
    /// Names that have been a fork's. A client that goes on using one must not get the host's files instead.
    with_own_files: Mutex<HashSet<String>>,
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
    toolbox: &Arc<Toolbox>,
    metrics: &Arc<Metrics>,
    structured: bool,
    closing: watch::Receiver<bool>,
) -> Router {
    let handler = Handler::new(Workspace::Known(Ok(Arc::clone(toolbox))), structured, closing);
    // The guard has checked Host and Origin.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_MESSAGE_BYTES);
    let endpoint = Endpoint {
        toolbox: Arc::clone(toolbox),
        with_own_files: Mutex::default(),
        metrics: Arc::clone(metrics),
        protocol: StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config),
        cancelable: Mutex::default(),
    };
    Router::new().route("/mcp", post(receive).with_state(Arc::new(endpoint)))
}

async fn receive(State(endpoint): State<Arc<Endpoint>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let body = match tokio::time::timeout(BODY_TIMEOUT, read(body)).await {
        Ok(Ok(body)) => body,
        Ok(Err((status, message))) => return refusal(status, message),
        Err(_) => return refusal(StatusCode::REQUEST_TIMEOUT, "The body did not arrive within 60 seconds."),
    };
    if let Err(too_large) = check_json_size(&body) {
        return refusal(StatusCode::PAYLOAD_TOO_LARGE, &too_large.message);
    }
    let toolbox = match endpoint.toolbox_for(&head) {
        Ok(toolbox) => toolbox,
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
    let canceled = endpoint.route_cancellation(head.headers.get(CLIENT), outline);
    head.extensions.insert(Remote { toolbox, canceled, metrics: Arc::clone(&endpoint.metrics) });
    let mut response =
        endpoint.protocol.handle(Request::from_parts(head, Body::from(body))).await.into_response();
    if let Some(id) = new_client {
        response.headers_mut().insert(CLIENT, id);
    }
    response
}

async fn read(body: Body) -> Result<Vec<u8>, (StatusCode, &'static str)> {
    let (declared, mut chunks) = (body.size_hint().lower(), body.into_data_stream());
    let (mut bytes, mut is_too_large) = (Vec::new(), declared > MAX_MESSAGE_BYTES as u64);
    while !is_too_large && let Some(chunk) = chunks.next().await {
        bytes.extend_from_slice(&chunk.map_err(|_| (StatusCode::BAD_REQUEST, "The body was cut short."))?);
        is_too_large = bytes.len() > MAX_MESSAGE_BYTES;
    }
    if !is_too_large {
        return Ok(bytes);
    }
    discard(chunks);
    Err((StatusCode::PAYLOAD_TOO_LARGE, TOO_LARGE))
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
    fn toolbox_for(&self, head: &Parts) -> Result<Arc<Toolbox>, String> {
        let toolbox = self.toolbox.with_author(author_of(head));
        match head.headers.get_all(SESSION).iter().collect::<Vec<_>>()[..] {
            [] => Ok(Arc::new(toolbox)),
            [name] => {
                let name = String::from_utf8_lossy(name.as_bytes());
                let (toolbox, mut with_own_files) = (
                    toolbox
                        .in_session(&name)
                        .and_then(Toolbox::started)
                        .map_err(|refusal| refusal.message)?,
                    locked(&self.with_own_files),
                );
                if toolbox.is_fork() || toolbox.had_image() {
                    with_own_files.insert(name.into());
                } else if with_own_files.contains(&*name) {
                    return Err(format!("The session {name} has been dropped. Work in another session."));
                }
                Ok(toolbox.into())
            }
            _ => Err("Send it once.".into()),
        }
    }

    /// Passes a cancellation on to its call, and returns the way for one to reach this request.
    fn route_cancellation(
        &self,
        client: Option<&HeaderValue>,
        outline: Outline,
    ) -> watch::Receiver<Option<Cause>> {
        let ((cancel, canceled), mut calls) = (watch::channel(None), locked(&self.cancelable));
        calls.retain(|_, cancel| !cancel.is_closed());
        match (client.cloned(), &*outline.method, outline.id, outline.params) {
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

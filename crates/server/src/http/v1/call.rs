//! Takes one request to its operation, which blocks and so has a thread.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Bytes;
use axum::extract::{RawPathParams, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use hyper::upgrade::OnUpgrade;
use stockade_api::v1::{Event, Problem};
use stockade_api::{ErrorCode, Refusal};
use stockade_toolbox::{CallControl, Lease, Toolbox};
use tokio::sync::{mpsc, oneshot};

use super::Api;
use super::keys::{key_in, run_once};
use super::problem::{respond, status_of};
use super::route::{Keys, Route};
use super::shapes::{Answer, BYTES, JSON, JSON_LINES};
use super::streaming::{Piece, Watch, stream, tunnel};
use super::upload::{Incoming, unread_problem};
use crate::http::access::Access;
use crate::http::body::read_whole;

/// Of up to 256 KiB each. With these unsent, the operation waits for the client.
const PIECES_AHEAD: usize = 4;

pub(super) struct Call {
    pub api: Arc<Api>,
    /// `None` for a person.
    access: Option<Access>,
    pub uri: Uri,
    pub headers: HeaderMap,
    parameters: RawPathParams,
    pub key: Option<String>,
    pub whole_body: Bytes,
    /// For a route that takes its body piece by piece.
    pub incoming: Option<Incoming>,
    pub control: Arc<CallControl>,
    /// Whether a connection that closes cancels the call, and does not only interrupt it.
    cancels: Arc<AtomicBool>,
    leases: Vec<Lease>,
    head: Option<oneshot::Sender<Head>>,
    pieces: Option<mpsc::Sender<Piece>>,
}

/// How the response begins.
enum Head {
    Done(Result<Answer, Problem>, Vec<Lease>),
    Stream(&'static str, mpsc::Receiver<Piece>),
}

/// Tells the operation once nobody listens any more.
struct Listening {
    control: Arc<CallControl>,
    cancels: Arc<AtomicBool>,
    api: Arc<Api>,
    /// Its answer is kept for a repeat, so it is worth finishing.
    goes_on: bool,
}

impl Drop for Listening {
    fn drop(&mut self) {
        // Jobs outlast the server.
        if self.cancels.load(Ordering::SeqCst) && self.api.has_client_left() {
            self.control.cancel();
        } else if !self.goes_on {
            self.control.interrupt();
        }
    }
}

pub(super) async fn handle(
    api: Arc<Api>,
    route: Arc<Route>,
    parameters: Option<RawPathParams>,
    request: Request,
) -> Response {
    begin(api, route, parameters, request)
        .await
        .unwrap_or_else(|problem| respond(status_of(problem.refusal.code), problem))
}

async fn begin(
    api: Arc<Api>,
    route: Arc<Route>,
    parameters: Option<RawPathParams>,
    request: Request,
) -> Result<Response, Problem> {
    let (mut parts, body) = request.into_parts();
    let (whole_body, incoming) = match route.whole_body {
        Some(most) => {
            (read_whole(body, most).await.map_err(|unread| unread_problem(unread, most))?.into(), None)
        }
        None => (Bytes::new(), Some(Incoming::new(&parts, body))),
    };
    let ready = || {
        let busy = || {
            Problem::new(
                ErrorCode::TooManyRequests,
                "Nothing was done: the server has too many calls under way. Try again, or raise its --max-connections.",
            )
        };
        let parameters = parameters.ok_or_else(|| Refusal::invalid("The path is not UTF-8."))?;
        let permit = Arc::clone(&api.calls).try_acquire_owned().map_err(|_| busy())?;
        Ok::<_, Problem>((
            parameters,
            key_in(&parts.headers)?,
            permit,
            Arc::new(CallControl::new().map_err(|_| busy())?),
        ))
    };
    let (parameters, key, permit, control) = ready()?;
    let (access, cancels, permit) = (parts.extensions.remove::<Access>(), Arc::default(), Arc::new(permit));
    let listening = Listening {
        control: Arc::clone(&control),
        cancels: Arc::clone(&cancels),
        api: Arc::clone(&api),
        goes_on: key.is_some() && route.keys == Keys::StoredAnswer,
    };
    let (watch, (head, mut begun)) =
        (Watch { access: access.clone(), closing: api.closing.clone() }, oneshot::channel());
    let (uri, headers, head) = (parts.uri, parts.headers, Some(head));
    let call = Call {
        api,
        access,
        uri,
        headers,
        parameters,
        key,
        whole_body,
        incoming,
        control,
        cancels,
        leases: Vec::new(),
        head,
        pieces: None,
    };
    let counted = Arc::clone(&permit);
    tokio::task::spawn_blocking(move || (call.run(&route), counted));

    let mut closing = watch.closing.clone();
    let head = tokio::select! {
        biased;
        head = &mut begun => head,
        () = async { _ = closing.wait_for(|closing| *closing).await } => {
            listening.control.interrupt();
            begun.await
        }
    };
    let failed = || {
        Problem::new(
            ErrorCode::Unconfirmed,
            "The call has failed, and may have taken effect. Look at the session.",
        )
    };
    match head.map_err(|_| failed())? {
        Head::Stream(kind, pieces) => {
            Ok(([(CONTENT_TYPE, kind)], stream(pieces, kind == JSON_LINES, watch, listening)).into_response())
        }
        Head::Done(Ok(Answer::Json(json)), _) => Ok(([(CONTENT_TYPE, JSON)], json).into_response()),
        Head::Done(Ok(Answer::Tunnel(port)), leases) => Ok(tunnel(
            parts.extensions.remove::<OnUpgrade>().ok_or_else(failed)?,
            port,
            watch,
            (permit, leases),
        )),
        Head::Done(Ok(Answer::Streamed), _) => Err(failed()),
        Head::Done(Err(problem), _) => Err(problem),
    }
}

impl Call {
    fn run(mut self, route: &Route) {
        let outcome = match self.key.clone().filter(|_| route.keys == Keys::StoredAnswer) {
            Some(key) => run_once(&mut self, route, &key),
            None => (route.run)(&mut self),
        };
        self.incoming = None;
        match (self.head.take(), outcome) {
            (Some(head), outcome) => drop(head.send(Head::Done(outcome, self.leases))),
            (None, Ok(_)) if !self.control.is_interrupted() => _ = self.send(BYTES, Piece::End),
            // Without its end, the client knows that the stream was cut off.
            (None, _) => {}
        }
    }

    pub fn access(&self) -> Result<&Access, Refusal> {
        self.access
            .as_ref()
            .ok_or_else(|| Refusal::new(ErrorCode::NotPermitted, "The console's token opens no session."))
    }

    pub fn parameter<T: FromStr>(&self, name: &str) -> Result<T, Refusal> {
        let (_, text) = self.parameters.iter().find(|(known, _)| *known == name).unwrap_or_default();
        text.parse().map_err(|_| {
            Refusal::invalid(format!(
                "{text:.80?} is no {name}. /v1/openapi.json says what each route takes."
            ))
        })
    }

    /// The one that the path names.
    pub fn session(&mut self) -> Result<Arc<Toolbox>, Refusal> {
        self.open(&self.parameter::<String>("session")?)
    }

    /// Every session that a request touches is opened here, where its token is asked.
    pub fn open(&mut self, name: &str) -> Result<Arc<Toolbox>, Refusal> {
        let open = self.api.sessions.open(self.access()?, name)?;
        self.leases.extend(open.lease);
        Ok(open.toolbox)
    }

    pub fn cancel_on_disconnect(&self) {
        self.cancels.store(true, Ordering::SeqCst);
        // It may have closed already.
        if self.control.is_interrupted() && self.api.has_client_left() {
            self.control.cancel();
        }
    }

    /// Sends what `operate` emits. A problem that comes after the first event is one more.
    pub fn emit(
        &mut self,
        operate: impl FnOnce(&Arc<CallControl>, &mut dyn FnMut(Event)) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let control = Arc::clone(&self.control);
        match operate(&control, &mut |event| self.send_event(&event)) {
            Err(error) if self.head.is_none() => self.send_event(&Event::Error { error }),
            outcome => outcome?,
        }
        Ok(())
    }

    fn send_event(&mut self, event: &Event) {
        let mut line = serde_json::to_vec(event).unwrap_or_default();
        line.push(b'\n');
        self.send(JSON_LINES, Piece::Bytes(line.into()));
    }

    pub fn send_bytes(&mut self, bytes: Vec<u8>) -> std::io::Result<()> {
        if self.send(BYTES, Piece::Bytes(bytes.into())) {
            Ok(())
        } else {
            Err(std::io::ErrorKind::BrokenPipe.into())
        }
    }

    /// The first piece begins the response. Returns whether anyone listens.
    fn send(&mut self, kind: &'static str, piece: Piece) -> bool {
        let Some(head) = self.head.take() else {
            return self.pieces.as_ref().is_some_and(|pieces| pieces.blocking_send(piece).is_ok());
        };
        let (pieces, receiver) = mpsc::channel(PIECES_AHEAD);
        self.pieces.insert(pieces).try_send(piece).is_ok() && head.send(Head::Stream(kind, receiver)).is_ok()
    }
}

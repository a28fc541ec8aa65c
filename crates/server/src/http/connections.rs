//! Accepts connections up to a limit, and lets them finish when the server closes.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use stockade_toolbox::Author;
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::listener::{Listener, Stream};
use super::refusal::turn_away;
use crate::metrics::Metrics;

/// Past the limit, this many more get one request each, so that busy agents cannot lock a person out.
pub(super) const SPARE: usize = 64;
/// A connection that has not sent a whole head for this long is closed, idle or not.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const SPARE_HEAD_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_HEAD_BYTES: usize = 64 << 10;
pub(super) const TIME_TO_FINISH: Duration = Duration::from_secs(10);
const BUSY: &str =
    "Nothing ran: the server has too many connections. Try again, or raise its --max-connections.";

#[derive(Debug, Clone)]
pub(super) struct Connection {
    /// For the requests on it that name no client.
    pub author: Author,
    /// Ours.
    pub address: IpAddr,
    is_spare: bool,
}

pub(super) async fn serve(
    (listener, tls): (Listener, Option<TlsAcceptor>),
    routes: Router,
    most: usize,
    metrics: &Metrics,
    mut closing: watch::Receiver<bool>,
) {
    let (mut regular, mut spare, for_connections) = (JoinSet::new(), JoinSet::new(), closing.clone());
    loop {
        metrics.connections.set((regular.len() + spare.len()) as i64);
        let accepted = tokio::select! {
            biased;
            _ = closing.wait_for(|closing| *closing) => break,
            Some(_) = regular.join_next() => continue,
            Some(_) = spare.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let answer =
            |stream, is_spare| answer(stream, tls.clone(), routes.clone(), is_spare, for_connections.clone());
        match accepted {
            Ok(stream) if regular.len() < most => drop(regular.spawn(answer(stream, false))),
            Ok(stream) if spare.len() < SPARE => drop(spare.spawn(answer(stream, true))),
            Ok((mut stream, _)) => {
                metrics.count_status(StatusCode::SERVICE_UNAVAILABLE);
                let head = format!(
                    "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\ncontent-length: {}",
                    BUSY.len()
                );
                // A new socket has room for it. A client of TLS could not read it.
                if tls.is_none() {
                    let _ = stream.write_all(format!("{head}\r\n\r\n{BUSY}").as_bytes()).await;
                }
            }
            // Out of descriptors, most likely, and only time helps with that.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
    drop(listener);
    let finish = async { while regular.join_next().await.is_some() || spare.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(TIME_TO_FINISH, finish).await;
}

async fn answer(
    (mut stream, address): (Box<dyn Stream>, IpAddr),
    tls: Option<TlsAcceptor>,
    routes: Router,
    is_spare: bool,
    mut closing: watch::Receiver<bool>,
) {
    let head_timeout = if is_spare { SPARE_HEAD_TIMEOUT } else { HEAD_TIMEOUT };
    if let Some(tls) = tls {
        let Ok(Ok(secured)) = tokio::time::timeout(head_timeout, tls.accept(stream)).await else { return };
        stream = Box::new(secured);
    }
    let routes = TowerToHyperService::new(routes);
    let connection = Connection { author: Author::of_connection(), address, is_spare };
    let service = service_fn(|mut request: Request<_>| {
        request.extensions_mut().insert(connection.clone());
        routes.call(request)
    });
    let mut connection = std::pin::pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(head_timeout)
            .max_buf_size(MAX_HEAD_BYTES)
            .keep_alive(!is_spare)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = closing.wait_for(|closing| *closing) => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

pub(super) async fn refuse_if_spare(
    Extension(connection): Extension<Connection>,
    request: Request,
    next: Next,
) -> Response {
    match connection.is_spare {
        true => {
            ([(RETRY_AFTER, "1")], turn_away(request, StatusCode::SERVICE_UNAVAILABLE, BUSY)).into_response()
        }
        false => next.run(request).await,
    }
}

//! Responses that go on: streams and tunnels. Each ends when its token is revoked, or the server closes.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::http::access::Access;

pub(super) const TUNNEL_PROTOCOL: &str = "tcp";
pub(super) const TICK: Duration = Duration::from_secs(5);

pub(super) enum Piece {
    Bytes(Bytes),
    /// Nothing is missing.
    End,
}

pub(super) struct Watch {
    pub access: Option<Access>,
    pub closing: watch::Receiver<bool>,
}

impl Watch {
    /// Returns at `time` whether the response may go on, and at once if the server closes.
    async fn may_go_on_at(&mut self, time: Instant) -> bool {
        tokio::select! {
            _ = self.closing.wait_for(|closing| *closing) => false,
            () = sleep_until(time) => !self.access.as_ref().is_some_and(Access::has_lapsed),
        }
    }
}

/// With `has_heartbeat`, an empty line at each tick tells a quiet job from a dead connection. `held` is dropped with it.
pub(super) fn stream(
    pieces: mpsc::Receiver<Piece>,
    has_heartbeat: bool,
    watch: Watch,
    held: impl Send + 'static,
) -> Body {
    let start = (pieces, watch, Instant::now() + TICK, held);
    Body::from_stream(futures_util::stream::try_unfold(
        start,
        move |(mut pieces, mut watch, mut tick, held)| async move {
            let bytes = tokio::select! {
                biased;
                may_go_on = watch.may_go_on_at(tick) => {
                    tick = Instant::now() + TICK;
                    may_go_on.then(|| Bytes::from_static(if has_heartbeat { b"\n" } else { b"" }))
                }
                piece = pieces.recv() => match piece {
                    Some(Piece::End) => return Ok(None),
                    Some(Piece::Bytes(bytes)) => Some(bytes),
                    None => None,
                },
            };
            // An error closes the connection without the last chunk.
            bytes
                .map(|bytes| Some((bytes, (pieces, watch, tick, held))))
                .ok_or(io::Error::from(io::ErrorKind::ConnectionAborted))
        },
    ))
}

/// `held` is dropped when it ends.
pub(super) fn tunnel(
    upgrade: OnUpgrade,
    port: std::net::TcpStream,
    mut watch: Watch,
    held: impl Send + 'static,
) -> Response {
    let relay = async {
        port.set_nonblocking(true).and_then(|()| port.set_nodelay(true))?;
        let (mut port, client) =
            (tokio::net::TcpStream::from_std(port)?, upgrade.await.map_err(io::Error::other)?);
        tokio::io::copy_bidirectional_with_sizes(&mut TokioIo::new(client), &mut port, 64 << 10, 64 << 10)
            .await
    };
    tokio::spawn(async move {
        tokio::select! {
            _ = relay => {}
            () = async { while watch.may_go_on_at(Instant::now() + TICK).await {} } => {}
        }
        drop(held);
    });
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, TUNNEL_PROTOCOL)]).into_response()
}

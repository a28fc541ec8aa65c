//! Runs HTTP on both sides of a connection.

use std::cell::RefCell;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::client::conn as client;
use hyper::server::conn as server;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::task::{JoinHandle, spawn_local};

use super::connect::{Sides, Stream};
use super::upload::Upload;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 256;
/// Some servers answer with many cookies.
const MAX_RESPONSE_HEAD_BYTES: u32 = 256 << 10;
/// Also how long a kept connection of HTTP/1 may be idle.
const HEAD_TIME: Duration = Duration::from_secs(300);
const MAX_STREAMS: u32 = 256;
/// What one stream and one connection of HTTP/2 may have in the gate, in each direction. A stream that is not being
/// read must leave room for the others.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const FRAME_BYTES: u32 = 256 << 10;

/// The way to the server.
pub(super) enum Sender {
    Http1(RefCell<Option<client::http1::SendRequest<Upload>>>),
    Http2(client::http2::SendRequest<Incoming>),
}

impl Sender {
    pub async fn send(&self, request: Request<Incoming>) -> io::Result<Response<Incoming>> {
        let response = match self {
            // Its client sends one request at a time too.
            Self::Http1(kept) => {
                let mut sender = kept.take().ok_or(io::ErrorKind::ConnectionAborted)?;
                sender.ready().await.map_err(io::Error::other)?;
                let response = sender.send_request(Upload::of(request));
                kept.replace(Some(sender));
                response.await
            }
            Self::Http2(sender) => sender.clone().send_request(request).await,
        };
        response.map_err(io::Error::other)
    }
}

#[derive(Clone, Copy)]
struct ThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for ThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}

/// A client whose request is malformed has been told so by the time this returns.
pub(super) async fn serve(Sides { client, server, is_http_2, exchange }: Sides) -> io::Result<()> {
    let (sender, onward) = match server {
        Ok(server) => greet(server, is_http_2)
            .await
            .map(|(sender, task)| (Ok(sender), Some(task)))
            .map_err(io::Error::other)?,
        Err(problem) => (Err(problem), None),
    };
    let shared = Rc::new((exchange, sender));
    let service = service_fn(|request| {
        let shared = Rc::clone(&shared);
        async move { shared.0.answer(request, shared.1.as_ref()).await }
    });
    let server_has_left = async {
        if let Some(task) = onward {
            drop(task.await);
        }
        shared.0.await_first_request().await;
    };
    // Once the server has left, or if it was not there, so does the gate, and the client connects again as it would have to anyway.
    macro_rules! run {
        ($connection:expr) => {{
            let mut connection = pin!($connection);
            tokio::select! {
                ended = connection.as_mut() => {
                    if ended.is_err_and(|error| error.is_parse() && !error.is_parse_too_large()) {
                        shared.0.note_other_protocol();
                    }
                }
                () = server_has_left => {
                    connection.as_mut().graceful_shutdown();
                    let _ = connection.await;
                }
            }
        }};
    }
    if is_http_2 {
        let mut builder = server::http2::Builder::new(ThisThread);
        builder
            .auto_date_header(false)
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .max_concurrent_streams(MAX_STREAMS);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        run!(builder.max_frame_size(FRAME_BYTES).serve_connection(TokioIo::new(client), service));
    } else {
        let mut builder = server::http1::Builder::new();
        builder
            .auto_date_header(false)
            .preserve_header_case(true)
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME);
        builder.max_header_size(MAX_HEAD_BYTES).max_headers(MAX_HEADERS);
        run!(builder.serve_connection(TokioIo::new(client), service).with_upgrades());
    }
    shared.0.finish_tunnel().await;
    Ok(())
}

/// The task ends with the connection.
async fn greet(
    server: Box<dyn Stream>,
    is_http_2: bool,
) -> hyper::Result<(Sender, JoinHandle<hyper::Result<()>>)> {
    if is_http_2 {
        let mut builder = client::http2::Builder::new(ThisThread);
        builder.max_header_list_size(MAX_RESPONSE_HEAD_BYTES).max_frame_size(FRAME_BYTES);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, connection) = builder.handshake(TokioIo::new(server)).await?;
        Ok((Sender::Http2(sender), spawn_local(connection)))
    } else {
        let mut builder = client::http1::Builder::new();
        let (sender, connection) = builder
            .preserve_header_case(true)
            .max_headers(MAX_HEADERS)
            .handshake(TokioIo::new(server))
            .await?;
        Ok((Sender::Http1(Some(sender).into()), spawn_local(connection.with_upgrades())))
    }
}

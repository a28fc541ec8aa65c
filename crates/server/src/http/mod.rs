//! `stockade serve`: the tools at `/mcp`, the sandbox API at `/v1`, the console at `/`, and `/health` and `/metrics`.

mod access;
mod body;
mod connections;
mod endpoint;
mod guard;
mod listener;
mod monitoring;
mod refusal;
mod sessions;
mod token;
mod v1;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use rustix::process::{Resource, Rlimit};
use serde_json::json;
use stockade_console::StatusReport;
use stockade_toolbox::{ImagePattern, Toolbox};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::metrics::Metrics;
use access::Doorkeeper;
use guard::require;
use listener::Listener;
pub use listener::{Address, Listen, TlsFiles};
use refusal::turn_away;
use sessions::Sessions;
pub use token::Token;

/// A waiting call holds its connection, its session's folders and its job's sockets.
const FILES_PER_CALL: usize = 12;

pub struct Settings {
    pub listen: Listen,
    pub tls: Option<TlsFiles>,
    /// Those that a request may choose for a new session.
    pub allowed_images: Vec<ImagePattern>,
    /// The names by which clients reach the server, besides its addresses and `localhost`.
    pub allowed_hosts: Vec<String>,
    pub agent_token: Token,
    pub console_token: Token,
    pub max_connections: usize,
    pub max_jobs: usize,
    pub max_sessions: usize,
    pub structured: bool,
    pub status: StatusReport,
}

/// A server that listens, and hears signals, but does not answer yet.
pub struct HttpServer {
    runtime: Runtime,
    listener: Listener,
    tls: Option<TlsAcceptor>,
    signals: [Signal; 2],
    toolbox: Arc<Toolbox>,
    settings: Settings,
}

impl HttpServer {
    pub fn bind(toolbox: &Toolbox, settings: Settings) -> anyhow::Result<Self> {
        let tokens = [&settings.agent_token, &settings.console_token];
        let toolbox = toolbox.withholding(|_, value| tokens.iter().any(|token| token.is_revealed_by(value)));
        let toolbox = Arc::new(toolbox.with_job_limit(settings.max_jobs)?);
        let most_calls = settings.max_connections + connections::SPARE + settings.max_jobs;
        allow_open_files((most_calls * FILES_PER_CALL + settings.max_sessions) as u64)?;
        let runtime = crate::threads::runtime(most_calls)?;
        let tls = settings.tls.as_ref().map(TlsFiles::acceptor).transpose()?;
        let listener = runtime.block_on(Listener::bind(&settings.listen, &toolbox))?;
        let signals = runtime.block_on(async {
            anyhow::Ok([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?])
        })?;
        Ok(Self { runtime, listener, tls, signals, toolbox, settings })
    }

    pub fn address(&self) -> std::io::Result<Address> {
        self.listener.address()
    }

    /// Serves until SIGTERM or SIGINT. Calls that wait are then answered, and their jobs go on.
    ///
    /// A private server also ends with its standard input, and then drops the sessions that were its program's.
    pub fn run(self) {
        let Self { runtime, listener, tls, signals: [mut terminate, mut interrupt], toolbox, settings } =
            self;
        let (close, closing) = watch::channel(false);
        let (is_private, most) = (settings.listen == Listen::Private, settings.max_connections);
        let metrics = Arc::new(Metrics::new(Arc::clone(&toolbox)));
        let sessions = Sessions::new(toolbox, settings.max_sessions, is_private);
        if is_private {
            let close = close.clone();
            runtime.spawn_blocking(move || {
                let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
                close.send_replace(true);
            });
        }
        runtime.block_on(async {
            let api =
                v1::Api::new(Arc::clone(&sessions), settings.allowed_images.clone(), most, closing.clone());
            let routes = routes((&sessions, &api), &metrics, settings, &closing);
            tokio::spawn(Arc::clone(&sessions).sweep());
            tokio::spawn(async move {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                close.send_replace(true);
            });
            connections::serve((listener, tls), routes, most, &metrics, closing).await;
            if is_private {
                // The jobs that its program was waiting for are being stopped.
                let _ = tokio::time::timeout(connections::TIME_TO_FINISH, api.settle()).await;
            }
        });
        sessions.drop_owned();
        runtime.shutdown_background();
    }
}

fn routes(
    (sessions, api): (&Arc<Sessions>, &Arc<v1::Api>),
    metrics: &Arc<Metrics>,
    settings: Settings,
    closing: &watch::Receiver<bool>,
) -> Router {
    let toolbox = &sessions.toolbox;
    let for_agents = endpoint::routes(sessions, metrics, settings.structured, closing.clone())
        .route("/metrics", get(monitoring::report).with_state(Arc::clone(metrics)))
        .merge(api.routes(false))
        .route_layer(from_fn_with_state(
            Doorkeeper::new(Arc::clone(toolbox), settings.agent_token),
            access::admit,
        ))
        .route_layer(axum::middleware::from_fn(connections::refuse_if_spare));
    let for_people =
        |routes: Router| routes.route_layer(from_fn_with_state(settings.console_token.clone(), require));
    let console = for_people(stockade_console::api_routes(Arc::clone(toolbox), settings.status));
    for_agents
        .merge(for_people(api.routes(true)))
        .merge(stockade_console::with_headers(console.merge(stockade_console::page_routes())))
        .merge(v1::document_route())
        .route("/health", get(health).with_state(Arc::clone(toolbox)))
        .fallback(async |request: Request| {
            let message = "The tools are at /mcp, the console is at /, and /v1/openapi.json lists the sandbox API's routes.";
            turn_away(request, StatusCode::NOT_FOUND, message)
        })
        .layer(from_fn_with_state(Arc::from(settings.allowed_hosts), guard::check_site))
        .layer(from_fn_with_state(Arc::clone(metrics), monitoring::count_response))
}

fn allow_open_files(wanted: u64) -> std::io::Result<()> {
    let Rlimit { current, maximum } = rustix::process::getrlimit(Resource::Nofile);
    let raised = current.map(|current| current.max(wanted.min(maximum.unwrap_or(wanted))));
    Ok(rustix::process::setrlimit(Resource::Nofile, Rlimit { current: raised, maximum })?)
}

/// It needs no token, so it names the kind of a fault and no more.
async fn health(State(toolbox): State<Arc<Toolbox>>) -> Response {
    match toolbox.config().and_then(|_| toolbox.sessions()) {
        Ok(_) => Json(json!({"status": "ok"})).into_response(),
        Err(refusal) => {
            (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": refusal.code}))).into_response()
        }
    }
}

//! `/v1`, the sandbox API for programs. One table of routes makes both the router and the OpenAPI document.

mod call;
mod document;
mod keys;
mod operations;
mod problem;
mod route;
mod shapes;
mod streaming;
mod upload;

use std::sync::Arc;

use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use axum::http::StatusCode;
use axum::routing::{get, on};
use axum::{Json, Router};
use stockade_toolbox::ImagePattern;
use tokio::sync::{Semaphore, watch};

use super::refusal::turn_away;
use super::sessions::Sessions;
pub(super) use problem::respond;

pub(super) struct Api {
    sessions: Arc<Sessions>,
    images: Vec<ImagePattern>,
    /// A call can outlast its connection, and a tunnel has left the server's count of those.
    calls: Arc<Semaphore>,
    most_calls: usize,
    closing: watch::Receiver<bool>,
}

impl Api {
    pub fn new(
        sessions: Arc<Sessions>,
        images: Vec<ImagePattern>,
        most_calls: usize,
        closing: watch::Receiver<bool>,
    ) -> Arc<Self> {
        Arc::new(Self { sessions, images, calls: Semaphore::new(most_calls).into(), most_calls, closing })
    }

    /// Whether a connection that closes now is its client's doing. A private server closes only once its program has gone.
    fn has_client_left(&self) -> bool {
        self.sessions.is_private() || !*self.closing.borrow()
    }

    /// Returns once no operation is under way.
    pub async fn settle(&self) {
        let _ = self.calls.acquire_many(self.most_calls as u32).await;
    }

    /// Those that take the console's token, or all the others.
    pub fn routes(self: &Arc<Self>, for_person: bool) -> Router {
        let mut router = Router::new();
        for route in operations::all().into_iter().filter(|route| route.is_for_person == for_person) {
            let (path, filter, api, route) =
                (route.path(), route.filter(), Arc::clone(self), Arc::new(route));
            let handle = move |parameters: Result<RawPathParams, RawPathParamsRejection>,
                               request: Request| {
                call::handle(Arc::clone(&api), Arc::clone(&route), parameters.ok(), request)
            };
            router = router.route(&path, on(filter, handle));
        }
        router.method_not_allowed_fallback(async |request: Request| {
            turn_away(
                request,
                StatusCode::METHOD_NOT_ALLOWED,
                "This path takes other methods, which the Allow header lists.",
            )
        })
    }
}

/// It needs no token, since it is the same for every server.
pub(super) fn document_route() -> Router {
    Router::new().route("/v1/openapi.json", get(async || Json(document::document(&operations::all()))))
}

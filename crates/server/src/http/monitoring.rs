//! `/metrics`, and the count of responses that it reports.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::Access;
use super::refusal::refusal;
use crate::metrics::Metrics;

pub(super) async fn count_response(
    State(metrics): State<Arc<Metrics>>,
    request: Request,
    next: Next,
) -> Response {
    let response = next.run(request).await;
    metrics.count_status(response.status());
    response
}

pub(super) async fn report(
    State(metrics): State<Arc<Metrics>>,
    Extension(access): Extension<Access>,
) -> Response {
    if access.session.is_some() {
        return refusal(
            StatusCode::FORBIDDEN,
            "The metrics are of all sessions, so they take a token that opens all.",
        );
    }
    match tokio::task::spawn_blocking(move || metrics.encode())
        .await
        .unwrap_or_else(|error| Err(error.into()))
    {
        Ok(text) => ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
            .into_response(),
        Err(error) => refusal(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
    }
}

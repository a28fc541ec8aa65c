//! How the server says no to a request.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use stockade_api::ErrorCode;
use stockade_api::v1::Problem;

use super::body::discard;
use super::v1;

/// In the form that the route's clients expect.
pub(super) fn turn_away(request: Request, status: StatusCode, message: &str) -> Response {
    let is_for_api = request.uri().path().split('/').nth(1) == Some("v1");
    discard(request.into_body().into_data_stream());
    let code = match status {
        _ if !is_for_api => return refusal(status, message),
        StatusCode::UNAUTHORIZED => ErrorCode::Unauthorized,
        StatusCode::FORBIDDEN => ErrorCode::NotPermitted,
        StatusCode::NOT_FOUND => ErrorCode::NotFound,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => ErrorCode::TooManyRequests,
        _ => ErrorCode::InvalidArgument,
    };
    v1::respond(status, Problem::new(code, message))
}

/// In the form of a JSON-RPC error, which MCP clients show.
pub(super) fn refusal(status: StatusCode, message: &str) -> Response {
    let error = json!({"code": rmcp::model::ErrorCode::INVALID_REQUEST.0, "message": message});
    (status, Json(json!({"jsonrpc": "2.0", "id": null, "error": error}))).into_response()
}

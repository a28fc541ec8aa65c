//! Which status each kind of problem gets.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use stockade_api::ErrorCode;
use stockade_api::v1::{Problem, ProblemBody};

/// All that a route can answer with, as the document lists them.
pub(super) const STATUSES: [(u16, &str); 10] = [
    (400, "The request is malformed."),
    (401, "The token is missing or wrong, or has been revoked."),
    (403, "The policy or the token does not allow it, or a person has yet to."),
    (404, "There is no such session, job, change, approval or file."),
    (409, "It does not fit how things stand, or the kernel has refused it."),
    (413, "It is over a limit of size."),
    (422, "The configuration, the image or the machine does not allow for it."),
    (429, "There are too many requests, jobs or sessions."),
    (500, "Stockade has failed. With the code `unconfirmed` it may have taken effect."),
    (503, "The server is busy, or something that it needs is unavailable."),
];

pub(super) fn status_of(code: ErrorCode) -> StatusCode {
    use ErrorCode::*;
    match code {
        InvalidArgument | InvalidWorkdir | InvalidPatch => StatusCode::BAD_REQUEST,
        Unauthorized => StatusCode::UNAUTHORIZED,
        NotPermitted | Denied | ApprovalRequired => StatusCode::FORBIDDEN,
        NotFound | NoSession | UnknownTool => StatusCode::NOT_FOUND,
        Conflict | KeyConflict | NoMatch | AmbiguousMatch | PatchMismatch | FileSystem => {
            StatusCode::CONFLICT
        }
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        InvalidConfig | InvalidImage | Unsupported => StatusCode::UNPROCESSABLE_ENTITY,
        TooManyJobs | TooManyRequests | QuotaExceeded => StatusCode::TOO_MANY_REQUESTS,
        SandboxUnavailable | StateUnavailable | StoreUnavailable | RegistryUnavailable
        | TemporalUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub(in crate::http) fn respond(status: StatusCode, error: Problem) -> Response {
    (status, Json(ProblemBody { error })).into_response()
}

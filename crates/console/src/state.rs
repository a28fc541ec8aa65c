//! What the console's routes share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::json;
use stockade_api::{ErrorCode, Refusal, Status, ToolResult, printable_lines};
use stockade_journal::survey::Survey;
use stockade_toolbox::Toolbox;

use crate::runs::Runs;

/// Gives what `stockade status` prints.
pub type StatusReport = Box<dyn Fn(&Toolbox) -> Result<ToolResult, Refusal> + Send + Sync>;

pub(crate) struct Console {
    pub toolbox: Arc<Toolbox>,
    pub status: StatusReport,
    pub started: SystemTime,
    pub survey: Mutex<Survey>,
    pub runs: Runs,
}

pub(crate) type Shared = axum::extract::State<Arc<Console>>;

impl Console {
    pub fn new(toolbox: Arc<Toolbox>, status: StatusReport) -> Self {
        Self { toolbox, status, started: SystemTime::now(), survey: Mutex::default(), runs: Runs::default() }
    }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What came of an action that was not refused.
#[derive(Serialize)]
pub(crate) struct Outcome {
    text: String,
    /// It has done less than was asked.
    is_short: bool,
}

impl Outcome {
    pub fn new(text: &str, is_short: bool) -> Self {
        Self { text: printable_lines(text), is_short }
    }

    pub fn of(result: &ToolResult) -> Self {
        Self::new(&result.text, result.status != Status::Completed || !result.not_covered.is_empty())
    }
}

/// Does the work on a thread that may block.
pub(crate) async fn reply<T: Serialize + Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Response {
    let done = tokio::task::spawn_blocking(work).await;
    match done.unwrap_or_else(|error| Err(Refusal::new(ErrorCode::Internal, error.to_string()))) {
        Ok(value) => Json(value).into_response(),
        Err(Refusal { code, message, .. }) => {
            let status =
                if code == ErrorCode::NotFound { StatusCode::NOT_FOUND } else { StatusCode::CONFLICT };
            (status, Json(json!({"error": {"code": code, "message": printable_lines(&message)}})))
                .into_response()
        }
    }
}

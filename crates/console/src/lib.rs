//! The page for the person who supervises, and what it asks of the server.
//!
//! The page keeps one request for the `overview` open, which is answered when something changes. It then fetches again
//! whatever part it shows, if that part's stamp is new. Texts that a model chose are made printable.
//!
//! This crate is internal to `stockade` and has no stable API.

mod approvals;
mod changes;
mod jobs;
mod listing;
mod overview;
mod page;
mod runs;
mod sandbox;
mod sessions;
mod state;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use stockade_toolbox::Toolbox;

pub use page::{page_routes, with_headers};
use state::Console;
pub use state::StatusReport;

/// The caller has to guard them with the console's token. That travels in a header which only the page's own script can
/// set: a cookie would also go to any other port of the machine, and would ride along with other sites' requests.
pub fn api_routes(toolbox: Arc<Toolbox>, status: StatusReport) -> Router {
    let session = Router::new()
        .route("/jobs", get(jobs::list))
        .route("/jobs/{id}", get(jobs::standing))
        .route("/jobs/{id}/effects", get(jobs::effects))
        .route("/jobs/{id}/log", get(jobs::log))
        .route("/jobs/{id}/hits", get(jobs::hits))
        .route("/jobs/{id}/stop", post(jobs::stop))
        .route("/changes", get(changes::list))
        .route("/changes/{ids}", get(changes::diff))
        .route("/changes/{ids}/undo", post(changes::undo))
        .route("/merge", get(sessions::check).post(sessions::merge))
        .route("/drop", post(sessions::drop))
        .route("/sandbox", get(sandbox::status))
        .route("/grants/forget", post(sandbox::forget_grant));
    Router::new()
        .route("/api/overview", get(overview::overview))
        .route("/api/approvals/{id}", post(approvals::answer))
        .nest("/api/sessions/{session}", session)
        .route("/api/images", get(sessions::images))
        .route("/api/runs", get(runs::list))
        .route("/api/runs/{run}", get(runs::steps))
        .route("/api/saved", get(sandbox::saved))
        .route("/api/rules/forget", post(sandbox::forget_rule))
        .with_state(Arc::new(Console::new(toolbox, status)))
}

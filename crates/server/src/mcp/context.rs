//! What comes with a request besides its parameters.

use std::sync::Arc;

use axum::http::request::Parts;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use stockade_toolbox::{Lease, Toolbox};
use tokio::sync::watch;

use super::cancellation::Cause;
use crate::metrics::Metrics;

pub(super) type Context = RequestContext<RoleServer>;

/// What the HTTP door adds to each request.
#[derive(Clone)]
pub(crate) struct Remote {
    /// In the session that the client has picked.
    pub toolbox: Arc<Toolbox>,
    /// Keeps that session from expiring meanwhile.
    pub _lease: Option<Arc<Lease>>,
    /// Set if the client cancels the request in so many words.
    pub canceled: watch::Receiver<Option<Cause>>,
    pub metrics: Arc<Metrics>,
}

pub(super) fn remote(context: &Context) -> Option<&Remote> {
    context.extensions.get::<Parts>()?.extensions.get()
}

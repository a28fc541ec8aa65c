//! The page's files, which hold no data.

use axum::Router;
use axum::http::header::{self, HeaderName};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "index.html" "style.css" "icon.svg" "main.js"
    "lib/actions.js" "lib/api.js" "lib/dom.js" "lib/format.js" "lib/listing.js" "lib/place.js"
    "views/approvals.js" "views/changes.js" "views/compare.js" "views/diff.js" "views/images.js" "views/jobs.js"
    "views/log.js" "views/log-search.js" "views/runs.js" "views/sandbox.js" "views/session-actions.js" "views/sessions.js"
);

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub fn page_routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(name, content)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        routes.route(&format!("/{path}"), get(async move || ([(header::CONTENT_TYPE, kind)], content)))
    })
}

/// For all of the console's routes.
pub fn with_headers(routes: Router) -> Router {
    routes.layer(map_response(async |response: Response| (HEADERS, response)))
}

//! What is served at each path. Nothing here changes anything.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use super::health::Health;
use super::watched::Watched;
use super::{prometheus, view};

/// The browser loads nothing from elsewhere, and refuses to read any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const FILES: [(&str, &str, &str); 17] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/lists.css", STYLE, include_str!("page/lists.css")),
    ("/page.css", STYLE, include_str!("page/page.css")),
    ("/pictures.css", STYLE, include_str!("page/pictures.css")),
    ("/charts.js", SCRIPT, include_str!("page/charts.js")),
    ("/database.js", SCRIPT, include_str!("page/database.js")),
    ("/elements.js", SCRIPT, include_str!("page/elements.js")),
    ("/figures.js", SCRIPT, include_str!("page/figures.js")),
    ("/graph.js", SCRIPT, include_str!("page/graph.js")),
    ("/labels.js", SCRIPT, include_str!("page/labels.js")),
    ("/layout.js", SCRIPT, include_str!("page/layout.js")),
    ("/letters.js", SCRIPT, include_str!("page/letters.js")),
    ("/page.js", SCRIPT, include_str!("page/page.js")),
    ("/tables.js", SCRIPT, include_str!("page/tables.js")),
    ("/tiles.js", SCRIPT, include_str!("page/tiles.js")),
    ("/token.js", SCRIPT, include_str!("page/token.js")),
];

type Shared = State<Arc<Watched>>;

pub(super) fn all(watched: Arc<Watched>) -> Router {
    let file = |routes: Router<_>, (path, kind, text)| routes.route(path, get(([(CONTENT_TYPE, kind)], text)));
    FILES
        .into_iter()
        .fold(Router::new(), file)
        .route("/metrics", get(metrics))
        .route("/livez", get("ok\n"))
        .route(
            "/healthz",
            get(async |State(watched): Shared, headers: HeaderMap| judged(&watched, &headers, Health::is_healthy)),
        )
        .route(
            "/readyz",
            get(async |State(watched): Shared, headers: HeaderMap| judged(&watched, &headers, Health::is_ready)),
        )
        .route("/status.json", get(status))
        .fallback((StatusCode::NOT_FOUND, "there are /, /metrics, /healthz, /readyz and /livez\n"))
        .layer(map_response(guarded))
        .with_state(watched)
}

async fn metrics(State(watched): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], prometheus::text(&watched))
}

async fn status(State(watched): Shared, headers: HeaderMap) -> impl IntoResponse {
    Json(view::of(&watched, &watched.viewer(watched.access.payloads(&headers))))
}

fn judged(watched: &Watched, headers: &HeaderMap, passes: fn(&Health) -> bool) -> Response {
    let health = Health::of(watched, &watched.viewer(watched.access.payloads(headers)));
    (if passes(&health) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health)).into_response()
}

async fn guarded(response: Response) -> impl IntoResponse {
    ([(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")], response)
}

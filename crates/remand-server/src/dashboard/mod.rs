//! The dashboard: pages drawn on the server, with no script and nothing from elsewhere.
//!
//! Everything on them may have been written by a model. `maud` escapes it, and the
//! Content-Security-Policy would run no script even if some got through.

mod breakdown;
mod charts;
mod coverage;
mod decision;
mod drafts;
mod fields;
mod layout;
mod overview;
mod playground;
mod review;
mod runs;
mod session;
mod timeline;
mod welcome;

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use http::{HeaderValue, StatusCode, header};
pub(crate) use session::Sessions;

use crate::{App, reply};

const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn router() -> Router<Arc<App>> {
    let asset = |kind, text: &'static str| get(async move || reply::with_body(StatusCode::OK, kind, text));
    Router::new()
        .route("/", get(overview::page))
        .route("/runs", get(runs::page))
        .route("/runs/{id}", get(timeline::page))
        .route("/review", get(review::queue))
        .route("/review/{id}", get(review::item).post(decision::decide))
        .route("/judge", get(playground::form).post(playground::judge))
        .route("/sign-in", post(session::sign_in).get(async || layout::redirect("/")))
        .route("/sign-out", post(session::sign_out).get(async || layout::redirect("/")))
        .route("/assets/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route_layer(map_response(guarded))
}

async fn guarded(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, a browser would not say where our own forms come from.
        (header::REFERRER_POLICY, "same-origin"),
        // Retained text must not outlive its 24 hours in a cache.
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

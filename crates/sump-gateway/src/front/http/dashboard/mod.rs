//! The dashboard: its files, which are part of the binary, and the routes that only it needs.

mod channel;
mod late;
mod log;
mod trends;
mod viewer;

use std::sync::Arc;

use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Router};

use super::state::Front;
use crate::daemon::Daemon;

const HTML: &str = "text/html; charset=utf-8";

/// Nothing from elsewhere, nothing inline, no string that becomes markup, and no frame around it.
/// `data:` is for the images that tools return.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Each file's path, media type and text.
macro_rules! files {
    ($($media:literal: $($name:literal)*;)*) => {
        [
            ("/", HTML, include_str!("page/index.html")),
            $($((concat!("/page/", $name), $media, include_str!(concat!("page/", $name))),)*)*
        ]
    };
}

pub(super) fn owners_routes(daemon: &Daemon) -> Router<Arc<Front>> {
    Router::new()
        .route("/api/servers/{server}/log", get(log::serve))
        .route("/api/trends", get(trends::serve))
        .layer(Extension(trends::Trends::start(daemon.clone())))
}

/// These are open to a profile's login too.
pub(super) fn routes() -> Router<Arc<Front>> {
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "base.css" "call.css" "overview.css" "server.css" "views.css";
        "text/javascript; charset=utf-8":
            "activity.js" "api.js" "call.js" "channel.js" "chat.js" "dom.js" "field.js" "form.js" "format.js"
            "history.js" "json.js" "log.js" "main.js" "mcp.js" "overview.js" "pending.js" "plot.js"
            "problem.js" "question.js" "rates.js" "result.js" "search.js" "server.js" "servers.js"
            "text.js" "tools.js";
    };
    let routes = Router::new()
        .route("/api/channel", get(channel::open))
        .route("/api/channel/{channel}", post(channel::post))
        .route("/api/channel/{channel}/{server}", post(channel::post))
        .route("/api/late/{conversation}", post(late::take))
        .route("/api/viewer", get(viewer::serve))
        .layer(Extension(channel::Channels::default()));
    files.into_iter().fold(routes, |routes, (path, media, text)| {
        routes.route(path, get(([(CONTENT_TYPE, media), (CONTENT_SECURITY_POLICY, POLICY)], text)))
    })
}

/// Whether a person has opened this address in a browser.
pub(super) fn is_navigation<B>(request: &Request<B>) -> bool {
    let accept = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok());
    request.method() == Method::GET && accept.is_some_and(|types| types.starts_with("text/html"))
}

/// Gives a refusal for want of a login the body of a page that says what to do.
pub(super) fn explain_logout(mut response: Response) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED {
        *response.body_mut() = include_str!("logged_out.html").into();
        response.headers_mut().remove(CONTENT_LENGTH);
        // The page's own files need a login, so its style is inline.
        let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(HTML));
        response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(policy));
    }
    response
}

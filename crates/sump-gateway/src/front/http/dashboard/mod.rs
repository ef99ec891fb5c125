//! The dashboard: its files, which are part of the binary, and the log route that it follows.

mod log;

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::routing::get;

use super::state::Front;

/// Nothing from elsewhere, nothing inline, no string that becomes markup, and no frame around it.
/// `data:` is for the images that tools return.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Each file's path, media type and text.
macro_rules! files {
    ($($media:literal: $($name:literal)*;)*) => {
        [
            ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
            $($((concat!("/page/", $name), $media, include_str!(concat!("page/", $name))),)*)*
        ]
    };
}

pub(super) fn routes() -> Router<Arc<Front>> {
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "base.css" "overview.css" "server.css";
        "text/javascript; charset=utf-8":
            "activity.js" "api.js" "dom.js" "form.js" "format.js" "history.js" "log.js" "main.js"
            "plot.js" "result.js" "server.js" "servers.js" "tools.js";
    };
    let routes = Router::new().route("/api/servers/{server}/log", get(log::serve));
    files.into_iter().fold(routes, |routes, (path, media, text)| {
        routes.route(path, get(([(CONTENT_TYPE, media), (CONTENT_SECURITY_POLICY, POLICY)], text)))
    })
}

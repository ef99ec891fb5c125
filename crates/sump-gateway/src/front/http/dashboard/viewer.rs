//! `GET /api/viewer`: whose page this is, which decides the views that it has.

use axum::extract::Extension;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use crate::front::http::peer::Peer;
use crate::front::http::reply;

/// The owner has no profile.
pub async fn serve(Extension(peer): Extension<Peer>) -> Response {
    let profile = peer.holder.as_ref().map(|holder| &holder.token.profile);
    reply::json(StatusCode::OK, json!({"profile": profile}).to_string())
}

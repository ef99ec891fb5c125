//! The two routes by which a browser logs in.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::reply::{self, Refusal};
use super::state::Front;

/// `POST /api/login` gives the path of a link that logs one browser in.
pub async fn make_link(State(front): State<Arc<Front>>) -> Response {
    let path = format!("/login?code={}", front.guard.new_login_code().await);
    reply::json(StatusCode::OK, serde_json::json!({"path": path}).to_string())
}

/// `GET /login?code=…`
pub async fn log_in(State(front): State<Arc<Front>>, uri: Uri) -> Result<Response, Refusal> {
    let code = uri.query().and_then(|query| query.strip_prefix("code=")).unwrap_or_default();
    let problem = "this link was already used or has expired; get another with: sump dashboard";
    let cookie = front.guard.redeem_login_code(code).await;
    let cookie = cookie.ok_or(Refusal::new(StatusCode::UNAUTHORIZED, problem))?;
    let headers = [(header::SET_COOKIE, cookie), (header::LOCATION, "/".into())];
    Ok((StatusCode::SEE_OTHER, headers).into_response())
}

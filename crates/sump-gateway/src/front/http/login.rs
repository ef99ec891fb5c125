//! The two routes by which a browser logs in.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Extension, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use super::caller::Caller;
use super::peer::Peer;
use super::reply::{self, Refusal};
use super::request_body;
use super::state::Front;

#[derive(Deserialize)]
struct ProfileLogin {
    token: String,
}

/// `POST /api/login` gives the path of a link that logs one browser in. If the body names the token
/// of a profile, the browser gets that token, and otherwise it becomes the owner.
pub async fn make_link(
    State(front): State<Arc<Front>>,
    Extension(peer): Extension<Peer>,
    body: Body,
) -> Result<Response, Refusal> {
    let body = request_body::read(&Caller::new(&front.daemon, &peer, None)?, body).await?;
    let is_plain = matches!(body.trim_ascii(), b"" | b"{}");
    let answer = if is_plain {
        json!({"path": path_of(&front.guard.owners_login_code().await)})
    } else {
        let ProfileLogin { token } = serde_json::from_slice(&body).map_err(|_| {
            Refusal::new(StatusCode::BAD_REQUEST, r#"the body must be empty, or {"token": …}"#)
        })?;
        let (code, profile) = front.guard.profiles_login_code(&token).await?;
        json!({"path": path_of(&code), "profile": profile})
    };
    Ok(reply::json(StatusCode::OK, answer.to_string()))
}

fn path_of(code: &str) -> String {
    format!("/login?code={code}")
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

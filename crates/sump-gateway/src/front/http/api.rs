//! Plain JSON routes, for curl, home automation and the dashboard.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use sump_client::FailureKind;
use sump_wire::{Message, code, raw};

use super::Front;
use super::reply::{self, Refusal};

/// `GET /api/status`
pub async fn status(State(front): State<Arc<Front>>) -> Response {
    reply::json(StatusCode::OK, serde_json::json!(front.daemon.status().await).to_string())
}

/// `POST /api/servers/SERVER/restart`
pub async fn restart(
    State(front): State<Arc<Front>>,
    Path(server): Path<String>,
) -> Result<Response, Refusal> {
    front.daemon.restart(&server).map_err(reply::not_found)?;
    Ok(reply::json(StatusCode::OK, "{}"))
}

/// `POST /api/servers/SERVER/stop`
pub async fn stop(
    State(front): State<Arc<Front>>,
    Path(server): Path<String>,
) -> Result<Response, Refusal> {
    front.daemon.stop(&server).map_err(reply::not_found)?;
    Ok(reply::json(StatusCode::OK, "{}"))
}

/// `POST /api/servers/SERVER/tools/TOOL`
pub async fn call(
    State(front): State<Arc<Front>>,
    Path((server, tool)): Path<(String, String)>,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let peer = head.extensions.get().expect("every routed request has its peer");
    let caller = front.caller(peer, Some(server.into()))?;
    let call = tool_call(&tool, &front.read_body(&caller, body).await?).map_err(|problem| {
        let problem = format!("the body must be the arguments, as a JSON object: {problem}");
        Refusal::new(StatusCode::BAD_REQUEST, problem)
    })?;
    let reply = super::ask(&mut front.connect(&caller)?, call).await;
    if reply.is_error() {
        return Err(Refusal::of(status_of(&reply), reply).to(None));
    }
    let failed = reply.body().contains("\"isError\"") && reply.get(&["isError"]) == Some("true");
    let result = front
        .response_budget(&caller)
        .hold(reply.body().into())
        .ok_or_else(|| Refusal::of(StatusCode::BAD_GATEWAY, reply::no_room().reply(None)))?;
    Ok(reply::json(if failed { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK }, result))
}

fn tool_call(tool: &str, body: &[u8]) -> Result<Message, Box<dyn std::error::Error + Send + Sync>> {
    let arguments = Some(str::from_utf8(body)?.trim()).filter(|text| !text.is_empty());
    let arguments = arguments.unwrap_or("{}");
    raw::members(arguments, |_, _| {})?;
    let params = format!(r#"{{"name":{},"arguments":{arguments}}}"#, raw::quote(tool));
    Ok(Message::request(0, "tools/call", &params))
}

/// A 503 invites a retry, so it is only for a call that cannot have run.
fn status_of(error: &Message) -> StatusCode {
    let is = |kind: FailureKind| error.error_code() == Some(kind.code());
    let is_unsent = error.get_str(&["data", "delivered"]).is_some_and(|it| it == "no");
    match error.error_code() {
        Some(code::INVALID_PARAMS) => StatusCode::BAD_REQUEST,
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        _ if is(FailureKind::Timeout) => StatusCode::GATEWAY_TIMEOUT,
        _ if is_unsent && is(FailureKind::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
        _ if is_unsent && (is(FailureKind::Busy) || is(FailureKind::Stopped)) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => StatusCode::BAD_GATEWAY,
    }
}

//! Plain JSON routes, for curl, home automation and the dashboard.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Extension, Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;
use sump_client::FailureKind;
use sump_wire::era::meta;
use sump_wire::{Message, code, raw};

use super::caller::Caller;
use super::peer::Peer;
use super::reply::{self, Refusal};
use super::state::Front;
use super::{request_body, response};

/// `GET /api/status`
pub async fn status(State(front): State<Arc<Front>>) -> Result<Response, Refusal> {
    reply::serialized(&*front.daemon.status().await)
}

/// `POST /api/servers/SERVER/restart`
pub async fn restart(
    State(front): State<Arc<Front>>,
    Path(server): Path<String>,
) -> Result<Response, Refusal> {
    front.daemon.refresh(None).await;
    front.daemon.restart(&server, &Default::default()).map_err(reply::not_found)?;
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
    Extension(peer): Extension<Peer>,
    body: Body,
) -> Result<Response, Refusal> {
    let caller = Caller::resolve(&front.daemon, &peer, Some(server.into())).await?;
    let call = tool_call(&tool, &request_body::read(&caller, body).await?).map_err(|problem| {
        let problem = format!("the body must be the arguments, as a JSON object: {problem}");
        Refusal::new(StatusCode::BAD_REQUEST, problem)
    })?;
    let mut link = caller.connect()?;
    let reply = link.ask(call).await;
    let response = if reply.is_error() {
        let start = Bytes::from(r#"{"jsonrpc":"2.0","error":"#);
        let pieces = [start, reply.shared_body(), Bytes::from("}")];
        response::of_json(status_of(&reply), pieces, link.unread(), &peer)
    } else {
        let failed = reply.may_mention("\"isError\"") && reply.get(&["isError"]) == Some("true");
        let status = if failed { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
        response::of_json(status, [reply.shared_body()], link.unread(), &peer)
    };
    link.drop_when_read();
    Ok(response)
}

/// The call offers a progress token. Nobody reads the progress, but each report renews `timeout`.
fn tool_call(tool: &str, body: &[u8]) -> Result<Message, Box<dyn std::error::Error + Send + Sync>> {
    let arguments = Some(str::from_utf8(body)?.trim()).filter(|text| !text.is_empty());
    let arguments = arguments.unwrap_or("{}");
    raw::members(arguments, |_, _| {})?;
    Ok(Message::tool_call(0, tool, arguments).with(&["_meta", meta::PROGRESS_TOKEN], "0"))
}

/// A 503 invites a retry, so it is only for a call that cannot have run.
fn status_of(error: &Message) -> StatusCode {
    let is = |kind: FailureKind| error.error_code() == Some(kind.code());
    let is_unsent = error.get_str(&["data", "delivered"]).is_some_and(|it| it == "no");
    match error.error_code() {
        Some(code::INVALID_PARAMS) => StatusCode::BAD_REQUEST,
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        _ if is(FailureKind::Refused) => StatusCode::FORBIDDEN,
        _ if is(FailureKind::Timeout) => StatusCode::GATEWAY_TIMEOUT,
        _ if is_unsent && is(FailureKind::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
        _ if is_unsent && (is(FailureKind::Busy) || is(FailureKind::Stopped)) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => StatusCode::BAD_GATEWAY,
    }
}

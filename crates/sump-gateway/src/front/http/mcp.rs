//! `/mcp` and `/mcp/SERVER`: tells the eras apart, and reads what is common to both.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use sump_core::bridge;
use sump_wire::era::{HANDSHAKE_VERSIONS, STATELESS_VERSION};
use sump_wire::{Kind, Message, batch};

use super::caller::Caller;
use super::peer::Peer;
use super::reply::Refusal;
use super::sessions::Framing;
use super::state::Front;
use super::{request_body, stateless};
use crate::streamable::{JSON, SESSION_HEADER, VERSION_HEADER, has_type};

/// If the path is one of these, the server that it names. It may end with a slash.
pub fn addressee(path: &str) -> Option<Option<Arc<str>>> {
    match path.strip_suffix('/').unwrap_or(path).strip_prefix("/mcp")? {
        "" => Some(None),
        rest => {
            let name = rest.strip_prefix('/').filter(|it| !it.is_empty() && !it.contains('/'))?;
            Some(Some(percent_decode_str(name).decode_utf8_lossy().into()))
        }
    }
}

pub async fn serve(
    front: &Arc<Front>,
    peer: &Peer,
    server: Option<Arc<str>>,
    head: &Parts,
    body: Incoming,
) -> Result<Response, Refusal> {
    let caller = Caller::resolve(&front.daemon, peer, server).await?;
    let headers = &head.headers;
    let version = headers.get(VERSION_HEADER).map(|value| value.to_str().unwrap_or_default());
    let may_be_handshake = version.is_none_or(|version| HANDSHAKE_VERSIONS.contains(&version));
    let has_session = headers.contains_key(SESSION_HEADER) && version != Some(STATELESS_VERSION);
    let unsupported = || {
        let known = HANDSHAKE_VERSIONS.join(", ");
        Refusal::new(
            StatusCode::BAD_REQUEST,
            format!("a session's {VERSION_HEADER} is one of {known}"),
        )
    };
    match head.method {
        Method::POST => {}
        Method::GET | Method::DELETE if has_session && !may_be_handshake => {
            return Err(unsupported());
        }
        Method::GET if has_session => return front.sessions.stream(&caller, headers).await,
        Method::DELETE if has_session => return front.sessions.end(&caller, headers).await,
        _ => {
            let refusal =
                Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "without a session, use POST");
            return Ok(([(header::ALLOW, "POST")], refusal).into_response());
        }
    }
    if !has_type(headers, JSON) {
        let problem = format!("send \"Content-Type: {JSON}\"");
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem));
    }
    let body = request_body::read(&caller, body).await?;
    let batch = batch::split(&body);
    let is_batch = batch.is_some();
    let messages = match batch {
        Some(batch) => batch.into_iter().collect(),
        None => Message::parse(body).map(|message| vec![message]),
    };
    let mut messages = messages.map_err(|invalid| Refusal::bad(invalid.reply()))?;
    messages.iter().try_for_each(check_method)?;

    let is_request = |message: &Message| message.kind() == Kind::Request;
    let opens = |message: &Message| is_request(message) && message.method() == "initialize";
    let is_stateless =
        messages.iter().any(|message| is_request(message) && bridge::is_stateless(message));
    if is_batch && (is_stateless || messages.iter().any(opens)) {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "a batch needs a session"));
    }
    let id = messages[0].id().filter(|_| !is_batch && is_request(&messages[0])).cloned();
    let outcome = if is_stateless {
        stateless::serve(front, caller, headers, messages.remove(0)).await
    } else if opens(&messages[0]) {
        front.sessions.open(caller, messages.remove(0)).await
    } else if may_be_handshake {
        let framing = if is_batch { Framing::Batch } else { Framing::Single };
        front.sessions.post(&caller, headers, messages, framing).await
    } else if has_session || is_batch {
        Err(unsupported())
    } else {
        stateless::serve(front, caller, headers, messages.remove(0)).await
    };
    outcome.map_err(|refusal| refusal.with_id(id.as_ref()))
}

/// The socket's own methods name directories and stop the daemon. HTTP has routes for what it may do.
pub fn check_method(message: &Message) -> Result<(), Refusal> {
    if !message.method().starts_with("sump/") {
        return Ok(());
    }
    let problem = "sump's own methods are for its socket; over HTTP, use /api";
    let error = Message::error(message.id(), sump_wire::code::METHOD_NOT_FOUND, problem, None);
    Err(Refusal::of(StatusCode::NOT_FOUND, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_whole_segment_names_a_server() {
        assert_eq!(["/mcp", "/mcp/"].map(addressee), [Some(None), Some(None)]);
        for path in ["/mcp/h%75e", "/mcp/hue/"] {
            assert_eq!(addressee(path), Some(Some("hue".into())));
        }
        assert_eq!(
            ["/mcp//", "/mcphue", "/mcp/a/b", "/api/mcp"].map(addressee),
            [const { None }; 4]
        );
    }
}

//! The stateless era: each POST gets a link of its own, unless it resumes a parked call.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use sump_core::bridge;
use sump_wire::{Kind, Message, code};

use super::argument_headers;
use super::caller::Caller;
use super::metered_link::MeteredLink;
use super::reply::{self, Refusal};
use super::response::{self, Accepts, HEARTBEAT, ResponseSender};
use super::state::Front;
use crate::streamable::mirror;

pub async fn serve(
    front: &Arc<Front>,
    caller: Caller,
    headers: &HeaderMap,
    request: Message,
) -> Result<Response, Refusal> {
    match request.kind() {
        Kind::Request => {}
        // A call is cancelled by closing its connection, so no notification has any effect.
        Kind::Notification => return Ok(StatusCode::ACCEPTED.into_response()),
        Kind::Response => return Err(Refusal::new(StatusCode::BAD_REQUEST, "nothing was asked")),
    }
    let accepts = Accepts::of(headers);
    check_request(headers, accepts, &request)?;
    if request.method() == "tools/call" {
        front.argument_headers.check(&caller, headers, &request).await?;
    }
    let mut link = match front.parked.claim(&caller, &request).await {
        Some(link) => link,
        None => caller.connect()?,
    };
    link.send(request.clone());
    let first = tokio::time::timeout(HEARTBEAT, link.recv()).await;
    // Most calls get their reply and nothing else, which needs no task and no stream.
    if let Ok(Some(reply)) = &first
        && reply.kind() == Kind::Response
        && bridge::parked_state(reply).is_none()
    {
        front.argument_headers.learn(&caller, &request, reply).await;
        let response = response::of_reply(reply, status_of, link.unread(), &caller.peer);
        link.drop_when_read();
        return Ok(response);
    }
    let (sender, receiver) = response::channel(&caller, link.unread(), accepts, 1);
    let needs_heartbeat = first.is_err() && accepts == Accepts::Events;
    tokio::spawn(relay(front.clone(), caller, link, request, first.ok().flatten(), sender));
    Ok(if needs_heartbeat { receiver.into_stream() } else { receiver.into_single(status_of).await })
}

fn check_request(headers: &HeaderMap, accepts: Accepts, request: &Message) -> Result<(), Refusal> {
    let fault = bridge::check_meta(request);
    // The revision wants a header that differs from the body reported before an unknown version.
    if fault.as_ref().is_none_or(|fault| fault.error_code() == Some(code::UNSUPPORTED_VERSION)) {
        argument_headers::compare(headers, &mirror::standard(request))?;
    }
    if let Some(fault) = fault {
        return Err(Refusal::bad(fault));
    }
    if request.method() == "subscriptions/listen" && accepts != Accepts::Events {
        let problem = "send \"Accept: text/event-stream\"";
        return Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, problem));
    }
    Ok(())
}

/// Passes on all that a request gets, from the `first` message to the reply. If the client goes
/// away, the link is dropped, which cancels the call.
async fn relay(
    front: Arc<Front>,
    caller: Caller,
    mut link: MeteredLink,
    request: Message,
    mut first: Option<Message>,
    mut response: ResponseSender,
) {
    let reply = loop {
        let message = match first.take() {
            None => tokio::select! {
                message = link.recv() => message,
                () = response.closed() => return,
            },
            first => first,
        };
        match message {
            Some(message) if message.kind() == Kind::Response => break message,
            Some(message) => drop(response.send(&message)),
            None => break reply::cut_off().reply(request.id()),
        }
    };
    front.argument_headers.learn(&caller, &request, &reply).await;
    match bridge::parked_state(&reply) {
        Some(state) => front.parked.park(&caller, link, state, &reply, response).await,
        None => {
            response.send(&reply);
            link.drop_when_read();
        }
    }
}

fn status_of(error_code: i64) -> StatusCode {
    match error_code {
        code::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
        code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}

//! Reads a request's body within `max_message`, `write_timeout` and the daemon's budget.

use std::future::{pending, poll_fn};
use std::task::Poll;

use axum::http::StatusCode;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use sump_client::Failure;
use sump_wire::Line;

use super::caller::Caller;
use super::reply::Refusal;
use super::unread::UNCOUNTED_BYTES;
use crate::daemon::Link;
use crate::streamable::body::cause;

/// The whole body, without a byte order mark. A long one is checked while it arrives.
pub async fn read<B>(caller: &Caller, body: B) -> Result<Line, Refusal>
where
    B: Body<Data = Bytes, Error: std::error::Error> + Unpin,
{
    let read = tokio::time::timeout(caller.limits.write_timeout, collect(caller, body)).await;
    let mut bytes = read.map_err(|_| {
        Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive within write_timeout")
    })??;
    bytes.trim();
    Ok(bytes)
}

async fn collect<B>(caller: &Caller, mut body: B) -> Result<Line, Refusal>
where
    B: Body<Data = Bytes, Error: std::error::Error> + Unpin,
{
    let max_bytes = caller.limits.max_message;
    let too_large = || {
        let failure = Failure::too_large(&"sump".into(), "the request", max_bytes);
        Refusal::of(StatusCode::PAYLOAD_TOO_LARGE, failure.reply(None))
    };
    let no_room = || Refusal::busy("other requests fill max_buffered");
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut size) = (Line::default(), 0);
    // The budget counts by client, so a large body becomes a client while it is read.
    let mut account: Option<Link> = None;
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = dropped_by_daemon(account.as_mut()) => return Err(no_room()),
        };
        let Some(frame) = frame else { return Ok(bytes) };
        let frame = frame.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, cause(&error)))?;
        let chunk = frame.into_data().unwrap_or_default();
        size += chunk.len();
        if size > max_bytes {
            return Err(too_large());
        }
        if size > UNCOUNTED_BYTES && account.is_none() {
            account = Some(caller.connect_unmetered()?);
        }
        if account.as_ref().is_some_and(|link| !link.try_hold(size)) {
            return Err(no_room());
        }
        bytes.push(&chunk);
    }
}

async fn dropped_by_daemon(link: Option<&mut Link>) {
    let Some(link) = link else { return pending().await };
    poll_fn(|cx| if link.poll_watch(cx) { Poll::Pending } else { Poll::Ready(()) }).await;
}

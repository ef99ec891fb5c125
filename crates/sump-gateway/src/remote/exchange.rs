//! Sends one message, and relays what comes back until its reply.

use std::time::Duration;

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{HeaderMap, Method, Response, StatusCode};
use sump_client::FailureKind;
use sump_wire::{Id, Kind, Message, batch};

use super::Relay;
use super::events::{Bookmark, Events};
use super::mishap::Mishap;
use crate::streamable::body::{Budget, next_chunk};
use crate::streamable::{EVENT_STREAM, SESSION_HEADER, has_type};

const ERROR_BODY_BYTES: usize = 64 * 1024;
const ERROR_BODY_TIME: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
pub const USUAL_PAUSE: Duration = Duration::from_secs(1);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub enum Outcome {
    /// With the id of the session that the response opened.
    Replied(Message, Option<HeaderValue>),
    /// The message needs no reply.
    Accepted,
    /// The server no longer knows the session, so the message did not run.
    SessionEnded(Mishap),
}

impl Relay {
    pub(super) async fn post(
        &self,
        message: &Message,
        mut headers: HeaderMap,
    ) -> Result<Outcome, Mishap> {
        let awaited = message.id().filter(|_| message.kind() == Kind::Request);
        let body = message.to_string().into();
        let mut response = self.remote.send(Method::POST, headers.clone(), body).await?;
        if !response.status().is_success() {
            return self.refusal(response, awaited, headers.contains_key(SESSION_HEADER)).await;
        }
        let Some(awaited) = awaited else { return Ok(Outcome::Accepted) };
        let session = response.headers().get(SESSION_HEADER).cloned();
        if let Some(id) = &session {
            headers.insert(SESSION_HEADER, id.clone());
        }
        let mut bookmark = Bookmark::default();
        loop {
            let mishap = match self.relay_body(response, Some(awaited), &mut bookmark).await {
                Ok(Some(reply)) => return Ok(Outcome::Replied(reply, session)),
                Ok(None) => Mishap::lost("ended its response without an answer.".into()),
                Err(mishap) => mishap,
            };
            // A server that numbers its events may close the stream, and be asked for the rest.
            if bookmark.last_id.is_none() || mishap.kind != FailureKind::Exited {
                return Err(mishap);
            }
            tokio::time::sleep(pause(&bookmark)).await;
            response = match self.get(headers.clone(), &bookmark).await {
                Ok(response) if is_stream(&response) => response,
                _ => return Err(mishap),
            };
        }
    }

    pub(super) async fn get(
        &self,
        mut headers: HeaderMap,
        bookmark: &Bookmark,
    ) -> Result<Response<Incoming>, Mishap> {
        if let Some(id) = bookmark.last_id.as_ref().and_then(|id| HeaderValue::from_bytes(id).ok())
        {
            headers.insert("last-event-id", id);
        }
        self.remote.send(Method::GET, headers, Bytes::new()).await
    }

    pub(super) async fn refusal(
        &self,
        response: Response<Incoming>,
        awaited: Option<&Id>,
        had_session: bool,
    ) -> Result<Outcome, Mishap> {
        let status = response.status();
        let budget = Budget::new(ERROR_BODY_BYTES, ERROR_BODY_BYTES);
        let read = tokio::time::timeout(ERROR_BODY_TIME, budget.read(response.into_body())).await;
        let body = read.ok().and_then(Result::ok).unwrap_or_default();
        let said = self.remote.quote(&body);
        let mishap = Mishap::of_status(status, &said);
        let error = Message::parse(body).ok().filter(Message::is_error);
        // The specification says 404, and many servers say 400.
        let names_session = status == StatusCode::BAD_REQUEST
            && said.to_lowercase().contains("session")
            && error
                .as_ref()
                .is_none_or(|error| matches!(error.error_code(), Some(-32000 | -32600)));
        if had_session && (status == StatusCode::NOT_FOUND || names_session) {
            return Ok(Outcome::SessionEnded(mishap));
        }
        match (error, awaited) {
            // An error for this very request is the server's own answer.
            (Some(error), Some(id))
                if !mishap.is_denial()
                    && (error.id() == Some(id) || status == StatusCode::BAD_REQUEST) =>
            {
                Ok(Outcome::Replied(
                    Message::error(Some(id), 0, "", None).with_body(error.body()),
                    None,
                ))
            }
            _ => Err(mishap),
        }
    }

    /// Passes on the messages of a body, up to the reply to `awaited`, which it returns.
    pub(super) async fn relay_body(
        &self,
        response: Response<Incoming>,
        awaited: Option<&Id>,
        bookmark: &mut Bookmark,
    ) -> Result<Option<Message>, Mishap> {
        if !is_stream(&response) {
            let body = self.budget.read(response.into_body()).await?;
            let reply = self.relay_data(body.clone(), awaited).await;
            let said = || self.remote.quote(&body[..body.len().min(ERROR_BODY_BYTES)]);
            let problem =
                || format!("answered with no MCP reply. Check `url`. It said: {}", said());
            return reply.map(Some).ok_or_else(|| Mishap::lost(problem()));
        }
        let mut events = Events::new(&self.budget, bookmark);
        let mut body = response.into_body();
        while let Some(chunk) = next_chunk(&mut body).await? {
            let mut rest = &chunk[..];
            while let Some(data) = events.next(&mut rest)? {
                if let Some(reply) = self.relay_data(data, awaited).await {
                    return Ok(Some(reply));
                }
            }
        }
        Ok(None)
    }

    async fn relay_data(&self, data: Bytes, awaited: Option<&Id>) -> Option<Message> {
        let awaited = awaited.cloned().map(Id::normalized);
        let mut reply = None;
        for parsed in batch::split(&data).unwrap_or_else(|| vec![Message::parse(data)]) {
            match parsed {
                Ok(message)
                    if message.kind() == Kind::Response
                        && awaited.is_some()
                        && message.id().cloned().map(Id::normalized) == awaited =>
                {
                    reply = Some(message);
                }
                Ok(message) => self.emit(message).await,
                Err(invalid) => self.log(&format!("sent what is no message: {invalid}")),
            }
        }
        reply
    }
}

pub fn is_stream(response: &Response<Incoming>) -> bool {
    response.status().is_success() && has_type(response.headers(), EVENT_STREAM)
}

pub fn pause(bookmark: &Bookmark) -> Duration {
    bookmark.retry.unwrap_or(USUAL_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

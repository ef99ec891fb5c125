//! Streamable HTTP: posts one message, and passes on what comes back until its reply.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Body, Response, StatusCode};
use sump_client::FailureKind;
use sump_wire::{Id, Kind, Message};

use super::endpoint::Endpoint;
use super::error::RemoteError;
use super::events::{Bookmark, Events};
use super::output::Output;
use crate::streamable::body::{Budget, next_chunk};
use crate::streamable::{EVENT_STREAM, SESSION_HEADER, has_type};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const USUAL_PAUSE: Duration = Duration::from_secs(1);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After this many failures in a row to resume a stream, its answer is given up.
const MAX_FAILED_RESUMES: u32 = 4;

/// How a POST ended, if it got a response.
pub enum Outcome {
    /// The reply, and the id of the session that the response opened.
    Replied(Message, Option<HeaderValue>),
    /// The message needs no reply.
    Accepted,
    Refused(Refusal),
}

/// A response whose status is no success.
pub struct Refusal {
    pub error: RemoteError,
    /// The JSON-RPC error in its body, if that answers the request.
    pub answer: Option<Message>,
    /// Whether that error came with the request's own id, which shows that the server read it.
    pub names_request: bool,
}

impl Outcome {
    /// The reply, where a server's own error counts as one. `None` if the message needs none.
    pub fn into_reply(self) -> Result<Option<Message>, RemoteError> {
        match self {
            Self::Replied(reply, _) => Ok(Some(reply)),
            Self::Accepted => Ok(None),
            Self::Refused(refusal) => refusal.answer.map(Some).ok_or(refusal.error),
        }
    }
}

/// The two ends between which messages pass, and the memory that they may take on the way.
pub struct Link {
    pub endpoint: Endpoint,
    pub output: Output,
    pub budget: Budget,
}

impl Link {
    pub async fn post(
        &self,
        message: &Message,
        mut headers: HeaderMap,
    ) -> Result<Outcome, RemoteError> {
        let awaited = message.id().filter(|_| message.kind() == Kind::Request);
        let response = self.endpoint.post(self.endpoint.url(), headers.clone(), message).await?;
        if !response.status().is_success() {
            return Ok(Outcome::Refused(self.refusal(response, awaited).await));
        }
        let Some(awaited) = awaited else { return Ok(Outcome::Accepted) };
        let session = response.headers().get(SESSION_HEADER).cloned();
        if let Some(id) = &session {
            headers.insert(SESSION_HEADER, id.clone());
        }
        let reply = if has_type(response.headers(), EVENT_STREAM) {
            self.reply_in_stream(response, awaited, &headers).await?
        } else {
            self.reply_in_body(response, awaited).await?
        };
        Ok(Outcome::Replied(reply, session))
    }

    async fn refusal(&self, response: Response, awaited: Option<&Id>) -> Refusal {
        let (error, body) = self.endpoint.read_refusal(response).await;
        let body = body.filter(|_| awaited.is_some() && !error.is_denial());
        let names_request = body.as_ref().is_some_and(|body| body.id() == awaited);
        // Servers that refuse a request before they read its id say why in an error with none.
        let answers = names_request || error.status == Some(StatusCode::BAD_REQUEST);
        let answer = body.filter(|_| answers).zip(awaited);
        Refusal { error, answer: answer.map(|(body, id)| body.with_id(id.clone())), names_request }
    }

    async fn reply_in_body(&self, response: Response, id: &Id) -> Result<Message, RemoteError> {
        let body = self.budget.read(Body::from(response)).await?;
        self.output.forward(body.clone(), Some(id)).await.ok_or_else(|| {
            let said = self.output.quote(&body);
            RemoteError::unanswered(format!(
                "answered with no MCP reply. Check `url`. It said: {said}"
            ))
        })
    }

    async fn reply_in_stream(
        &self,
        mut response: Response,
        id: &Id,
        headers: &HeaderMap,
    ) -> Result<Message, RemoteError> {
        let mut bookmark = Bookmark::default();
        loop {
            let error = match self.forward_stream(response, Some(id), &mut bookmark).await {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => RemoteError::unanswered("ended its response without an answer."),
                Err(error) => error,
            };
            // A server that numbers its events may close the stream, and be asked for the rest.
            if bookmark.last_id.is_none() || error.kind != FailureKind::Exited {
                return Err(error);
            }
            response = self.resume(headers, &bookmark).await.ok_or(error)?;
        }
    }

    /// Asks for the rest of a stream. That runs nothing, so it may be tried several times.
    async fn resume(&self, headers: &HeaderMap, bookmark: &Bookmark) -> Option<Response> {
        let mut wait = pause(bookmark.retry, 0, None);
        for failures in 1..=MAX_FAILED_RESUMES {
            tokio::time::sleep(wait).await;
            match self.endpoint.get_stream(headers.clone(), bookmark.last_id.as_ref()).await {
                Ok(response) => return Some(response),
                Err(error) if error.is_temporary() => {
                    wait = pause(bookmark.retry, failures, error.retry_after);
                }
                Err(_) => break,
            }
        }
        None
    }

    /// Passes on the messages of a stream, up to the reply to `awaited`, which it returns.
    pub async fn forward_stream(
        &self,
        response: Response,
        awaited: Option<&Id>,
        bookmark: &mut Bookmark,
    ) -> Result<Option<Message>, RemoteError> {
        let mut events = Events::new(&self.budget, bookmark);
        let mut body = Body::from(response);
        while let Some(chunk) = next_chunk(&mut body).await? {
            let mut rest = &chunk[..];
            while let Some(data) = events.next(&mut rest)? {
                if let Some(reply) = self.output.forward(data, awaited).await {
                    return Ok(Some(reply));
                }
            }
        }
        Ok(None)
    }
}

/// How long to wait before the next try: the stream's own `retry`, doubled for each failure in a
/// row, and at least what `Retry-After` asks for.
pub fn pause(retry: Option<Duration>, failures: u32, retry_after: Option<Duration>) -> Duration {
    let first = retry.unwrap_or(USUAL_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    (first * (1 << failures.min(10))).min(LONGEST_PAUSE).max(retry_after.unwrap_or_default())
}

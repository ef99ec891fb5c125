//! Makes messages into one HTTP response: JSON if the first message is the only one, and otherwise
//! a stream of events. No large payload is copied.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use sump_wire::{Kind, Message};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::caller::Caller;
use super::peer::Peer;
use super::unread::{UNCOUNTED_BYTES, Unread};
use super::{metered_link, reply};
use crate::streamable::EVENT_STREAM;

/// Keeps proxies from closing a quiet stream, and finds out about a client that has vanished.
pub const HEARTBEAT: Duration = Duration::from_secs(15);
/// For a client that reads more slowly than its server talks, notifications past this are dropped.
const MAX_NOTIFICATIONS: usize = 1024;
/// These places are kept free of notifications, for a server's requests.
const PLACES_FOR_REQUESTS: usize = 64;

/// Gives the status of a response whose only message is an error with this code.
pub type StatusOfError = fn(i64) -> StatusCode;

/// The JSON of a message, ready to be written.
struct Encoded {
    chunks: Vec<Bytes>,
    error_code: Option<i64>,
    /// Whether the response needs to hold nothing after it.
    is_last: bool,
    /// How it begins in a stream, if that is not the usual way.
    event_start: Option<Arc<str>>,
}

impl Encoded {
    fn new(message: &Message, is_last: bool, unread: &Unread, peer: &Peer) -> Self {
        let mut chunks = Vec::new();
        if message.size() > UNCOUNTED_BYTES {
            for piece in message.shared_pieces() {
                unread.count(peer, piece, &mut chunks);
            }
        } else {
            let mut text = String::with_capacity(message.size());
            let _ = write!(text, "{message}");
            if is_last {
                chunks.push(text.into());
            } else {
                unread.count(peer, text.into(), &mut chunks);
            }
        }
        Self { chunks, error_code: message.error_code(), is_last, event_start: None }
    }

    fn into_response(self, status_of: StatusOfError) -> Response {
        whole_json(self.error_code.map_or(StatusCode::OK, status_of), self.chunks)
    }

    fn between(mut self, before: &str, after: &'static str) -> Vec<Bytes> {
        if let [only] = &self.chunks[..] {
            return vec![[before.as_bytes(), only, after.as_bytes()].concat().into()];
        }
        self.chunks.insert(0, before.to_owned().into());
        self.chunks.push(after.into());
        self.chunks
    }

    fn into_event(mut self) -> Vec<Bytes> {
        let start = self.event_start.take();
        self.between(start.as_deref().unwrap_or("event: message\ndata: "), "\n\n")
    }
}

/// The response to a request whose reply is all that there is to send.
pub fn of_reply(
    reply: &Message,
    status_of: StatusOfError,
    unread: &Unread,
    peer: &Peer,
) -> Response {
    Encoded::new(reply, true, unread, peer).into_response(status_of)
}

/// A response whose body is these pieces of JSON.
pub fn of_json<const N: usize>(
    status: StatusCode,
    pieces: [Bytes; N],
    unread: &Unread,
    peer: &Peer,
) -> Response {
    if pieces.iter().map(Bytes::len).sum::<usize>() <= UNCOUNTED_BYTES {
        return reply::json(status, pieces.concat());
    }
    let mut chunks = Vec::new();
    for piece in pieces {
        unread.count(peer, piece, &mut chunks);
    }
    whole_json(status, chunks)
}

fn whole_json(status: StatusCode, mut chunks: Vec<Bytes>) -> Response {
    if chunks.len() == 1 {
        return reply::json(status, chunks.remove(0));
    }
    let length: usize = chunks.iter().map(Bytes::len).sum();
    let mut response = reply::json(status, body_of(stream::iter([chunks])));
    response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    response
}

fn body_of(parts: impl Stream<Item = Vec<Bytes>> + Send + 'static) -> Body {
    Body::from_stream(parts.flat_map(stream::iter).map(Ok::<_, Infallible>))
}

/// What a client can take before the reply to its request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accepts {
    OnlyReplies,
    Events,
}

impl Accepts {
    /// Only a client that names the type gets a stream. curl says `*/*`, and wants JSON.
    pub fn of(headers: &HeaderMap) -> Self {
        let mut lines = headers.get_all(header::ACCEPT).iter().filter_map(|it| it.to_str().ok());
        if lines.any(|line| line.contains(EVENT_STREAM)) { Self::Events } else { Self::OnlyReplies }
    }
}

/// The end of a response that the task with the link holds.
#[derive(Clone)]
pub struct ResponseSender {
    sender: mpsc::Sender<Encoded>,
    unread: Unread,
    peer: Peer,
    accepts: Accepts,
    /// How many replies it has yet to carry.
    owed: usize,
    /// With more than this unread it takes no notification, so that one stream which nobody reads
    /// cannot hold up a session's other responses.
    max_unread_for_notifications: usize,
    event_start: Option<Arc<str>>,
}

/// The end of a response that its request's handler holds.
pub struct ResponseReceiver {
    receiver: mpsc::Receiver<Encoded>,
    accepts: Accepts,
}

/// Opens a response for `owed` replies, and for whatever comes before them.
pub fn channel(
    caller: &Caller,
    unread: &Unread,
    accepts: Accepts,
    owed: usize,
) -> (ResponseSender, ResponseReceiver) {
    let (sender, receiver) = mpsc::channel(MAX_NOTIFICATIONS + PLACES_FOR_REQUESTS + owed);
    let sender = ResponseSender {
        sender,
        unread: unread.clone(),
        peer: caller.peer.clone(),
        accepts,
        owed,
        max_unread_for_notifications: metered_link::window(&caller.limits) / 2,
        event_start: None,
    };
    (sender, ResponseReceiver { receiver, accepts })
}

impl ResponseSender {
    /// A sender to the same stream for another link, whose events have this name. It carries any
    /// number of replies.
    pub fn branch(&self, event_name: &str, unread: &Unread) -> Self {
        let event_start = Some(format!("event: {event_name}\ndata: ").into());
        Self { event_start, unread: unread.clone(), owed: 0, ..self.clone() }
    }

    /// Whether a client is there to read more than replies.
    pub fn is_streaming(&self) -> bool {
        self.accepts == Accepts::Events && !self.sender.is_closed()
    }

    /// Waits until the client has gone.
    pub async fn closed(&self) {
        self.sender.closed().await;
    }

    pub fn owes_replies(&self) -> bool {
        self.owed > 0
    }

    /// Notes that one of the replies will never come.
    pub fn skip_reply(&mut self) {
        self.owed -= 1;
    }

    /// Queues a message without waiting, and says whether it did. A reply always has room.
    pub fn send(&mut self, message: &Message) -> bool {
        let is_last = message.kind() == Kind::Response && self.owed == 1;
        let reserved = match message.kind() {
            Kind::Response => {
                self.owed = self.owed.saturating_sub(1);
                0
            }
            _ if self.accepts == Accepts::OnlyReplies => return false,
            Kind::Request => self.owed,
            Kind::Notification
                if self.unread.of(&self.peer) > self.max_unread_for_notifications =>
            {
                return false;
            }
            Kind::Notification => self.owed + PLACES_FOR_REQUESTS,
        };
        if self.sender.capacity() <= reserved {
            return false;
        }
        let encoded = Encoded::new(message, is_last, &self.unread, &self.peer);
        self.sender.try_send(Encoded { event_start: self.event_start.clone(), ..encoded }).is_ok()
    }
}

impl ResponseReceiver {
    /// The response to one request.
    pub async fn into_single(mut self, status_of: StatusOfError) -> Response {
        let first = match self.accepts {
            Accepts::Events => timeout(HEARTBEAT, self.receiver.recv()).await.unwrap_or(None),
            Accepts::OnlyReplies => self.receiver.recv().await,
        };
        match first {
            Some(reply) if reply.is_last => reply.into_response(status_of),
            first if self.accepts == Accepts::Events => self.into_stream_after(first),
            // The call was cancelled.
            _ => StatusCode::ACCEPTED.into_response(),
        }
    }

    /// The response to a batch. Each reply is written when it comes, so none waits in memory.
    pub fn into_batch(mut self) -> Response {
        if self.accepts == Accepts::Events {
            return self.into_stream();
        }
        let replies = stream::poll_fn(move |cx| self.receiver.poll_recv(cx)).enumerate();
        let items = replies.map(|(at, reply)| reply.between(if at == 0 { "" } else { "," }, ""));
        let text = |text: &'static str| stream::iter([vec![Bytes::from(text)]]);
        reply::json(StatusCode::OK, body_of(text("[").chain(items).chain(text("]"))))
    }

    pub fn into_stream(self) -> Response {
        self.into_stream_after(None)
    }

    fn into_stream_after(self, first: Option<Encoded>) -> Response {
        let comment = || vec![Bytes::from(":\n\n")];
        let rest = stream::unfold(self.receiver, move |mut receiver| async move {
            let event = match timeout(HEARTBEAT, receiver.recv()).await {
                Ok(message) => message?.into_event(),
                Err(_) => comment(),
            };
            Some((event, receiver))
        });
        let events = stream::iter([first.map_or_else(comment, Encoded::into_event)]).chain(rest);
        // nginx would hold the events back until its buffer is full.
        let headers = [("content-type", EVENT_STREAM), ("x-accel-buffering", "no")];
        (headers, body_of(events)).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::super::unread::CHUNK_BYTES;
    use super::*;

    fn open(unread: &Unread) -> (ResponseSender, mpsc::Receiver<Encoded>) {
        let (sender, receiver) = mpsc::channel(MAX_NOTIFICATIONS + PLACES_FOR_REQUESTS + 1);
        let sender = ResponseSender {
            sender,
            unread: unread.clone(),
            peer: Peer::new(([127, 0, 0, 1], 1).into()),
            accepts: Accepts::Events,
            owed: 1,
            max_unread_for_notifications: 1 << 20,
            event_start: None,
        };
        (sender, receiver)
    }

    #[test]
    fn a_client_that_reads_nothing_loses_notifications_but_not_its_reply() {
        for (padding, kept) in [(0, MAX_NOTIFICATIONS), (600_000, 2)] {
            let params = format!(r#"{{"data":"{}"}}"#, "x".repeat(padding));
            let notification = Message::notification("notifications/message", &params);
            let (mut sender, _receiver) = open(&Unread::default());
            assert_eq!((0..5000).filter(|_| sender.send(&notification)).count(), kept);
            assert!(sender.send(&Message::request(1, "roots/list", "{}")));
            assert!(sender.send(&Message::result(&1.into(), "{}")));
        }
    }

    #[test]
    fn a_large_reply_is_not_copied_and_counts_until_each_chunk_is_written() {
        let reply = Message::result(&1.into(), &format!("\"{}\"", "x".repeat(4 * CHUNK_BYTES)));
        let unread = Unread::default();
        let (mut sender, mut receiver) = open(&unread);
        sender.send(&reply);
        let mut chunks = receiver.try_recv().unwrap().chunks;
        assert_eq!(chunks.concat(), reply.to_string().as_bytes());
        assert_eq!(unread.total(), reply.size());
        let middle = chunks.remove(chunks.len() - 2);
        assert!(reply.body().as_bytes().as_ptr_range().contains(&middle.as_ptr()));
        drop(middle);
        assert_eq!(unread.total(), reply.size() - CHUNK_BYTES);
        drop(chunks);
        assert_eq!((unread.total(), unread.of(&sender.peer)), (0, 0));
    }
}

//! The way from the task that holds a link to one HTTP response: JSON if the first message is the
//! only one, and a stream of events if not.

use std::convert::Infallible;
use std::fmt::Write;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use sump_wire::{Kind, Message};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::reply;
use crate::streamable::EVENT_STREAM;
use crate::streamable::body::Budget;

/// Keeps proxies from closing a quiet stream, and finds out about a client that has vanished.
pub const HEARTBEAT: Duration = Duration::from_secs(15);
/// For a client that reads more slowly than its server talks, notifications past this are dropped.
const MOST_NOTICES: usize = 1024;
/// Kept free of notifications, for a server's requests.
const SPARE_PLACES: usize = 64;
const EVENT_START: &str = "event: message\ndata: ";
const EVENT_END: &str = "\n\n";

struct Event {
    text: Bytes,
    /// Whether the response needs to hold nothing else.
    is_last: bool,
    error_code: Option<i64>,
}

pub struct Outlet {
    sender: mpsc::Sender<Event>,
    budget: Budget,
    takes_events: bool,
    /// How many replies it has yet to carry.
    owed: usize,
}

pub struct Pending {
    receiver: mpsc::Receiver<Event>,
    takes_events: bool,
}

/// Only a client that names the type gets a stream. curl says `*/*`, and wants JSON.
pub fn takes_events(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(header::ACCEPT).iter();
    lines.filter_map(|line| line.to_str().ok()).any(|line| line.contains(EVENT_STREAM))
}

/// An outlet for `owed` replies, and whatever comes before them.
pub fn open(budget: &Budget, takes_events: bool, owed: usize) -> (Outlet, Pending) {
    let (sender, receiver) = mpsc::channel(MOST_NOTICES + SPARE_PLACES + owed);
    (
        Outlet { sender, budget: budget.clone(), takes_events, owed },
        Pending { receiver, takes_events },
    )
}

impl Outlet {
    /// Whether a client is there to read more than replies.
    pub fn is_streaming(&self) -> bool {
        self.takes_events && !self.sender.is_closed()
    }

    pub async fn closed(&self) {
        self.sender.closed().await;
    }

    pub fn is_done(&self) -> bool {
        self.owed == 0
    }

    /// Notes that one of the replies will never come.
    pub fn forgo(&mut self) {
        self.owed -= 1;
    }

    /// Queues a message without waiting, and says whether there was room.
    pub fn put(&mut self, message: &Message) -> bool {
        let reserved = match message.kind() {
            Kind::Response => {
                self.owed -= 1;
                0
            }
            _ if !self.takes_events => return false,
            Kind::Request => self.owed,
            Kind::Notification => self.owed + SPARE_PLACES,
        };
        if self.sender.capacity() <= reserved {
            return false;
        }
        let is_last = message.kind() == Kind::Response && self.is_done();
        let event = Event::within(&self.budget, message);
        event.is_some_and(|event| self.sender.try_send(Event { is_last, ..event }).is_ok())
    }
}

fn as_event(message: &Message) -> Vec<u8> {
    let mut text = String::with_capacity(EVENT_START.len() + message.size() + EVENT_END.len());
    let _ = write!(text, "{EVENT_START}{message}{EVENT_END}");
    text.into()
}

/// The response to a request whose reply is all that there is. `status` is given an error's code.
pub fn lone_reply(budget: &Budget, reply: &Message, status: fn(i64) -> StatusCode) -> Response {
    Event::within(budget, reply).map(|event| event.alone(status)).unwrap_or_default()
}

impl Event {
    /// Without room, a reply gives way to an error, and anything else is dropped.
    fn within(budget: &Budget, message: &Message) -> Option<Self> {
        let (text, error_code) = match budget.hold(as_event(message)) {
            Some(text) => (text, message.error_code()),
            None if message.kind() == Kind::Response => {
                let failure = reply::no_room();
                (as_event(&failure.reply(message.id())).into(), Some(failure.kind.code()))
            }
            None => return None,
        };
        Some(Self { text, is_last: false, error_code })
    }

    fn alone(&self, status: fn(i64) -> StatusCode) -> Response {
        reply::json(self.error_code.map_or(StatusCode::OK, status), self.json())
    }

    fn json(&self) -> Bytes {
        self.text.slice(EVENT_START.len()..self.text.len() - EVENT_END.len())
    }
}

impl Pending {
    /// The response to one request. `status` is given the code of an error that comes first.
    pub async fn single(mut self, status: fn(i64) -> StatusCode) -> Response {
        let first = match self.takes_events {
            true => timeout(HEARTBEAT, self.receiver.recv()).await.unwrap_or(None),
            false => self.receiver.recv().await,
        };
        match first {
            Some(event) if event.is_last => event.alone(status),
            first if self.takes_events => self.stream_after(first.map(|event| event.text)),
            // The call was cancelled.
            _ => StatusCode::ACCEPTED.into_response(),
        }
    }

    /// The response to a batch.
    pub async fn several(mut self) -> Response {
        if self.takes_events {
            return self.stream();
        }
        let mut pieces = Vec::new();
        while let Some(event) = self.receiver.recv().await {
            pieces.extend([Bytes::from(if pieces.is_empty() { "[" } else { "," }), event.json()]);
        }
        pieces.push(Bytes::from(if pieces.is_empty() { "[]" } else { "]" }));
        reply::json(
            StatusCode::OK,
            Body::from_stream(stream::iter(pieces).map(Ok::<_, Infallible>)),
        )
    }

    pub fn stream(self) -> Response {
        self.stream_after(None)
    }

    fn stream_after(self, first: Option<Bytes>) -> Response {
        let comment = || Bytes::from(":\n\n");
        let rest = stream::unfold(self.receiver, move |mut receiver| async move {
            let text = match timeout(HEARTBEAT, receiver.recv()).await {
                Ok(event) => event?.text,
                Err(_) => comment(),
            };
            Some((text, receiver))
        });
        let events = stream::iter([first.unwrap_or_else(comment)]).chain(rest);
        // nginx would hold the events back until its buffer is full.
        let headers = [("content-type", EVENT_STREAM), ("x-accel-buffering", "no")];
        (headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_reads_nothing_loses_notifications_but_not_its_reply() {
        let notice = Message::notification("notifications/message", "{}");
        let (mut outlet, _pending) = open(&Budget::new(1 << 20, 1 << 20), true, 1);
        assert_eq!((0..5000).filter(|_| outlet.put(&notice)).count(), MOST_NOTICES);
        assert!(outlet.put(&Message::request(1, "roots/list", "{}")));
        assert!(outlet.put(&Message::result(&1.into(), "{}")));
    }

    #[test]
    fn unread_replies_count_against_the_budget_until_they_are_dropped() {
        let budget = Budget::new(100, 100);
        let answer = || {
            let (mut outlet, mut pending) = open(&budget, false, 1);
            outlet.put(&Message::result(&1.into(), "{}"));
            pending.receiver.try_recv().unwrap()
        };
        let unread = answer();
        assert_eq!((unread.error_code, answer().error_code), (None, Some(-31004)));
        drop(unread);
        assert_eq!(answer().error_code, None);
    }
}

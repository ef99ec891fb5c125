//! The handshake era: a link for each session, whose messages are dealt out to its open responses.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::OptionFuture;
use sump_wire::{Id, Kind, Message, code};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::mcp::session_id;
use super::outlet::{self, Outlet};
use super::reply::{self, Refusal};
use super::{Caller, Front};
use crate::daemon::Link;
use crate::streamable::SESSION_HEADER;
use crate::sys::random::unguessable;

/// Few clients say goodbye, and one whose session has ended opens another.
const IDLE_TIME: Duration = Duration::from_secs(30 * 60);
/// A server may ask for roots before the client has opened a stream.
const BACKLOG_BYTES: usize = 64 * 1024;

/// Requests that come together are dealt together, and so reach the server in one write.
const INBOX_POSTS: usize = 64;

pub struct Session {
    server: Option<Arc<str>>,
    inbox: mpsc::Sender<Delivery>,
    /// Since when it has had no call and no stream.
    idle_since: watch::Receiver<Option<Instant>>,
}

enum Delivery {
    Post(Vec<Message>, Outlet),
    Stream(Outlet),
}

impl Front {
    pub(super) async fn open_session(
        self: &Arc<Self>,
        caller: Caller,
        initialize: Message,
    ) -> Result<Response, Refusal> {
        self.make_room(&mut *self.sessions.lock().await)?;
        let mut link = self.connect(&caller)?;
        let reply = super::ask(&mut link, initialize).await;
        let response = reply::json(StatusCode::OK, reply.to_string());
        if reply.is_error() {
            return Ok(response);
        }
        let (id, (inbox, deliveries)) = (unguessable(), mpsc::channel(INBOX_POSTS));
        let (idleness, idle_since) = watch::channel(Some(Instant::now()));
        let mut sessions = self.sessions.lock().await;
        self.make_room(&mut sessions)?;
        sessions.insert(id.clone(), Session { server: caller.server, inbox, idle_since });
        let (front, key) = (self.clone(), id.clone());
        tokio::spawn(async move {
            Dealer::default().run(link, deliveries, idleness).await;
            front.sessions.lock().await.remove(&key);
        });
        Ok(([(SESSION_HEADER, id)], response).into_response())
    }

    /// If all places are taken, ends the session that has been idle longest.
    fn make_room(&self, sessions: &mut HashMap<String, Session>) -> Result<(), Refusal> {
        if sessions.len() >= self.most_kept() {
            let idle =
                sessions.iter().filter_map(|(id, it)| Some(((*it.idle_since.borrow())?, id)));
            let id = idle.min().ok_or_else(|| Refusal::busy("every session is in use"))?.1.clone();
            sessions.remove(&id);
        }
        Ok(())
    }

    async fn find(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
    ) -> Result<mpsc::Sender<Delivery>, Refusal> {
        let id = session_id(headers).ok_or_else(|| {
            let problem =
                "there is no Mcp-Session-Id: begin with initialize, or use revision 2026-07-28";
            Refusal::new(StatusCode::BAD_REQUEST, problem)
        })?;
        let sessions = self.sessions.lock().await;
        let session = sessions.get(id).filter(|session| session.server == caller.server);
        session.map(|session| session.inbox.clone()).ok_or_else(ended)
    }

    pub(super) async fn post_to_session(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        messages: Vec<Message>,
        is_batch: bool,
    ) -> Result<Response, Refusal> {
        let owed = messages.iter().filter(|message| message.kind() == Kind::Request).count();
        let (outlet, pending) =
            outlet::open(&self.response_budget(caller), outlet::takes_events(headers), owed);
        let delivery = Delivery::Post(messages, outlet);
        self.find(caller, headers).await?.send(delivery).await.map_err(|_| ended())?;
        Ok(match (owed, is_batch) {
            (0, _) => StatusCode::ACCEPTED.into_response(),
            (_, false) => pending.single(|_| StatusCode::OK).await,
            (_, true) => pending.several().await,
        })
    }

    pub(super) async fn stream_session(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
    ) -> Result<Response, Refusal> {
        let (outlet, pending) = outlet::open(&self.response_budget(caller), true, 0);
        self.find(caller, headers)
            .await?
            .send(Delivery::Stream(outlet))
            .await
            .map_err(|_| ended())?;
        Ok(pending.stream())
    }

    pub(super) async fn end_session(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
    ) -> Result<Response, Refusal> {
        self.find(caller, headers).await?;
        self.sessions.lock().await.remove(session_id(headers).unwrap_or_default());
        Ok(StatusCode::OK.into_response())
    }
}

fn ended() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "this session has ended: begin another with initialize")
}

#[derive(Default)]
struct Dealer {
    /// The responses to POSTs, the newest last.
    posts: BTreeMap<u64, Outlet>,
    /// Each live call's POST and progress token.
    calls: HashMap<Id, (u64, Option<Id>)>,
    /// The response to the latest GET.
    stream: Option<Outlet>,
    /// What found no open response.
    backlog: VecDeque<Message>,
}

impl Dealer {
    async fn run(
        mut self,
        mut link: Link,
        mut deliveries: mpsc::Receiver<Delivery>,
        idleness: watch::Sender<Option<Instant>>,
    ) {
        let mut used_at = Instant::now();
        loop {
            let is_idle = self.calls.is_empty() && self.stream.is_none();
            // Nobody waits for a change, so nobody is woken.
            idleness.send_if_modified(|since| {
                *since = is_idle.then_some(used_at);
                false
            });
            tokio::select! {
                delivery = deliveries.recv() => {
                    match delivery {
                        Some(Delivery::Post(messages, outlet)) => self.post(&link, messages, outlet),
                        Some(Delivery::Stream(outlet)) => self.stream = Some(outlet),
                        None => break,
                    }
                    for message in std::mem::take(&mut self.backlog) {
                        self.deal(&link, message);
                    }
                    used_at = Instant::now();
                }
                message = link.recv() => match message {
                    Some(message) => self.deal(&link, message),
                    None => break,
                },
                Some(()) = OptionFuture::from(self.stream.as_ref().map(Outlet::closed)) => {
                    self.stream = None;
                }
                () = sleep_until(used_at + IDLE_TIME), if is_idle => break,
            }
            if !is_idle {
                used_at = Instant::now();
            }
        }
        for id in self.calls.keys().cloned().collect::<Vec<_>>() {
            self.settle(&id, Some(&reply::cut_off().reply(Some(&id))));
        }
    }

    fn post(&mut self, link: &Link, messages: Vec<Message>, mut outlet: Outlet) {
        let number = self.posts.last_key_value().map_or(0, |(last, _)| last + 1);
        let mut cancelled = Vec::new();
        for message in messages {
            if let Some(id) = message.id().filter(|_| message.kind() == Kind::Request) {
                let id = id.clone().normalized();
                if self.calls.contains_key(&id) {
                    let problem = "a live call of this session has the same id";
                    outlet.put(&Message::error(message.id(), code::INVALID_REQUEST, problem, None));
                    continue;
                }
                self.calls.insert(id, (number, message.progress_token().map(Id::normalized)));
            }
            cancelled.extend(message.cancels());
            link.send(message);
        }
        if !outlet.is_done() {
            self.posts.insert(number, outlet);
        }
        cancelled.iter().for_each(|id| self.settle(id, None));
    }

    fn settle(&mut self, id: &Id, reply: Option<&Message>) {
        let Some((number, _)) = self.calls.remove(&id.clone().normalized()) else { return };
        let Some(outlet) = self.posts.get_mut(&number) else { return };
        match reply {
            Some(reply) => drop(outlet.put(reply)),
            None => outlet.forgo(),
        }
        if outlet.is_done() {
            self.posts.remove(&number);
        }
    }

    fn deal(&mut self, link: &Link, message: Message) {
        if message.kind() == Kind::Response {
            return message.id().into_iter().for_each(|id| self.settle(id, Some(&message)));
        }
        let was_taken = match self.outlet_for(&message) {
            Some(outlet) => outlet.put(&message),
            None if message.kind() == Kind::Notification && !is_lasting(&message) => false,
            None => {
                let held: usize = self.backlog.iter().map(Message::size).sum();
                let has_room = held + message.size() <= BACKLOG_BYTES;
                self.backlog.extend(has_room.then(|| message.clone()));
                has_room
            }
        };
        if !was_taken && message.kind() == Kind::Request {
            let problem = "the client is not reading any stream";
            link.send(Message::error(message.id(), code::INTERNAL_ERROR, problem, None));
        }
    }

    /// What belongs to a call goes with its POST, so that it arrives before the reply.
    fn outlet_for(&mut self, message: &Message) -> Option<&mut Outlet> {
        let stream = self.stream.as_mut().filter(|stream| stream.is_streaming());
        if let Some(token) =
            message.progress_token().filter(|_| message.kind() == Kind::Notification)
        {
            let token = Some(token.normalized());
            return match self.calls.values().find(|(_, theirs)| *theirs == token) {
                Some((number, _)) => self.posts.get_mut(number),
                // A task goes on after its call.
                None => stream,
            };
        }
        let post = self.posts.values_mut().rev().find(|post| post.is_streaming());
        if is_lasting(message) { stream.or(post) } else { post.or(stream) }
    }
}

/// Whether a notification belongs to no call, and is still true when it comes late.
fn is_lasting(notice: &Message) -> bool {
    notice.method().ends_with("/list_changed") || notice.method().ends_with("/updated")
}

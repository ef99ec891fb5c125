//! The table of sessions of the handshake era, and the requests that open, use and end one.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use sump_wire::{Kind, Message};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::Instant;

use super::caller::Caller;
use super::reply::Refusal;
use super::response::{self, Accepts, ResponseReceiver};
use super::session_task::{Delivery, SessionTask};
use super::unread::Unread;
use crate::streamable::SESSION_HEADER;
use crate::sys::random::unguessable;

/// Requests that come together are taken together, and so reach the server in one write.
const INBOX_POSTS: usize = 64;

/// By their ids. A session ends when it is removed, because its task then loses its inbox.
#[derive(Default)]
pub struct Sessions(Arc<Mutex<HashMap<String, Session>>>);

struct Session {
    server: Option<Arc<str>>,
    token_hash: Option<String>,
    inbox: mpsc::Sender<Delivery>,
    unread: Unread,
    /// Since when it has had no call and no stream.
    idle_since: watch::Receiver<Option<Instant>>,
}

/// How the body of a POST holds its messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Single,
    Batch,
}

impl Sessions {
    pub async fn count(&self) -> usize {
        self.0.lock().await.len()
    }

    pub async fn open(&self, caller: Caller, initialize: Message) -> Result<Response, Refusal> {
        make_room(&mut *self.0.lock().await, &caller)?;
        let mut link = caller.connect()?;
        let reply = link.ask(initialize).await;
        let unread = link.unread().clone();
        let response = response::of_reply(&reply, |_| StatusCode::OK, &unread, &caller.peer);
        if reply.is_error() {
            link.drop_when_read();
            return Ok(response);
        }
        let id = unguessable();
        let (inbox, deliveries) = mpsc::channel(INBOX_POSTS);
        let (idleness, idle_since) = watch::channel(Some(Instant::now()));
        let mut sessions = self.0.lock().await;
        make_room(&mut sessions, &caller)?;
        let token_hash = caller.peer.token_hash().map(str::to_owned);
        let session = Session { server: caller.server, token_hash, inbox, unread, idle_since };
        sessions.insert(id.clone(), session);
        let (table, key) = (self.0.clone(), id.clone());
        tokio::spawn(async move {
            SessionTask::new(link).run(deliveries, idleness).await;
            table.lock().await.remove(&key);
        });
        Ok(([(SESSION_HEADER, id)], response).into_response())
    }

    /// `POST`
    pub async fn post(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        messages: Vec<Message>,
        framing: Framing,
    ) -> Result<Response, Refusal> {
        let owed = messages.iter().filter(|message| message.kind() == Kind::Request).count();
        let receiver = self.deliver(caller, headers, Accepts::of(headers), Some(messages)).await?;
        Ok(match (owed, framing) {
            (0, _) => StatusCode::ACCEPTED.into_response(),
            (_, Framing::Single) => receiver.into_single(|_| StatusCode::OK).await,
            (_, Framing::Batch) => receiver.into_batch(),
        })
    }

    /// `GET`
    pub async fn stream(&self, caller: &Caller, headers: &HeaderMap) -> Result<Response, Refusal> {
        Ok(self.deliver(caller, headers, Accepts::Events, None).await?.into_stream())
    }

    /// `DELETE`
    pub async fn end(&self, caller: &Caller, headers: &HeaderMap) -> Result<Response, Refusal> {
        self.find(caller, headers).await?;
        self.0.lock().await.remove(session_id(headers)?);
        Ok(StatusCode::OK.into_response())
    }

    /// Gives the session's task a new response, with the messages of a POST or with none for a GET.
    async fn deliver(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        accepts: Accepts,
        messages: Option<Vec<Message>>,
    ) -> Result<ResponseReceiver, Refusal> {
        let (inbox, unread) = self.find(caller, headers).await?;
        let owed = messages.iter().flatten().filter(|it| it.kind() == Kind::Request).count();
        let (sender, receiver) = response::channel(caller, &unread, accepts, owed);
        let delivery = match messages {
            Some(messages) => Delivery::Post(messages, sender),
            None => Delivery::Stream(sender),
        };
        inbox.send(delivery).await.map_err(|_| ended())?;
        Ok(receiver)
    }

    async fn find(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
    ) -> Result<(mpsc::Sender<Delivery>, Unread), Refusal> {
        let sessions = self.0.lock().await;
        let session = sessions.get(session_id(headers)?).filter(|session| {
            session.server == caller.server
                && session.token_hash.as_deref() == caller.peer.token_hash()
        });
        session.map(|session| (session.inbox.clone(), session.unread.clone())).ok_or_else(ended)
    }
}

/// If all places are taken, ends the session that has been idle longest.
fn make_room(sessions: &mut HashMap<String, Session>, caller: &Caller) -> Result<(), Refusal> {
    if sessions.len() >= caller.max_kept() {
        let idle = sessions.iter().filter(|(_, session)| session.unread.total() == 0);
        let idle = idle.filter_map(|(id, session)| Some(((*session.idle_since.borrow())?, id)));
        let id = idle.min().ok_or_else(|| Refusal::busy("every session is in use"))?.1.clone();
        sessions.remove(&id);
    }
    Ok(())
}

fn session_id(headers: &HeaderMap) -> Result<&str, Refusal> {
    headers.get(SESSION_HEADER).and_then(|id| id.to_str().ok()).ok_or_else(|| {
        let problem =
            "there is no Mcp-Session-Id: begin with initialize, or use revision 2026-07-28";
        Refusal::new(StatusCode::BAD_REQUEST, problem)
    })
}

fn ended() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "this session has ended: begin another with initialize")
}

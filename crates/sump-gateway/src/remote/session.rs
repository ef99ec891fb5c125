//! A remote server of the handshake era: its session, which is opened again when it ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use sump_client::FailureKind;
use sump_wire::{Id, Kind, Message, era, resource};
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};

use super::error::RemoteError;
use super::events::Bookmark;
use super::exchange::{Link, Outcome, Refusal, pause};
use crate::streamable::{SESSION_HEADER, VERSION_HEADER};

pub const INITIALIZED: &str = "notifications/initialized";

const REOPEN_TIMEOUT: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
const DELETE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_INITIALIZED_TRIES: u32 = 4;
const MAX_SETTINGS: usize = 4096;

pub struct Session {
    link: Arc<Link>,
    state: Mutex<State>,
    /// Notified when a session is ready for its stream of the server's own messages.
    opened: Notify,
    /// How many requests the relay has made by itself.
    own_requests: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The session's id and version.
    headers: HeaderMap,
    /// Counts the sessions, so that calls which all find one ended open only one more.
    generation: u64,
    initialize: Option<Message>,
    /// The requests that set the log level, and each subscription by its URI.
    settings: BTreeMap<Option<String>, Message>,
}

impl Session {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, state: Mutex::default(), opened: Notify::new(), own_requests: 0.into() }
    }

    /// Sends a message in the session. `None` if it needs no reply.
    pub async fn send(&self, message: &Message) -> Result<Option<Message>, RemoteError> {
        if message.method() == "initialize" {
            return self.open(&mut *self.state.lock().await, message).await.map(Some);
        }
        let (headers, generation) = self.current().await;
        if message.method() == INITIALIZED {
            return self.finish_opening(message, &headers).await.map(|()| None);
        }
        let mut outcome = self.link.post(message, headers.clone()).await?;
        if let Outcome::Refused(refusal) = &outcome
            && message.kind() == Kind::Request
            && headers.contains_key(SESSION_HEADER)
            && self.recover(message, refusal, &headers, generation).await?
        {
            outcome = self.link.post(message, self.current().await.0).await?;
        }
        let reply = outcome.into_reply()?;
        if reply.as_ref().is_some_and(|reply| !reply.is_error()) {
            self.remember(message).await;
        }
        Ok(reply)
    }

    /// Opens another session if this refusal was for the end of the last. Says whether `request`
    /// may then be sent again. The words of the server's error play no part in either.
    async fn recover(
        &self,
        request: &Message,
        refusal: &Refusal,
        headers: &HeaderMap,
        generation: u64,
    ) -> Result<bool, RemoteError> {
        // This is how the specification has a server say that it does not know the session.
        if refusal.error.status == Some(StatusCode::NOT_FOUND) && !refusal.names_request {
            return self.reopen(generation).await.map(|()| true);
        }
        // Many servers say it with a 400. But a tool that has run and failed can cause one too,
        // and can even have ended the session, so a tool is never called again on that ground.
        if !may_mean_ended(&refusal.error) || !self.has_ended(headers).await {
            return Ok(false);
        }
        match self.reopen(generation).await {
            Ok(()) => Ok(is_safe_to_repeat(request)),
            Err(error) => {
                self.link.output.log(&error.problem);
                Ok(false)
            }
        }
    }

    /// Finds out with a ping, which a server must answer in any session that it knows.
    async fn has_ended(&self, headers: &HeaderMap) -> bool {
        let ping = Message::request(self.own_id(), "ping", "{}");
        let outcome = timeout(PING_TIMEOUT, self.link.post(&ping, headers.clone())).await;
        let Ok(Ok(Outcome::Refused(refusal))) = outcome else { return false };
        let code = refusal.answer.and_then(|answer| answer.error_code());
        may_mean_ended(&refusal.error) && code != Some(sump_wire::code::METHOD_NOT_FOUND)
    }

    fn own_id(&self) -> Id {
        Id::from_text(&format!("sump-relay-{}", self.own_requests.fetch_add(1, Relaxed)))
    }

    async fn current(&self) -> (HeaderMap, u64) {
        let state = self.state.lock().await;
        (state.headers.clone(), state.generation)
    }

    async fn remember(&self, request: &Message) {
        let uri = || request.get_str(&["uri"]).map(String::from);
        match request.method() {
            "logging/setLevel" | resource::SUBSCRIBE => {
                let settings = &mut self.state.lock().await.settings;
                if settings.len() < MAX_SETTINGS {
                    settings.insert(uri(), request.clone());
                }
            }
            resource::UNSUBSCRIBE => drop(self.state.lock().await.settings.remove(&uri())),
            _ => {}
        }
    }

    async fn open(&self, state: &mut State, initialize: &Message) -> Result<Message, RemoteError> {
        let (reply, id) = match self.link.post(initialize, HeaderMap::new()).await? {
            Outcome::Replied(reply, id) if !reply.is_error() => (reply, id),
            other => {
                let no_reply = || RemoteError::unanswered("did not answer initialize.");
                return other.into_reply()?.ok_or_else(no_reply);
            }
        };
        state.headers.clear();
        if let Some(id) = id {
            state.headers.insert(SESSION_HEADER, id);
        }
        if let Some(version) = reply.get_str(&["protocolVersion"]).and_then(|v| v.parse().ok()) {
            state.headers.insert(VERSION_HEADER, version);
        }
        state.initialize = Some(initialize.clone());
        state.generation += 1;
        Ok(reply)
    }

    /// Sends `initialized`, without which most servers refuse every call. It does no harm twice.
    async fn finish_opening(
        &self,
        initialized: &Message,
        headers: &HeaderMap,
    ) -> Result<(), RemoteError> {
        for failures in 0.. {
            match self.link.post(initialized, headers.clone()).await.and_then(Outcome::into_reply) {
                Ok(_) => break,
                Err(error) if error.needs_login => return Err(error),
                // A server that does not know the notification can do without it.
                Err(error) if !error.is_temporary() => {
                    self.link.output.log(&error.problem);
                    break;
                }
                Err(error) if failures + 1 == MAX_INITIALIZED_TRIES => return Err(error),
                Err(error) => match pause(None, failures, error.retry_after) {
                    wait if wait < REOPEN_TIMEOUT => sleep(wait).await,
                    _ => return Err(error),
                },
            }
        }
        self.opened.notify_one();
        Ok(())
    }

    /// Replaces the session of the generation `ended`, unless another call already has.
    async fn reopen(&self, ended: u64) -> Result<(), RemoteError> {
        let mut state = self.state.lock().await;
        let Some(initialize) = state.initialize.clone().filter(|_| state.generation == ended)
        else {
            return Ok(());
        };
        self.link.output.log("ended the session; opening another");
        // The state changes only once the new session is whole, so a failure or a cancellation
        // leaves the ended one in place, and the next call tries again.
        let mut next = State { generation: ended, ..State::default() };
        let replay = self.replay(&mut next, initialize, &state.settings);
        let reply = timeout(REOPEN_TIMEOUT, replay).await;
        let reply = reply.unwrap_or_else(|_| Err(RemoteError::unanswered("took too long.")));
        let reply = reply.map_err(|error| RemoteError {
            kind: FailureKind::StartFailed,
            may_have_run: false,
            problem: format!("ended the session, and for a new one it {}", error.problem),
            ..error
        })?;
        state.headers = next.headers;
        state.generation = next.generation;
        for list in era::LISTS {
            if reply.get(&["capabilities", list]).is_some() {
                self.link.output.send(era::list_changed(list, "{}")).await;
            }
        }
        Ok(())
    }

    /// Opens a session and sets it up like the last. Gives the reply to `initialize`.
    async fn replay(
        &self,
        next: &mut State,
        initialize: Message,
        settings: &BTreeMap<Option<String>, Message>,
    ) -> Result<Message, RemoteError> {
        let reply = self.open(next, &initialize.with_id(self.own_id())).await?;
        if reply.is_error() {
            let said = self.link.output.quote(reply.body().as_bytes());
            return Err(RemoteError::unanswered(format!("said: {said}")));
        }
        self.finish_opening(&Message::notification(INITIALIZED, "{}"), &next.headers).await?;
        for setting in settings.values() {
            self.link.post(&setting.clone().with_id(self.own_id()), next.headers.clone()).await?;
        }
        Ok(reply)
    }

    /// Passes on the server's own notifications and requests, in each session. Never returns.
    pub async fn listen(&self) {
        self.opened.notified().await;
        loop {
            tokio::select! {
                () = self.opened.notified() => {}
                ended = self.follow_stream() => {
                    if let Some(generation) = ended
                        && let Err(error) = self.reopen(generation).await
                    {
                        self.link.output.log(&error.problem);
                    }
                    self.opened.notified().await;
                }
            }
        }
    }

    /// Returns when the server offers no stream, or with the generation of a session that has ended.
    async fn follow_stream(&self) -> Option<u64> {
        let (headers, generation) = self.current().await;
        let (mut bookmark, mut failures, mut has_worked) = (Bookmark::default(), 0, false);
        loop {
            let stream = self.link.endpoint.get_stream(headers.clone(), bookmark.last_id.as_ref());
            let error = match stream.await {
                Ok(response) => {
                    has_worked = true;
                    failures = 0;
                    let _ = self.link.forward_stream(response, None, &mut bookmark).await;
                    sleep(pause(bookmark.retry, failures, None)).await;
                    continue;
                }
                Err(error) => error,
            };
            if error.is_temporary() || error.needs_login {
                failures += 1;
            } else if !has_worked {
                return None;
            } else if bookmark.last_id.take().is_none() {
                // If an event's id was sent, the server may only have forgotten that event.
                if error.status == Some(StatusCode::NOT_FOUND) || self.has_ended(&headers).await {
                    return Some(generation);
                }
                self.link.output.log(&format!("sends no more notifications: it {}", error.problem));
                return None;
            }
            sleep(pause(bookmark.retry, failures, error.retry_after)).await;
        }
    }

    /// Tells the server that the session is no longer needed.
    pub async fn close(&self) {
        let delete = async {
            let (headers, _) = self.current().await;
            if headers.contains_key(SESSION_HEADER) {
                self.link.endpoint.delete(headers).await;
            }
        };
        let _ = timeout(DELETE_TIMEOUT, delete).await;
    }
}

fn may_mean_ended(error: &RemoteError) -> bool {
    matches!(error.status, Some(StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND))
}

/// Whether the protocol itself says that running this request twice changes nothing.
fn is_safe_to_repeat(request: &Message) -> bool {
    let method = request.method();
    let others = ["ping", "logging/setLevel", resource::SUBSCRIBE, resource::UNSUBSCRIBE];
    method.ends_with("/list") || others.contains(&method)
}

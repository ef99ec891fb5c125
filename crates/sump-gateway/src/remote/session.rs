//! A remote server of the handshake era: its session, which is opened again when it ends.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use hyper::{HeaderMap, Method};
use sump_client::FailureKind;
use sump_wire::{Id, Kind, Message, era, resource};

use super::Relay;
use super::events::Bookmark;
use super::exchange::{LONGEST_PAUSE, Outcome, USUAL_PAUSE, is_stream, pause};
use super::mishap::Mishap;
use crate::streamable::{SESSION_HEADER, VERSION_HEADER};

const REOPEN_TIME: Duration = Duration::from_secs(30);
const GOODBYE_TIME: Duration = Duration::from_secs(1);
const MOST_SETTINGS: usize = 4096;

#[derive(Default)]
pub struct Session {
    /// The session's id and version.
    headers: HeaderMap,
    /// How many sessions there have been.
    count: u64,
    opening: Option<Message>,
    /// The requests that set the log level, and each subscription by its URI.
    settings: BTreeMap<Option<String>, Message>,
}

impl Relay {
    /// Sends a message in the session. `None` if it needs no reply.
    pub(super) async fn in_session(&self, message: &Message) -> Result<Option<Message>, Mishap> {
        if message.method() == "initialize" {
            return self.open(&mut *self.session.lock().await, message).await.map(Some);
        }
        let mut may_reopen = message.kind() == Kind::Request;
        loop {
            let (headers, count) = self.current().await;
            match self.post(message, headers).await? {
                Outcome::Accepted => return Ok(None),
                Outcome::Replied(reply, _) => {
                    if !reply.is_error() {
                        self.remember(message).await;
                    }
                    return Ok(Some(reply));
                }
                Outcome::SessionEnded(_) if std::mem::take(&mut may_reopen) => {
                    self.reopen(count).await?
                }
                Outcome::SessionEnded(mishap) => return Err(mishap),
            }
        }
    }

    async fn current(&self) -> (HeaderMap, u64) {
        let session = self.session.lock().await;
        (session.headers.clone(), session.count)
    }

    async fn remember(&self, request: &Message) {
        let uri = || request.get_str(&["uri"]).map(String::from);
        match request.method() {
            "logging/setLevel" | resource::SUBSCRIBE => {
                let settings = &mut self.session.lock().await.settings;
                if settings.len() < MOST_SETTINGS {
                    settings.insert(uri(), request.clone());
                }
            }
            resource::UNSUBSCRIBE => drop(self.session.lock().await.settings.remove(&uri())),
            _ => {}
        }
    }

    async fn open(&self, session: &mut Session, initialize: &Message) -> Result<Message, Mishap> {
        let Outcome::Replied(reply, id) = self.post(initialize, HeaderMap::new()).await? else {
            return Err(Mishap::lost("did not answer initialize.".into()));
        };
        if !reply.is_error() {
            session.headers.clear();
            if let Some(id) = id {
                session.headers.insert(SESSION_HEADER, id);
            }
            if let Some(version) = reply.get_str(&["protocolVersion"]).and_then(|v| v.parse().ok())
            {
                session.headers.insert(VERSION_HEADER, version);
            }
            session.opening = Some(initialize.clone());
            session.count += 1;
        }
        Ok(reply)
    }

    /// Replaces the session numbered `ended`, unless another call already has.
    async fn reopen(&self, ended: u64) -> Result<(), Mishap> {
        let mut session = self.session.lock().await;
        let Some(opening) = session.opening.clone().filter(|_| session.count == ended) else {
            return Ok(());
        };
        self.log("ended the session; opening another");
        let replay = async {
            let own_id = |number: usize| Id::from_text(&format!("sump-relay-{number}"));
            let reply = self.open(&mut session, &opening.with_id(own_id(0))).await?;
            if reply.is_error() {
                return Err(Mishap::lost(format!(
                    "said: {}",
                    self.remote.quote(reply.body().as_bytes())
                )));
            }
            let initialized = Message::notification("notifications/initialized", "{}");
            self.post(&initialized, session.headers.clone()).await?;
            for (setting, number) in session.settings.values().zip(1..) {
                self.post(&setting.clone().with_id(own_id(number)), session.headers.clone())
                    .await?;
            }
            Ok(reply)
        };
        let outcome = tokio::time::timeout(REOPEN_TIME, replay).await;
        let reply = outcome.unwrap_or_else(|_| Err(Mishap::lost("took too long.".into())));
        let reply = reply.map_err(|mishap| {
            let problem = format!("ended the session, and for a new one it {}", mishap.problem);
            Mishap::unsent(FailureKind::StartFailed, problem)
        })?;
        self.opened.notify_one();
        for list in era::LISTS {
            if reply.get(&["capabilities", list]).is_some() {
                self.emit(era::list_changed(list, "{}")).await;
            }
        }
        Ok(())
    }

    /// Relays what the server sends unasked, in each session. Never returns.
    pub(super) async fn hear_unasked(&self) {
        self.opened.notified().await;
        loop {
            tokio::select! {
                () = self.opened.notified() => {}
                ended = self.follow_stream() => {
                    if let Some(count) = ended && let Err(mishap) = self.reopen(count).await {
                        self.log(&mishap.problem);
                    }
                    self.opened.notified().await;
                }
            }
        }
    }

    /// Returns when there is no such stream, or with the number of the session that has ended.
    async fn follow_stream(&self) -> Option<u64> {
        let (headers, count) = self.current().await;
        let (mut bookmark, mut backoff, mut has_worked) = (Bookmark::default(), USUAL_PAUSE, false);
        loop {
            match self.get(headers.clone(), &bookmark).await {
                Ok(response) if is_stream(&response) => {
                    has_worked = true;
                    let _ = self.relay_body(response, None, &mut bookmark).await;
                    backoff = pause(&bookmark);
                }
                // 409 means that the server has yet to notice the end of the last stream.
                Ok(response) if !matches!(response.status().as_u16(), 409 | 429 | 500..) => {
                    let outcome = self.refusal(response, None, true).await;
                    // A server with no route for GET says 404 as well.
                    let ended = has_worked && matches!(outcome, Ok(Outcome::SessionEnded(_)));
                    return ended.then_some(count);
                }
                _ => backoff = LONGEST_PAUSE.min(backoff * 2),
            }
            tokio::time::sleep(backoff).await;
        }
    }

    pub(super) async fn end_session(&self) {
        let goodbye = async {
            let (headers, _) = self.current().await;
            if headers.contains_key(SESSION_HEADER) {
                let _ = self.remote.send(Method::DELETE, headers, Bytes::new()).await;
            }
        };
        let _ = tokio::time::timeout(GOODBYE_TIME, goodbye).await;
    }
}

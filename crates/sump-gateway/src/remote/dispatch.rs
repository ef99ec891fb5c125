//! Takes each message to the transport and era that it belongs to, and answers it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::StatusCode;
use sump_wire::era::{Era, STATELESS_VERSION};
use sump_wire::{Kind, Message, code};
use tokio::sync::{Mutex, mpsc};

use super::error::RemoteError;
use super::exchange::Link;
use super::pause::Pause;
use super::session::{INITIALIZED, Session};
use super::settings::Settings;
use super::sse::SseSession;
use super::stateless::Stateless;

/// The request with which the supervisor finds out whether a server is of the stateless era.
pub const PROBE: &str = "server/discover";

/// The supervisor has deadlines for requests only, so other messages have this one.
const NOTIFICATION_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Dispatcher {
    link: Arc<Link>,
    session: Session,
    stateless: Stateless,
    sse: OnceLock<SseSession>,
    /// Whether the config says that the server speaks HTTP+SSE.
    uses_sse: bool,
    pause: Pause,
    /// Whether the server has answered anything with a result.
    is_open: AtomicBool,
    /// The error with which the probe failed for want of a login. The supervisor follows any
    /// failed probe with `initialize`, which gets the same error without asking the server.
    login_error: Mutex<Option<RemoteError>>,
    /// Takes an error after which the relay must exit.
    fatal: mpsc::Sender<RemoteError>,
}

impl Dispatcher {
    pub fn new(
        link: Arc<Link>,
        settings: &Settings,
        pause: Pause,
        fatal: mpsc::Sender<RemoteError>,
    ) -> Self {
        Self {
            session: Session::new(link.clone()),
            stateless: Stateless::new(link.clone(), settings.limits.max_buffered),
            sse: OnceLock::new(),
            uses_sse: settings.uses_sse,
            is_open: false.into(),
            login_error: Mutex::default(),
            link,
            pause,
            fatal,
        }
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Sends a message to the server, and a request's reply or error to the output.
    pub async fn dispatch(&self, message: Message) {
        if message.kind() != Kind::Request {
            return self.notify(&message).await;
        }
        let is_opening = matches!(message.method(), "initialize" | PROBE) && !self.is_open();
        let sent = if is_opening { self.open(&message).await } else { self.send(&message).await };
        match sent {
            Ok(None) => {}
            Ok(Some(reply)) => {
                // Some servers of the handshake era answer any method with an empty result.
                let opens = message.method() != PROBE || lists_ours(&reply, &["supportedVersions"]);
                self.is_open.fetch_or(opens && !reply.is_error(), Relaxed);
                self.link.output.send(reply).await;
            }
            // The supervisor takes an exit for a failed start, and quotes the relay's last words.
            // An error that says what to do, or how long to wait, is better given as the reply.
            Err(error) if is_opening && !error.needs_login && error.retry_after.is_none() => {
                let _ = self.fatal.try_send(error);
            }
            Err(error) => {
                if !is_opening {
                    self.link.output.log(&error.problem);
                }
                self.link.output.fail(message.id(), &error).await;
                // The server no longer knows the session, even if its stream is still open.
                if self.sse.get().is_some() && error.status == Some(StatusCode::NOT_FOUND) {
                    let _ = self.fatal.try_send(error);
                }
            }
        }
    }

    async fn notify(&self, message: &Message) {
        let sent = tokio::time::timeout(NOTIFICATION_TIMEOUT, self.send(message)).await;
        let late = |_| Err(RemoteError::unanswered("took too long to accept a notification."));
        match sent.unwrap_or_else(late) {
            Ok(_) => {}
            // The session would never take a call, so a new process must open another.
            Err(error) if message.method() == INITIALIZED => {
                self.pause_after(&error);
                let _ = self.fatal.try_send(error);
            }
            Err(error) => self.link.output.log(&error.problem),
        }
    }

    /// `None` if the message needs no reply, or its reply comes by another way.
    async fn send(&self, message: &Message) -> Result<Option<Message>, RemoteError> {
        if let Some(sse) = self.sse.get() {
            sse.send(message).await.map(|()| None)
        } else if message.kind() == Kind::Request && Era::of_request(message) == Era::Stateless {
            self.stateless.send(message).await.map(Some)
        } else {
            self.session.send(message).await
        }
    }

    async fn open(&self, request: &Message) -> Result<Option<Message>, RemoteError> {
        if let Some(wait) = self.pause.time_left() {
            return Err(RemoteError::paused(wait));
        }
        if let Some(error) = self.login_error.lock().await.take() {
            return Err(error);
        }
        let opened = match request.method() {
            PROBE => self.probe(request).await,
            _ => self.initialize(request).await,
        };
        opened.inspect_err(|error| self.pause_after(error))
    }

    fn pause_after(&self, error: &RemoteError) {
        if let Some(wait) = error.retry_after {
            self.pause.begin(wait);
        }
    }

    async fn probe(&self, request: &Message) -> Result<Option<Message>, RemoteError> {
        let unknown =
            |why| Ok(Some(Message::error(request.id(), code::METHOD_NOT_FOUND, why, None)));
        if self.uses_sse {
            return unknown("HTTP+SSE is older than this method");
        }
        let mut outcome = self.send(request).await;
        // The supervisor would ask again too, but on a slow network it has already moved on.
        if matches!(&outcome, Ok(Some(reply)) if invites_retry(reply)) {
            outcome = self.send(request).await;
        }
        match outcome {
            Err(error) if error.needs_login => {
                *self.login_error.lock().await = Some(error.clone());
                Err(error)
            }
            // A server of the handshake era turns the probe away with any status that it likes.
            Err(error)
                if (error.status.is_some() || error.may_have_run)
                    && !error.is_denial()
                    && error.retry_after.is_none() =>
            {
                unknown(&error.problem)
            }
            outcome => outcome,
        }
    }

    async fn initialize(&self, request: &Message) -> Result<Option<Message>, RemoteError> {
        if self.uses_sse {
            self.open_sse().await?;
            return self.send(request).await;
        }
        let refusal = match self.send(request).await {
            // That is how a server of HTTP+SSE refuses a POST to the address of its stream.
            Err(error) if matches!(error.status.map(u16::from), Some(400 | 404 | 405)) => error,
            outcome => return outcome,
        };
        match self.open_sse().await {
            Ok(()) => self.send(request).await,
            Err(error) if error.is_denial() || error.status.is_none() => Err(error),
            Err(_) => Err(refusal),
        }
    }

    async fn open_sse(&self) -> Result<(), RemoteError> {
        if self.sse.get().is_some() {
            return Ok(());
        }
        let (session, reader) = SseSession::open(self.link.clone()).await?;
        let _ = self.sse.set(session);
        // Such a session cannot be resumed. When the relay exits, the supervisor fails the calls
        // in flight and opens a new one, as it does for any server.
        let fatal = self.fatal.clone();
        tokio::spawn(async move { reader.await.map(|error| fatal.try_send(error)) });
        Ok(())
    }
}

/// Whether the server has refused the version, and yet lists it among those that it supports.
fn invites_retry(reply: &Message) -> bool {
    reply.error_code() == Some(code::UNSUPPORTED_VERSION)
        && lists_ours(reply, &["data", "supported"])
}

/// Whether the list of versions at `path` has sump's version of the stateless era.
fn lists_ours(reply: &Message, path: &[&str]) -> bool {
    reply.get(path).is_some_and(|list| list.contains(STATELESS_VERSION))
}

//! `sump relay`: a stdio server that stands for a remote one, so that the daemon supervises both
//! kinds alike. The supervisor has the deadlines: it cancels a call, and the relay drops it.

mod client;
mod events;
mod exchange;
mod mishap;
mod session;
mod stateless;

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use sump_client::internal::Launch;
use sump_client::{FailureKind, Limits};
use sump_core::config::{ServerConfig, Transport};
use sump_wire::era::Era;
use sump_wire::{Frame, Framer, Id, Kind, Message, code};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::task::{AbortHandle, JoinSet};

use crate::front::stream::READ_BYTES;
use crate::streamable::body::Budget;
use crate::streamable::mirror::Annotations;
use client::Remote;
use mishap::Mishap;

const URL_VARIABLE: &str = "SUMP_RELAY_URL";
/// A JSON object. Its name makes sump mask it like any other secret.
const HEADERS_VARIABLE: &str = "SUMP_RELAY_HEADERS_SECRET";
const NAME_VARIABLE: &str = "SUMP_RELAY_NAME";
const SIZE_VARIABLES: [(&str, &str); 2] =
    [("SUMP_RELAY_MAX_MESSAGE", "max_message"), ("SUMP_RELAY_MAX_BUFFERED", "max_buffered")];

/// Each costs a connection. The supervisor's `max_in_flight` is normally reached long before.
const MOST_EXCHANGES: usize = 4096;
/// Nobody else bounds the sending of what has no reply.
const NOTICE_TIME: Duration = Duration::from_secs(30);

/// The command that runs `sump relay` for a server that has a `url`.
pub fn launch(config: &ServerConfig) -> Launch {
    let mut env = vec![
        (NAME_VARIABLE, config.name.clone()),
        (SIZE_VARIABLES[0].0, format!("{}B", config.limits.max_message)),
        (SIZE_VARIABLES[1].0, format!("{}B", config.limits.max_buffered)),
    ];
    if let Transport::Url { url, headers } = &config.transport {
        env.push((URL_VARIABLE, url.clone()));
        env.push((HEADERS_VARIABLE, serde_json::json!(headers).to_string()));
    }
    Launch {
        program: crate::store::home::own_program().into(),
        args: vec!["relay".into()],
        env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        ..Launch::default()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    #[error("{0}")]
    Settings(String),
    #[error("{0}")]
    Opening(String),
    #[error(transparent)]
    Stdio(#[from] io::Error),
}

struct Relay {
    name: String,
    remote: Remote,
    budget: Budget,
    output: mpsc::Sender<Message>,
    session: Mutex<session::Session>,
    /// Rung when a session is ready for its stream of unasked messages.
    opened: Notify,
    annotations: Mutex<Annotations>,
    /// Whether the server has answered anything with a result.
    is_ready: AtomicBool,
    is_stateless: AtomicBool,
}

/// Relays between stdio and the server that the environment names, until stdin ends.
pub async fn run() -> Result<(), RelayError> {
    let variable = |name| std::env::var(name).ok();
    let wrong = RelayError::Settings;
    let url = variable(URL_VARIABLE).ok_or_else(|| wrong(format!("{URL_VARIABLE} is not set")))?;
    // serde's own message would quote the value.
    let headers = serde_json::from_str(variable(HEADERS_VARIABLE).as_deref().unwrap_or("{}"))
        .map_err(|_| wrong(format!("{HEADERS_VARIABLE} must be a JSON object of strings")))?;
    let mut limits = Limits::default();
    for (name, key) in SIZE_VARIABLES {
        if let Some(value) = variable(name) {
            limits.set(key, &value).map_err(|error| wrong(error.to_string()))?;
        }
    }
    let (output, mut lines) = mpsc::channel(1);
    let relay = Arc::new(Relay {
        name: variable(NAME_VARIABLE).unwrap_or_else(|| "relay".into()),
        remote: Remote::new(&url, &headers).map_err(wrong)?,
        budget: Budget::new(limits.max_message, limits.max_buffered),
        output,
        session: Mutex::default(),
        opened: Notify::new(),
        annotations: Mutex::default(),
        is_ready: false.into(),
        is_stateless: false.into(),
    });
    // One writer, so that dropping a call cannot leave half a line.
    let write = async {
        let mut stdout = tokio::io::stdout();
        while let Some(message) = lines.recv().await {
            stdout.write_all(format!("{message}\n").as_bytes()).await?;
            stdout.flush().await?;
        }
        Ok(())
    };
    let serve = async move {
        tokio::select! {
            ended = relay.read_input(limits.max_message) => ended?,
            () = relay.hear_unasked() => {}
        }
        relay.end_session().await;
        Ok(())
    };
    tokio::try_join!(write, serve).map(|_| ())
}

/// The exchanges under way.
#[derive(Default)]
struct Exchanges {
    tasks: JoinSet<Result<(), RelayError>>,
    /// Each request's task, and whether it is a listen.
    requests: HashMap<Id, (AbortHandle, bool)>,
}

impl Relay {
    async fn read_input(self: &Arc<Self>, max_message: usize) -> Result<(), RelayError> {
        // The supervisor has checked the size, before it added `_meta`.
        let mut framer = Framer::new(2 * max_message + 4096);
        let (mut stdin, mut chunk) = (tokio::io::stdin(), vec![0; READ_BYTES]);
        let mut exchanges = Exchanges::default();
        loop {
            tokio::select! {
                biased;
                Some(ended) = exchanges.tasks.join_next() => {
                    exchanges.requests.retain(|_, (task, _)| !task.is_finished());
                    ended.unwrap_or(Ok(()))?;
                }
                read = stdin.read(&mut chunk) => {
                    let mut rest = &chunk[..read?];
                    if rest.is_empty() {
                        break;
                    }
                    while let Some(frame) = framer.next(&mut rest) {
                        self.take(frame, &mut exchanges).await?;
                    }
                }
            }
        }
        exchanges
            .requests
            .values()
            .filter(|(_, listens)| *listens)
            .for_each(|(task, _)| task.abort());
        while let Some(ended) = exchanges.tasks.join_next().await {
            ended.unwrap_or(Ok(()))?;
        }
        Ok(())
    }

    async fn take(
        self: &Arc<Self>,
        frame: Frame,
        exchanges: &mut Exchanges,
    ) -> Result<(), RelayError> {
        let message = match frame {
            Frame::Line(line) => Message::parse(line).map_err(|invalid| Box::new(invalid.reply())),
            Frame::TooLarge(envelope) => {
                let mishap =
                    Mishap::unsent(FailureKind::TooLarge, "takes nothing past max_message.".into());
                Err(Box::new(self.error(envelope.request_id().as_ref(), &mishap)))
            }
        };
        let message = match message {
            Ok(message) => message,
            Err(refusal) => {
                self.emit(*refusal).await;
                return Ok(());
            }
        };
        if let Some((task, _)) = message.cancels().and_then(|id| exchanges.requests.remove(&id)) {
            task.abort();
        }
        let id = message.id().filter(|_| message.kind() == Kind::Request).cloned();
        match &id {
            Some(id) if exchanges.tasks.len() >= MOST_EXCHANGES => {
                let mishap =
                    Mishap::unsent(FailureKind::Busy, "has too many calls already.".into());
                self.emit(self.error(Some(id), &mishap)).await;
                return Ok(());
            }
            Some(_) => {
                self.is_stateless.store(Era::of_request(&message) == Era::Stateless, Relaxed)
            }
            // In that era, closing the connection is the cancellation, and there is no other notice.
            None if self.is_stateless.load(Relaxed) => return Ok(()),
            None => {}
        }
        // Separate connections keep no order, and nothing may overtake the opening.
        if message.method() == "notifications/initialized"
            || self.is_opening(&message)
            || exchanges.tasks.len() >= MOST_EXCHANGES
        {
            return self.relay(message).await;
        }
        let (relay, listens) = (self.clone(), message.method() == "subscriptions/listen");
        let task = exchanges.tasks.spawn(async move { relay.relay(message).await });
        exchanges.requests.extend(id.map(|id| (id, (task, listens))));
        Ok(())
    }

    async fn relay(&self, message: Message) -> Result<(), RelayError> {
        if message.kind() != Kind::Request {
            match tokio::time::timeout(NOTICE_TIME, self.in_session(&message)).await {
                Ok(Ok(_)) => {}
                Ok(Err(mishap)) => self.log(&mishap.problem),
                Err(_) => self.log(&format!("did not take a message in {NOTICE_TIME:?}")),
            }
            if message.method() == "notifications/initialized" {
                self.opened.notify_one();
            }
            return Ok(());
        }
        let outcome = match Era::of_request(&message) {
            Era::Stateless => self.stateless(&message).await.map(Some),
            Era::Handshake => self.in_session(&message).await,
        };
        let is_opening = self.is_opening(&message);
        let reply = match outcome {
            Ok(None) => return Ok(()),
            Ok(Some(reply)) => reply,
            // A server of the handshake era turns the probe away with any status it likes.
            Err(mishap)
                if is_opening
                    && message.method() == "server/discover"
                    && (mishap.status.is_some() || mishap.may_have_run)
                    && !mishap.is_denial() =>
            {
                Message::error(message.id(), code::METHOD_NOT_FOUND, &mishap.problem, None)
            }
            // Any reply would pass for a sign of life. An exit is a failed start, with its backoff.
            Err(mishap) if is_opening => {
                let host = self.remote.host();
                return Err(RelayError::Opening(format!("{host} {}", mishap.problem)));
            }
            Err(mishap) => {
                self.log(&mishap.problem);
                self.error(message.id(), &mishap)
            }
        };
        self.is_ready.fetch_or(!reply.is_error(), Relaxed);
        self.emit(reply).await;
        Ok(())
    }

    fn is_opening(&self, request: &Message) -> bool {
        matches!(request.method(), "initialize" | "server/discover") && !self.is_ready.load(Relaxed)
    }

    fn error(&self, id: Option<&Id>, mishap: &Mishap) -> Message {
        mishap.reply(id, &self.name, self.remote.host())
    }

    /// `deed` goes on from the server's host, as in "ended the session".
    fn log(&self, deed: &str) {
        let _ = writeln!(io::stderr(), "{} {deed}", self.remote.host());
    }

    async fn emit(&self, message: Message) {
        // If the writer has failed, the relay is about to exit with its error.
        let _ = self.output.send(message).await;
    }
}

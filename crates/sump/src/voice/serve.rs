//! `sump voice --serve`: a Wyoming `handle` service, which takes a transcript and gives a reply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sump_assistant::Status;
use sump_assistant::speech::{Connection, Event, Problem, within};
use sump_gateway::sys::signals::StopSignals;
use sump_language::Language;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::conversations::{Answer, Conversations, Key};
use super::log::Log;
use crate::talk::{Screen, Setup};

const MAX_CONNECTIONS: usize = 64;
/// The longest sentence fits, however it is escaped.
const MAX_EVENT_BYTES: usize = 64 << 10;
/// How long a client may take to read an answer and send its next sentence. Other events give it no
/// more time, or clients that only ping could keep all others out.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait after `accept` has failed, as it does when no descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

struct Service {
    conversations: Conversations,
    info: Event,
}

pub async fn serve(address: String, mut setup: Setup) -> Result<()> {
    let mut screen = Screen::new(setup.flags.json);
    // This finds a wrong config or profile before the first sentence does.
    let assistant = setup.connect().await?;
    for warning in assistant.catalog().warnings() {
        screen.notice(warning);
    }
    let info = info(&assistant.config().language);
    let language = Language::named(&assistant.config().language).unwrap_or(Language::english());
    let takes_phrase = assistant.config().voice.confirm_by_voice;
    drop(assistant);

    let mut stop_signals = StopSignals::listen()?;
    let listener = TcpListener::bind(&address).await;
    let listener = listener.with_context(|| format!("cannot listen on tcp://{address}"))?;
    let bound = listener.local_addr()?;
    screen.notice(&format!("serving Wyoming on tcp://{bound}"));
    if !bound.ip().is_loopback() {
        screen.notice("Wyoming has no login, so whoever reaches this address can use the tools");
    }
    if takes_phrase {
        screen.notice("confirm_by_voice is on, so a client can confirm its own dangerous calls");
    }

    let conversations = Conversations::new(setup, language, Log::start(screen));
    let service = Arc::new(Service { conversations, info });
    tokio::select! {
        () = stop_signals.next() => {}
        () = accept(listener, service) => {}
    }
    Ok(())
}

async fn accept(listener: TcpListener, service: Arc<Service>) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    for number in 0.. {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let mut connection = Connection::over_tcp(socket, MAX_EVENT_BYTES);
        let (permit, service) = (permits.clone().try_acquire_owned(), service.clone());
        tokio::spawn(async move {
            let problem = match &permit {
                Ok(_) => {
                    let outcome = service.answer_all(&mut connection, number).await;
                    service.conversations.end(&Key::Connection(number));
                    let Err(Problem::Event(error)) = outcome else { return };
                    format!("the client {error}")
                }
                Err(_) => format!("there are already {MAX_CONNECTIONS} connections"),
            };
            let error = Event::new("error", json!({"text": problem}));
            let _ = within(CLIENT_TIMEOUT, connection.send(&error)).await;
        });
    }
}

impl Service {
    async fn answer_all(&self, connection: &mut Connection, number: u64) -> Result<(), Problem> {
        let mut since = Instant::now();
        let time_left = |since: Instant| CLIENT_TIMEOUT.saturating_sub(since.elapsed());
        while !time_left(since).is_zero() {
            let Event { kind, data, .. } = within(time_left(since), connection.receive()).await?;
            let answer = match kind.as_str() {
                "describe" => self.info.clone(),
                "ping" => Event::new("pong", json!({"text": data["text"]})),
                "transcript" => {
                    let answer = self.handle(&data, number).await;
                    since = Instant::now();
                    answer
                }
                // The protocol asks that unknown events be passed over.
                _ => continue,
            };
            within(time_left(since), connection.send(&answer)).await?;
        }
        Ok(())
    }

    async fn handle(&self, transcript: &Value, connection: u64) -> Event {
        let Some(text) = transcript["text"].as_str() else {
            return Event::new("error", json!({"text": "`transcript` needs a `text`"}));
        };
        let context = &transcript["context"];
        let names = ["conversation_id", "satellite_id", "device_id"];
        let name = names.iter().find_map(|name| context[name].as_str());
        let key = name.map_or(Key::Connection(connection), |name| Key::Named(name.into()));
        let Answer { status, text } = self.conversations.hear(key, text.into()).await;
        let has_failed = matches!(status, Status::Declined | Status::Error | Status::Failed);
        let kind = if has_failed { "not-handled" } else { "handled" };
        Event::new(kind, json!({"text": text, "context": context}))
    }
}

/// The answer to `describe`.
fn info(language: &str) -> Event {
    let mut model = json!({
        "name": "sump",
        "description": "The tools of your MCP servers",
        "version": env!("CARGO_PKG_VERSION"),
        "attribution": {"name": "sump", "url": ""},
        "installed": true,
    });
    let mut program = model.clone();
    model["languages"] = json!([language]);
    program["models"] = json!([model]);
    program["supports_home_control"] = true.into();
    Event::new("info", json!({"handle": [program]}))
}

//! `sump voice --serve`: a Wyoming `handle` service, which takes a transcript and gives a reply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sump_assistant::speech::{Connection, Event, Problem, within};
use sump_assistant::{Status, spoken};
use sump_gateway::sys::signals::StopSignals;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::log::Log;
use super::satellites::{Key, Satellites};
use crate::talk::{Screen, Setup};

const MAX_CONNECTIONS: usize = 64;
/// The longest sentence fits, however it is escaped.
const MAX_EVENT_BYTES: usize = 64 << 10;
/// How long a client may take to send a whole event, or to read one.
const EVENT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait after `accept` has failed, as it does when no descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

struct Service {
    satellites: Satellites,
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
    drop(assistant);

    let mut stop_signals = StopSignals::listen()?;
    let listener = TcpListener::bind(&address).await;
    let listener = listener.with_context(|| format!("cannot listen on tcp://{address}"))?;
    let bound = listener.local_addr()?;
    screen.notice(&format!("serving Wyoming on tcp://{bound}"));
    if !bound.ip().is_loopback() {
        screen.notice("Wyoming has no login, so whoever reaches this address can use the tools");
    }

    let satellites = Satellites::new(setup, Log::start(screen));
    let service = Arc::new(Service { satellites, info });
    tokio::select! {
        () = stop_signals.next() => {}
        () = accept(listener, service) => {}
    }
    Ok(())
}

async fn accept(listener: TcpListener, service: Arc<Service>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    for number in 0.. {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let mut connection = Connection::over_tcp(socket, MAX_EVENT_BYTES);
        let (permit, service) = (room.clone().try_acquire_owned(), service.clone());
        tokio::spawn(async move {
            let last_words = match &permit {
                Ok(_) => match service.answer_all(&mut connection, number).await {
                    Err(Problem::Event(error)) => format!("the client {error}"),
                    _ => return,
                },
                Err(_) => format!("there are already {MAX_CONNECTIONS} connections"),
            };
            let error = Event::new("error", json!({"text": last_words}));
            let _ = within(EVENT_TIMEOUT, connection.send(&error)).await;
        });
    }
}

impl Service {
    async fn answer_all(&self, connection: &mut Connection, number: u64) -> Result<(), Problem> {
        loop {
            let Event { kind, data, .. } = within(EVENT_TIMEOUT, connection.receive()).await?;
            let answer = match kind.as_str() {
                "describe" => self.info.clone(),
                "ping" => Event::new("pong", json!({"text": data["text"]})),
                "transcript" => self.handle(&data, number).await,
                // The protocol asks that unknown events be passed over.
                _ => continue,
            };
            within(EVENT_TIMEOUT, connection.send(&answer)).await?;
        }
    }

    async fn handle(&self, transcript: &Value, connection: u64) -> Event {
        let Some(text) = transcript["text"].as_str() else {
            return Event::new("error", json!({"text": "`transcript` needs a `text`"}));
        };
        let context = &transcript["context"];
        let names = ["conversation_id", "satellite_id", "device_id"];
        let name = names.iter().find_map(|name| context[name].as_str());
        let key = name.map_or(Key::Connection(connection), |name| Key::Named(name.into()));
        let (kind, text) = match self.satellites.hear(key, text.into()).await {
            Ok(reply) => {
                let has_failed =
                    matches!(reply.status, Status::Declined | Status::Error | Status::Failed);
                (if has_failed { "not-handled" } else { "handled" }, spoken::alone(&reply))
            }
            Err(error) => ("not-handled", error.to_string()),
        };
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

//! `sump connect`: the daemon behind a stand-in.
//!
//! A supervisor treats each connection as it would a process. So when the daemon goes away, calls in
//! flight fail honestly, and the next call gets a new connection with the client's opening replayed.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use sump_client::internal::Alarm;
use sump_client::{Failure, FailureKind, Limits};
use sump_core::supervisor::{Action, Event, Opener, Report, Settings, Supervisor};
use sump_wire::{Frame, Framer, Message, Outbox};

use super::proxy::{self, Upstream};
use crate::front::socket::dial::{self, DialError, Dialed};
use crate::front::socket::method;
use crate::front::stream::{Endpoint, READ_BYTES};
use crate::store::home::Home;
use crate::sys::signals::StopSignals;

/// The daemon has the deadlines, which only its config knows.
const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// While calls wait, the daemon is asked this often whether it still answers.
const CHECK_AFTER: Duration = Duration::from_secs(15);

type Dialing = Pin<Box<dyn Future<Output = Result<Dialed, DialError>> + Send>>;

/// Stands in for `server`, or for all as one, until the client is done. Says whether the daemon
/// was still there.
pub async fn run(home: Home, server: Option<String>) -> Result<bool, DialError> {
    let failed = |error: std::io::Error| DialError::Failed(error.to_string());
    let directory = std::env::current_dir().ok().and_then(|path| Some(path.to_str()?.to_owned()));
    let attach = serde_json::json!({"server": server, "directory": directory}).to_string();
    let first = dial::ask_or_start(&home, method::ATTACH, &attach).await?;
    let mut limits = Limits::default();
    limits.max_message = number(&first.reply, "max_message").unwrap_or(limits.max_message);
    (limits.start_timeout, limits.write_timeout) = (NEVER, NEVER);
    (limits.timeout, limits.max_timeout, limits.max_in_flight) = (NEVER, NEVER, usize::MAX);
    let name = server.as_deref().unwrap_or("sump").into();
    let mut line = Line {
        supervisor: Supervisor::new(Settings {
            name,
            limits,
            restart: true,
            opener: Opener::Client,
        }),
        home,
        attach,
        first: Some(first),
        dialing: None,
        wire: None,
        mishap: None,
        buffer: vec![0; READ_BYTES],
        reports: VecDeque::new(),
        ticks: Alarm::default(),
        checks: Alarm::default(),
    };
    line.send(Event::Start);
    proxy::run(&mut line, StopSignals::listen().map_err(failed)?).await.map_err(failed)
}

fn number<T: std::str::FromStr>(reply: &Message, name: &str) -> Option<T> {
    reply.get(&[name])?.parse().ok()
}

struct Line {
    supervisor: Supervisor,
    home: Home,
    /// The params of `sump/attach`.
    attach: String,
    first: Option<Dialed>,
    dialing: Option<Dialing>,
    wire: Option<Wire>,
    /// Why there is no connection, if that is more than the end of the last one.
    mishap: Option<DialError>,
    buffer: Vec<u8>,
    reports: VecDeque<Report>,
    ticks: Alarm,
    checks: Alarm,
}

/// One connection to the daemon.
struct Wire {
    socket: Endpoint,
    framer: Framer,
    outbox: Outbox,
    /// What was written cannot be taken back, so it all counts as read.
    written: u64,
    closes: bool,
    check_at: Option<Instant>,
    checking: Option<Dialing>,
}

impl Upstream for Line {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    fn send(&mut self, event: Event) {
        self.supervisor.step(Instant::now(), event);
    }

    fn poll(&mut self, cx: &mut Context<'_>, paused: bool) {
        // Reading comes first, so that no call is written to a daemon that is known to be gone.
        if !paused {
            self.read(cx);
        }
        self.check(cx);
        loop {
            while let Some(action) = self.supervisor.next_action() {
                self.perform(action);
            }
            if let Some(Poll::Ready(outcome)) = self.dialing.as_mut().map(|it| it.as_mut().poll(cx))
            {
                self.dialing = None;
                self.on_dialed(outcome);
                cx.waker().wake_by_ref();
            } else if self.ticks.poll(cx, self.supervisor.wake_at()) {
                self.send(Event::Tick { read: self.wire.as_ref().map_or(0, |wire| wire.written) });
            } else if !self.write(cx) {
                return;
            }
        }
    }

    fn next_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }
}

impl Line {
    fn perform(&mut self, action: Action) {
        match (action, &mut self.wire) {
            (Action::Spawn, _) => {
                let (home, attach, first) =
                    (self.home.clone(), self.attach.clone(), self.first.take());
                self.dialing = Some(Box::pin(async move {
                    match first {
                        Some(first) => Ok(first),
                        None => dial::ask_or_start(&home, method::ATTACH, &attach).await,
                    }
                }));
            }
            (Action::Report(Report::Failed(id, failure)), _) => {
                self.reports.push_back(Report::Failed(id, self.reworded(*failure).into()));
            }
            (Action::Report(report), _) => self.reports.push_back(report),
            (Action::Write(message), Some(wire)) => wire.outbox.push(&message),
            (Action::CloseStdin, Some(wire)) => wire.closes = true,
            (Action::TakeBack | Action::Signal(_) | Action::Abandon, Some(_)) => self.hang_up(),
            (Action::Note(_) | Action::Examine, _) | (_, None) => {}
        }
    }

    /// The supervisor speaks of a process, but here it is the daemon that failed.
    fn reworded(&self, failure: Failure) -> Failure {
        let (kind, cause) = match (failure.kind, &self.mishap) {
            (FailureKind::Exited | FailureKind::StartFailed, None) => {
                (FailureKind::Exited, "the daemon went away".into())
            }
            (FailureKind::StartFailed, Some(DialError::Busy(_))) => {
                (FailureKind::Busy, "the daemon has too many connections".into())
            }
            (FailureKind::Exited | FailureKind::StartFailed, Some(mishap)) => {
                (failure.kind, mishap.to_string())
            }
            _ => return failure,
        };
        let mut reworded = Failure::new(kind, &failure.server, cause);
        reworded.delivered = failure.delivered;
        reworded.advise("The next call connects anew. See: sump status")
    }

    fn on_dialed(&mut self, outcome: Result<Dialed, DialError>) {
        let connected = outcome.and_then(|Dialed { stream, reply }| {
            let socket = stream.into_std().and_then(Endpoint::socket);
            Ok((socket.map_err(|error| DialError::Failed(error.to_string()))?, reply))
        });
        let (socket, reply) = match connected {
            Ok(connected) => connected,
            Err(mishap) => {
                self.send(Event::Spawned(Err(mishap.to_string())));
                self.mishap = Some(mishap);
                return;
            }
        };
        // Merged lists and translated results can be larger than any one server's message.
        let limits = &self.supervisor.settings().limits;
        let framer = Framer::new(limits.max_buffered.max(2 * limits.max_message));
        let outbox = Outbox::default();
        self.wire = Some(Wire {
            socket,
            framer,
            outbox,
            written: 0,
            closes: false,
            check_at: None,
            checking: None,
        });
        self.mishap = None;
        self.send(Event::Spawned(Ok(number(&reply, "pid").unwrap_or_default())));
    }

    fn hang_up(&mut self) {
        if let Some(wire) = self.wire.take() {
            self.send(Event::Ended { exit: None, read: wire.written });
        }
    }

    fn read(&mut self, cx: &mut Context<'_>) {
        while let Some(wire) = &mut self.wire
            && let Poll::Ready(read) = wire.socket.poll_read(cx, &mut self.buffer)
        {
            if read == 0 {
                return self.hang_up();
            }
            let (now, mut bytes) = (Instant::now(), &self.buffer[..read]);
            wire.checking = None;
            while let Some(frame) = wire.framer.next(&mut bytes) {
                let event = match frame {
                    Frame::Line(line) => Message::parse(line).ok().map(Event::FromServer),
                    Frame::TooLarge(envelope) => Some(Event::TooLarge(envelope)),
                };
                event.into_iter().for_each(|event| self.supervisor.step(now, event));
            }
        }
    }

    /// Says whether that gave the supervisor news. A failed write is left for the read to find.
    fn write(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(wire) = &mut self.wire else { return false };
        let unwritten = wire.outbox.len();
        let _ = wire.socket.poll_flush(cx, &mut wire.outbox);
        let written = unwritten - wire.outbox.len();
        wire.written += written as u64;
        if written > 0 {
            if wire.check_at.is_none() {
                wire.check_at = Some(Instant::now() + CHECK_AFTER);
                cx.waker().wake_by_ref();
            }
            self.send(Event::Written(written));
        } else if wire.closes && wire.outbox.is_empty() {
            self.hang_up();
        } else {
            return false;
        }
        true
    }

    /// Every wait ends, even on a daemon that is frozen.
    fn check(&mut self, cx: &mut Context<'_>) {
        let Some(wire) = &mut self.wire else { return };
        while self.checks.poll(cx, wire.check_at) {
            let (now, home) = (Instant::now(), self.home.clone());
            let waits = !self.supervisor.status(now).in_flight.is_empty();
            wire.check_at = waits.then(|| now + CHECK_AFTER);
            let check = async move { dial::ask(&home, method::ATTACH, "{}").await };
            wire.checking = waits.then(|| Box::pin(check) as Dialing);
        }
        let Some(Poll::Ready(outcome)) = wire.checking.as_mut().map(|it| it.as_mut().poll(cx))
        else {
            return;
        };
        wire.checking = None;
        if let Err(frozen @ DialError::Failed(_)) = outcome {
            self.mishap = Some(frozen);
            self.hang_up();
        }
    }
}

//! Joins a supervisor to connections to the daemon, as `Driver` joins one to processes.
//!
//! The supervisor treats each connection as it would a process. So when the daemon goes away, calls
//! in flight fail honestly, and the next call gets a new connection with the opening replayed.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use serde_json::json;
use sump_core::failure::{Failure, FailureKind};
use sump_core::limits::Limits;
use sump_core::supervisor::{Action, Event, Opener, Report, Settings, Supervisor};
use sump_wire::{Frame, Framer, Message, Outbox};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;

use super::dial::Dialed;
use super::{Attach, Daemon, DaemonError, method};
use crate::alarm::Alarm;
use crate::journal::{Journal, Log, Source};
use crate::process::Launch;
use crate::sys::pipe::READ_BYTES;

/// While calls wait, the daemon is asked this often whether it still answers.
const HEALTH_CHECK_INTERVAL: Duration = Duration::from_secs(15);

type Dialing = Pin<Box<dyn Future<Output = Result<Dialed, DaemonError>> + Send>>;

/// The limits of a client of the daemon. The daemon applies each server's own deadlines and sizes,
/// which only its config knows, so these are too wide ever to undercut them.
pub fn daemon_limits() -> Limits {
    let year = Duration::from_secs(365 * 24 * 3600);
    let mut limits = Limits::default();
    limits.start_timeout = year;
    limits.write_timeout = year;
    limits.timeout = year;
    limits.max_timeout = year;
    limits.max_in_flight = 1 << 20;
    limits.max_message = 1 << 30;
    limits.max_buffered = 1 << 31;
    limits
}

pub struct DaemonDriver {
    supervisor: Supervisor,
    daemon: Daemon,
    attach: Attach,
    /// Where the messages are traced, if anywhere.
    journal: Option<Journal>,
    /// A connection that was made before the supervisor asked for one.
    early: Option<Dialed>,
    dialing: Option<Dialing>,
    connection: Option<Connection>,
    /// Why there is no connection, unless the daemon simply closed the last one.
    error: Option<DaemonError>,
    buffer: Vec<u8>,
    reports: VecDeque<Report>,
    tick_alarm: Alarm,
    health_alarm: Alarm,
}

struct Connection {
    stream: UnixStream,
    framer: Framer,
    outbox: Outbox,
    /// What was written cannot be taken back, so all of it counts as read by the daemon.
    written: u64,
    close_when_flushed: bool,
    next_health_check: Option<Instant>,
    health_check: Option<Dialing>,
}

impl DaemonDriver {
    /// It connects when the supervisor first needs the daemon.
    pub(crate) fn new(
        settings: Settings,
        daemon: Daemon,
        attach: Attach,
        log: Option<Arc<dyn Log>>,
    ) -> Self {
        Self {
            journal: log
                .map(|log| Journal::new(Launch::default().all_secrets().into(), 1, Some(log))),
            supervisor: Supervisor::new(settings),
            daemon,
            attach,
            early: None,
            dialing: None,
            connection: None,
            error: None,
            buffer: vec![0; READ_BYTES],
            reports: VecDeque::new(),
            tick_alarm: Alarm::default(),
            health_alarm: Alarm::default(),
        }
    }

    /// Connects at once, for a client whose messages pass through as they are.
    pub async fn for_proxy(daemon: Daemon, attach: Attach) -> Result<Self, DaemonError> {
        let dialed = daemon.attach(&attach).await?;
        // The proxy reads its client's lines, so it needs the real sizes.
        let (mut limits, usual) = (daemon_limits(), Limits::default());
        limits.max_message = number(&dialed.reply, "max_message").unwrap_or(usual.max_message);
        limits.max_buffered = usual.max_buffered;
        let name = attach.only_server().unwrap_or("sump").into();
        let settings = Settings { name, limits, restart: true, opener: Opener::Client };
        let mut driver = Self { early: Some(dialed), ..Self::new(settings, daemon, attach, None) };
        driver.send(Event::Start);
        Ok(driver)
    }

    pub fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    pub fn send(&mut self, event: Event) {
        self.supervisor.step(Instant::now(), event);
    }

    pub fn next_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }

    pub(crate) fn has_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    /// Why the last attempt to connect failed, if it did.
    pub(crate) fn error(&self) -> Option<&DaemonError> {
        self.error.as_ref()
    }

    /// Does what can be done now, and arranges to be woken for the rest. While `paused` it reads
    /// nothing.
    pub fn poll(&mut self, cx: &mut Context<'_>, paused: bool) {
        // Reading comes first, so that no call is written to a daemon that is known to be gone.
        if !paused {
            self.read(cx);
        }
        self.check_health(cx);
        loop {
            while let Some(action) = self.supervisor.next_action() {
                self.perform(action);
            }
            if let Some(Poll::Ready(outcome)) = self.dialing.as_mut().map(|it| it.as_mut().poll(cx))
            {
                self.dialing = None;
                self.on_dialed(outcome);
                cx.waker().wake_by_ref();
            } else if self.tick_alarm.poll(cx, self.supervisor.wake_at()) {
                let read = self.connection.as_ref().map_or(0, |connection| connection.written);
                self.send(Event::Tick { read });
            } else if self.write(cx).is_pending() {
                return;
            }
        }
    }

    /// Closes the connection, which cancels its calls.
    pub(crate) fn disconnect(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.send(Event::Ended { exit: None, read: connection.written });
        }
    }

    fn perform(&mut self, action: Action) {
        match (action, &mut self.connection) {
            (Action::Spawn, _) => match self.early.take() {
                Some(dialed) => self.dialing = Some(Box::pin(async { Ok(dialed) })),
                None => {
                    let (daemon, attach) = (self.daemon.clone(), self.attach.clone());
                    self.dialing = Some(Box::pin(async move { daemon.attach(&attach).await }));
                }
            },
            (Action::Report(Report::Failed(id, failure)), _) => {
                self.reports.push_back(Report::Failed(id, self.reworded(failure)));
            }
            (Action::Report(Report::Unavailable(failure)), _) => {
                self.reports.push_back(Report::Unavailable(self.reworded(failure)));
            }
            (Action::Report(report), _) => self.reports.push_back(report),
            (Action::Write(message), Some(connection)) => {
                if let Some(journal) = &self.journal {
                    journal.trace(Source::Sent, &message);
                }
                connection.outbox.push(&message);
            }
            (Action::CloseStdin, Some(connection)) => connection.close_when_flushed = true,
            (Action::TakeBack | Action::Signal(_) | Action::Abandon, Some(_)) => self.disconnect(),
            (Action::Note(_) | Action::Stray(_) | Action::Examine, _) | (_, None) => {}
        }
    }

    /// The supervisor speaks of a process, but here it is the daemon that failed.
    fn reworded(&self, failure: Box<Failure>) -> Box<Failure> {
        let (kind, cause) = match (failure.kind, &self.error) {
            _ if failure.refusal.is_some() => return failure,
            (FailureKind::Exited | FailureKind::StartFailed, None) => {
                (FailureKind::Exited, "the daemon went away".into())
            }
            (FailureKind::StartFailed, Some(DaemonError::Busy(_))) => {
                (FailureKind::Busy, "the daemon has too many connections".into())
            }
            (FailureKind::Exited | FailureKind::StartFailed, Some(error)) => {
                (failure.kind, error.to_string())
            }
            _ => return failure,
        };
        let mut reworded = Failure::new(kind, &failure.server, cause);
        reworded.delivered = failure.delivered;
        reworded.advise("The next call connects anew. See: sump status").into()
    }

    fn on_dialed(&mut self, outcome: Result<Dialed, DaemonError>) {
        let Dialed { stream, reply, rest } = match outcome {
            Ok(dialed) => dialed,
            Err(error) => {
                self.send(Event::Spawned(Err(error.to_string())));
                self.error = Some(error);
                return;
            }
        };
        // Merged lists and translated results can be larger than any one server's message.
        let limits = &self.supervisor.settings().limits;
        let connection = self.connection.insert(Connection {
            stream,
            framer: Framer::new(limits.max_buffered.max(2 * limits.max_message)),
            outbox: Outbox::default(),
            written: 0,
            close_when_flushed: false,
            next_health_check: None,
            health_check: None,
        });
        self.error = None;
        let pid = number(&reply, "pid").unwrap_or_default();
        self.supervisor.step(Instant::now(), Event::Spawned(Ok(pid)));
        connection.take_input(&rest, &mut self.supervisor, self.journal.as_ref());
    }

    fn read(&mut self, cx: &mut Context<'_>) {
        while let Some(connection) = &mut self.connection {
            let mut buffer = ReadBuf::new(&mut self.buffer);
            match Pin::new(&mut connection.stream).poll_read(cx, &mut buffer) {
                Poll::Pending => return,
                Poll::Ready(Ok(())) if !buffer.filled().is_empty() => {
                    connection.take_input(
                        buffer.filled(),
                        &mut self.supervisor,
                        self.journal.as_ref(),
                    );
                }
                Poll::Ready(_) => self.disconnect(),
            }
        }
    }

    /// It is ready if the supervisor got an event. A failed write is left for the read to find.
    fn write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(connection) = &mut self.connection else { return Poll::Pending };
        if connection.outbox.is_empty() {
            if !connection.close_when_flushed {
                return Poll::Pending;
            }
            self.disconnect();
            return Poll::Ready(());
        }
        let write = Pin::new(&mut connection.stream).poll_write(cx, connection.outbox.front());
        let Poll::Ready(Ok(written @ 1..)) = write else { return Poll::Pending };
        connection.outbox.advance(written);
        connection.written += written as u64;
        if connection.next_health_check.is_none() {
            connection.next_health_check = Some(Instant::now() + HEALTH_CHECK_INTERVAL);
            cx.waker().wake_by_ref();
        }
        self.send(Event::Written(written));
        Poll::Ready(())
    }

    /// The deadlines are the daemon's, so a frozen daemon would keep calls waiting for ever. While
    /// any wait, it must answer on a second connection from time to time.
    fn check_health(&mut self, cx: &mut Context<'_>) {
        let Some(connection) = &mut self.connection else { return };
        while self.health_alarm.poll(cx, connection.next_health_check) {
            let (now, daemon) = (Instant::now(), self.daemon.clone());
            let calls_wait = !self.supervisor.status(now).in_flight.is_empty();
            let check = async move { daemon.ask(method::ATTACH, json!({})).await };
            connection.next_health_check = calls_wait.then(|| now + HEALTH_CHECK_INTERVAL);
            connection.health_check = calls_wait.then(|| Box::pin(check) as Dialing);
        }
        let check = connection.health_check.as_mut().map(|check| check.as_mut().poll(cx));
        let Some(Poll::Ready(outcome)) = check else { return };
        connection.health_check = None;
        if let Err(frozen @ DaemonError::Failed(_)) = outcome {
            self.error = Some(frozen);
            self.disconnect();
        }
    }
}

impl Connection {
    fn take_input(
        &mut self,
        mut bytes: &[u8],
        supervisor: &mut Supervisor,
        journal: Option<&Journal>,
    ) {
        // A daemon that sends anything is not frozen.
        self.health_check = None;
        let now = Instant::now();
        while let Some(frame) = self.framer.next(&mut bytes) {
            match frame {
                Frame::Line(line) => {
                    let Ok(message) = Message::parse(line) else { continue };
                    if let Some(journal) = journal {
                        journal.trace(Source::Received, &message);
                    }
                    supervisor.step(now, Event::FromServer(message));
                }
                Frame::TooLarge(envelope) => supervisor.step(now, Event::TooLarge(envelope)),
            }
        }
    }
}

fn number<T: std::str::FromStr>(reply: &Message, name: &str) -> Option<T> {
    reply.get(&[name])?.parse().ok()
}

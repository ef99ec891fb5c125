//! Joins a supervisor to connections to the daemon, as `Driver` joins one to processes.
//!
//! The supervisor treats each connection as it would a process. So when the daemon goes away, calls
//! in flight fail honestly, and the next call gets a new connection with the opening replayed.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use sump_core::failure::{Failure, FailureKind};
use sump_core::limits::Limits;
use sump_core::supervisor::{Action, Event, Opener, Report, Settings, Supervisor};
use sump_wire::Message;

use super::connection::Connection;
use super::dial::Dialed;
use super::health::HealthCheck;
use super::{Attach, Daemon, DaemonError};
use crate::alarm::Alarm;
use crate::journal::{Journal, Log};
use crate::process::Launch;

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
    journal: Option<Arc<Journal>>,
    /// A connection that was made before the supervisor asked for one.
    early: Option<Dialed>,
    dialing: Option<Dialing>,
    connection: Option<Connection>,
    /// Why there is no connection, unless the daemon simply closed the last one.
    error: Option<DaemonError>,
    close_when_flushed: bool,
    health: HealthCheck,
    reports: VecDeque<Report>,
    alarm: Alarm,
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
            journal: log.map(|log| {
                Journal::new(Launch::default().all_secrets().into(), 1, Some(log)).into()
            }),
            supervisor: Supervisor::new(settings),
            daemon,
            attach,
            early: None,
            dialing: None,
            connection: None,
            error: None,
            close_when_flushed: false,
            health: HealthCheck::default(),
            reports: VecDeque::new(),
            alarm: Alarm::default(),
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
        loop {
            while let Some(action) = self.supervisor.next_action() {
                self.perform(action);
            }
            let progressed = self.poll_dialing(cx).is_ready()
                || self.poll_write(cx).is_ready()
                || self.poll_deadlines(cx).is_ready();
            if !progressed {
                return;
            }
        }
    }

    /// Closes the connection, which cancels its calls.
    pub(crate) fn disconnect(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.health = HealthCheck::default();
            self.close_when_flushed = false;
            self.send(Event::Ended { exit: None, read: connection.taken_bytes() });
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
            (Action::Write(message), Some(connection)) => connection.push(&message),
            (Action::CloseStdin, Some(_)) => self.close_when_flushed = true,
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

    fn poll_dialing(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(dialing) = &mut self.dialing else { return Poll::Pending };
        let outcome = ready!(dialing.as_mut().poll(cx));
        self.dialing = None;
        self.error = outcome.as_ref().err().cloned();
        let pid = outcome.map_err(|error| error.to_string()).map(|dialed| {
            let pid = number(&dialed.reply, "pid").unwrap_or_default();
            // Merged lists and translated results can be larger than any one server's message.
            let limits = &self.supervisor.settings().limits;
            let max_line = limits.max_buffered.max(2 * limits.max_message);
            self.connection = Some(Connection::new(dialed, max_line, self.journal.clone()));
            pid
        });
        self.send(Event::Spawned(pid));
        // The new connection wakes this task only once it has been read.
        cx.waker().wake_by_ref();
        Poll::Ready(())
    }

    fn read(&mut self, cx: &mut Context<'_>) {
        while let Some(connection) = &mut self.connection {
            match connection.poll_read(cx, |event| self.supervisor.step(Instant::now(), event)) {
                Poll::Pending => return,
                Poll::Ready(Some(())) => self.health.on_read(),
                Poll::Ready(None) => self.disconnect(),
            }
        }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(connection) = &mut self.connection else { return Poll::Pending };
        if self.close_when_flushed && connection.is_flushed() {
            self.disconnect();
        } else {
            let written = ready!(connection.poll_write(cx));
            self.health.on_written();
            self.send(Event::Written(written));
        }
        Poll::Ready(())
    }

    fn poll_deadlines(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let calls_wait = || !self.supervisor.status(Instant::now()).in_flight.is_empty();
        if let Poll::Ready(frozen) = self.health.poll(cx, &self.daemon, calls_wait) {
            self.error = Some(frozen);
            self.disconnect();
            return Poll::Ready(());
        }
        let stop_deadline = self.connection.as_ref().and_then(Connection::stop_deadline);
        if !self.alarm.poll(cx, self.supervisor.wake_at().into_iter().chain(stop_deadline).min()) {
            return Poll::Pending;
        }
        if stop_deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.disconnect();
        }
        self.send(Event::Tick { read: self.connection.as_ref().map_or(0, Connection::written) });
        Poll::Ready(())
    }
}

fn number<T: std::str::FromStr>(reply: &Message, name: &str) -> Option<T> {
    reply.get(&[name])?.parse().ok()
}

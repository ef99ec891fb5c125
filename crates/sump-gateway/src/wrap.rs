//! `sump wrap`: one client on stdio and one server, in one task.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use sump_client::internal::{Alarm, Driver, Event, Launch, Opener, Report, Settings, Terms};
use sump_client::{Failure, FailureKind, Limits, State};
use sump_wire::{Message, Outbox};

use crate::home::Home;
use crate::log::ServerLog;
use crate::signals::StopSignals;
use crate::status::wraps::WrapFile;
use crate::status::{CallStatus, LISTED_CALLS, ServerStatus, Tally, millis};
use crate::stream::{Incoming, Peer, READ_BYTES, Stdio};

/// The status file is rewritten at most this often, and only after a change.
const STATUS_EVERY: Duration = Duration::from_millis(250);

pub struct Plan {
    pub name: String,
    pub launch: Launch,
    pub limits: Limits,
    pub restart: bool,
    pub trace: bool,
}

/// Stands in for the server until the client is done. Says whether the server ended up healthy.
pub async fn run(home: &Home, plan: Plan) -> io::Result<bool> {
    let mut signals = StopSignals::listen()?;
    let log = ServerLog::new(home, &plan.name, plan.limits.max_log);
    let log = Arc::new(log.copied_to_stderr().tracing(plan.trace));
    let mut wrap = Wrap::new(home, plan, log.clone())?;
    let mut signalled = tokio::select! {
        biased;
        () = wrap.serve() => false,
        () = signals.next() => true,
    };
    if signalled {
        wrap.close();
        // Closing takes three steps, and a client that does not read gets one more.
        let patience = 4 * wrap.limits().stop_timeout;
        tokio::select! {
            _ = tokio::time::timeout(patience, wrap.serve()) => {}
            () = signals.next() => wrap.driver.kill(),
        }
    }
    let Wrap { driver, stdio, status_file, .. } = wrap;
    let patience = if signalled { Duration::from_millis(500) } else { Duration::MAX };
    tokio::select! {
        _ = tokio::time::timeout(patience, stdio.close()) => {}
        () = signals.next() => signalled = true,
    }
    status_file.remove();
    log.flush();
    Ok(signalled || !driver.supervisor().is_failing())
}

struct Wrap {
    driver: Driver,
    stdio: Stdio,
    client: Peer,
    buffer: Vec<u8>,
    reading: bool,
    /// The client has closed its end of stdout.
    client_gone: bool,
    closing: bool,
    closed: bool,
    log: Arc<ServerLog>,
    tally: Tally,
    status_file: WrapFile,
    status_due: Option<Instant>,
    status_alarm: Alarm,
}

impl Wrap {
    fn new(home: &Home, plan: Plan, log: Arc<ServerLog>) -> io::Result<Self> {
        let Plan { name, launch, limits, restart, .. } = plan;
        let settings = Settings { name: name.into(), limits, restart, opener: Opener::Client };
        let client = Peer::new(settings.name.clone(), settings.limits.max_message);
        let mut driver =
            Driver::new(settings, launch, Some(log.clone()), Some(sump_doctor::glance));
        driver.send(Event::Start);
        Ok(Self {
            driver,
            stdio: Stdio::open()?,
            client,
            buffer: vec![0; READ_BYTES],
            reading: true,
            client_gone: false,
            closing: false,
            closed: false,
            log,
            tally: Tally::default(),
            status_file: WrapFile::new(home),
            status_due: Some(Instant::now()),
            status_alarm: Alarm::default(),
        })
    }

    fn limits(&self) -> &Limits {
        &self.driver.supervisor().settings().limits
    }

    fn close(&mut self) {
        (self.reading, self.closing) = (false, true);
        self.driver.send(Event::Close);
    }

    async fn serve(&mut self) {
        std::future::poll_fn(|cx| self.poll(cx)).await;
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let blocked = self.take_input(cx);
        let paused = self.is_backed_up() && !self.closing;
        self.driver.pause(paused);
        self.driver.poll(cx);
        while let Some(report) = self.driver.next_report() {
            self.take_report(report);
        }
        if self.client_gone || self.stdio.output.poll_flush(cx, &mut self.client.outbox).is_err() {
            self.client.outbox = Outbox::default();
            if !std::mem::replace(&mut self.client_gone, true) {
                self.close();
                cx.waker().wake_by_ref();
            }
        }
        if !self.is_backed_up() && (paused || (blocked && self.takes_more())) {
            cx.waker().wake_by_ref();
        }
        self.keep_status(cx);
        if self.closed && self.client.outbox.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Whether the client has left its half of `max_buffered` unread.
    fn is_backed_up(&self) -> bool {
        self.client.outbox.len() >= self.limits().max_buffered.div_ceil(2)
    }

    /// An answer that the server waits for may stand behind any number of requests.
    fn takes_more(&self) -> bool {
        !self.driver.supervisor().is_full() || self.driver.supervisor().awaits_client()
    }

    /// Says whether it stopped for lack of room.
    fn take_input(&mut self, cx: &mut Context<'_>) -> bool {
        while self.reading {
            if self.is_backed_up() {
                return true;
            }
            match self.client.next(self.takes_more()) {
                Incoming::Message(message) => self.take_message(message),
                Incoming::Blocked => return true,
                Incoming::Nothing => match self.stdio.input.poll_read(cx, &mut self.buffer) {
                    Poll::Ready(read) => self.client.feed(&self.buffer[..read]),
                    Poll::Pending => break,
                },
                Incoming::Ended => {
                    self.reading = false;
                    self.driver.send(Event::InputEnded);
                }
            }
        }
        false
    }

    fn take_message(&mut self, message: Message) {
        self.status_changed();
        let supervisor = self.driver.supervisor();
        if !supervisor.is_full() || !Peer::needs_room(&message) {
            return self.driver.send(Event::FromClient(message, Terms::default()));
        }
        let cause = "has a full queue while it waits for an answer from the client";
        let busy = Failure::new(FailureKind::Busy, &supervisor.settings().name, cause);
        match message.id() {
            Some(id) => {
                self.tally.failed(busy.kind);
                self.client.send(&busy.advise("Answer it, or raise queue_size.").reply(Some(id)));
            }
            None => self.driver.note("dropped a notification, since the queue is full"),
        }
    }

    fn take_report(&mut self, report: Report) {
        self.status_changed();
        match report {
            Report::Answer { reply, took } => {
                self.tally.answered(&reply, took);
                self.client.send(&reply);
            }
            Report::Failed(id, failure) => {
                self.tally.failed(failure.kind);
                self.client.send(&failure.reply(Some(&id)));
            }
            Report::Message(message) => self.client.send(&message),
            Report::Closed => self.closed = true,
            Report::Released(_) | Report::Ready(_) | Report::Down | Report::Unavailable(_) => {}
        }
    }

    fn status_changed(&mut self) {
        self.status_due.get_or_insert_with(|| Instant::now() + STATUS_EVERY);
    }

    fn keep_status(&mut self, cx: &mut Context<'_>) {
        while self.status_alarm.poll(cx, self.status_due) {
            let status = self.status();
            // These states can pass without a report.
            let passes = matches!(status.state, State::Starting | State::Stopping | State::Backoff);
            let taken = self.status_file.update(status);
            self.status_due = (passes || !taken).then(|| Instant::now() + STATUS_EVERY);
        }
    }

    fn status(&self) -> ServerStatus {
        let (name, status) = (&self.driver.supervisor().settings().name, self.driver.status());
        let describe = |call: &sump_client::CallStatus| CallStatus {
            server: name.to_string(),
            method: call.method.clone(),
            tool: call.tool.clone(),
            client: None,
            age_ms: millis(call.age),
        };
        let mut server = ServerStatus {
            wrap_pid: Some(std::process::id()),
            in_flight: status.in_flight.len(),
            queued: status.queued,
            calls: status.in_flight.iter().take(LISTED_CALLS).map(describe).collect(),
            log_bytes: self.log.bytes(),
            log_dropped_lines: self.log.dropped_lines(),
            ..ServerStatus::new(name, &self.tally)
        };
        server.add(&status);
        server
    }
}

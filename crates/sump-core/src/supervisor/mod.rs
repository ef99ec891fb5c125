//! Every decision about one server, with no I/O and no clock.
//!
//! The supervisor has one client, which may be a layer that serves many. It is told the time with
//! each event, queues actions for its driver, and asks for a [`Event::Tick`] by `wake_at`.

mod asks;
mod calls;
mod deadlines;
mod ids;
mod interface;
mod lifecycle;
mod opening;
mod replies;
mod setup;
#[cfg(test)]
mod tests;
mod unreadable;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use sump_wire::secrets::Secrets;
use sump_wire::{Kind, Message};

pub use calls::{is_standing, method_of, name_of, tool_of};
pub use interface::{
    Action, CallOptions, Event, Greeting, Opener, Report, Settings, Signal, Unreadable,
};

use crate::failure::{Failure, FailureKind, Phase};
use crate::status::{CallStatus, State, Status};
use crate::table::Table;
use asks::Asks;
use calls::{Sent, Waiting};
use ids::{Ids, WireId};
use lifecycle::{Cause, Failures, Mode, ProcessState, Restarter};
use setup::Setup;

/// The cause in an error is cut to this size. It may quote the server.
const MAX_CAUSE_BYTES: usize = 4096;

pub struct Supervisor {
    settings: Settings,
    secrets: Arc<Secrets>,
    mode: Mode,
    process: ProcessState,
    failures: Failures,
    /// A restart waits for the calls in flight.
    restart_is_due: bool,
    /// Who asked for the last restart.
    restarted_by: Restarter,
    /// What must be said again to each new process.
    setup: Setup,
    /// Requests and notifications in the client's order.
    queue: VecDeque<Waiting>,
    /// Calls by their ids on the wire, which rise and are never used twice.
    sent: Table<WireId, Sent>,
    /// Subscriptions whose process has ended, for the next one.
    parked: Vec<Waiting>,
    asks: Asks,
    slots_taken: usize,
    /// The size of the messages in `queue`, `sent` and `parked`.
    held_bytes: usize,
    /// The part of `held_bytes` that is notifications.
    notification_bytes: usize,
    ids: Ids,
    run: Run,
    wake_at: Option<Instant>,
    actions: VecDeque<Action>,
}

/// What is known of the current process.
#[derive(Default)]
struct Run {
    pid: Option<u32>,
    started_at: Option<Instant>,
    /// How many bytes went to the driver for its stdin, and how many of those into the pipe.
    offered: u64,
    written: u64,
    wrote_at: Option<Instant>,
    greeting: Option<Arc<Greeting>>,
    /// The id of sump's own subscription to a stateless server.
    listen: Option<WireId>,
    /// When it last stopped owing a call.
    owed_until: Option<Instant>,
    /// The highest id that it has answered.
    newest_answered: WireId,
    /// When it last reported progress, by the clock that `Asks` pauses.
    progress_at: Option<Instant>,
    /// When it was sent the probe that it has not answered.
    probed_at: Option<Instant>,
    /// The requests whose reply was seen only behind other text, and when each will fail for that.
    quoted_replies: BTreeMap<WireId, Instant>,
    used_at: Option<Instant>,
    examined_at: Option<Instant>,
    /// What the last look at it found, and when.
    condition: Option<(Instant, String)>,
}

impl Supervisor {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            secrets: Arc::default(),
            mode: Mode::Serving,
            process: ProcessState::Down,
            failures: Failures::default(),
            restart_is_due: false,
            restarted_by: Restarter::User,
            setup: Setup::default(),
            queue: VecDeque::new(),
            sent: Table::default(),
            parked: Vec::new(),
            asks: Asks::default(),
            slots_taken: 0,
            held_bytes: 0,
            notification_bytes: 0,
            ids: Ids::default(),
            run: Run::default(),
            wake_at: None,
            actions: VecDeque::new(),
        }
    }

    /// Masks these secrets in the cause of every failure.
    pub fn masking(self, secrets: Arc<Secrets>) -> Self {
        Self { secrets, ..self }
    }

    pub fn step(&mut self, now: Instant, event: Event) {
        match event {
            Event::FromClient(message, options) => match (message.kind(), message.cancels()) {
                (Kind::Response, _) => self.on_ask_answered(now, message),
                (_, Some(id)) => self.on_cancel(now, &id, &message),
                // Every check of a tool call is made on requests, yet some servers would run this.
                (Kind::Notification, None) if message.method() == "tools/call" => {
                    self.note("dropped a `tools/call` that has no id");
                }
                (Kind::Request | Kind::Notification, None) => self.enqueue(now, message, options),
            },
            Event::Start => self.on_start(),
            Event::ExpectHandshake => self.setup.skips_probe = true,
            Event::InputEnded => self.on_input_ended(now),
            Event::Restart => self.on_restart(now, Restarter::User),
            Event::RestartAfterCalls => self.restart_is_due = true,
            Event::Stop => self.on_stop(now, Mode::Stopped),
            Event::Close => self.on_stop(now, Mode::Closing),
            Event::Spawned(outcome) => self.on_spawned(now, outcome),
            Event::Written(bytes) => {
                self.run.written += bytes as u64;
                self.run.wrote_at = Some(now);
            }
            Event::FromServer(message) => self.on_server_message(now, message),
            Event::TooLarge(envelope) => self.on_too_large(now, envelope),
            Event::Unreadable(unreadable) => self.on_unreadable(now, *unreadable),
            Event::StdoutClosed => self.begin_stop(now, Cause::ClosedStdout),
            Event::TookBack { read } => self.on_took_back(read),
            Event::Ended { exit, read } => self.on_ended(now, exit, read),
            Event::Examined(condition) => self.run.condition = condition.map(|text| (now, text)),
            Event::Tick { read } => self.on_tick(now, read),
        }
        self.advance(now);
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When the next tick is due. A tick at any other time does no harm.
    pub fn wake_at(&self) -> Option<Instant> {
        self.wake_at
    }

    /// Whether the client must hold back all but responses and cancellations.
    pub fn is_full(&self) -> bool {
        self.queue.len() >= self.settings.limits.queue_size || self.held_bytes >= self.budget()
    }

    /// All the bytes that are held for the server, apart from the requests of live calls. Those are
    /// notifications, answers to its own requests, requests that were cancelled or translated and
    /// are still unwritten, its greeting, and what is kept for the next process.
    pub fn bytes_beside_calls(&self) -> usize {
        let Run { offered, written, .. } = self.run;
        let unwritten = self.sent.values().rev().take_while(|sent| sent.end >= written);
        let of_calls = unwritten.filter(|sent| !sent.translated).filter_map(|sent| {
            Some((sent.end + 1 - written).min(sent.live.as_ref()?.message.size() as u64 + 1))
        });
        let unwritten = (offered - written).saturating_sub(of_calls.sum()) as usize;
        let greeting = self.run.greeting.as_deref().map_or(0, Greeting::size);
        unwritten + self.notification_bytes + greeting + self.setup.bytes()
    }

    /// Whether the server waits for an answer from the client.
    pub fn awaits_client(&self) -> bool {
        self.asks.any()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether the server was stopped or closed, so that no new process is of any use.
    pub fn is_told_to_stop(&self) -> bool {
        !self.mode.starts_processes()
    }

    /// Whether a process is being stopped.
    pub fn is_stopping(&self) -> bool {
        matches!(self.process, ProcessState::Stopping { .. })
    }

    /// Whether the last process failed, with no call answered since.
    pub fn is_failing(&self) -> bool {
        self.failures.failures_in_a_row > 0
    }

    pub fn status(&self, now: Instant) -> Status {
        let describe = |sent: &Sent| {
            let Waiting { message, first_sent_at, .. } = sent.live.as_ref()?;
            let age = now - (*first_sent_at)?;
            Some(CallStatus { method: method_of(message), tool: tool_of(message), age })
        };
        let is_silent = self.run.probed_at.is_some() && self.state(now) == State::Ready;
        Status {
            state: self.state(now),
            pid: self.run.pid,
            uptime: self.run.started_at.map(|started_at| now - started_at),
            restarts: self.failures.restarts,
            last_failure: self.failures.last_failure.as_ref().map(|last| last.cause().to_owned()),
            condition: is_silent.then(|| "has not answered a probe since a call timed out".into()),
            in_flight: self.sent.values().filter_map(describe).collect(),
            queued: self.queue.iter().filter(|waiting| waiting.is_call()).count(),
        }
    }

    /// The size of each thing that calls make grow, so that tests can see a leak.
    pub fn tables(&self) -> [(&'static str, usize); 7] {
        [
            ("queue", self.queue.len()),
            ("sent", self.sent.len()),
            ("parked", self.parked.len()),
            ("asks", usize::from(self.asks.any())),
            ("subscriptions", usize::from(self.setup.has_subscriptions())),
            ("slots", self.slots_taken),
            ("bytes", self.held_bytes),
        ]
    }

    fn state(&self, now: Instant) -> State {
        match self.process {
            ProcessState::Spawning | ProcessState::Starting { .. } => State::Starting,
            ProcessState::Ready => State::Ready,
            ProcessState::Stopping { .. } => State::Stopping,
            ProcessState::Down if !self.mode.starts_processes() => State::Stopped,
            ProcessState::Down if self.is_failing() && !self.settings.restart => State::Failed,
            ProcessState::Down if self.failures.retry_at.is_some_and(|at| now < at) => {
                State::Backoff
            }
            ProcessState::Down => State::Idle,
        }
    }

    /// Requests may fill half of `max_buffered`. The other half is for what the server sends.
    fn budget(&self) -> usize {
        self.settings.limits.max_buffered.div_ceil(2)
    }

    fn write(&mut self, message: Message) {
        if matches!(self.process, ProcessState::Starting { .. } | ProcessState::Ready) {
            self.run.offered += message.size() as u64 + 1;
            self.actions.push_back(Action::Write(message));
        }
    }

    /// Sends a request of sump's own. Unless its id is remembered, its reply is dropped.
    fn write_own(&mut self, request: Message) -> WireId {
        let id = self.ids.next_wire_id();
        self.write(request.with_id(id));
        id
    }

    fn report(&mut self, report: Report) {
        self.actions.push_back(Action::Report(report));
    }

    fn note(&mut self, note: impl Into<String>) {
        self.actions.push_back(Action::Note(note.into()));
    }

    /// Makes each of this server's failures, so that no cause is left unmasked.
    fn failure(&self, kind: FailureKind, cause: impl AsRef<str>) -> Failure {
        let cause = self.secrets.excerpt(cause.as_ref(), MAX_CAUSE_BYTES);
        Failure::new(kind, &self.settings.name, cause)
    }

    fn timeout(&self, phase: Phase, cause: String) -> Failure {
        let mut failure = self.failure(FailureKind::Timeout, cause);
        failure.phase = Some(phase);
        failure
    }
}

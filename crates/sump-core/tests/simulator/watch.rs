//! Checks what a supervisor does to its process, from what passes between them.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use sump_core::config::Scope;
use sump_core::failure::FailureKind;
use sump_core::limits::Limits;
use sump_core::router::{InstanceSpec, SessionId};
use sump_core::supervisor::{Action, Event, Opener, Report};
use sump_wire::{Kind, Message};

use crate::cast;
use crate::ledger::{Tag, tag_of};
use crate::scene::Scene;

pub struct Watch {
    pub server: usize,
    pub limits: Limits,
    scope: Scope,
    /// The client of its first call.
    owner: Option<SessionId>,
    /// Unless it is shared: the directory, `PWD` and capabilities that its processes get.
    view: Option<(PathBuf, String, String)>,
    /// Its client has ended it for good.
    closing: bool,
    run: Run,
}

/// What was seen of the current process.
#[derive(Default)]
struct Run {
    pid: Option<u32>,
    first_asked_at: Option<Instant>,
    ready: bool,
    /// When something last passed that may renew a call's `timeout`.
    active_at: Option<Instant>,
    open_asks: usize,
    cancellations: usize,
    timed_out: bool,
    /// It may be stopped whatever it owes.
    condemned: bool,
    stopping_since: Option<Instant>,
}

impl Watch {
    pub fn new(server: usize, limits: Limits, scope: Scope) -> Self {
        Self { server, limits, scope, owner: None, view: None, closing: false, run: Run::default() }
    }

    pub fn expect_clients_like(&mut self, spec: &InstanceSpec) {
        if let (Opener::Sump(identity), Some(directory)) = (&spec.settings.opener, &spec.directory)
        {
            let pwd = spec.variables["PWD"].clone();
            self.view = Some((directory.clone(), pwd, identity.capabilities.clone()));
        }
    }

    pub fn is_ready(&self) -> bool {
        self.run.ready && self.run.stopping_since.is_none()
    }

    pub fn on_event(&mut self, scene: &mut Scene, event: &Event) {
        let (now, pid) = (scene.now, self.run.pid);
        match event {
            Event::InputEnded | Event::Close => self.closing = true,
            Event::Restart | Event::Stop | Event::StdoutClosed => self.run.condemned = true,
            Event::Spawned(outcome) => {
                let condemned = self.run.condemned;
                self.run = Run { pid: outcome.clone().ok(), condemned, ..Run::default() };
                scene.ledger.servers[self.server].changed_at = now;
            }
            Event::FromServer(message) => {
                self.run.active_at = Some(now);
                self.run.open_asks += usize::from(message.kind() == Kind::Request);
            }
            Event::TooLarge(_) => self.run.active_at = Some(now),
            Event::TookBack { .. } => {
                scene.ledger.attempts.retain(|_, it| Some(it.pid) != pid || it.read_at.is_some());
            }
            Event::Ended { .. } => {
                scene.ledger.attempts.retain(|_, attempt| Some(attempt.pid) != pid);
                scene.ledger.servers[self.server].changed_at = now;
                self.run = Run::default();
            }
            _ => {}
        }
    }

    pub fn on_action(&mut self, scene: &mut Scene, action: &Action) {
        match action {
            Action::Write(message) if self.run.pid.is_some() => self.on_write(scene, message),
            Action::CloseStdin => self.on_stop(scene, true),
            Action::TakeBack | Action::Signal(_) => self.on_stop(scene, false),
            Action::Report(Report::Ready(_)) if self.run.pid.is_some() && !self.run.ready => {
                (self.run.ready, self.run.active_at) = (true, Some(scene.now));
                scene.ledger.servers[self.server].changed_at = scene.now;
            }
            Action::Report(Report::Down) => {
                scene.ledger.servers[self.server].changed_at = scene.now
            }
            Action::Report(Report::Failed(_, failure)) => {
                self.run.timed_out |= failure.kind == FailureKind::Timeout;
            }
            _ => {}
        }
    }

    fn on_write(&mut self, scene: &mut Scene, message: &Message) {
        if let Some(id) = message.cancels() {
            self.run.cancellations += 1;
            let attempts = scene.ledger.attempts.values_mut();
            for attempt in attempts.filter(|it| Some(it.pid) == self.run.pid && it.id == id) {
                attempt.holds_until = Some(scene.now + self.limits.stop_timeout);
            }
        } else if message.kind() == Kind::Response {
            self.run.open_asks = self.run.open_asks.saturating_sub(1);
            self.run.active_at = Some(scene.now);
        } else if message.kind() == Kind::Request {
            self.run.first_asked_at.get_or_insert(scene.now);
            if self.run.ready && matches!(message.method(), "ping" | "server/discover") {
                assert!(self.run.timed_out, "promise 8: {self} was probed without cause");
                scene.count("probe");
            }
            tag_of(message).into_iter().for_each(|tag| self.on_call(scene, tag, message));
        }
    }

    fn on_call(&mut self, scene: &mut Scene, tag: Tag, request: &Message) {
        let (call, pid) = (&scene.ledger.calls[&tag], self.run.pid.unwrap());
        let directory = format!("/{}", call.directory);
        let own_view = (directory.clone().into(), directory, call.capabilities.clone());
        let sees_its_client = self.scope == Scope::Shared || self.view == Some(own_view);
        assert!(sees_its_client, "promise 10: {self} sees another client than that of call {tag}");
        let is_owner = *self.owner.get_or_insert(call.client) == call.client;
        let belongs = call.server == self.server && (is_owner || self.scope != Scope::Client);
        assert!(belongs, "call {tag} was misrouted to {self}");
        if call.offers > 0 {
            scene.count("second process");
        }
        scene.ledger.offered(scene.now, tag, pid, request.id().unwrap().clone());
        let in_flight = scene.ledger.attempts_at(pid).filter(|(_, it)| it.holds(scene.now)).count();
        assert!(in_flight <= self.limits.max_in_flight, "promise 3: {self} has {in_flight} calls");
    }

    fn on_stop(&mut self, scene: &mut Scene, gently: bool) {
        let Some(pid) = self.run.pid.filter(|_| self.run.stopping_since.is_none()) else { return };
        self.run.stopping_since = Some(scene.now);
        scene.ledger.servers[self.server].changed_at = scene.now;
        if self.closing || self.run.condemned {
            return;
        }
        let healthy = scene.ledger.servers[self.server].character.healthy;
        // A serial server cannot answer a probe while it waits for a client that takes too long.
        let excused = gently || self.run.timed_out;
        assert!(!healthy || excused, "promise 8: {self} is healthy, and was stopped");
        // Only so many cancelled calls are remembered.
        let remembers_all = self.run.cancellations <= self.limits.queue_size;
        for (tag, attempt) in scene.ledger.attempts_at(pid).filter(|_| self.run.ready) {
            let in_all = scene.ledger.calls[tag].sent_at + self.limits.max_timeout;
            let owed = attempt.read_at.is_some()
                && scene.now < in_all.min(attempt.offered_at + self.limits.timeout)
                && (attempt.holds_until.is_none() || remembers_all);
            assert!(!owed, "promise 8: {self} was stopped while it owed call {tag}");
        }
    }

    /// Promise 2 for starting, silence and stopping.
    pub fn check_deadlines(&self, scene: &Scene) {
        let Some(pid) = self.run.pid else { return };
        let check = |since: Option<Instant>, span: Duration, what: &str| {
            let late = since.is_some_and(|since| since + span < scene.now);
            assert!(!late, "promise 2: {self} has been {what} for more than {span:?}");
        };
        if self.run.stopping_since.is_some() || self.run.condemned {
            check(self.run.stopping_since, 3 * self.limits.stop_timeout, "stopping");
        } else if !self.run.ready {
            check(self.run.first_asked_at, self.limits.start_timeout, "starting");
        } else if self.run.open_asks == 0 {
            let live = scene.ledger.attempts_at(pid).filter(|(_, it)| it.holds_until.is_none());
            let oldest = live.map(|(_, attempt)| attempt.offered_at).min();
            let since = oldest.map(|oldest| self.run.active_at.unwrap_or(oldest).max(oldest));
            check(since, self.limits.timeout, "silent on a call");
        }
    }
}

impl fmt::Display for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", cast::name(self.server), self.run.pid.unwrap_or(0))
    }
}

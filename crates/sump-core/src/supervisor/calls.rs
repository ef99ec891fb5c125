//! A call's way from the client to the server.

use std::time::{Duration, Instant};

use sump_wire::{Id, Kind, Message};

use super::ids::WireId;
use super::lifecycle::ProcessState;
use super::{CallOptions, Report, Supervisor};
use crate::failure::{Failure, FailureKind};

/// Messages leave the queue only while less than this waits to be written to the pipe. A call that
/// is still queued can be cancelled without the server ever seeing it.
pub(super) const WINDOW_BYTES: u64 = 64 * 1024;

const LISTEN: &str = "subscriptions/listen";

/// No real tool or method has a longer name. One that does is cut, or it would bloat every status
/// and error that quotes it.
const NAME_BYTES: usize = 128;

/// Whether requests of this method have no deadline and take no slot.
pub fn is_standing(method: &str) -> bool {
    method == LISTEN || method == "tasks/result"
}

/// The tool that a request calls, for showing.
pub fn tool_of(request: &Message) -> Option<String> {
    let name = (request.method() == "tools/call").then(|| request.get_str(&["name"]))??;
    Some(sump_wire::text::cut(&name, NAME_BYTES).into_owned())
}

/// A request's method, for showing.
pub fn method_of(request: &Message) -> String {
    sump_wire::text::cut(request.method(), NAME_BYTES).into_owned()
}

/// Its tool, or else its method.
pub fn name_of(request: &Message) -> String {
    tool_of(request).unwrap_or_else(|| method_of(request))
}

/// A request or notification as the client sent it.
pub(super) struct Waiting {
    pub message: Message,
    pub options: CallOptions,
    /// When `max_timeout` began.
    pub since: Instant,
    /// Unlike the clocks of its deadlines, this does not start anew with a new process.
    pub first_sent_at: Option<Instant>,
    /// Already resent once after a restart, so the next failure is final.
    pub retried: bool,
    /// A subscription that some process has acknowledged to the client.
    pub acknowledged: bool,
}

impl Waiting {
    pub fn is_call(&self) -> bool {
        self.message.kind() == Kind::Request
    }

    pub fn is_listen(&self) -> bool {
        self.message.method() == LISTEN
    }

    /// The call as an error names it.
    pub fn label(&self) -> String {
        format!("`{}`", name_of(&self.message))
    }
}

/// A call that was offered to the current process.
pub(super) struct Sent {
    /// The caller's id.
    pub id: Id,
    /// Gone once the call is cancelled or has failed. The server may still be at work on it.
    pub live: Option<Waiting>,
    pub hold: Hold,
    pub token: Option<Id>,
    /// Where its JSON ends in stdin. A process that has read less cannot have run it.
    pub end: u64,
    pub sent_at: Instant,
    pub timeout: Duration,
    pub max_timeout: Duration,
    pub since: Instant,
    /// When its silence began, by the clock that `Asks` pauses.
    pub silent_since: Instant,
    /// When an earlier call was answered, by the same clock. That renews `timeout` for this call and
    /// all later ones. Only the next tick tells the later ones, so an answer needs no loop.
    pub renewed: Option<Instant>,
    /// Its deadline has passed, so the server no longer owes it.
    pub expired: bool,
    /// What was written is a copy in the server's era, and not the caller's own bytes.
    pub translated: bool,
}

/// Whether a call takes one of the `max_in_flight` slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    /// A subscription or a wait on a task, which takes none.
    Standing,
    Slot,
    /// It is not live, and gives up its slot at this time.
    SlotUntil(Instant),
    /// It has given up its slot, and is only remembered as owed.
    Released,
}

impl Supervisor {
    pub(super) fn enqueue(&mut self, now: Instant, message: Message, options: CallOptions) {
        self.held_bytes += message.size();
        let waiting = Waiting {
            message,
            options,
            since: now,
            first_sent_at: None,
            retried: false,
            acknowledged: false,
        };
        if waiting.is_call() {
            self.run.used_at = Some(now);
            self.wake_by(now + self.max_timeout_of(&waiting));
        } else {
            self.notification_bytes += waiting.message.size();
        }
        self.queue.push_back(waiting);
    }

    /// Stops counting a message that was enqueued.
    pub(super) fn stop_holding(&mut self, message: &Message) {
        self.held_bytes -= message.size();
        if message.kind() == Kind::Notification {
            self.notification_bytes -= message.size();
        }
    }

    pub(super) fn max_timeout_of(&self, call: &Waiting) -> Duration {
        call.options.max_timeout.unwrap_or(self.settings.limits.max_timeout)
    }

    pub(super) fn window_is_open(&self) -> bool {
        self.run.offered - self.run.written < WINDOW_BYTES
    }

    /// Sends what the server has room for.
    pub(super) fn dispatch(&mut self, now: Instant) {
        while let Some(next) = self.queue.front() {
            let needs_slot = next.is_call() && !is_standing(next.message.method());
            let slots_full = self.slots_taken >= self.settings.limits.max_in_flight;
            if (needs_slot && slots_full) || !self.window_is_open() || self.awaits_probe(now) {
                return self.watch_queue(now);
            }
            let Some(next) = self.queue.pop_front() else { return };
            match next.message.id().cloned() {
                Some(id) => self.send_call(now, id, next),
                None => self.send_notification(next.message),
            }
        }
    }

    fn send_call(&mut self, now: Instant, id: Id, mut call: Waiting) {
        let standing = is_standing(call.message.method());
        if standing && self.standing_calls() >= self.settings.limits.queue_size {
            let cause = "has too many subscriptions and waits on tasks";
            let failure = self.failure(FailureKind::Busy, cause);
            return self.fail(call, failure.advise("End some, or raise queue_size."));
        }
        if self.answer_for_server(&call.message) {
            self.stop_holding(&call.message);
            return;
        }
        let translation = self.translate(&call);
        let translated = translation.is_some();
        let wire_id = self.write_own(translation.unwrap_or_else(|| call.message.clone()));
        call.first_sent_at.get_or_insert(now);
        let timeout = call.options.timeout.unwrap_or(self.settings.limits.timeout);
        self.slots_taken += usize::from(!standing);
        self.on_call_sent(now, &call, timeout);
        let sent = Sent {
            id,
            hold: if standing { Hold::Standing } else { Hold::Slot },
            token: call.message.progress_token().map(Id::normalized),
            end: self.run.offered - 1,
            sent_at: now,
            timeout,
            max_timeout: self.max_timeout_of(&call),
            since: call.since,
            silent_since: self.asks.silence_clock(now),
            renewed: None,
            expired: false,
            translated,
            live: Some(call),
        };
        self.sent.insert(wire_id, sent);
    }

    fn standing_calls(&self) -> usize {
        self.sent.values().filter(|sent| sent.hold == Hold::Standing).count()
    }

    pub(super) fn on_cancel(&mut self, now: Instant, id: &Id, cancellation: &Message) {
        let is_it = |waiting: &Waiting| waiting.message.id() == Some(id);
        let is_live = |sent: &Sent| sent.live.as_ref().is_some_and(is_it);
        let sent = self.sent.iter().find(|(_, sent)| is_live(sent));
        if let Some((wire_id, _)) = sent {
            let cancellation = cancellation.with(&["requestId"], &wire_id.to_string());
            if let Some(call) = self.abandon(now, wire_id, cancellation) {
                self.stop_holding(&call.message);
            }
            return;
        }
        let queued = self.queue.iter().position(is_it).and_then(|at| self.queue.remove(at));
        let parked = || Some(self.parked.remove(self.parked.iter().position(is_it)?));
        if let Some(call) = queued.or_else(parked) {
            self.stop_holding(&call.message);
            self.report(Report::Released(id.clone()));
        }
    }

    /// Tells the server that nobody waits for a call. It keeps its slot for a while.
    pub(super) fn abandon(
        &mut self,
        now: Instant,
        wire_id: WireId,
        cancellation: Message,
    ) -> Option<Waiting> {
        let until = now + self.settings.limits.stop_timeout;
        let sent = self.sent.get_mut(wire_id)?;
        let call = sent.live.take()?;
        if sent.hold == Hold::Standing {
            let id = self.take_sent(wire_id, None)?.id;
            self.report(Report::Released(id));
        } else {
            sent.hold = Hold::SlotUntil(until);
            self.wake_by(until);
        }
        // The protocol forbids cancelling the opening.
        if call.message.method() != "initialize" {
            self.write(cancellation);
        }
        Some(call)
    }

    /// Settles a call by taking it out of `sent`. `answered_at` renews the later calls.
    pub(super) fn take_sent(
        &mut self,
        wire_id: WireId,
        answered_at: Option<Instant>,
    ) -> Option<Sent> {
        let sent = self.sent.remove(wire_id);
        if let Some(later) = self.sent.first_after(wire_id) {
            let passed_on = sent.as_ref().and_then(|sent| sent.renewed);
            later.renewed = later.renewed.max(passed_on).max(answered_at);
        }
        let sent = sent?;
        self.slots_taken -= usize::from(matches!(sent.hold, Hold::Slot | Hold::SlotUntil(_)));
        Some(sent)
    }

    /// Ends a call that is in none of the lists, and drops a notification.
    pub(super) fn fail(&mut self, waiting: Waiting, failure: Failure) {
        self.stop_holding(&waiting.message);
        match waiting.message.id() {
            Some(id) => {
                self.report(Report::Failed(id.clone(), Box::new(failure)));
                self.report(Report::Released(id.clone()));
            }
            None => self.setup.remember_notification(&waiting.message),
        }
    }

    pub(super) fn fail_queue(&mut self, failure: &Failure) {
        while let Some(waiting) = self.queue.pop_front() {
            self.fail(waiting, failure.clone());
        }
    }

    pub(super) fn fail_calls_that_rely_on_list(&mut self) {
        let (outdated, others) = self.queue.drain(..).partition(|it| it.options.relies_on_list);
        self.queue = others;
        for call in outdated {
            let cause = format!("changed its tools while {} waited for its turn", call.label());
            let failure = self.failure(FailureKind::Refused, cause);
            self.fail(
                call,
                failure.advise("It may now need the user's confirmation. Call it again."),
            );
        }
    }

    /// Whether any call is left that an ending client would wait for.
    pub(super) fn has_work(&self) -> bool {
        let mut live = self.sent.values().filter_map(|sent| sent.live.as_ref());
        !self.queue.is_empty() || live.any(|call| !call.is_listen())
    }

    pub(super) fn takes_calls(&self) -> bool {
        match &self.process {
            ProcessState::Ready => true,
            ProcessState::Starting { opening, .. } => opening.is_the_clients(),
            ProcessState::Down | ProcessState::Spawning | ProcessState::Stopping { .. } => false,
        }
    }
}

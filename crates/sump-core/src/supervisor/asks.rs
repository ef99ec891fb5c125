//! Asks: the server's own requests, such as sampling, while they wait for the client.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sump_wire::{Id, Message, code};

use super::calls::WINDOW_BYTES;
use super::ids::AskId;
use super::lifecycle::Mode;
use super::{Opener, Report, Supervisor};

/// An ask's own id is kept until it is answered, so a server must not be able to make that huge.
const MAX_ID_BYTES: usize = 1024;

/// The open asks, by the ids that the client sees. sump gives each a new id, since every process
/// counts from the start, and an answer meant for one process could otherwise reach the next.
#[derive(Default)]
pub(super) struct Asks {
    open: BTreeMap<AskId, Ask>,
    waiting_since: Option<Instant>,
    waited: Duration,
}

struct Ask {
    id: Id,
    since: Instant,
}

impl Asks {
    pub fn any(&self) -> bool {
        !self.open.is_empty()
    }

    /// The clock that measures silence on a call. It stands still while an ask is open.
    pub fn silence_clock(&self, now: Instant) -> Instant {
        self.waiting_since.unwrap_or(now) - self.waited
    }

    /// When the silence clock will show `time`. `None` while it stands still.
    pub fn when_silence_clock_shows(&self, time: Instant) -> Option<Instant> {
        self.waiting_since.is_none().then(|| time + self.waited)
    }
}

impl Supervisor {
    pub(super) fn on_ask(&mut self, now: Instant, ask: Message) {
        let Some(id) = ask.id().cloned() else { return };
        // Requests alone can leave a window and one message unwritten, even to a healthy server.
        let most_unwritten =
            (self.budget() + self.settings.limits.max_message) as u64 + WINDOW_BYTES;
        if self.run.offered - self.run.written > most_unwritten {
            // It asks without reading the answers, which must not pile up.
            return self.note("dropped a request of the server's, since it does not read");
        }
        if ask.method() == "ping" && matches!(self.settings.opener, Opener::Sump(_)) {
            return self.write(Message::result(&id, "{}"));
        }
        if id.size() > MAX_ID_BYTES {
            return self.refuse(&id, "the request's id is too long");
        }
        if self.mode != Mode::Serving {
            return self.refuse(&id, "the client has gone");
        }
        if self.asks.open.len() >= self.settings.limits.queue_size {
            return self.refuse(&id, "too many requests wait for the client");
        }
        let ask_id = self.ids.next_ask_id();
        self.asks.open.insert(ask_id, Ask { id, since: now });
        self.asks.waiting_since.get_or_insert(now);
        self.wake_by(now + self.settings.limits.max_timeout);
        self.report(Report::Message(ask.with_id(ask_id)));
    }

    pub(super) fn on_ask_answered(&mut self, now: Instant, answer: Message) {
        let ask_id = answer.id().and_then(AskId::of);
        if let Some(id) = ask_id.and_then(|ask_id| self.close_ask(now, ask_id)) {
            self.write(answer.with_id(id));
        }
    }

    /// Closes the ask that the server knows as `id`, and gives the id that the client knows.
    pub(super) fn withdraw_ask(&mut self, now: Instant, id: &Id) -> Option<Id> {
        let (&ask_id, _) = self.asks.open.iter().find(|(_, ask)| ask.id == *id)?;
        self.close_ask(now, ask_id);
        Some(ask_id.into())
    }

    /// Ends every ask on both sides.
    pub(super) fn end_asks(&mut self, now: Instant, reason: &str) {
        while let Some((&ask_id, _)) = self.asks.open.first_key_value() {
            self.end_ask(now, ask_id, reason);
        }
    }

    pub(super) fn expire_asks(&mut self, now: Instant) {
        while let Some((&ask_id, oldest)) = self.asks.open.first_key_value() {
            let deadline = oldest.since + self.settings.limits.max_timeout;
            if now < deadline {
                return self.wake_by(deadline);
            }
            self.end_ask(now, ask_id, "the client did not answer within max_timeout");
        }
    }

    fn end_ask(&mut self, now: Instant, ask_id: AskId, reason: &str) {
        if let Some(id) = self.close_ask(now, ask_id) {
            self.refuse(&id, reason);
            self.report(Report::Message(Message::cancellation(&ask_id.into(), reason)));
        }
    }

    fn close_ask(&mut self, now: Instant, ask_id: AskId) -> Option<Id> {
        let ask = self.asks.open.remove(&ask_id)?;
        if let Some(since) = self.asks.waiting_since.take_if(|_| self.asks.open.is_empty()) {
            self.asks.waited += now - since;
            // The deadlines run again.
            self.wake_by(now);
        }
        Some(ask.id)
    }

    fn refuse(&mut self, id: &Id, reason: &str) {
        self.write(Message::error(Some(id), code::INTERNAL_ERROR, reason, None));
    }
}

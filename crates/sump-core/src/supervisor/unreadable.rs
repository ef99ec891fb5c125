//! Messages from the server that are broken or too large. Whoever waits for one is told at once.

use std::time::{Duration, Instant};

use sump_wire::{Envelope, Kind, Message, code};

use super::ids::WireId;
use super::lifecycle::{Cause, ProcessState};
use super::{Supervisor, Unreadable};
use crate::failure::{Failure, FailureKind};

/// A reply that follows other text on its line may be the real one, spoiled by a `print` without a
/// line end. It may also be a log line that quotes the real one, which then comes within this time.
/// The same goes for a reply that is printed in another notation, or over several lines.
const QUOTED_REPLY_GRACE: Duration = Duration::from_millis(500);

impl Supervisor {
    pub(super) fn on_too_large(&mut self, now: Instant, envelope: Envelope) {
        let too_large =
            |what| Failure::too_large(&self.settings.name, what, self.settings.limits.max_message);
        let (reply, request) = (too_large("its reply"), too_large("its request"));
        self.note(format!("dropped a line: {}", too_large("it").cause()));
        match (envelope.kind(), envelope.id) {
            (Some(Kind::Response), Some(id)) => {
                if let Some(wire_id) = self.ids.known(&id) {
                    self.on_reply_lost(now, wire_id, reply);
                }
            }
            (Some(Kind::Request), Some(id)) if self.window_is_open() => {
                self.write(request.reply(Some(&id)));
            }
            _ => {}
        }
    }

    pub(super) fn on_unreadable(&mut self, now: Instant, unreadable: Unreadable) {
        let Unreadable { envelope, problem, may_be_quoted } = unreadable;
        match (envelope.kind(), envelope.id) {
            (Some(Kind::Response), Some(id)) => match self.ids.known(&id) {
                Some(wire_id) if may_be_quoted => self.on_reply_quoted(now, wire_id),
                Some(wire_id) => self.on_reply_lost(now, wire_id, self.unreadable(&problem)),
                None => {}
            },
            (Some(Kind::Request), Some(id)) if !may_be_quoted && self.window_is_open() => {
                self.write(Message::error(Some(&id), code::PARSE_ERROR, &problem, None));
            }
            _ => {}
        }
    }

    fn on_reply_quoted(&mut self, now: Instant, wire_id: WireId) {
        if self.sent.contains(wire_id) || self.opening_awaits(wire_id) {
            self.run.quoted_replies.entry(wire_id).or_insert(now + QUOTED_REPLY_GRACE);
            self.wake_by(now + QUOTED_REPLY_GRACE);
        }
    }

    pub(super) fn expire_quoted_replies(&mut self, now: Instant) {
        for (wire_id, deadline) in std::mem::take(&mut self.run.quoted_replies) {
            if !self.sent.contains(wire_id) && !self.opening_awaits(wire_id) {
                continue;
            }
            if now < deadline {
                self.run.quoted_replies.insert(wire_id, deadline);
                self.wake_by(deadline);
            } else {
                let problem = "it follows other text, takes several lines, or is not JSON";
                self.on_reply_lost(now, wire_id, self.unreadable(problem));
            }
        }
    }

    fn opening_awaits(&self, wire_id: WireId) -> bool {
        matches!(&self.process, ProcessState::Starting { opening, .. } if opening.awaits(wire_id))
    }

    fn on_reply_lost(&mut self, now: Instant, wire_id: WireId, failure: Failure) {
        if self.opening_awaits(wire_id) {
            return self.begin_stop(now, Cause::NotReady(failure));
        }
        self.on_sign_of_life(now);
        if let Some((_, call)) = self.settle(now, wire_id) {
            self.fail(call, failure.maybe_delivered());
        }
    }

    fn unreadable(&self, problem: &str) -> Failure {
        self.failure(FailureKind::Unreadable, format!("its reply cannot be read: {problem}"))
            .advise("A reply must be one whole line of JSON, which has no NaN or Infinity.")
    }
}

//! The deadlines of a ready server.
//!
//! A call only ever moves `wake_at` earlier. Each tick then looks at everything and sets it anew,
//! so a healthy server costs one tick per `write_timeout`, and no timer per call.

use std::time::{Duration, Instant};

use humantime::format_duration;
use sump_wire::Message;
use sump_wire::era::{ClientIdentity, Era};

use super::calls::{Hold, Sent, Waiting, is_standing};
use super::ids::WireId;
use super::lifecycle::{Cause, ProcessState};
use super::{Action, Opener, Report, Supervisor};
use crate::failure::{Failure, Phase};

/// The process is examined this long before a deadline, so that the error need not wait for it.
const EXAMINE_AHEAD: Duration = Duration::from_millis(250);

impl Supervisor {
    pub(super) fn wake_by(&mut self, time: Instant) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether a wait of `span` that ends at `deadline` is over. If not, arranges to look again.
    pub(super) fn is_due(&mut self, now: Instant, deadline: Instant, span: Duration) -> bool {
        let examine_at = deadline - EXAMINE_AHEAD.min(span / 2);
        if now < examine_at {
            self.wake_by(examine_at);
        } else if now < deadline {
            self.wake_by(deadline);
            if self.run.examined_at.is_none_or(|last| last + EXAMINE_AHEAD <= now) {
                self.run.examined_at = Some(now);
                self.actions.push_back(Action::Examine);
            }
        }
        deadline <= now
    }

    /// A timeout's error, with what the process was just seen doing.
    pub(super) fn timed_out(&self, now: Instant, phase: Phase, cause: String) -> Failure {
        let fresh = self.run.condition.as_ref().filter(|(at, _)| now < *at + 4 * EXAMINE_AHEAD);
        let cause = fresh.map_or(cause.clone(), |(_, doing)| format!("{cause}, and {doing}"));
        self.timeout(phase, cause)
    }

    pub(super) fn on_tick(&mut self, now: Instant, read: u64) {
        self.wake_at = None;
        self.expire_asks(now);
        self.expire_quoted_replies(now);
        match self.process {
            ProcessState::Down | ProcessState::Spawning => {}
            ProcessState::Starting { .. } => self.tick_starting(now, read),
            ProcessState::Stopping { .. } => self.tick_stopping(now),
            ProcessState::Ready => self.tick_ready(now, read),
        }
    }

    fn tick_ready(&mut self, now: Instant, read: u64) {
        // This comes first. If `write_timeout` and `timeout` pass at once, an unread call then goes
        // to a new process instead of failing.
        self.stop_if_stuck(now, read);
        if let ProcessState::Ready = self.process {
            self.expire_calls(now, read);
            self.release_abandoned(now, read);
            self.expire_queue(now);
            self.stop_if_unused(now);
        }
    }

    pub(super) fn on_call_sent(&mut self, now: Instant, call: &Waiting, timeout: Duration) {
        self.start_clock_for(now, &call.message);
        self.watch(now, timeout.min(self.settings.limits.write_timeout));
    }

    /// Arranges a tick in time for a wait of `span` that begins now.
    fn watch(&mut self, now: Instant, span: Duration) {
        self.wake_by(now + span - EXAMINE_AHEAD.min(span / 2));
    }

    /// The queue cannot move, which may be because the server is stuck.
    pub(super) fn watch_queue(&mut self, now: Instant) {
        self.start_clock(now);
        self.wake_by(now + self.settings.limits.write_timeout);
        if let Some(probed_at) = self.run.probed_at.filter(|_| self.awaits_probe(now)) {
            self.wake_by(probed_at + self.settings.limits.write_timeout);
        }
    }

    /// Whether new calls are held back, so that they are not lost in a server that hangs.
    pub(super) fn awaits_probe(&self, now: Instant) -> bool {
        self.run.probed_at.is_some_and(|at| now < at + self.settings.limits.write_timeout)
    }

    fn expire_calls(&mut self, now: Instant, read: u64) {
        let mut renewed = None;
        let mut deadlines = Vec::new();
        for (wire_id, sent) in self.sent.iter_mut() {
            renewed = renewed.max(sent.renewed.take());
            // A serial server that reports progress is healthy, and will get to the next call.
            let progress = self.run.progress_at.filter(|_| sent.end > read);
            sent.silent_since =
                renewed.max(progress).unwrap_or(sent.silent_since).max(sent.silent_since);
            if sent.hold != Hold::Standing && !sent.expired {
                let in_all = (sent.since + sent.max_timeout, sent.max_timeout, "max_timeout");
                let silence = self.asks.when_silence_clock_shows(sent.silent_since + sent.timeout);
                let first = silence.map_or(in_all, |at| in_all.min((at, sent.timeout, "timeout")));
                deadlines.push((wire_id, sent.live.is_some(), first));
            }
        }
        for (wire_id, live, (deadline, span, limit)) in deadlines {
            if deadline <= now {
                self.expire_call(now, wire_id, read, span, limit);
            } else if live {
                self.is_due(now, deadline, span);
            } else {
                self.wake_by(deadline);
            }
        }
    }

    fn expire_call(
        &mut self,
        now: Instant,
        wire_id: WireId,
        read: u64,
        span: Duration,
        limit: &str,
    ) {
        let Some(sent) = self.sent.get_mut(wire_id) else { return };
        sent.expired = true;
        let (id, was_read) = (sent.id.clone(), sent.end <= read);
        if was_read {
            self.run.owed_until = Some(now);
        }
        let cancellation = Message::cancellation(&wire_id.into(), "timed out");
        let Some(call) = self.abandon(now, wire_id, cancellation) else { return };
        self.stop_holding(&call.message);
        let (phase, verb) =
            if was_read { (Phase::Reply, "answer") } else { (Phase::Write, "read") };
        let cause = format!("did not {verb} {} within {}", call.label(), format_duration(span));
        // An unread call stays in the pipe, where the server may yet find it.
        let failure = self.timed_out(now, phase, cause).maybe_delivered();
        self.note(failure.cause());
        let failure = failure.advise(&format!("If it needs longer, raise {limit}."));
        self.report(Report::Failed(id, Box::new(failure)));
        self.probe(now, &call.message);
    }

    fn probe(&mut self, now: Instant, timed_out: &Message) {
        if self.run.probed_at.is_some() {
            return;
        }
        let era = match (&self.settings.opener, &self.run.greeting) {
            (Opener::Sump(_), Some(greeting)) => greeting.era,
            _ => Era::of_request(timed_out),
        };
        self.write_own(match era {
            Era::Handshake => Message::request(0, "ping", "{}"),
            Era::Stateless => {
                ClientIdentity::sump("{}").stamp(&Message::request(0, "server/discover", "{}"))
            }
        });
        self.run.probed_at = Some(now);
        self.watch(now, self.settings.limits.write_timeout);
    }

    /// Frees the slots of calls that nobody waits for, and forgets those that no longer matter.
    fn release_abandoned(&mut self, now: Instant, read: u64) {
        let mut remembered = 0;
        let wire_ids: Vec<WireId> = self.sent.iter().rev().map(|(wire_id, _)| wire_id).collect();
        for wire_id in wire_ids {
            let Some(sent) = self.sent.get_mut(wire_id) else { continue };
            match sent.hold {
                Hold::Standing | Hold::Slot => continue,
                Hold::SlotUntil(until) if now < until => {
                    self.wake_by(until);
                    continue;
                }
                Hold::SlotUntil(_) => {
                    sent.hold = Hold::Released;
                    self.slots_taken -= 1;
                    self.actions.push_back(Action::Report(Report::Released(sent.id.clone())));
                }
                Hold::Released => {}
            }
            // Most servers never answer a cancelled call, so only the newest are remembered as
            // owed. One that is unread is proof of a stuck server, and the pipe bounds those.
            if sent.end <= read {
                remembered += usize::from(!sent.expired);
                if sent.expired || remembered > self.settings.limits.queue_size {
                    self.sent.remove(wire_id);
                }
            }
        }
    }

    fn expire_queue(&mut self, now: Instant) {
        for waiting in std::mem::take(&mut self.queue) {
            let span = self.max_timeout_of(&waiting);
            if !waiting.is_call() || is_standing(waiting.message.method()) {
                self.queue.push_back(waiting);
            } else if now < waiting.since + span {
                self.wake_by(waiting.since + span);
                self.queue.push_back(waiting);
            } else {
                let (label, span) = (waiting.label(), format_duration(span));
                let mut cause = format!("had no room for {label} within {span}");
                if let Some(oldest) = self.sent.values().find_map(|sent| sent.live.as_ref()) {
                    cause += &format!(", being busy with {}", oldest.label());
                }
                let failure = self.timeout(Phase::Queue, cause);
                self.fail(waiting, failure.advise("Send fewer calls, or raise max_timeout."));
            }
        }
    }

    fn stop_if_stuck(&mut self, now: Instant, read: u64) {
        let span = self.settings.limits.write_timeout;
        let unread = self.sent.values().find(|sent| sent.end > read).map(|sent| sent.sent_at);
        // Notifications alone may have filled the pipe.
        let blocked = self.queue.front().filter(|_| !self.window_is_open());
        let unread =
            unread.or(blocked.map(|next| next.since.max(self.run.wrote_at.unwrap_or(next.since))));
        let Some(since) = unread.into_iter().chain(self.run.probed_at).min() else { return };
        let is_owed =
            |sent: &Sent| sent.end <= read && !sent.expired && sent.hold != Hold::Standing;
        if self.sent.values().any(is_owed) {
            self.run.owed_until = Some(now);
            return self.watch(now, span);
        }
        if self.is_due(now, self.run.owed_until.unwrap_or(since).max(since) + span, span) {
            let what = if unread == Some(since) { "read its input" } else { "answer a probe" };
            let cause = format!("did not {what} within {}", format_duration(span));
            let failure = self.timed_out(now, Phase::Write, cause);
            self.begin_stop(
                now,
                Cause::Stuck(failure.advise("If it is only slow, raise write_timeout.")),
            );
        }
    }

    fn stop_if_unused(&mut self, now: Instant) {
        let (ProcessState::Ready, Some(span)) = (&self.process, self.settings.limits.idle_timeout)
        else {
            return;
        };
        let in_use = !self.queue.is_empty()
            || self.sent.values().any(|sent| !sent.expired)
            || self.setup.has_subscriptions();
        let used_at = if in_use { now } else { self.run.used_at.unwrap_or(now) };
        self.run.used_at = Some(used_at);
        if now < used_at + span {
            self.wake_by(used_at + span);
        } else {
            self.begin_stop(now, Cause::Unused);
        }
    }
}

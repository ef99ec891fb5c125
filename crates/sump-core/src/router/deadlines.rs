//! The deadlines of calls that are not sent yet. The supervisor has the others.

use std::time::{Duration, Instant};

use crate::failure::{Failure, Phase};
use humantime::format_duration;

use super::calls::{Call, Stage};
use super::instance::Fate;
use super::{CallId, InstanceId, Router};

impl Router {
    pub fn tick(&mut self, now: Instant) {
        self.wake_at = self.closing_at.filter(|closing_at| now < *closing_at);
        // Newest first, so that a place that an expired call gives up goes to no other such call.
        for id in self.calls_where(|call| !call.is_sent()).into_iter().rev() {
            match self.calls.get(&id).and_then(|call| self.deadline(now, call)) {
                Some((deadline, ..)) if now < deadline => self.wake_by(deadline),
                Some((_, span, limit)) => self.expire(now, id, span, limit),
                None => {}
            }
        }
        self.finish_gatherings(now);
        self.close_if_done(now);
    }

    /// When to look at the call again or end it, with the limit that says so.
    fn deadline(&self, now: Instant, call: &Call) -> Option<(Instant, Duration, &'static str)> {
        let instance = self.instances.get(&call.instance)?;
        let behind_others_since = match call.stage {
            Stage::Sent | Stage::Ending => return None,
            // Until the server is ready, only the supervisor's clock for that runs.
            Stage::Early if instance.fate != Fate::Retiring => return None,
            Stage::Early if instance.sent.0.contains_key(&call.client) => None,
            Stage::Early => {
                instance.served_at.get(&call.client).copied().max(Some(call.queued_since))
            }
            Stage::Lane => self
                .lanes
                .get(call.lane.as_ref()?)?
                .behind_others_since(call.client, call.queued_since),
            Stage::Slot => instance.slots.behind_others_since(call.client, call.queued_since),
        };
        let limits = &instance.config.limits;
        let (queue, in_all) =
            (limits.queue_timeout, call.options.max_timeout.unwrap_or(limits.max_timeout));
        let behind_others = (behind_others_since.unwrap_or(now) + queue, queue, "queue_timeout");
        Some(behind_others.min((call.since + in_all, in_all, "max_timeout")))
    }

    fn expire(&mut self, now: Instant, id: CallId, span: Duration, limit: &str) {
        let Some(call) = self.calls.get(&id) else { return };
        let lane = call.lane.as_deref().filter(|_| call.stage == Stage::Lane);
        let obstacle = self.obstacle(now, call.instance, lane);
        let cause =
            format!("the call did not get its turn within {}{obstacle}", format_duration(span));
        let failure = Failure::timeout(Phase::Queue, &call.server, cause);
        self.fail(
            now,
            id,
            &failure.advise(&format!("Try again later, or raise {limit}. See: sump status")),
        );
    }

    /// Names the call that holds the way, as the end of a sentence.
    pub(super) fn obstacle(
        &self,
        now: Instant,
        instance: InstanceId,
        lane: Option<&str>,
    ) -> String {
        let describe = |what: &str, holder: Option<CallId>| {
            let holder = self.calls.get(&holder?)?;
            let (label, age) = (holder.label(), (now - holder.sent_at).as_secs_f64());
            let client =
                self.clients.get(&holder.client).map(|it| format!(" for {}", it.origin.label));
            Some(format!(": {label}{} has held {what} for {age:.1}s", client.unwrap_or_default()))
        };
        let in_lane = lane.and_then(|lane| {
            describe(&format!("lane `{lane}`"), self.lanes.get(lane)?.oldest_holder())
        });
        let in_slot = || describe("its slot", self.instances.get(&instance)?.slots.oldest_holder());
        in_lane.or_else(in_slot).unwrap_or_default()
    }
}

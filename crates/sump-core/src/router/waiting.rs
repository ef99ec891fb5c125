//! A call's way to its server: the wait for ready, for the lane, and for a slot.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::supervisor::Event;
use sump_wire::Message;

use super::calls::{Call, Purpose, Stage};
use super::gate::Gate;
use super::instance::Fate;
use super::{CallId, ClientId, InstanceId, Output, ROUTER, Router};

impl Router {
    pub(super) fn lane_of(&self, id: InstanceId, request: &Message) -> Option<&str> {
        self.instances.get(&id)?.config.lane.as_deref().filter(|_| request.method() == "tools/call")
    }

    /// Puts a call that holds nothing where it must wait first.
    pub(super) fn line_up(&mut self, now: Instant, id: CallId) {
        let Some(call) = self.calls.get(&id) else { return };
        let lane = self.lane_of(call.instance, &call.request).map(Arc::<str>::from);
        let Some(call) = self.calls.get_mut(&id) else { return };
        let (instance_id, client) = (call.instance, call.client);
        let Some(instance) = self.instances.get_mut(&instance_id) else { return };
        let limits = &instance.config.limits;
        let first_deadline =
            limits.queue_timeout.min(call.options.max_timeout.unwrap_or(limits.max_timeout));
        (call.lane, call.queued_since) = (None, now);
        if call.purpose == Purpose::Direct && instance.fate == Fate::Serving {
            return self.send(now, id);
        } else if !instance.takes_calls() {
            call.stage = Stage::Early;
            instance.early.insert(id);
            if instance.fate == Fate::Serving && !std::mem::replace(&mut instance.starting, true) {
                self.outputs.push_back(Output::ToServer(instance_id, Event::Start));
            }
        } else if call.purpose == Purpose::Open {
            return self.answer_opening(now, id);
        } else if let Some(lane) = lane {
            (call.stage, call.lane) = (Stage::Lane, Some(lane.clone()));
            self.lanes.entry(lane.clone()).or_insert_with(|| Gate::new(1)).join(client, id);
            self.fill_lane(now, &lane);
        } else if instance.slots.walk_in(client, id) {
            return self.send(now, id);
        } else {
            call.stage = Stage::Slot;
            instance.slots.join(client, id);
            self.fill_slots(now, instance_id);
        }
        self.wake_by(now + first_deadline);
    }

    pub(super) fn fill_lane(&mut self, now: Instant, lane: &str) {
        let Some(gate) = self.lanes.get_mut(lane) else { return };
        let Some((id, call)) = gate.admit().and_then(|id| Some((id, self.calls.get_mut(&id)?)))
        else {
            return;
        };
        (call.stage, call.queued_since) =
            (Stage::Slot, gate.served_since(call.client, call.queued_since));
        let (instance, client) = (call.instance, call.client);
        self.instances.entry(instance).and_modify(|instance| instance.slots.join(client, id));
        self.fill_slots(now, instance);
    }

    pub(super) fn fill_slots(&mut self, now: Instant, instance: InstanceId) {
        while let Some(id) = self.instances.get_mut(&instance).and_then(|it| it.slots.admit()) {
            self.send(now, id);
        }
    }

    fn send(&mut self, now: Instant, id: CallId) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        (call.stage, call.sent_at) = (Stage::Sent, now);
        let request = match call.token {
            Some(_) => call.request.with(&["_meta", "progressToken"], &id.to_string()),
            None => call.request.clone(),
        };
        let mut options = call.options.clone();
        let waited = now - call.since;
        if let Some(instance) = self.instances.get_mut(&call.instance) {
            instance.waiting.remove(call.client);
            instance.sent.add(call.client);
            // The wait here counts towards the call in all.
            let in_all = options.max_timeout.unwrap_or(instance.config.limits.max_timeout);
            options.max_timeout =
                Some(in_all.saturating_sub(Duration::from_secs(waited.as_secs())));
        }
        self.outputs.push_back(Output::ToServer(
            call.instance,
            Event::FromClient(request.with_id(id), options),
        ));
        if let Some(server) = self.servers.get_mut(&call.server).filter(|_| call.client != ROUTER) {
            server.tally.queue_wait.record(waited);
        }
        if !call.is_backlog() {
            let client = call.client;
            self.shorten_backlog(client);
        }
    }

    pub(super) fn shorten_backlog(&mut self, id: ClientId) {
        let was_full = !self.has_room(id);
        let Some(client) = self.clients.get_mut(&id) else { return };
        client.backlog -= 1;
        self.outputs.extend(was_full.then_some(Output::Room(id)));
    }

    /// The instance is ready: its early calls line up, and their clocks start.
    pub(super) fn let_in(&mut self, now: Instant, instance: InstanceId) {
        let early = self.instances.get_mut(&instance).map(|it| std::mem::take(&mut it.early));
        for id in early.unwrap_or_default() {
            self.calls.entry(id).and_modify(|call| call.since = now);
            self.line_up(now, id);
        }
    }

    /// The instance takes no calls for now: those not yet sent give up their places.
    pub(super) fn hold_back(&mut self, now: Instant, instance: InstanceId) {
        let in_line = |call: &Call| {
            call.instance == instance && matches!(call.stage, Stage::Lane | Stage::Slot)
        };
        let ids = self.calls_where(in_line);
        let lanes: Vec<Arc<str>> = ids.iter().filter_map(|id| self.leave_gates(now, *id)).collect();
        self.instances.entry(instance).and_modify(|instance| instance.ready = false);
        ids.into_iter().for_each(|id| self.line_up(now, id));
        lanes.iter().for_each(|lane| self.fill_lane(now, lane));
    }

    /// Gives an early call of a closed instance to the one that takes its place.
    pub(super) fn move_call(&mut self, now: Instant, id: CallId) {
        let Some(call) = self.calls.get(&id) else { return };
        let (client, server) = (call.client, call.server.clone());
        match self.seat(now, client, &server) {
            Ok(instance) => {
                // Its clocks start anew, as for any call that has waited for a process.
                self.calls.entry(id).and_modify(|it| (it.instance, it.since) = (instance, now));
                self.instances.entry(instance).and_modify(|instance| instance.waiting.add(client));
                self.line_up(now, id);
            }
            Err(failure) => self.fail(now, id, &failure),
        }
    }

    /// Gives the call's lane, which the caller must fill.
    pub(super) fn leave_gates(&mut self, now: Instant, id: CallId) -> Option<Arc<str>> {
        let call = self.calls.get(&id)?;
        if let Some(instance) = self.instances.get_mut(&call.instance) {
            instance.early.remove(&id);
            instance.slots.leave(now, call.client, id);
        }
        let lane = call.lane.clone()?;
        self.lanes.get_mut(&lane)?.leave(now, call.client, id);
        Some(lane)
    }
}

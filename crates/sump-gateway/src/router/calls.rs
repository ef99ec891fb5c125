//! A call's way through the router: the wait for ready, the lane, a slot, and its end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sump_client::internal::{Event, Terms, tool_of};
use sump_client::{Failure, FailureKind};
use sump_wire::era::Profile;
use sump_wire::{Id, Message};

use super::catalog::Listing;
use super::gate::Gate;
use super::instance::{Fate, shutting_down};
use super::{CallId, ClientId, InstanceId, Output, ROUTER, Router};
use crate::status::Tally;

/// What the tables of the bridge, the router and the supervisor spend on a call, roughly.
const CALL_OVERHEAD_BYTES: usize = 1024;

/// Over budget, a client that holds no more than this may still send a request of this size.
pub(super) const SMALL_REQUEST_BYTES: usize = 64 * 1024;

pub(super) struct Call {
    pub client: ClientId,
    pub instance: InstanceId,
    pub server: Arc<str>,
    /// As the server is to get it, but under the client's id and progress token.
    pub request: Message,
    pub token: Option<Id>,
    pub purpose: Purpose,
    pub stage: Stage,
    /// When it came, or when its server became ready after that.
    pub since: Instant,
    pub sent_at: Instant,
    pub lane: Option<Arc<str>>,
    pub terms: Terms,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// An ordinary call, which takes a slot.
    Pass,
    /// It goes straight to the supervisor, in the order of arrival: it changes what is subscribed
    /// or logged, or it waits on a task.
    Direct,
    /// An `initialize`, which the router answers once it knows the server.
    Open,
    /// A page of a list for the catalog.
    Fetch(Listing),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Early,
    Lane,
    /// It holds its lane, if it needs one.
    Slot,
    Sent,
    /// Sent, and then cancelled or failed. It holds its places until the supervisor releases it.
    Ending,
}

impl Call {
    pub fn is_sent(&self) -> bool {
        matches!(self.stage, Stage::Sent | Stage::Ending)
    }

    /// Whether a client waits for it, and its end is in sight.
    pub fn is_awaited(&self) -> bool {
        self.client != ROUTER && self.stage != Stage::Ending && self.purpose != Purpose::Direct
    }

    fn is_backlog(&self) -> bool {
        !self.is_sent() || self.purpose == Purpose::Direct
    }

    fn cost(&self) -> usize {
        self.request.size() + CALL_OVERHEAD_BYTES
    }

    /// The call as an error names it.
    pub fn label(&self) -> String {
        let method = || sump_client::internal::cut(self.request.method(), 128).into_owned();
        format!("{}.{}", self.server, tool_of(&self.request).unwrap_or_else(method))
    }
}

impl Router {
    /// Takes a client's request for one instance, unless there is no room.
    pub(super) fn submit(
        &mut self,
        now: Instant,
        client: ClientId,
        id: InstanceId,
        request: Message,
        purpose: Purpose,
        profile: Option<Arc<Profile>>,
    ) -> bool {
        let Some(instance) = self.instances.get(&id) else { return false };
        let (name, limits) = (&instance.name, &instance.config.limits);
        let busy =
            |cause: &str, advice| Failure::new(FailureKind::Busy, name, cause).advise(advice);
        let own_bytes = self.clients.get(&client).map_or(0, |client| client.held);
        let newcomer = !instance.waiting.0.contains_key(&client);
        let refusal = if self.closing_at.is_some() {
            shutting_down(name)
        } else if request.size() > limits.max_message {
            Failure::too_large(name, "the request", limits.max_message)
        } else if newcomer && instance.waiting.0.len() >= limits.queue_size {
            let cause =
                format!("has a full queue{}", self.obstacle(now, id, self.lane_of(id, &request)));
            busy(&cause, "Try again later, or raise queue_size.")
        } else if request.size() > SMALL_REQUEST_BYTES && self.held - own_bytes >= self.budget() {
            busy(
                "cannot be sent more while so much is held",
                "Try again later, or raise max_buffered.",
            )
        } else {
            let most_backlog = limits.queue_size;
            self.clients.entry(client).and_modify(|client| client.most_backlog = most_backlog);
            self.begin(now, client, id, request, purpose, profile);
            return true;
        };
        self.refuse(client, &request, &refusal);
        false
    }

    pub(super) fn refuse(&mut self, client: ClientId, request: &Message, failure: &Failure) {
        self.tally(&failure.server, |tally| tally.failed(failure.kind));
        self.tell(client, failure.reply(request.id()));
    }

    /// Makes a call of the router's own.
    pub(super) fn begin_own(
        &mut self,
        now: Instant,
        id: InstanceId,
        method: &str,
        params: &str,
        purpose: Purpose,
    ) {
        self.begin(now, ROUTER, id, Message::request(0, method, params), purpose, None);
    }

    fn begin(
        &mut self,
        now: Instant,
        client: ClientId,
        instance_id: InstanceId,
        request: Message,
        purpose: Purpose,
        profile: Option<Arc<Profile>>,
    ) {
        let id = self.fresh_id();
        let Some(instance) = self.instances.get(&instance_id) else { return };
        let tools = &instance.config.tools;
        let tool = (!tools.is_empty()).then(|| tools.get(&tool_of(&request)?)).flatten();
        let (timeout, max_timeout) = tool.map_or((None, None), |it| (it.timeout, it.max_timeout));
        let call = Box::new(Call {
            client,
            instance: instance_id,
            server: instance.name.clone(),
            token: request.progress_token(),
            request,
            purpose,
            stage: Stage::Early,
            since: now,
            sent_at: now,
            lane: None,
            terms: Terms { profile, timeout, max_timeout },
        });
        self.held += call.cost();
        if let Some((client, theirs)) = self.clients.get_mut(&client).zip(call.request.id()) {
            client.calls.insert(theirs.clone(), id);
            client.backlog += 1;
            client.held += call.cost();
        }
        self.instances.entry(instance_id).and_modify(|instance| instance.waiting.add(client));
        self.calls.insert(id, call);
        self.line_up(now, id);
    }

    fn lane_of(&self, id: InstanceId, request: &Message) -> Option<&str> {
        self.instances.get(&id)?.config.lane.as_deref().filter(|_| request.method() == "tools/call")
    }

    /// Puts a call that holds nothing where it must wait first.
    fn line_up(&mut self, now: Instant, id: CallId) {
        let Some(call) = self.calls.get(&id) else { return };
        let lane = self.lane_of(call.instance, &call.request).map(Arc::<str>::from);
        let Some(call) = self.calls.get_mut(&id) else { return };
        let (instance_id, client) = (call.instance, call.client);
        let Some(instance) = self.instances.get_mut(&instance_id) else { return };
        let limits = &instance.config.limits;
        let first_deadline =
            limits.queue_timeout.min(call.terms.max_timeout.unwrap_or(limits.max_timeout));
        call.lane = None;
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
        } else {
            call.stage = Stage::Slot;
            instance.slots.join(client, id);
            self.fill_slots(now, instance_id);
        }
        self.wake_by(now + first_deadline);
    }

    fn fill_lane(&mut self, now: Instant, lane: &str) {
        let Some(id) = self.lanes.get_mut(lane).and_then(Gate::admit) else { return };
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.stage = Stage::Slot;
        let (instance, client) = (call.instance, call.client);
        self.instances.entry(instance).and_modify(|instance| instance.slots.join(client, id));
        self.fill_slots(now, instance);
    }

    fn fill_slots(&mut self, now: Instant, instance: InstanceId) {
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
        let mut terms = call.terms.clone();
        let waited = now - call.since;
        if let Some(instance) = self.instances.get_mut(&call.instance) {
            instance.waiting.remove(call.client);
            instance.sent.add(call.client);
            // The wait here counts towards the call in all.
            let in_all = terms.max_timeout.unwrap_or(instance.config.limits.max_timeout);
            terms.max_timeout = Some(in_all.saturating_sub(Duration::from_secs(waited.as_secs())));
        }
        self.outputs.push_back(Output::ToServer(
            call.instance,
            Event::FromClient(request.with_id(id), terms),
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
        let ids: Vec<CallId> =
            self.calls.iter().filter(|(_, call)| in_line(call)).map(|(id, _)| *id).collect();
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
    fn leave_gates(&mut self, now: Instant, id: CallId) -> Option<Arc<str>> {
        let call = self.calls.get(&id)?;
        if let Some(instance) = self.instances.get_mut(&call.instance) {
            instance.early.remove(&id);
            instance.slots.leave(now, call.client, id);
        }
        let lane = call.lane.clone()?;
        self.lanes.get_mut(&lane)?.leave(now, call.client, id);
        Some(lane)
    }

    /// Settles a call by taking it out of `calls`, and passes its places on.
    pub(super) fn remove(&mut self, now: Instant, id: CallId) -> Option<Box<Call>> {
        let lane = self.leave_gates(now, id);
        let call = self.calls.remove(&id)?;
        if let Some(instance) = self.instances.get_mut(&call.instance) {
            let counts = if call.is_sent() { &mut instance.sent } else { &mut instance.waiting };
            counts.remove(call.client);
            if call.is_sent() && instance.fate == Fate::Retiring {
                instance.served_at.insert(call.client, now);
            }
            if instance.waiting.0.contains_key(&call.client) {
                // The client's other calls may now be behind other clients alone.
                let deadline = now + instance.config.limits.queue_timeout;
                self.wake_by(deadline);
            }
        }
        let (was_full, was_over) = (!self.has_room(call.client), self.held >= self.budget());
        self.held -= call.cost();
        if let Some((client, theirs)) = self.clients.get_mut(&call.client).zip(call.request.id()) {
            client.held -= call.cost();
            client.backlog -= usize::from(call.is_backlog());
            if client.calls.get(theirs) == Some(&id) {
                client.calls.remove(theirs);
            }
            self.outputs.extend(was_full.then_some(Output::Room(call.client)));
        }
        if was_over && self.held < self.budget() {
            self.announce_room();
        }
        self.fill_slots(now, call.instance);
        lane.iter().for_each(|lane| self.fill_lane(now, lane));
        self.tidy(call.instance);
        Some(call)
    }

    /// Answers a live call with sump's own error.
    pub(super) fn fail(&mut self, now: Instant, id: CallId, failure: &Failure) {
        let Some(call) = self.calls.get_mut(&id).filter(|call| call.stage != Stage::Ending) else {
            return;
        };
        let (client, instance, purpose, request) =
            (call.client, call.instance, call.purpose, call.request.clone());
        match call.stage {
            Stage::Sent => call.stage = Stage::Ending,
            _ => drop(self.remove(now, id)),
        }
        self.doubt_subscription(instance, &request);
        if let Purpose::Fetch(listing) = purpose {
            self.end_fetch(now, instance, listing, Err(failure.cause().to_owned()));
        } else if client != ROUTER {
            self.on_subscription_failed(client, instance, &request);
            self.refuse(client, &request, failure);
        }
    }

    pub(super) fn cancel(&mut self, now: Instant, id: CallId, reason: &str) {
        let Some(call) = self.calls.get_mut(&id).filter(|call| call.stage != Stage::Ending) else {
            return;
        };
        let (server, instance) = (call.server.clone(), call.instance);
        if call.stage == Stage::Sent {
            call.stage = Stage::Ending;
            let request = call.request.clone();
            self.doubt_subscription(instance, &request);
            self.tell_server(instance, Message::cancellation(&id.into(), reason));
        } else {
            self.remove(now, id);
        }
        self.tally(&server, Tally::cancelled);
    }

    pub(super) fn tally(&mut self, server: &str, count: impl FnOnce(&mut Tally)) {
        if let Some(server) = self.servers.get_mut(server) {
            count(&mut server.tally);
        }
    }
}

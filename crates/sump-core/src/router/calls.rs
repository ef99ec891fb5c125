//! A call in the router: its beginning and its end.

use std::sync::Arc;
use std::time::Instant;

use crate::failure::{Failure, FailureKind};
use crate::supervisor::{CallOptions, name_of, tool_of};
use sump_wire::era::ClientIdentity;
use sump_wire::{Id, Message};

use super::catalog::Listing;
use super::instance::{Fate, shutting_down};
use super::{CallId, ClientId, InstanceId, Output, ROUTER, Router};
use crate::tally::Tally;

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
    /// When it joined the wait that `queue_timeout` bounds, not counting time behind its own client.
    pub queued_since: Instant,
    pub sent_at: Instant,
    pub lane: Option<Arc<str>>,
    pub options: CallOptions,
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

    pub fn is_backlog(&self) -> bool {
        !self.is_sent() || self.purpose == Purpose::Direct
    }

    fn cost(&self) -> usize {
        self.request.size() + CALL_OVERHEAD_BYTES
    }

    /// The call as an error names it.
    pub fn label(&self) -> String {
        format!("{}.{}", self.server, name_of(&self.request))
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
        identity: Option<Arc<ClientIdentity>>,
    ) -> bool {
        let Some(instance) = self.instances.get(&id) else { return false };
        let (name, limits) = (&instance.name, &instance.config.limits);
        let busy =
            |cause: &str, advice| Failure::new(FailureKind::Busy, name, cause).advise(advice);
        // A call between its rounds has kept its place in the queue, and its bytes.
        let own_bytes = self.clients.get(&client).map_or(0, |client| client.held);
        let newcomer = !instance.waiting.0.contains_key(&client);
        let is_large = request.size() > SMALL_REQUEST_BYTES;
        let refusal = if self.closing_at.is_some() {
            shutting_down(name)
        } else if request.size() > limits.max_message {
            Failure::too_large(name, "the request", limits.max_message)
        } else if newcomer && instance.waiting.0.len() >= limits.queue_size {
            let cause =
                format!("has a full queue{}", self.obstacle(now, id, self.lane_of(id, &request)));
            busy(&cause, "Try again later, or raise queue_size.")
        } else if is_large && self.held - own_bytes >= self.budget() {
            busy(
                "cannot be sent more while so much is held",
                "Try again later, or raise max_buffered.",
            )
        } else {
            let most_backlog = limits.queue_size;
            self.clients.entry(client).and_modify(|client| client.most_backlog = most_backlog);
            self.begin(now, client, id, request, purpose, identity);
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
        identity: Option<Arc<ClientIdentity>>,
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
            queued_since: now,
            sent_at: now,
            lane: None,
            options: CallOptions { identity, timeout, max_timeout },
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
            self.on_subscription_failed(client, instance, id, &request);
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
            self.settle_subscriptions(now, instance);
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

//! What clients have asked to be told: updates of resources, and log messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use crate::failure::{Failure, FailureKind};
use sump_wire::era::{LOG_LEVELS, log_rank};
use sump_wire::resource::{self, SUBSCRIBE, UNSUBSCRIBE};
use sump_wire::{Message, code};

use super::calls::Purpose;
use super::instance::{Fate, Instance};
use super::{CallId, ClientId, InstanceId, ROUTER, Router};

/// A client's hold on a resource. It may subscribe again before the first request has ended, and
/// the failure of one must not undo another.
#[derive(Clone, Copy)]
pub(super) struct Subscriber {
    /// Calls up to this one belong to an earlier hold.
    after: CallId,
    /// How many of its requests have not failed.
    claims: usize,
}

impl Router {
    pub(super) fn subscribe(
        &mut self,
        now: Instant,
        client: ClientId,
        id: InstanceId,
        request: Message,
    ) {
        let Some(instance) = self.instances.get(&id) else { return };
        let uri = resource::uri(&request).into_owned();
        let full = instance.subscribers.len() >= instance.config.limits.queue_size;
        if full && !instance.subscribers.contains_key(&uri) {
            let busy =
                Failure::new(FailureKind::Busy, &instance.name, "has too many subscriptions");
            return self.refuse(client, &request, &busy.advise("End some, or raise queue_size."));
        }
        let new = Subscriber { after: self.last_id, claims: 1 };
        if self.submit(now, client, id, request, Purpose::Direct, None) {
            self.add_subscriber(client, id, uri, new);
        }
    }

    fn add_subscriber(&mut self, client: ClientId, id: InstanceId, uri: String, new: Subscriber) {
        if let Some(instance) = self.instances.get_mut(&id) {
            let known = instance.subscribers.entry(uri).or_default().entry(client);
            known.and_modify(|known| known.claims += new.claims).or_insert(new);
        }
    }

    /// The server at which a client of all as one subscribes to `uri`.
    pub(super) fn subscribed_at(&self, client: ClientId, uri: &str) -> Option<Arc<str>> {
        let mut seats =
            self.clients.get(&client)?.seats.iter().filter_map(|id| self.instances.get(id));
        let holds = |clients: &BTreeMap<_, _>| clients.contains_key(&client);
        seats.find(|it| it.subscribers.get(uri).is_some_and(holds)).map(|it| it.name.clone())
    }

    /// Says whether nobody is left who subscribes to `uri`.
    fn remove_subscriber(&mut self, client: ClientId, id: InstanceId, uri: &str) -> bool {
        let Some(instance) = self.instances.get_mut(&id) else { return false };
        let Some(clients) = instance.subscribers.get_mut(uri) else { return true };
        clients.remove(&client);
        clients.is_empty() && instance.subscribers.remove(uri).is_some()
    }

    pub(super) fn unsubscribe(
        &mut self,
        now: Instant,
        client: ClientId,
        id: InstanceId,
        request: Message,
    ) {
        let uri = resource::uri(&request);
        // After a change of scope, an instance that is on its way out may still hold it.
        let name_of = |id: &InstanceId| self.instances.get(id).map(|instance| &instance.name);
        let seats = self.clients.get(&client).into_iter().flat_map(|client| &client.seats);
        let older = seats.filter(|seat| **seat != id && name_of(seat) == name_of(&id));
        for seat in older.copied().collect::<Vec<_>>() {
            self.remove_subscriber(client, seat, &uri);
        }
        // A request would wait for the next instance, where others may subscribe by then.
        let is_serving = self.instances.get(&id).is_some_and(|it| it.fate == Fate::Serving);
        if self.remove_subscriber(client, id, &uri) && is_serving {
            if !self.submit(now, client, id, request.clone(), Purpose::Direct, None) {
                self.doubt_subscription(id, &request);
            }
        } else if let Some(id) = request.id() {
            self.tell(client, Message::result(id, "{}"));
        }
    }

    pub(super) fn on_subscription_failed(
        &mut self,
        client: ClientId,
        id: InstanceId,
        call: CallId,
        request: &Message,
    ) {
        let Some(instance) = self.instances.get_mut(&id).filter(|_| request.method() == SUBSCRIBE)
        else {
            return;
        };
        let uri = resource::uri(request);
        let subscriber = instance.subscribers.get_mut(&*uri).and_then(|it| it.get_mut(&client));
        match subscriber.filter(|it| it.after < call) {
            Some(Subscriber { claims: claims @ 2.., .. }) => *claims -= 1,
            Some(_) => drop(self.remove_subscriber(client, id, &uri)),
            None => {}
        }
    }

    /// A subscription that has waited for a new instance may have been ended meanwhile.
    pub(super) fn on_subscribed(&mut self, id: InstanceId, request: &Message) {
        let is_unwanted = |it: &Instance| !it.subscribers.contains_key(&*resource::uri(request));
        if request.method() == SUBSCRIBE && self.instances.get(&id).is_some_and(is_unwanted) {
            self.doubt_subscription(id, request);
        }
    }

    /// Takes note of a request that may not have had its effect.
    pub(super) fn doubt_subscription(&mut self, id: InstanceId, request: &Message) {
        let is_change = matches!(request.method(), SUBSCRIBE | UNSUBSCRIBE);
        let Some(instance) = self.instances.get_mut(&id).filter(|_| is_change) else { return };
        let uri = resource::uri(request).into_owned();
        // Those that have subscribers are bounded already.
        let has_room = instance.in_doubt.len() < 2 * instance.config.limits.queue_size;
        if has_room || instance.subscribers.contains_key(&uri) {
            instance.in_doubt.insert(uri);
        }
    }

    /// Tells the server again what is in doubt. After a failure that waits for a sign that it works,
    /// or it would go round in circles.
    pub(super) fn settle_subscriptions(&mut self, now: Instant, id: InstanceId) {
        while let Some(instance) = self.instances.get_mut(&id).filter(|it| it.takes_calls())
            && instance.sent.0.get(&ROUTER) < Some(&instance.config.limits.queue_size)
            && let Some(uri) = instance.in_doubt.pop_first()
        {
            let method =
                if instance.subscribers.contains_key(&uri) { SUBSCRIBE } else { UNSUBSCRIBE };
            self.begin_own(now, id, method, &resource::params(&uri), Purpose::Direct);
        }
    }

    pub(super) fn drop_subscriptions(&mut self, now: Instant, client: ClientId, id: InstanceId) {
        let Some(instance) = self.instances.get(&id) else { return };
        let held = instance.subscribers.iter().filter(|(_, clients)| clients.contains_key(&client));
        for uri in held.map(|(uri, _)| uri.clone()).collect::<Vec<_>>() {
            if self.remove_subscriber(client, id, &uri) {
                self.begin_own(now, id, UNSUBSCRIBE, &resource::params(&uri), Purpose::Direct);
            }
        }
    }

    /// Renews a subscription with the instance that takes a closed one's place.
    pub(super) fn resubscribe(
        &mut self,
        now: Instant,
        (client, subscriber): (ClientId, Subscriber),
        server: &str,
        uri: &str,
    ) {
        if let Ok(id) = self.seat(now, client, server) {
            self.add_subscriber(client, id, uri.to_owned(), subscriber);
            self.begin_own(now, id, SUBSCRIBE, &resource::params(uri), Purpose::Direct);
        }
    }

    pub(super) fn on_resource_updated(&mut self, id: InstanceId, update: &Message) {
        let (Some(instance), uri) = (self.instances.get(&id), resource::uri(update)) else {
            return;
        };
        let subscribers = resource::wholes(&uri).filter_map(|uri| instance.subscribers.get(uri));
        let clients: BTreeSet<ClientId> = subscribers.flat_map(BTreeMap::keys).copied().collect();
        clients.into_iter().for_each(|client| self.tell(client, update.clone()));
    }

    pub(super) fn set_log_level(&mut self, now: Instant, id: ClientId, request: &Message) {
        let (Some(client), Some(request_id)) = (self.clients.get_mut(&id), request.id()) else {
            return;
        };
        let Some(rank) = request.get_str(&["level"]).and_then(|level| log_rank(&level)) else {
            let problem = format!("the level must be one of {}", LOG_LEVELS.join(", "));
            return self
                .tell(id, Message::error(Some(request_id), code::INVALID_PARAMS, &problem, None));
        };
        client.log_rank = Some(rank);
        client
            .seats
            .clone()
            .into_iter()
            .for_each(|instance| self.raise_log_level(now, id, instance));
        self.tell(id, Message::result(request_id, "{}"));
    }

    /// The server logs at the most verbose level that any client has asked for.
    pub(super) fn raise_log_level(&mut self, now: Instant, client: ClientId, id: InstanceId) {
        let Some(rank) = self.clients.get(&client).and_then(|client| client.log_rank) else {
            return;
        };
        let Some(instance) = self.instances.get_mut(&id) else { return };
        if instance.log_rank.is_none_or(|asked| rank < asked) {
            instance.log_rank = Some(rank);
            let params = format!(r#"{{"level":"{}"}}"#, LOG_LEVELS[rank]);
            self.begin_own(now, id, "logging/setLevel", &params, Purpose::Direct);
        }
    }

    pub(super) fn tell_log(&mut self, client: ClientId, message: &Message) {
        let rank = message.get_str(&["level"]).and_then(|level| log_rank(&level));
        if self.clients.get(&client).is_some_and(|client| client.log_rank <= rank) {
            self.tell(client, message.clone());
        }
    }
}

//! What clients have asked to be told: updates of resources, and log messages.

use std::time::Instant;

use sump_client::{Failure, FailureKind};
use sump_wire::era::{LOG_LEVELS, log_rank};
use sump_wire::{Message, code, raw};

use super::calls::Purpose;
use super::{ClientId, InstanceId, Router};

const SUBSCRIBE: &str = "resources/subscribe";
const UNSUBSCRIBE: &str = "resources/unsubscribe";

fn uri_params(uri: &str) -> String {
    raw::set("{}", &["uri"], &raw::quote(uri))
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
        let uri = request.get_str(&["uri"]).unwrap_or_default().into_owned();
        let full = instance.subscribers.len() >= instance.config.limits.queue_size;
        if full && !instance.subscribers.contains_key(&uri) {
            let busy =
                Failure::new(FailureKind::Busy, &instance.name, "has too many subscriptions");
            return self.refuse(client, &request, &busy.advise("End some, or raise queue_size."));
        }
        if self.submit(now, client, id, request, Purpose::Direct, None) {
            self.add_subscriber(client, id, uri);
        }
    }

    fn add_subscriber(&mut self, client: ClientId, id: InstanceId, uri: String) {
        if let Some(instance) = self.instances.get_mut(&id) {
            instance.subscribers.entry(uri).or_default().insert(client);
        }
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
        let uri = request.get_str(&["uri"]).unwrap_or_default();
        // After a change of scope, an instance that is on its way out may still hold it.
        let name_of = |id: &InstanceId| self.instances.get(id).map(|instance| &instance.name);
        let seats = self.clients.get(&client).into_iter().flat_map(|client| &client.seats);
        let older = seats.filter(|seat| **seat != id && name_of(seat) == name_of(&id));
        for seat in older.copied().collect::<Vec<_>>() {
            self.remove_subscriber(client, seat, &uri);
        }
        if self.remove_subscriber(client, id, &uri) {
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
        request: &Message,
    ) {
        if request.method() == SUBSCRIBE {
            self.remove_subscriber(client, id, &request.get_str(&["uri"]).unwrap_or_default());
        }
    }

    /// Takes note of a request that may not have had its effect.
    pub(super) fn doubt_subscription(&mut self, id: InstanceId, request: &Message) {
        let is_change = matches!(request.method(), SUBSCRIBE | UNSUBSCRIBE);
        let Some(instance) = self.instances.get_mut(&id).filter(|_| is_change) else { return };
        let uri = request.get_str(&["uri"]).unwrap_or_default().into_owned();
        // Those that have subscribers are bounded already.
        let has_room = instance.in_doubt.len() < 2 * instance.config.limits.queue_size;
        if has_room || instance.subscribers.contains_key(&uri) {
            instance.in_doubt.insert(uri);
        }
    }

    /// The server has shown that it works, so it is told again what was in doubt.
    pub(super) fn settle_subscriptions(&mut self, now: Instant, id: InstanceId) {
        while let Some(instance) = self.instances.get_mut(&id).filter(|it| it.takes_calls())
            && let Some(uri) = instance.in_doubt.pop_first()
        {
            let method =
                if instance.subscribers.contains_key(&uri) { SUBSCRIBE } else { UNSUBSCRIBE };
            self.begin_own(now, id, method, &uri_params(&uri), Purpose::Direct);
        }
    }

    pub(super) fn drop_subscriptions(&mut self, now: Instant, client: ClientId, id: InstanceId) {
        let Some(instance) = self.instances.get(&id) else { return };
        let held = instance.subscribers.iter().filter(|(_, clients)| clients.contains(&client));
        for uri in held.map(|(uri, _)| uri.clone()).collect::<Vec<_>>() {
            if self.remove_subscriber(client, id, &uri) {
                self.begin_own(now, id, UNSUBSCRIBE, &uri_params(&uri), Purpose::Direct);
            }
        }
    }

    /// Renews a subscription with the instance that takes a closed one's place.
    pub(super) fn resubscribe(&mut self, now: Instant, client: ClientId, server: &str, uri: &str) {
        if let Ok(id) = self.seat(now, client, server) {
            self.add_subscriber(client, id, uri.to_owned());
            self.begin_own(now, id, SUBSCRIBE, &uri_params(uri), Purpose::Direct);
        }
    }

    /// An update may name a part of the resource that was subscribed to.
    pub(super) fn on_resource_updated(&mut self, id: InstanceId, update: &Message) {
        let (Some(instance), Some(uri)) = (self.instances.get(&id), update.get_str(&["uri"]))
        else {
            return;
        };
        let parents = uri.match_indices('/').flat_map(|(at, _)| [&uri[..at], &uri[..=at]]);
        let subscribers = parents.chain([&*uri]).filter_map(|uri| instance.subscribers.get(uri));
        let clients: std::collections::BTreeSet<ClientId> =
            subscribers.flatten().copied().collect();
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

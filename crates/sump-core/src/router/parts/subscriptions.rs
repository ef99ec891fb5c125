//! What clients have asked each instance to tell them: updates of resources, and log messages.

use std::collections::{BTreeMap, BTreeSet};

use sump_wire::resource::{self, SUBSCRIBE, UNSUBSCRIBE};

use crate::router::id_map::IdMap;
use crate::router::ids::{CallId, InstanceId, SessionId};

/// One session's subscription to one resource. The session may subscribe again before its first
/// request has ended, and the failure of one request must not undo another.
#[derive(Clone, Copy, Debug)]
pub struct Subscription {
    /// Calls before this one belong to a subscription that was ended.
    first_call: CallId,
    /// How many of its requests have not failed.
    requests: usize,
}

impl Subscription {
    pub fn new(call: CallId) -> Self {
        Self { first_call: call, requests: 1 }
    }
}

#[derive(Default)]
struct AtInstance {
    subscribers: BTreeMap<String, BTreeMap<SessionId, Subscription>>,
    /// The URIs for which the supervisor may not match `subscribers`, since a change failed.
    to_resync: BTreeSet<String>,
    /// The level that it was last asked to log at.
    log_rank: Option<usize>,
}

#[derive(Default)]
pub struct Subscriptions(IdMap<InstanceId, AtInstance>);

impl Subscriptions {
    /// Whether subscribing to `uri` would give the instance more than `max_uris`.
    pub fn is_full_for(&self, instance: InstanceId, uri: &str, max_uris: usize) -> bool {
        let is_full =
            |it: &AtInstance| it.subscribers.len() >= max_uris && !it.subscribers.contains_key(uri);
        self.0.get(instance).is_some_and(is_full)
    }

    pub fn add(&mut self, instance: InstanceId, session: SessionId, uri: &str, new: Subscription) {
        let subscribers = self.0.get_or_default(instance).subscribers.entry(uri.into());
        let known = subscribers.or_default().entry(session);
        known.and_modify(|known| known.requests += new.requests).or_insert(new);
    }

    pub fn remove(&mut self, instance: InstanceId, session: SessionId, uri: &str) {
        if let Some(AtInstance { subscribers, .. }) = self.0.get_mut(instance)
            && let Some(sessions) = subscribers.get_mut(uri)
        {
            sessions.remove(&session);
            if sessions.is_empty() {
                subscribers.remove(uri);
            }
        }
    }

    /// A request to subscribe has failed. The subscription ends if no other request stands for it.
    pub fn fail(&mut self, instance: InstanceId, session: SessionId, uri: &str, call: CallId) {
        let sessions = self.0.get_mut(instance).and_then(|it| it.subscribers.get_mut(uri));
        match sessions.and_then(|it| it.get_mut(&session)).filter(|it| it.first_call <= call) {
            Some(Subscription { requests: requests @ 2.., .. }) => *requests -= 1,
            Some(_) => self.remove(instance, session, uri),
            None => {}
        }
    }

    /// Ends all of a session's subscriptions at an instance, and gives them.
    pub fn take(
        &mut self,
        instance: InstanceId,
        session: SessionId,
    ) -> Vec<(String, Subscription)> {
        let Some(AtInstance { subscribers, .. }) = self.0.get_mut(instance) else {
            return Vec::new();
        };
        let mut taken = Vec::new();
        subscribers.retain(|uri, sessions| {
            taken.extend(sessions.remove(&session).map(|subscription| (uri.clone(), subscription)));
            !sessions.is_empty()
        });
        taken
    }

    pub fn is_subscribed(&self, instance: InstanceId, session: SessionId, uri: &str) -> bool {
        let sessions = self.0.get(instance).and_then(|it| it.subscribers.get(uri));
        sessions.is_some_and(|sessions| sessions.contains_key(&session))
    }

    pub fn has_subscribers(&self, instance: InstanceId, uri: &str) -> bool {
        self.0.get(instance).is_some_and(|it| it.subscribers.contains_key(uri))
    }

    /// The sessions that must hear of an update of `uri`, which may name a part of a resource.
    pub fn audience(&self, instance: InstanceId, uri: &str) -> BTreeSet<SessionId> {
        let subscribers = |whole| self.0.get(instance)?.subscribers.get(whole);
        resource::wholes(uri).filter_map(subscribers).flat_map(BTreeMap::keys).copied().collect()
    }

    /// Notes that a request about `uri` may not have had its effect.
    pub fn mark_for_resync(&mut self, instance: InstanceId, uri: &str, max_uris: usize) {
        let it = self.0.get_or_default(instance);
        // The URIs that have subscribers are bounded already.
        if it.to_resync.len() < 2 * max_uris || it.subscribers.contains_key(uri) {
            it.to_resync.insert(uri.into());
        }
    }

    /// The method and URI of a request that brings the server back in step on one URI.
    pub fn take_resync(&mut self, instance: InstanceId) -> Option<(&'static str, String)> {
        let it = self.0.get_mut(instance)?;
        let uri = it.to_resync.pop_first()?;
        Some((if it.subscribers.contains_key(&uri) { SUBSCRIBE } else { UNSUBSCRIBE }, uri))
    }

    /// A server logs at the most verbose level that any client has asked for. Says whether that
    /// is now `rank`, and was not before.
    pub fn raise_log_level(&mut self, instance: InstanceId, rank: usize) -> bool {
        let asked = &mut self.0.get_or_default(instance).log_rank;
        let is_new = asked.is_none_or(|asked| rank < asked);
        if is_new {
            *asked = Some(rank);
        }
        is_new
    }

    pub fn remove_instance(&mut self, instance: InstanceId) {
        self.0.remove(instance);
    }

    pub fn entries(&self) -> usize {
        self.0.values().map(|it| it.subscribers.len()).sum()
    }
}

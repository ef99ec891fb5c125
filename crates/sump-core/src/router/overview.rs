//! The router's part of a status: calls, queues, lanes and counts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::status::State;
use crate::supervisor::{method_of, tool_of};

use super::calls::{Call, Stage};
use super::{InstanceId, Router};
use crate::overview::{CallStatus, LISTED_CALLS, LaneStatus, ServerStatus, millis};
use crate::tally::Tally;

impl Router {
    /// Each server in the config's order, with the instances whose supervisors know the rest.
    pub fn servers(&self, now: Instant) -> Vec<(ServerStatus, Vec<InstanceId>)> {
        let mut servers = BTreeMap::new();
        for (name, server) in &self.servers {
            let mut status = ServerStatus::new(name, &server.tally);
            status.lane = server.config.lane.clone();
            status.state = if server.stopped { State::Stopped } else { State::Idle };
            servers.insert(name, (status, server.instances.values().copied().collect()));
        }
        for id in self.calls_where(|call| call.stage != Stage::Ending) {
            let call = &self.calls[&id];
            let Some((status, _)) = servers.get_mut(&call.server) else { continue };
            let (count, listed) = match call.is_sent() {
                true => (&mut status.in_flight, &mut status.calls),
                false => (&mut status.queued, &mut status.waiting),
            };
            *count += 1;
            if listed.len() < LISTED_CALLS {
                listed.push(self.describe(now, call));
            }
        }
        self.in_order().filter_map(|(name, _)| servers.remove(name)).collect()
    }

    pub fn lanes(&self, now: Instant) -> Vec<LaneStatus> {
        let names: BTreeSet<&str> =
            self.servers.values().filter_map(|it| it.config.lane.as_deref()).collect();
        let describe = |name: &str| {
            let gate = self.lanes.get(name);
            let holder = gate.and_then(|gate| self.calls.get(&gate.oldest_holder()?));
            LaneStatus {
                name: name.to_owned(),
                holder: holder.map(|call| self.describe(now, call)),
                queued: gate.map_or(0, |gate| gate.waiting()),
            }
        };
        names.into_iter().map(describe).collect()
    }

    pub fn tallies(&self) -> Vec<(String, Tally)> {
        self.in_order().map(|(name, server)| (name.to_string(), server.tally.clone())).collect()
    }

    /// The size of each thing that clients make grow, so that tests can see a leak.
    pub fn tables(&self) -> Vec<(&'static str, usize)> {
        let mut tables = vec![
            ("clients", self.clients.len()),
            ("calls", self.calls.len()),
            ("asks", self.asks.len()),
            ("gatherings", self.gatherings.len()),
            ("bytes", self.held),
        ];
        tables.extend(self.lanes.values().map(|lane| ("lane", lane.entries())));
        for it in self.instances.values() {
            tables.extend([
                ("slots", it.slots.entries()),
                ("early", it.early.len()),
                ("counts", it.waiting.0.len() + it.sent.0.len()),
                ("seated", it.seated.len()),
                ("subscribers", it.subscribers.len()),
                ("tasks", it.tasks.len()),
                ("fetches", it.fetches.len()),
            ]);
        }
        tables
    }

    fn describe(&self, now: Instant, call: &Call) -> CallStatus {
        CallStatus {
            server: call.server.to_string(),
            method: method_of(&call.request),
            tool: tool_of(&call.request),
            client: self.clients.get(&call.client).map(|client| client.origin.label.to_string()),
            age_ms: millis(now - if call.is_sent() { call.sent_at } else { call.since }),
        }
    }
}

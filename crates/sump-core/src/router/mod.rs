//! Many clients on many servers, with no I/O and no clock: whose message is whose, what may run,
//! and in which order.
//!
//! [`Router`] is the whole interface. Its state is in [`parts`], each of which keeps its own tables
//! private. What it does is in [`stages`], which lead every call along one path.

mod id_map;
mod ids;
mod lists;
mod origin;
mod output;
mod parts;
mod stages;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Instant;

use sump_wire::Message;

pub use id_map::IdMap;
pub use ids::{InstanceId, SessionId};
pub use lists::{
    ASKS, CACHED, CONFIRM_BY, Catalog, EFFECT, FRESH, Fitness, MISSING, SEPARATOR, fitness,
    is_allowed_in_name,
};
pub use origin::{Directory, Origin, UnknownName};
pub use output::{InstanceSpec, Output, must_drop};
pub use parts::catalogs::MAX_STORED_CATALOGS;
pub use parts::mailbox::FrontBytes;
pub use stages::confirm::Answer;
pub use stages::lifecycle::SHUTDOWN_GRACE;
pub use stages::memory::{Reading, Room};

use crate::bridge::{self, Bridge};
use crate::config::Config;
use crate::history::Saved;
use crate::limits::Limits;
use crate::overview::{Overview, PendingCall};
use crate::status::Status;
use crate::supervisor::Report;
use crate::tally::Tally;
use parts::calls::Stage;
use parts::sessions::Session;
use parts::{Parts, Step};
use stages::resolve::{Arrival, resolve};
use stages::{confirm, deadlines, deliver, from_client, lifecycle, memory, retire, send, status};

/// A crowd's deadlines fall due together. The rest wait for the next tick, so that others get a turn.
const MAX_TIMERS_PER_TICK: usize = 512;

pub struct Router {
    parts: Parts,
    /// Every server has closed, so clients will get nothing more.
    has_ended: bool,
}

/// What a session has for its client.
#[derive(Debug)]
pub enum Delivery {
    Message(Message),
    /// [`Output::WakeSession`] will say when there is more.
    NothingYet,
    /// Its input has ended and all is answered, or it was disconnected, or the daemon has ended.
    End,
}

/// No call waits under the id that was approved or refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no call with this id is pending: it has been answered, or has timed out")]
pub struct NotPending;

impl Router {
    /// `catalogs` are those that earlier daemons stored. `unguessable` gives a fresh secret of
    /// letters and digits.
    pub fn new(
        now: Instant,
        config: &Config,
        catalogs: BTreeMap<String, Catalog>,
        unguessable: fn() -> String,
    ) -> Self {
        Self { parts: Parts::new(now, config, catalogs, unguessable), has_ended: false }
    }

    /// Sets how many processes may be started at once. Until then there is no limit.
    pub fn limit_starts(&mut self, at_once: NonZeroUsize) {
        self.parts.starts.set_places(at_once.get());
    }

    /// Handles one event, and then does all that follows from it.
    fn turn<T>(&mut self, now: Instant, event: impl FnOnce(&mut Parts) -> T) -> T {
        let parts = &mut self.parts;
        parts.now = now;
        let outcome = event(parts);
        loop {
            if let Some(step) = parts.steps.pop_front() {
                take_step(parts, step);
            } else if let Some(job) = parts.scheduler.next_admitted() {
                send::send(parts, job);
            } else {
                break;
            }
        }
        lifecycle::close_if_done(parts);
        memory::review(parts);
        parts.shapes.clear();
        outcome
    }

    /// Take them all after each other call.
    pub fn next_output(&mut self) -> Option<Output> {
        self.parts.outputs.pop_front()
    }

    /// When [`tick`](Self::tick) is due.
    pub fn wake_at(&self) -> Option<Instant> {
        self.parts.timers.earliest()
    }

    pub fn tick(&mut self, now: Instant) {
        self.turn(now, |parts| {
            for _ in 0..MAX_TIMERS_PER_TICK {
                let Some(timer) = parts.timers.pop_due(now) else { break };
                deadlines::on_timer(parts, timer);
            }
        });
    }

    // What fronts call.

    /// The limits for a client, or why it cannot have the servers or the profile that it names.
    pub fn limits_for(&self, origin: &Origin) -> Result<Limits, UnknownName> {
        self.parts.servers.limits_for(origin)
    }

    pub fn connect(&mut self, now: Instant, origin: Origin) -> Result<SessionId, UnknownName> {
        let limits = self.limits_for(&origin)?;
        let bridge = Bridge::new(bridge::Settings {
            max_parked: limits.queue_size,
            park_time: limits.max_timeout,
            unguessable: self.parts.unguessable,
        });
        Ok(self.parts.sessions.add(Session::new(now, origin, bridge, limits.queue_size)))
    }

    /// Takes a client's message. A request that there is no room for is answered with `busy`.
    pub fn from_client(&mut self, now: Instant, session: SessionId, message: Message) {
        self.turn(now, |parts| from_client::on_message(parts, session, message));
    }

    /// The client will send no more. Its calls are finished, and then its session ends.
    pub fn input_ended(&mut self, now: Instant, id: SessionId) {
        self.turn(now, |parts| {
            if let Some(session) = parts.sessions.find_mut(id) {
                session.input_ended = true;
                deliver::to_bridge(parts, id, Bridge::input_ended);
            }
        });
    }

    /// Cancels the client's calls, and lets go of all that was held for it.
    pub fn disconnect(&mut self, now: Instant, session: SessionId) {
        self.turn(now, |parts| from_client::disconnect(parts, session));
    }

    pub fn is_connected(&self, session: SessionId) -> bool {
        self.parts.sessions.find(session).is_some()
    }

    /// How much more a client may send. One that lacks room is woken when that may have changed.
    pub fn room(&mut self, session: SessionId) -> Room {
        memory::room(&mut self.parts, session)
    }

    /// Whether [`take_message`](Self::take_message) would give a message or the end.
    pub fn has_delivery(&self, id: SessionId) -> bool {
        self.parts.sessions.find(id).is_none_or(|session| {
            session.mailbox.unread_bytes() > 0
                || self.has_ended
                || (session.input_ended && session.bridge.is_idle())
        })
    }

    /// The next message for a client. A front should take one only when it can pass it on.
    pub fn take_message(&mut self, now: Instant, id: SessionId) -> Delivery {
        let Some(message) = self.parts.sessions.find_mut(id).and_then(|it| it.mailbox.pop(now))
        else {
            return if self.has_delivery(id) { Delivery::End } else { Delivery::NothingYet };
        };
        self.parts.budget.remove_message(&message);
        self.turn(now, |parts| from_client::on_read(parts, id));
        Delivery::Message(message)
    }

    /// Counts towards `max_buffered` what a front now holds for a client.
    pub fn front_holds(&mut self, now: Instant, id: SessionId, bytes: FrontBytes) {
        self.turn(now, |parts| {
            if let Some(session) = parts.sessions.find_mut(id) {
                let before = session.mailbox.set_front_bytes(now, bytes);
                parts.budget.change_front_bytes(before.total(), bytes.total());
            }
        });
    }

    /// Whether a front may hold this much of a request that it is still reading.
    pub fn has_room_for_upload(&self, session: SessionId, bytes: usize) -> bool {
        memory::has_room_for_upload(&self.parts, session, bytes)
    }

    // What the drivers of the servers and of the history call.

    pub fn report(&mut self, now: Instant, instance: InstanceId, report: Report) {
        self.turn(now, |parts| lifecycle::on_report(parts, instance, report));
    }

    /// Keeps what must outlast an instance. Call it before reporting that the instance has closed.
    pub fn keep_last_status(&mut self, instance: InstanceId, status: Status) {
        let Parts { instances, servers, .. } = &mut self.parts;
        if let Some(record) = instances.get(instance).and_then(|it| servers.record_mut(&it.name)) {
            record.past_restarts += status.restarts;
            record.past_failure = status.last_failure.or(record.past_failure.take());
        }
    }

    /// Counts towards `max_buffered` what a driver now holds for its server.
    pub fn server_holds(&mut self, now: Instant, instance: InstanceId, bytes: usize) {
        self.turn(now, |parts| parts.budget.set_server_bytes(instance, bytes));
    }

    /// How much may be read from a server. [`Output::WakeServers`] says when a limit may have gone.
    pub fn reading(&mut self, instance: InstanceId) -> Reading {
        memory::reading(&mut self.parts, instance)
    }

    /// The history has written a confirmed call, or has failed to.
    pub fn saved(&mut self, now: Instant, saved: Saved) {
        self.turn(now, |parts| confirm::on_saved(parts, saved));
    }

    // What the daemon's owner can do.

    pub fn configure(&mut self, now: Instant, config: &Config) {
        self.turn(now, |parts| lifecycle::configure(parts, config));
    }

    pub fn config(&self) -> &Config {
        self.parts.servers.config()
    }

    /// Replaces a server's processes, and starts the one that `asker` would use if there is none.
    pub fn restart(
        &mut self,
        now: Instant,
        server: &str,
        asker: &Origin,
    ) -> Result<(), UnknownName> {
        self.turn(now, |parts| lifecycle::restart(parts, server, asker))
    }

    /// Stops a server's processes. Its calls fail until it is restarted.
    pub fn stop(&mut self, now: Instant, server: &str) -> Result<(), UnknownName> {
        self.turn(now, |parts| lifecycle::stop(parts, server))
    }

    /// The calls that wait for a yes, the oldest first.
    pub fn pending(&self, now: Instant) -> Vec<PendingCall> {
        status::pending(&self.parts, now)
    }

    /// Answers a pending call. The first answer counts.
    pub fn answer(&mut self, now: Instant, id: &str, answer: Answer) -> Result<(), NotPending> {
        let call = self.parts.confirmations.with_id(id).ok_or(NotPending)?;
        self.turn(now, |parts| confirm::answer(parts, call, answer));
        Ok(())
    }

    /// Refuses new calls, and closes every server once the live ones are done or out of time.
    pub fn shut_down(&mut self, now: Instant) {
        self.turn(now, lifecycle::shut_down);
    }

    pub fn is_shut_down(&self) -> bool {
        self.parts.closing_at.is_some() && self.parts.instances.is_empty()
    }

    /// The daemon is about to exit. Each session ends once its client has taken what it has.
    pub fn end(&mut self) {
        self.has_ended = true;
        let Parts { sessions, outputs, .. } = &mut self.parts;
        outputs.extend(sessions.all().map(|(id, _)| Output::WakeSession(id)));
    }

    // What can be seen of it.

    /// The router's part of a status. `status_of` asks an instance's supervisor for the rest.
    pub fn overview(
        &self,
        now: Instant,
        status_of: impl Fn(InstanceId) -> Option<Status>,
    ) -> Overview {
        Overview {
            stopping: self.parts.closing_at.is_some(),
            servers: status::servers(&self.parts, now, status_of),
            lanes: status::lanes(&self.parts, now),
            pending: self.pending(now),
            warnings: status::warnings(&self.parts),
            ..Overview::default()
        }
    }

    pub fn tallies(&self) -> Vec<(String, Tally)> {
        self.parts
            .servers
            .in_order()
            .map(|it| (it.name.to_string(), it.record.tally.clone()))
            .collect()
    }

    /// The bytes that count towards `max_buffered`.
    pub fn held_bytes(&self) -> usize {
        memory::total(&self.parts)
    }

    /// The size of each thing that clients make grow, so that tests can see a leak.
    pub fn tables(&self) -> Vec<(&'static str, usize)> {
        status::tables(&self.parts)
    }
}

fn take_step(parts: &mut Parts, step: Step) {
    match step {
        // The call may have been cancelled since, or been resolved by an earlier step.
        Step::Resolve(id) if parts.calls.find(id).is_some_and(|it| it.stage() == Stage::Moving) => {
            resolve(parts, id, Arrival::HasRoom);
        }
        Step::Resolve(_) => {}
        Step::FromBridge(session, output) => {
            _ = from_client::on_bridge_output(parts, session, output)
        }
        Step::CloseIfUnused(id) => retire::close_if_unused(parts, id),
    }
}

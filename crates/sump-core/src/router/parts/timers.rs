//! The router's deadlines, in the order in which they fall due.

use std::collections::BTreeSet;
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::router::ids::{CallId, InstanceId, JobId, SessionId};

/// What a deadline is for. Each has at most one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// A call waits for a list, for a yes, or for its record to reach the disk.
    Call(CallId),
    /// A job waits for its lane or a slot.
    Job(JobId),
    /// A session's bridge waits for the client's input.
    Bridge(SessionId),
    /// A client has been asked for its roots.
    Roots(SessionId),
    /// An instance's start has kept the next one waiting for long enough.
    Start(InstanceId),
    /// An instance has cached results that will be too old.
    Polls(InstanceId),
    /// Memory is short, and who holds it must be checked again.
    Budget,
    /// A shutdown stops waiting for live calls.
    Shutdown,
}

#[derive(Default)]
pub struct Timers {
    in_order: BTreeSet<(Instant, Timer)>,
    deadlines: FxHashMap<Timer, Instant>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, deadline: Instant) {
        if let Some(old) = self.deadlines.insert(timer, deadline) {
            self.in_order.remove(&(old, timer));
        }
        self.in_order.insert((deadline, timer));
    }

    /// Sets the timer, unless it is due earlier already.
    pub fn set_at_latest(&mut self, timer: Timer, deadline: Instant) {
        if self.deadlines.get(&timer).is_none_or(|old| deadline < *old) {
            self.set(timer, deadline);
        }
    }

    pub fn clear(&mut self, timer: Timer) {
        if !self.deadlines.is_empty()
            && let Some(old) = self.deadlines.remove(&timer)
        {
            self.in_order.remove(&(old, timer));
        }
    }

    pub fn earliest(&self) -> Option<Instant> {
        self.in_order.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Timer> {
        let (_, timer) = *self.in_order.first().filter(|(deadline, _)| *deadline <= now)?;
        self.clear(timer);
        Some(timer)
    }

    pub fn len(&self) -> usize {
        self.deadlines.len()
    }
}

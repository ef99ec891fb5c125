//! A fair wait for a limited number of places: an instance's slots, or a lane's one place.

use std::collections::VecDeque;
use std::time::Instant;

use crate::router::id_map::IdMap;
use crate::router::ids::{JobId, SessionId};

/// Each session's jobs wait in a queue of their own, and the queues take turns. So a job waits for
/// at most one job of each other session, however many those have sent.
pub struct Gate {
    places: usize,
    holders: IdMap<JobId, ()>,
    queues: IdMap<SessionId, Queue>,
    /// The sessions that have a job waiting, the next to be served first.
    turns: VecDeque<SessionId>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<JobId>,
    /// How many places the session holds.
    holding: usize,
    /// When it last gave a place back.
    served_at: Option<Instant>,
}

impl Gate {
    pub fn new(places: usize) -> Self {
        Self { places, holders: IdMap::default(), queues: IdMap::default(), turns: VecDeque::new() }
    }

    pub fn enqueue(&mut self, owner: SessionId, job: JobId) {
        let queue = self.queues.get_or_default(owner);
        if queue.waiting.is_empty() {
            self.turns.push_back(owner);
        }
        queue.waiting.push_back(job);
    }

    /// Gives a job a place at once, if one is free and nobody waits. Says whether it did.
    pub fn try_acquire(&mut self, owner: SessionId, job: JobId) -> bool {
        let is_free = self.turns.is_empty() && self.holders.len() < self.places;
        if is_free {
            self.queues.get_or_default(owner).holding += 1;
            self.holders.insert(job, ());
        }
        is_free
    }

    /// Gives a free place to the job whose turn it is.
    pub fn admit(&mut self) -> Option<JobId> {
        let owner = self.turns.pop_front_if(|_| self.holders.len() < self.places)?;
        let queue = self.queues.get_mut(owner)?;
        let job = queue.waiting.pop_front()?;
        if !queue.waiting.is_empty() {
            self.turns.push_back(owner);
        }
        queue.holding += 1;
        self.holders.insert(job, ());
        Some(job)
    }

    /// Takes a job out, whether it waits, holds a place or is not here.
    pub fn leave(&mut self, now: Instant, owner: SessionId, job: JobId) {
        let Some(queue) = self.queues.get_mut(owner) else { return };
        if self.holders.remove(job).is_some() {
            queue.holding -= 1;
            queue.served_at = Some(now);
        } else if let Some(place) = queue.waiting.iter().position(|waiting| *waiting == job) {
            queue.waiting.remove(place);
            if queue.waiting.is_empty() {
                self.turns.retain(|turn| *turn != owner);
            }
        }
        if queue.holding == 0 && queue.waiting.is_empty() {
            self.queues.remove(owner);
        }
    }

    /// Since when a job that came at `arrived` has waited behind other sessions alone. `None` while
    /// its own session holds a place.
    pub fn behind_others_since(&self, owner: SessionId, arrived: Instant) -> Option<Instant> {
        (self.queues.get(owner)?.holding == 0).then(|| self.served_since(owner, arrived))
    }

    /// The later of `arrived` and when the session last gave a place back.
    pub fn served_since(&self, owner: SessionId, arrived: Instant) -> Instant {
        self.queues.get(owner).and_then(|queue| queue.served_at).unwrap_or(arrived).max(arrived)
    }

    pub fn oldest_holder(&self) -> Option<JobId> {
        self.holders.keys().min()
    }

    pub fn has_waiting(&self) -> bool {
        !self.turns.is_empty()
    }

    /// The jobs that wait for a place, in no particular order.
    pub fn waiting(&self) -> impl Iterator<Item = JobId> {
        self.queues.values().flat_map(|queue| queue.waiting.iter().copied())
    }

    pub fn entries(&self) -> usize {
        self.holders.len() + self.queues.len() + self.turns.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_client_gets_one_turn_in_each_round() {
        let (mut gate, now) = (Gate::new(1), Instant::now());
        let owner_of = |JobId(job)| SessionId(if job < 10 { 1 } else { job });
        for job in [1, 2, 3, 4, 20, 30, 40].map(JobId) {
            gate.enqueue(owner_of(job), job);
        }
        gate.leave(now, SessionId(30), JobId(30));
        let serve = || {
            let job = gate.admit()?;
            assert_eq!(gate.admit(), None);
            gate.leave(now, owner_of(job), job);
            Some(job.0)
        };
        assert_eq!(std::iter::from_fn(serve).collect::<Vec<_>>(), [1, 20, 40, 2, 3, 4]);
        assert_eq!(gate.entries(), 0);
    }
}

//! A fair wait for a limited number of places: a server's slots, or a lane's one place.

use std::collections::VecDeque;
use std::time::Instant;

use super::{ById, CallId, ClientId};

/// Each client's calls wait in a line of their own, and the lines take turns. So a call waits for
/// at most one call of each other client, however many those have sent.
pub(super) struct Gate {
    places: usize,
    holders: ById<ClientId>,
    lines: ById<Line>,
    turns: VecDeque<ClientId>,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<CallId>,
    holding: usize,
    /// When it last gave a place back.
    served_at: Option<Instant>,
}

impl Gate {
    pub fn new(places: usize) -> Self {
        Self { places, holders: ById::default(), lines: ById::default(), turns: VecDeque::new() }
    }

    pub fn join(&mut self, client: ClientId, call: CallId) {
        let line = self.lines.entry(client).or_default();
        if line.waiting.is_empty() {
            self.turns.push_back(client);
        }
        line.waiting.push_back(call);
    }

    /// Gives a call a place at once, if one is free and nobody waits. Says whether it did.
    pub fn walk_in(&mut self, client: ClientId, call: CallId) -> bool {
        let is_free = self.turns.is_empty() && self.holders.len() < self.places;
        if is_free {
            self.lines.entry(client).or_default().holding += 1;
            self.holders.insert(call, client);
        }
        is_free
    }

    /// Gives a free place to the call whose turn it is.
    pub fn admit(&mut self) -> Option<CallId> {
        let client = self.turns.pop_front_if(|_| self.holders.len() < self.places)?;
        let line = self.lines.get_mut(&client)?;
        let call = line.waiting.pop_front()?;
        if !line.waiting.is_empty() {
            self.turns.push_back(client);
        }
        line.holding += 1;
        self.holders.insert(call, client);
        Some(call)
    }

    /// Takes a call out, whether it waits, holds a place or is not here.
    pub fn leave(&mut self, now: Instant, client: ClientId, call: CallId) {
        let Some(line) = self.lines.get_mut(&client) else { return };
        if self.holders.remove(&call).is_some() {
            line.holding -= 1;
            line.served_at = Some(now);
        } else if let Some(place) = line.waiting.iter().position(|waiting| *waiting == call) {
            line.waiting.remove(place);
            if line.waiting.is_empty() {
                self.turns.retain(|turn| *turn != client);
            }
        }
        if line.holding == 0 && line.waiting.is_empty() {
            self.lines.remove(&client);
        }
    }

    /// Since when a call that came at `arrived` has waited behind other clients alone. `None` while
    /// its own client holds a place.
    pub fn behind_others_since(&self, client: ClientId, arrived: Instant) -> Option<Instant> {
        (self.lines.get(&client)?.holding == 0).then(|| self.served_since(client, arrived))
    }

    /// The later of `arrived` and when the client last gave a place back.
    pub fn served_since(&self, client: ClientId, arrived: Instant) -> Instant {
        self.lines.get(&client).and_then(|line| line.served_at).unwrap_or(arrived).max(arrived)
    }

    pub fn oldest_holder(&self) -> Option<CallId> {
        self.holders.keys().min().copied()
    }

    pub fn entries(&self) -> usize {
        self.holders.len() + self.lines.len() + self.turns.len()
    }

    pub fn waiting(&self) -> usize {
        self.lines.values().map(|line| line.waiting.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_client_gets_one_turn_in_each_round() {
        let (mut gate, now) = (Gate::new(1), Instant::now());
        let client_of = |call| if call < 10 { 1 } else { call };
        for call in [1, 2, 3, 4, 20, 30, 40] {
            gate.join(client_of(call), call);
        }
        gate.leave(now, 30, 30);
        let serve = || {
            let call = gate.admit()?;
            assert_eq!(gate.admit(), None);
            gate.leave(now, client_of(call), call);
            Some(call)
        };
        assert_eq!(std::iter::from_fn(serve).collect::<Vec<_>>(), [1, 20, 40, 2, 3, 4]);
        assert!(gate.lines.is_empty());
    }
}

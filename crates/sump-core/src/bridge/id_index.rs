//! Finds a bridge's own number by an id or a progress token that a peer chose.

use std::collections::BTreeSet;

use sump_wire::Id;

/// A peer may use one id twice, so an id can have several numbers. All ways to escape a string
/// count as the same id.
#[derive(Default)]
pub(super) struct IdIndex(BTreeSet<(Id, u64)>);

impl IdIndex {
    pub fn insert(&mut self, id: &Id, number: u64) {
        self.0.insert((id.clone().normalized(), number));
    }

    pub fn remove(&mut self, id: &Id, number: u64) {
        self.0.remove(&(id.clone().normalized(), number));
    }

    /// The numbers that have this id, the oldest first.
    pub fn find(&self, id: &Id) -> impl DoubleEndedIterator<Item = u64> {
        let id = id.clone().normalized();
        self.0.range((id.clone(), 0)..=(id, u64::MAX)).map(|(_, number)| *number)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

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

/// An index of calls by their client's ids, which only a cancellation needs. It is made for the
/// first one, since most clients never cancel.
#[derive(Default)]
pub(super) struct LazyIdIndex(Option<IdIndex>);

impl LazyIdIndex {
    pub fn insert(&mut self, id: &Id, number: u64) {
        if let Some(index) = &mut self.0 {
            index.insert(id, number);
        }
    }

    pub fn remove(&mut self, id: &Id, number: u64) {
        if let Some(index) = &mut self.0 {
            index.remove(id, number);
        }
    }

    /// The oldest number that has this id. `entries` are all that were inserted and not removed.
    pub fn find<'a>(
        &mut self,
        id: &Id,
        entries: impl Iterator<Item = (&'a Id, u64)>,
    ) -> Option<u64> {
        let entries = entries.map(|(id, number)| (id.clone().normalized(), number));
        self.0.get_or_insert_with(|| IdIndex(entries.collect())).find(id).next()
    }
}

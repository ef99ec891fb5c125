//! The lists that were last built for clients, so that a crowd that lists shares one copy.

use std::collections::VecDeque;

use sump_wire::Message;

use crate::router::lists::{Offer, Searchable};

/// There are four lists, and few kinds of client at a time.
const MAX_OFFERS: usize = 16;
const MAX_SEARCHABLE: usize = 4;

/// The most recently built first.
#[derive(Default)]
pub struct Offers {
    built: VecDeque<(Offer, Message)>,
    bytes: usize,
    /// The lists that were last searched, the most recent first.
    searchable: VecDeque<Searchable>,
}

impl Offers {
    pub fn find(&self, offer: &Offer) -> Option<&Message> {
        self.built.iter().find(|(other, _)| other == offer).map(|(_, list)| list)
    }

    /// Keeps the newest list whatever its size, and older ones within `max_bytes`.
    pub fn insert(&mut self, offer: Offer, list: Message, max_bytes: usize) {
        while (self.built.len() >= MAX_OFFERS || self.bytes + list.size() > max_bytes)
            && let Some((_, oldest)) = self.built.pop_back()
        {
            self.bytes -= oldest.size();
        }
        self.bytes += list.size();
        self.built.push_front((offer, list));
    }

    /// The searchable form of a list, which `make` gives if it is not known.
    pub fn searchable(&mut self, list: &Message, make: impl FnOnce() -> Searchable) -> &Searchable {
        let place = self.searchable.iter().position(|known| known.is_of(list));
        let found = place.and_then(|place| self.searchable.remove(place)).unwrap_or_else(make);
        self.searchable.truncate(MAX_SEARCHABLE - 1);
        self.searchable.push_front(found);
        &self.searchable[0]
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

//! The lists that were last built for clients, so that a crowd that lists shares one copy.

use std::collections::VecDeque;

use sump_wire::Message;

use crate::router::lists::Offer;

/// There are four lists, and few kinds of client at a time.
const MAX_OFFERS: usize = 16;

/// The most recently built first.
#[derive(Default)]
pub struct Offers {
    built: VecDeque<(Offer, Message)>,
    bytes: usize,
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

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

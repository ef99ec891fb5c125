//! The requests that were sent to the client as requests, and that it has yet to answer.

use std::collections::BTreeMap;

use sump_wire::{Id, Message, code};

use super::id_index::IdIndex;
use super::outputs::{CLIENT_GONE, Outputs};

/// Who gets the client's answer.
pub(super) enum Asker {
    /// The router, under the id of its request.
    Router(Id),
    /// The next round of a call, under this key of `inputResponses`. The key is JSON.
    Round { call: u64, key: String },
}

#[derive(Default)]
pub(super) struct Asked {
    /// By the id that the client was given.
    askers: BTreeMap<u64, Asker>,
    by_router_id: IdIndex,
}

impl Asked {
    /// Sends a request to the client, and returns the id that it has there.
    pub fn ask(&mut self, request: Message, asker: Asker, out: &mut Outputs) -> u64 {
        let number = out.next_number();
        if let Asker::Router(id) = &asker {
            self.by_router_id.insert(id, number);
        }
        self.askers.insert(number, asker);
        out.client(request.with_id(number));
        number
    }

    pub fn remove(&mut self, number: u64) -> Option<Asker> {
        let asker = self.askers.remove(&number)?;
        if let Asker::Router(id) = &asker {
            self.by_router_id.remove(id, number);
        }
        Some(asker)
    }

    /// Cancels a request at the client, unless it has been answered.
    pub fn withdraw(&mut self, number: u64, reason: &str, out: &mut Outputs) {
        if self.remove(number).is_some() {
            out.client(Message::cancellation(&number.into(), reason));
        }
    }

    pub fn find_by_router_id(&self, id: &Id) -> Option<u64> {
        self.by_router_id.find(id).next()
    }

    /// Tells the router that none of its requests will be answered.
    pub fn refuse_all(&mut self, out: &mut Outputs) {
        for asker in std::mem::take(self).askers.into_values() {
            if let Asker::Router(id) = asker {
                out.refuse(&id, code::INTERNAL_ERROR, CLIENT_GONE);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.askers.is_empty()
    }
}

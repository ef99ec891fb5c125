//! The one account of `max_buffered`: what is held for clients, for servers and in caches.

use rustc_hash::FxHashMap;
use sump_wire::Message;

use crate::router::id_map::IdMap;
use crate::router::ids::InstanceId;

/// What holding a message costs beside its bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 192;

/// A payload of this size is counted once, however many clients wait for it. For a smaller one the
/// bookkeeping would cost more than it saves.
const SHARED_PAYLOAD_BYTES: usize = 32 * 1024;

pub struct Budget {
    limit: usize,
    /// Unsent messages, and what the fronts hold besides.
    for_clients: usize,
    /// How many mailboxes hold each large payload, by its address.
    shared_payloads: FxHashMap<usize, usize>,
    by_instance: IdMap<InstanceId, usize>,
    for_servers: usize,
    /// The largest total at which a client or a server has been held back, and not yet woken.
    held_back_at: Option<usize>,
}

/// What a message costs the client that waits for it, whether or not others share it.
pub fn message_cost(message: &Message) -> usize {
    message.size() + MESSAGE_OVERHEAD_BYTES
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            for_clients: 0,
            shared_payloads: FxHashMap::default(),
            by_instance: IdMap::default(),
            for_servers: 0,
            held_back_at: None,
        }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// `max_buffered`.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Requests may fill half of the limit. The rest is for their answers.
    pub fn request_limit(&self) -> usize {
        self.limit.div_ceil(2)
    }

    /// A message has entered a mailbox.
    pub fn add_message(&mut self, message: &Message) {
        self.for_clients += MESSAGE_OVERHEAD_BYTES;
        if message.body().len() < SHARED_PAYLOAD_BYTES {
            self.for_clients += message.body().len();
            return;
        }
        let holders = self.shared_payloads.entry(message.payload_address()).or_default();
        *holders += 1;
        if *holders == 1 {
            self.for_clients += message.body().len();
        }
    }

    /// A message has left a mailbox.
    pub fn remove_message(&mut self, message: &Message) {
        self.for_clients -= MESSAGE_OVERHEAD_BYTES;
        if message.body().len() >= SHARED_PAYLOAD_BYTES {
            let address = message.payload_address();
            if let Some(holders @ 2..) = self.shared_payloads.get_mut(&address) {
                *holders -= 1;
                return;
            }
            self.shared_payloads.remove(&address);
        }
        self.for_clients -= message.body().len();
    }

    /// What a front holds for one client has changed.
    pub fn change_front_bytes(&mut self, before: usize, after: usize) {
        self.for_clients = self.for_clients + after - before;
    }

    /// What a driver holds for its server has changed.
    pub fn set_server_bytes(&mut self, instance: InstanceId, bytes: usize) {
        let before = if bytes == 0 {
            self.by_instance.remove(instance)
        } else {
            self.by_instance.insert(instance, bytes)
        };
        self.for_servers = self.for_servers + bytes - before.unwrap_or(0);
    }

    pub fn for_clients(&self) -> usize {
        self.for_clients
    }

    pub fn for_servers(&self) -> usize {
        self.for_servers
    }

    /// A client or a server was held back while `total` bytes were held.
    pub fn note_held_back(&mut self, total: usize) {
        self.held_back_at = self.held_back_at.max(Some(total));
    }

    /// Whether less is held now than when somebody was held back. It says so once.
    pub fn take_relief(&mut self, total: usize) -> bool {
        self.held_back_at.take_if(|held_back_at| total < *held_back_at).is_some()
    }

    /// The instance whose driver holds the most.
    pub fn largest_server(&self) -> Option<InstanceId> {
        self.by_instance.iter().max_by_key(|(id, bytes)| (**bytes, *id)).map(|(id, _)| id)
    }
}

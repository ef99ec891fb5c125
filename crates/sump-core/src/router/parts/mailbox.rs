//! What waits to be sent to one client, and whether that client is reading.

use std::collections::VecDeque;
use std::time::Instant;

use sump_wire::Message;

use super::budget::message_cost;

/// What a front holds for a client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrontBytes {
    /// What the client has sent, and is not yet a whole message.
    pub incoming: usize,
    /// What the client has yet to read.
    pub outgoing: usize,
}

impl FrontBytes {
    pub fn total(self) -> usize {
        self.incoming + self.outgoing
    }
}

pub struct Mailbox {
    messages: VecDeque<Message>,
    /// The cost of `messages`.
    unread_bytes: usize,
    front_bytes: FrontBytes,
    /// Whether it is silent only because nothing is read from it until others have freed memory.
    is_held_back: bool,
    /// When the client last read or wrote, or else when something began to be held for it.
    active_at: Instant,
}

impl Mailbox {
    pub fn new(now: Instant) -> Self {
        let (messages, front_bytes) = Default::default();
        Self { messages, unread_bytes: 0, front_bytes, is_held_back: false, active_at: now }
    }

    pub fn push(&mut self, now: Instant, message: Message) {
        if self.held_bytes() == 0 {
            self.active_at = now;
        }
        self.unread_bytes += message_cost(&message);
        self.messages.push_back(message);
    }

    pub fn pop(&mut self, now: Instant) -> Option<Message> {
        let message = self.messages.pop_front()?;
        if self.messages.is_empty() {
            // A burst must not make an idle connection expensive.
            self.messages.shrink_to(4);
        }
        self.unread_bytes -= message_cost(&message);
        self.active_at = now;
        Some(message)
    }

    /// Gives the numbers that it replaces.
    pub fn set_front_bytes(&mut self, now: Instant, bytes: FrontBytes) -> FrontBytes {
        if bytes != self.front_bytes {
            self.active_at = now;
        }
        std::mem::replace(&mut self.front_bytes, bytes)
    }

    /// A client that has something to read can still show that it is alive, so it does not count as
    /// held back. The time for which one was held back is not held against it.
    pub fn set_waits_for_others(&mut self, now: Instant, waits: bool) {
        if self.is_held_back && !waits {
            self.active_at = now;
        }
        self.is_held_back = waits && self.unread_bytes + self.front_bytes.outgoing == 0;
    }

    pub fn is_held_back(&self) -> bool {
        self.is_held_back
    }

    pub fn unread_bytes(&self) -> usize {
        self.unread_bytes
    }

    pub fn held_bytes(&self) -> usize {
        self.unread_bytes + self.front_bytes.total()
    }

    /// Whether no more than one message waits.
    pub fn has_at_most_one(&self) -> bool {
        self.messages.len() <= 1
    }

    pub fn active_at(&self) -> Instant {
        self.active_at
    }
}

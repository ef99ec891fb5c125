//! What waits to be sent to one client, and whether that client is reading.

use std::collections::VecDeque;
use std::time::Instant;

use sump_wire::Message;

use super::budget::message_cost;

pub struct Mailbox {
    messages: VecDeque<Message>,
    /// The cost of `messages`.
    unread_bytes: usize,
    /// What the client's front holds for it besides, on its way in or out.
    front_bytes: usize,
    /// When the client last read or wrote, or else when something began to be held for it.
    active_at: Instant,
}

impl Mailbox {
    pub fn new(now: Instant) -> Self {
        Self { messages: VecDeque::new(), unread_bytes: 0, front_bytes: 0, active_at: now }
    }

    pub fn push(&mut self, now: Instant, message: Message) {
        if self.held_bytes() == 0 {
            self.active_at = now;
        }
        self.unread_bytes += message_cost(&message);
        self.messages.push_back(message);
    }

    pub fn pop(&mut self, now: Instant) -> Option<Message> {
        let Some(message) = self.messages.pop_front() else {
            // A burst must not make an idle connection expensive.
            self.messages.shrink_to(4);
            return None;
        };
        self.unread_bytes -= message_cost(&message);
        self.active_at = now;
        Some(message)
    }

    /// Gives the number that it replaces.
    pub fn set_front_bytes(&mut self, now: Instant, bytes: usize) -> usize {
        if bytes != self.front_bytes {
            self.active_at = now;
        }
        std::mem::replace(&mut self.front_bytes, bytes)
    }

    pub fn unread_bytes(&self) -> usize {
        self.unread_bytes
    }

    pub fn held_bytes(&self) -> usize {
        self.unread_bytes + self.front_bytes
    }

    /// Whether no more than one message waits.
    pub fn has_at_most_one(&self) -> bool {
        self.messages.len() <= 1
    }

    pub fn active_at(&self) -> Instant {
        self.active_at
    }
}

//! Notifications waiting for a reader that may be slow. The server never waits for it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sump_wire::{Message, raw};
use tokio::sync::Notify;

use super::Notification;

const MAX_MESSAGES: usize = 1024;
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Mailbox {
    queue: Mutex<Queue>,
    arrived: Notify,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    bytes: usize,
    missed: u64,
    closed: bool,
}

impl Mailbox {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a message, and drops the oldest to make room.
    pub fn put(&self, message: Message) {
        let queue = &mut *self.queue();
        queue.bytes += message.size();
        while (queue.messages.len() >= MAX_MESSAGES || queue.bytes > MAX_BYTES)
            && let Some(oldest) = queue.messages.pop_front()
        {
            queue.bytes -= oldest.size();
            queue.missed += 1;
        }
        queue.messages.push_back(message);
        self.arrived.notify_one();
    }

    pub fn close(&self) {
        self.queue().closed = true;
        self.arrived.notify_one();
    }

    pub fn take(&self) -> Option<Message> {
        let queue = &mut *self.queue();
        queue.messages.pop_front().inspect(|message| queue.bytes -= message.size())
    }

    pub async fn next(&self) -> Option<Message> {
        loop {
            let closed = self.queue().closed;
            match self.take() {
                None if !closed => self.arrived.notified().await,
                message => return message,
            }
        }
    }
}

/// The server's notifications, from [`Server::notifications`](crate::Server::notifications).
///
/// It holds up to 1,024 of them, or 4 MiB. Past that the oldest are dropped and counted.
pub struct Notifications(pub(super) Arc<Mailbox>);

impl Notifications {
    /// The next notification, or `None` once the server is shut down.
    pub async fn next(&mut self) -> Option<Notification> {
        let message = self.0.next().await?;
        let params = raw::decode(message.body()).unwrap_or_default();
        Some(Notification { method: message.method().to_owned(), params })
    }

    /// How many were dropped because they were not read in time.
    pub fn missed(&self) -> u64 {
        self.0.queue().missed
    }
}

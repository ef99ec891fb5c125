//! Tells a guest of the daemon which of its calls wait for a person's yes.

use std::sync::Arc;

use sump_wire::raw;

use super::mailbox::Mailbox;
use crate::daemon::{PendingCall, PendingId, method};

/// A change in the calls of this client that wait for a yes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum QuestionEvent {
    /// Show the call to a person, and pass the answer to [`Daemon::approve`](crate::Daemon::approve)
    /// or [`Daemon::refuse`](crate::Daemon::refuse).
    Asked(PendingCall),
    /// The call waits no longer: someone has answered, here or elsewhere, or its time is up.
    Ended(PendingId),
}

/// The daemon's questions, from [`Server::questions`](crate::Server::questions).
pub struct Questions(pub(super) Arc<Mailbox>);

impl Questions {
    /// The next event, or `None` once the server is shut down. No event is lost if this future is
    /// dropped.
    pub async fn next(&mut self) -> Option<QuestionEvent> {
        loop {
            let message = self.0.next().await?;
            let event = match message.method() {
                method::QUESTION => raw::decode(message.body()).map(QuestionEvent::Asked),
                _ => raw::decode(message.get(&["id"]).unwrap_or("")).map(QuestionEvent::Ended),
            };
            if let Ok(event) = event {
                return Some(event);
            }
        }
    }
}

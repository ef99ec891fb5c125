//! Tells a client that `reconnects` which of its requests a stopping daemon has taken, so that it
//! can send the others to the next daemon.

use sump_client::internal::method;
use sump_wire::{Id, Message};

#[derive(Default)]
pub(super) struct StopNotice {
    last_taken: Option<Id>,
    is_sent: bool,
}

impl StopNotice {
    /// Whether the request may be served. After the notice none is, and none gets an answer.
    pub fn admits(&mut self, request: &Message) -> bool {
        if !self.is_sent {
            self.last_taken = request.id().cloned();
        }
        !self.is_sent
    }

    /// The notification, the first time that it is asked for.
    pub fn take(&mut self) -> Option<Message> {
        if std::mem::replace(&mut self.is_sent, true) {
            return None;
        }
        let last = self.last_taken.as_ref().map_or("null".into(), Id::to_string);
        Some(Message::notification(method::STOPPING, &format!(r#"{{"lastId":{last}}}"#)))
    }
}

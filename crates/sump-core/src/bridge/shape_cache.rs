//! Fits a large reply to an era once, however many clients it goes to.

use std::collections::VecDeque;
use std::sync::Arc;

use sump_wire::Message;

use super::content::Revision;
use super::shape::{self, Shape};
use super::state;

/// A smaller reply is fitted again, which costs about as much as remembering it.
const MIN_CACHED_BYTES: usize = 4096;
/// One reply can go to clients of both eras and of three revisions in the same turn.
const MAX_ENTRIES: usize = 8;

/// The last few large replies that were fitted to a client. It keeps them in memory, so its owner
/// clears it after each turn.
#[derive(Default)]
pub struct ShapeCache {
    entries: VecDeque<Entry>,
}

struct Entry {
    /// While it is held, no other payload can have its address.
    original: Message,
    shape: Shape,
    audience: Audience,
    fitted: Result<Message, Message>,
}

#[derive(PartialEq, Eq)]
enum Audience {
    Handshake(Revision),
    Stateless { server_info: Option<Arc<str>> },
}

impl ShapeCache {
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// A result that is not complete comes back as the error. The caller must set the id.
    pub(super) fn for_handshake(
        &mut self,
        reply: Message,
        shape: Shape,
        revision: Revision,
    ) -> Result<Message, Message> {
        self.get_or_fit(reply, shape, Audience::Handshake(revision), |reply| {
            shape::for_handshake(reply, shape, revision)
        })
    }

    /// The caller must set the id.
    pub(super) fn for_stateless(
        &mut self,
        reply: Message,
        shape: Shape,
        server_info: Option<&Arc<str>>,
    ) -> Message {
        let audience = Audience::Stateless { server_info: server_info.cloned() };
        let (Ok(fitted) | Err(fitted)) = self.get_or_fit(reply, shape, audience, |reply| {
            let server_info = server_info.map(Arc::as_ref);
            Ok(shape::for_stateless(state::wrap_foreign(reply), shape, server_info))
        });
        fitted
    }

    fn get_or_fit(
        &mut self,
        reply: Message,
        shape: Shape,
        audience: Audience,
        fit: impl FnOnce(Message) -> Result<Message, Message>,
    ) -> Result<Message, Message> {
        if reply.size() < MIN_CACHED_BYTES {
            return fit(reply);
        }
        let address = reply.payload_address();
        let known = self.entries.iter().find(|entry| {
            entry.original.payload_address() == address
                && entry.shape == shape
                && entry.audience == audience
        });
        if let Some(entry) = known {
            return entry.fitted.clone();
        }
        let fitted = fit(reply.clone());
        self.entries.truncate(MAX_ENTRIES - 1);
        self.entries.push_front(Entry { original: reply, shape, audience, fitted: fitted.clone() });
        fitted
    }
}

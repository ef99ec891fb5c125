//! A link to the router that goes at the pace of its HTTP client.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use sump_client::Limits;
use sump_core::router::FrontBytes;
use sump_wire::{Kind, Message};

use super::profile_tokens::Holder;
use super::reply;
use super::unread::{CHUNK_BYTES, Unread};
use crate::daemon::{Daemon, Link};

/// With this share of `max_buffered` unread, a client's further messages stay with the router.
const WINDOW_SHARE: usize = 16;

/// It reports the client's unread bytes to the daemon's budget. Dropping it cancels its calls.
pub struct MeteredLink {
    daemon: Daemon,
    link: Link,
    holder: Option<Arc<Holder>>,
    unread: Unread,
    reported: usize,
    window: usize,
}

/// How many bytes a client may have unread, and still be given more.
pub fn window(limits: &Limits) -> usize {
    limits.max_buffered.div_ceil(WINDOW_SHARE)
}

impl MeteredLink {
    pub fn new(daemon: Daemon, link: Link, holder: Option<Arc<Holder>>, limits: &Limits) -> Self {
        Self {
            daemon,
            link,
            holder,
            unread: Unread::default(),
            reported: 0,
            window: window(limits),
        }
    }

    /// Where the responses that are made from this link's messages must be counted.
    pub fn unread(&self) -> &Unread {
        &self.unread
    }

    pub fn send(&self, message: Message) {
        self.link.send(message);
    }

    /// The next message, once the client has read enough of the earlier ones. `None` means that
    /// the daemon has shut down, or has dropped a client that did not read, or that the client's
    /// token was revoked.
    pub async fn recv(&mut self) -> Option<Message> {
        let Some(holder) = self.holder.clone() else { return self.next_message().await };
        tokio::select! {
            biased;
            () = holder.revoked() => None,
            message = self.next_message() => message,
        }
    }

    async fn next_message(&mut self) -> Option<Message> {
        poll_fn(|cx| {
            if self.report(cx) < self.window {
                self.link.poll_recv(cx)
            } else if self.link.poll_watch(cx) {
                Poll::Pending
            } else {
                Poll::Ready(None)
            }
        })
        .await
    }

    /// Sends a request on a link that has no other, and waits for its reply.
    pub async fn ask(&mut self, request: Message) -> Message {
        let id = request.id().cloned();
        self.send(request);
        while let Some(message) = self.recv().await {
            if message.kind() == Kind::Response {
                return message;
            }
        }
        reply::cut_off().reply(id.as_ref())
    }

    /// Keeps the link for as long as the client has anything to read.
    pub fn drop_when_read(mut self) {
        if self.unread.total() == 0 {
            return;
        }
        let daemon = self.daemon.clone();
        tokio::spawn(async move {
            let read = poll_fn(|cx| {
                let goes_on = self.report(cx) > 0 && self.link.poll_watch(cx);
                if goes_on { Poll::Pending } else { Poll::Ready(()) }
            });
            tokio::select! {
                () = read => {}
                () = daemon.stopping() => {}
            }
        });
    }

    /// Tells the daemon how much is unread, and gives that.
    fn report(&mut self, cx: &Context<'_>) -> usize {
        let unread = self.unread.watch(cx);
        if unread != self.reported {
            self.reported = unread;
            self.link.hold(FrontBytes { incoming: 0, outgoing: unread });
        }
        unread
    }
}

impl Drop for MeteredLink {
    /// The budget no longer counts this client's bytes, so they must not stay in memory. A daemon
    /// that stops gives its clients a last while to read.
    fn drop(&mut self) {
        if self.unread.total() > CHUNK_BYTES && self.daemon.stopping().now_or_never().is_none() {
            self.unread.close_peers_above(CHUNK_BYTES);
        }
    }
}

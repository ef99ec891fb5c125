//! A front's hold on one session of the router. A front first counts each connection with
//! [`Daemon::admit`], and has [`Daemon::refresh`] put any edit of the config in force.

use std::ops::ControlFlow;
use std::task::{Context, Poll};

use sump_core::router::{Delivery, FrontBytes, Origin, Room, SessionId, UnknownName};
use sump_wire::Message;

use super::handle::Daemon;
use super::hub::Hub;

/// Dropping it cancels the client's calls.
pub struct Link {
    daemon: Daemon,
    id: SessionId,
}

impl Link {
    /// Takes a new client, or says why it cannot have the servers or the profile that it names.
    pub fn open(daemon: &Daemon, origin: Origin) -> Result<Self, UnknownName> {
        daemon.update(|hub, now| {
            let id = hub.router.connect(now, origin)?;
            hub.links.insert(id, None);
            Ok(Self { daemon: daemon.clone(), id })
        })
    }

    /// A request that there is no room for is answered with `busy`.
    pub fn send(&self, message: Message) {
        self.daemon.update(|hub, now| hub.router.from_client(now, self.id, message));
    }

    /// The client will send no more. Its calls are finished, and then the link ends.
    pub fn input_ended(&self) {
        self.daemon.update(|hub, now| hub.router.input_ended(now, self.id));
    }

    /// If there is none, the task that last polled the link is woken when there may be.
    pub fn room(&self) -> Room {
        self.daemon.hub().router.room(self.id)
    }

    /// Counts towards `max_buffered` what the front now holds for this client.
    pub fn hold(&self, bytes: FrontBytes) {
        self.daemon.update(|hub, now| hub.router.front_holds(now, self.id, bytes));
    }

    /// Like [`hold`](Self::hold), for a request that is being read by a front that cannot pause.
    /// It changes nothing and gives false if `max_buffered` has no room for that.
    pub fn try_hold(&self, bytes: usize) -> bool {
        self.daemon.update(|hub, now| {
            let fits = hub.router.has_room_for_upload(self.id, bytes);
            if fits {
                hub.router.front_holds(now, self.id, FrontBytes { incoming: bytes, outgoing: 0 });
            }
            fits
        })
    }

    /// Has the task woken by news, without taking a message. Says whether the client is still
    /// connected, which it is not once it has stopped reading while holding too much.
    pub fn poll_watch(&mut self, cx: &mut Context<'_>) -> bool {
        let hub = &mut *self.daemon.hub();
        self.register(hub, cx);
        hub.router.is_connected(self.id)
    }

    /// Gives `take` the client's messages, for as long as there are any and it wants more. Ready at
    /// the end: the client's input ended and all is answered, the daemon has shut down, or the client
    /// was disconnected.
    ///
    /// The task is woken once an empty mailbox has news. So a caller whose `take` has said to stop
    /// must itself come back for the rest.
    ///
    /// `take` runs under the hub's lock.
    pub fn poll_take(
        &mut self,
        cx: &mut Context<'_>,
        mut take: impl FnMut(Message) -> ControlFlow<()>,
    ) -> Poll<()> {
        let hub = &mut *self.daemon.hub();
        self.register(hub, cx);
        // Most polls find nothing, and this look needs neither the clock nor a turn of the router.
        if !hub.router.has_delivery(self.id) {
            return Poll::Pending;
        }
        self.daemon.update_locked(hub, |hub, now| {
            loop {
                match hub.router.take_message(now, self.id) {
                    Delivery::Message(message) => {
                        if take(message).is_break() {
                            return Poll::Pending;
                        }
                    }
                    Delivery::NothingYet => return Poll::Pending,
                    Delivery::End => return Poll::Ready(()),
                }
            }
        })
    }

    /// The next message, or `None` at the end.
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        let mut first = None;
        let end = self.poll_take(cx, |message| {
            first = Some(message);
            ControlFlow::Break(())
        });
        if first.is_some() || end.is_ready() { Poll::Ready(first) } else { Poll::Pending }
    }

    pub async fn recv(&mut self) -> Option<Message> {
        std::future::poll_fn(|cx| self.poll_recv(cx)).await
    }

    fn register(&self, hub: &mut Hub, cx: &Context<'_>) {
        let task = hub.links.get_or_default(self.id);
        if !task.as_ref().is_some_and(|task| task.will_wake(cx.waker())) {
            *task = Some(cx.waker().clone());
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.daemon.update(|hub, now| {
            hub.links.remove(self.id);
            hub.router.disconnect(now, self.id);
        });
    }
}

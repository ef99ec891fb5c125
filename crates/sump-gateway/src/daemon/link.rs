//! One client of the daemon, whichever front it came by.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use sump_client::internal::Alarm;
use sump_core::bridge::{self, Bridge};
use sump_wire::{Kind, Message};

use super::hub::Hub;
use super::{Daemon, Origin};
use sump_core::router::ClientId;

/// What holding a message costs beside its bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 192;

/// With this share of `max_buffered` unread, a client loses notifications; with the larger share,
/// it is no longer read from.
const DROPS_AT_SHARE: usize = 64;
const BACKED_UP_AT_SHARE: usize = 16;

/// A client's side of the hub.
pub(super) struct Mailbox {
    pub bridge: Bridge,
    label: Arc<str>,
    messages: VecDeque<Message>,
    /// The cost of `messages`.
    bytes: usize,
    /// What the client's front holds for it besides.
    front_bytes: usize,
    input_ended: bool,
    task: Option<Waker>,
}

impl Mailbox {
    pub fn wake(&mut self) {
        self.task.take().into_iter().for_each(Waker::wake);
    }

    /// Has the task woken by news, and says when the bridge wants a tick.
    fn watch(&mut self, cx: &Context<'_>) -> Option<Instant> {
        if !self.task.as_ref().is_some_and(|task| task.will_wake(cx.waker())) {
            self.task = Some(cx.waker().clone());
        }
        self.bridge.wake_at()
    }
}

fn cost(message: &Message) -> usize {
    message.size() + MESSAGE_OVERHEAD_BYTES
}

impl Hub {
    pub(super) fn empty_bridge(&mut self, now: Instant, id: ClientId) {
        let Some(mailbox) = self.clients.get_mut(&id) else { return };
        let drops_at = self.config.defaults.max_buffered / DROPS_AT_SHARE;
        self.router.empty_bridge(now, id, &mut mailbox.bridge, |message| {
            if mailbox.bytes <= drops_at || message.kind() != Kind::Notification {
                mailbox.bytes += cost(&message);
                self.mail_bytes += cost(&message);
                mailbox.messages.push_back(message);
            }
        });
        if !mailbox.messages.is_empty() || mailbox.input_ended || mailbox.bridge.wake_at().is_some()
        {
            mailbox.wake();
        }
    }

    /// When all that is held passes `max_buffered`, disconnects the client that holds the most.
    pub(super) fn evict_if_over_budget(&mut self, daemon: &Daemon, now: Instant) -> bool {
        let budget = self.config.defaults.max_buffered;
        let held = self.mail_bytes + self.router.held_bytes().min(budget / 2);
        if held <= budget {
            return false;
        }
        let size = |mailbox: &Mailbox| mailbox.bytes + mailbox.front_bytes;
        let Some((&id, worst)) = self.clients.iter().max_by_key(|(_, it)| size(it)) else {
            return false;
        };
        // What `max_message` allows must get through, even if it is larger than `max_buffered`.
        if worst.messages.len() <= 1 && held - size(worst) <= budget {
            return false;
        }
        daemon.say(&format!("disconnected {}, which holds too much of max_buffered", worst.label));
        self.disconnect(now, id);
        true
    }

    fn disconnect(&mut self, now: Instant, id: ClientId) {
        if let Some(mut mailbox) = self.clients.remove(&id) {
            self.mail_bytes -= mailbox.bytes + mailbox.front_bytes;
            self.router.disconnect(now, id);
            mailbox.wake();
        }
    }
}

/// Dropping it cancels the client's calls.
pub struct Link {
    daemon: Daemon,
    id: ClientId,
    alarm: Alarm,
}

impl Daemon {
    /// Takes a new client, or says why there is no such server as it names.
    pub fn connect(&self, origin: Origin) -> Result<Link, String> {
        let hub = &mut *self.hub();
        let limits = hub.router.limits_for(origin.server.as_deref())?;
        let bridge = Bridge::new(bridge::Settings {
            max_parked: limits.queue_size,
            park_time: limits.max_timeout,
            unguessable: crate::sys::random::unguessable,
        });
        let label = origin.label.clone();
        let id = hub.router.connect(origin)?;
        let messages = VecDeque::new();
        let mailbox = Mailbox {
            bridge,
            label,
            messages,
            bytes: 0,
            front_bytes: 0,
            input_ended: false,
            task: None,
        };
        hub.clients.insert(id, Box::new(mailbox));
        Ok(Link { daemon: self.clone(), id, alarm: Alarm::default() })
    }
}

/// How much more a client may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Plenty,
    /// Its queue is full: only responses and cancellations.
    Full,
    /// It has left too much unread: nothing, until it reads.
    BackedUp,
}

impl Link {
    fn change(&self, change: impl FnOnce(&mut Mailbox, Instant)) {
        self.daemon.update(|hub, now| {
            if let Some(mailbox) = hub.clients.get_mut(&self.id) {
                change(mailbox, now);
            }
            hub.empty_bridge(now, self.id);
        });
    }

    /// A request that there is no room for is answered with `busy`.
    pub fn send(&self, message: Message) {
        self.change(|mailbox, now| mailbox.bridge.from_client(now, message));
    }

    /// The client will send no more. Its calls are finished, and then the link ends.
    pub fn input_ended(&self) {
        self.change(|mailbox, _| {
            mailbox.input_ended = true;
            mailbox.bridge.input_ended();
        });
    }

    /// The task that last polled the link is woken when a full queue has room again.
    pub fn room(&self) -> Room {
        let hub = self.daemon.hub();
        let Some(mailbox) = hub.clients.get(&self.id) else { return Room::Full };
        if mailbox.bytes > hub.config.defaults.max_buffered / BACKED_UP_AT_SHARE {
            return Room::BackedUp;
        }
        // An answer that a server waits for may stand behind any number of requests.
        if hub.router.has_room(self.id) || mailbox.bridge.awaits_client() {
            Room::Plenty
        } else {
            Room::Full
        }
    }

    /// Counts towards `max_buffered` what the front now holds for this client, either way.
    pub fn hold(&self, bytes: usize) {
        self.daemon.update(|hub, _| {
            if let Some(mailbox) = hub.clients.get_mut(&self.id) {
                hub.mail_bytes =
                    hub.mail_bytes + bytes - std::mem::replace(&mut mailbox.front_bytes, bytes);
            }
        });
    }

    /// Like [`hold`](Self::hold), for a request that is being read. It changes nothing and gives
    /// false if the budget has no room for that.
    pub fn try_hold(&self, bytes: usize) -> bool {
        let hub = self.daemon.hub();
        let own = hub.clients.get(&self.id).map_or(0, |mailbox| mailbox.front_bytes);
        let limits = &hub.config.defaults;
        let fits =
            hub.mail_bytes - own + bytes <= (limits.max_buffered / 2).max(limits.max_message);
        drop(hub);
        if fits {
            self.hold(bytes);
        }
        fits
    }

    /// Keeps the link's own deadlines, and has the task woken by news, without taking a message.
    /// Says whether the client is still connected.
    pub fn poll_watch(&mut self, cx: &mut Context<'_>) -> bool {
        loop {
            let mut hub = self.daemon.hub();
            let Some(mailbox) = hub.clients.get_mut(&self.id) else { return false };
            if !self.alarm.poll(cx, mailbox.watch(cx)) {
                return true;
            }
            drop(hub);
            self.change(|mailbox, now| mailbox.bridge.tick(now));
        }
    }

    /// `None` is the end: the client's input ended and all is answered, the daemon has shut down,
    /// or the client was disconnected for holding too much.
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        match self.take(cx) {
            Taken::Message(message) => Poll::Ready(Some(message)),
            Taken::End => Poll::Ready(None),
            Taken::Nothing { wake_at } if !self.alarm.poll(cx, wake_at) => Poll::Pending,
            Taken::Nothing { .. } => {
                self.change(|mailbox, now| mailbox.bridge.tick(now));
                self.poll_recv(cx)
            }
        }
    }

    pub async fn recv(&mut self) -> Option<Message> {
        std::future::poll_fn(|cx| self.poll_recv(cx)).await
    }

    fn take(&self, cx: &Context<'_>) -> Taken {
        let hub = &mut *self.daemon.hub();
        let Some(mailbox) = hub.clients.get_mut(&self.id) else { return Taken::End };
        if let Some(message) = mailbox.messages.pop_front() {
            mailbox.bytes -= cost(&message);
            hub.mail_bytes -= cost(&message);
            return Taken::Message(message);
        }
        if hub.closed || (mailbox.input_ended && mailbox.bridge.is_idle()) {
            return Taken::End;
        }
        // A burst must not make an idle connection expensive.
        mailbox.messages.shrink_to(4);
        Taken::Nothing { wake_at: mailbox.watch(cx) }
    }
}

enum Taken {
    Message(Message),
    Nothing { wake_at: Option<Instant> },
    End,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.daemon.update(|hub, now| hub.disconnect(now, self.id));
    }
}

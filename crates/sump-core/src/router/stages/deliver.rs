//! Hands messages to clients, through their bridges and into their mailboxes, and to supervisors.

use sump_wire::{Kind, Message};

use crate::bridge::{self, Bridge};
use crate::router::ids::{InstanceId, SessionId};
use crate::router::output::Output;
use crate::router::parts::timers::Timer;
use crate::router::parts::{Parts, Step};
use crate::supervisor::{CallOptions, Event};

/// A client that has left this fraction of `max_buffered` unread loses notifications.
const DROPS_NOTIFICATIONS_AT_SHARE: usize = 64;

/// However small `max_buffered` is, a client must get the few notifications that come in one turn.
const MIN_NOTIFICATION_BYTES: usize = 8 * 1024;

/// A client that has gone gets nothing.
pub fn to_client(parts: &mut Parts, id: SessionId, message: Message) {
    if let Some(session) = parts.sessions.find_mut(id) {
        session.bridge.from_router(parts.now, message, &mut parts.shapes);
        empty_bridge(parts, id);
    }
}

/// Tells a session's bridge something, and passes on whatever it sends in return.
pub fn to_bridge(parts: &mut Parts, id: SessionId, tell: impl FnOnce(&mut Bridge)) {
    if let Some(session) = parts.sessions.find_mut(id) {
        tell(&mut session.bridge);
        empty_bridge(parts, id);
    }
}

fn empty_bridge(parts: &mut Parts, id: SessionId) {
    let Some(session) = parts.sessions.find_mut(id) else { return };
    let drops_at =
        (parts.budget.limit() / DROPS_NOTIFICATIONS_AT_SHARE).max(MIN_NOTIFICATION_BYTES);
    let was_empty = session.mailbox.unread_bytes() == 0;
    while let Some(output) = session.bridge.next() {
        let bridge::Output::ToClient(message) = output else {
            parts.steps.push_back(Step::FromBridge(id, output));
            continue;
        };
        if session.mailbox.unread_bytes() <= drops_at || !may_be_dropped(&message) {
            parts.budget.add_message(&message);
            session.mailbox.push(parts.now, message);
        }
    }
    // Once its input has ended, a session ends when its bridge is idle, which no message shows.
    if (was_empty && session.mailbox.unread_bytes() > 0) || session.input_ended {
        parts.outputs.push_back(Output::WakeSession(id));
    }
    let deadline = session.bridge.wake_at();
    if std::mem::replace(&mut session.bridge_deadline, deadline) != deadline {
        match deadline {
            Some(deadline) => parts.timers.set(Timer::Bridge(id), deadline),
            None => parts.timers.clear(Timer::Bridge(id)),
        }
    }
}

/// sump's own notifications are bounded by the calls that they are about.
fn may_be_dropped(message: &Message) -> bool {
    message.kind() == Kind::Notification && !message.method().starts_with("sump/")
}

/// Sends a notification to every session that is attached to an instance.
pub fn to_attached(parts: &mut Parts, id: InstanceId, notification: &Message) {
    let attached = parts.instances.get(id).map(|instance| instance.attached().clone());
    for session in attached.unwrap_or_default() {
        to_client(parts, session, notification.clone());
    }
}

/// Sends a response or a notification to a server. Requests go as jobs.
pub fn to_server(parts: &mut Parts, id: InstanceId, message: Message) {
    debug_assert!(message.kind() != Kind::Request);
    let event = Event::FromClient(message, CallOptions::default());
    parts.outputs.push_back(Output::ToServer(id, event));
}

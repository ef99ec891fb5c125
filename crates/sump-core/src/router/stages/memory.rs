//! Keeps all that is held within `max_buffered`, by reading less from clients and from servers.
//! Only a client that has stopped reading is ever disconnected.

use std::time::Duration;

use crate::router::ids::{InstanceId, SessionId};
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::sessions::Session;
use crate::router::parts::timers::Timer;

/// However much is held, a message of this size still passes, in either direction.
pub const SMALL_MESSAGE_BYTES: usize = 64 * 1024;

/// A client that has left this fraction of `max_buffered` unread is backed up.
const BACKED_UP_AT_SHARE: usize = 16;

/// A client that holds less than this fraction of `max_buffered` is not worth disconnecting.
const EVICTED_FROM_SHARE: usize = 4096;

/// A client has stopped reading once it has neither read nor written for this long.
const STALL_TIME: Duration = Duration::from_secs(2);

/// While memory is short, the clients are checked this often.
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// How much more a client may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Plenty,
    /// Its queue is full: only responses and cancellations.
    Full,
    /// Too much is held for it: nothing, until it reads.
    BackedUp,
}

/// How much may be read from a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Freely,
    /// Memory is short, so no unfinished line may grow past this many bytes.
    Limited(usize),
    /// Its answers would go to a client that is backed up. Its deadlines stand still meanwhile.
    Paused,
}

/// All that counts towards `max_buffered`. A request may overshoot the requests' half by its own
/// size, and must not for that alone stop the answers that would free it.
pub fn total(parts: &Parts) -> usize {
    let Parts { budget, calls, polls, .. } = parts;
    let requests = calls.bytes().min(budget.request_limit());
    requests + budget.for_clients() + budget.for_servers() + polls.bytes()
}

/// Memory is short from three quarters of the limit on. The rest is for the line that may still grow.
fn is_short(parts: &Parts) -> bool {
    let limit = parts.budget.limit();
    total(parts) > limit - limit / 4
}

/// Whether memory is short, and what clients have yet to read is a good part of it.
fn is_over_for_clients(parts: &Parts) -> bool {
    parts.budget.for_clients() >= parts.budget.limit() / 4 && is_short(parts)
}

/// Whether the limit would be passed even without what is held for this client. One message that
/// `max_message` allows must get through, even if it is larger than `max_buffered`.
fn is_over_without(parts: &Parts, session: &Session) -> bool {
    total(parts).saturating_sub(session.mailbox.held_bytes()) > parts.budget.limit()
}

/// Whether a client must read before more answers are made for it.
pub fn must_read_first(parts: &Parts, session: &Session) -> bool {
    session.mailbox.unread_bytes() > parts.budget.limit() / BACKED_UP_AT_SHARE
}

/// Whether a client's next request would be taken, and not refused as busy.
pub fn takes_requests(parts: &Parts, id: SessionId, session: &Session) -> bool {
    let load = parts.calls.load(id);
    if parts.calls.bytes() >= parts.budget.request_limit() {
        return load.backlog == 0 && load.bytes <= SMALL_MESSAGE_BYTES;
    }
    load.backlog < session.max_backlog
}

/// The last quarter of the limit is kept for answers. While little else is held, a request of any
/// size that `max_message` allows fits.
pub fn has_room_for_upload(parts: &Parts, id: SessionId, bytes: usize) -> bool {
    let own = parts.sessions.find(id).map_or(0, |session| session.mailbox.held_bytes());
    let (others, limit) = (total(parts).saturating_sub(own), parts.budget.limit());
    bytes <= own || others + bytes <= limit - limit / 4 || others <= limit / BACKED_UP_AT_SHARE
}

/// A session that has no room is woken when that may have changed.
pub fn room(parts: &mut Parts, id: SessionId) -> Room {
    let Some(session) = parts.sessions.find(id) else { return Room::Full };
    let holds_much = session.mailbox.held_bytes() > SMALL_MESSAGE_BYTES;
    let must_wait_for_others = holds_much && is_over_without(parts, session);
    let room = if must_read_first(parts, session) || must_wait_for_others {
        Room::BackedUp
    } else if takes_requests(parts, id, session) || session.bridge.awaits_client() {
        // An answer that a server waits for may stand behind any number of requests.
        Room::Plenty
    } else {
        Room::Full
    };
    if (must_wait_for_others || session.mailbox.is_held_back())
        && let Some(session) = parts.sessions.find_mut(id)
    {
        session.mailbox.set_waits_for_others(parts.now, must_wait_for_others);
    }
    if room != Room::Plenty {
        parts.sessions.wait_for_room(id);
    }
    if must_wait_for_others {
        parts.budget.note_held_back(total(parts));
    }
    room
}

/// A session's own calls take up less than before.
pub fn wake_if_waiting(parts: &mut Parts, id: SessionId) {
    if parts.sessions.stop_waiting_for_room(id) {
        parts.outputs.push_back(Output::WakeSession(id));
    }
}

/// Wakes every client and server that was held back.
pub fn wake_all(parts: &mut Parts) {
    let waiting = parts.sessions.take_waiting_for_room();
    parts.outputs.extend(waiting.into_iter().map(Output::WakeSession));
    parts.outputs.push_back(Output::WakeServers);
}

pub fn reading(parts: &mut Parts, id: InstanceId) -> Reading {
    if !is_short(parts) {
        return Reading::Freely;
    }
    parts.budget.note_held_back(total(parts));
    if !is_over_for_clients(parts) {
        // If every long line stopped, none would ever end and free its memory.
        let may_grow = parts.budget.largest_server() == Some(id);
        return Reading::Limited(if may_grow { usize::MAX - 1 } else { SMALL_MESSAGE_BYTES });
    }
    let mut owners = parts.scheduler.sent_owners(id).filter_map(|owner| parts.sessions.find(owner));
    if owners.any(|it| must_read_first(parts, it) && !it.mailbox.has_at_most_one()) {
        return Reading::Paused;
    }
    Reading::Limited(SMALL_MESSAGE_BYTES)
}

/// Called at the end of each turn.
pub fn review(parts: &mut Parts) {
    if parts.budget.take_relief(total(parts)) {
        wake_all(parts);
    }
    if is_over_for_clients(parts) {
        parts.timers.set_at_latest(Timer::Budget, parts.now + CHECK_EVERY);
    }
}

/// While memory is short: the client that holds the most among those that have stopped reading.
pub fn client_to_evict(parts: &Parts) -> Option<SessionId> {
    if !is_over_for_clients(parts) {
        return None;
    }
    let sessions = || parts.sessions.all().map(|(_, session)| session);
    // A single message may be held past the limit, for as long as that keeps nobody else waiting.
    let keeps_others_waiting = parts.budget.for_servers() >= SMALL_MESSAGE_BYTES
        || sessions().any(|it| it.mailbox.is_held_back());
    // A client that is held back is not to blame for its silence, unless all wait for each other.
    let is_deadlocked = sessions()
        .filter(|it| it.mailbox.held_bytes() > SMALL_MESSAGE_BYTES)
        .all(|it| it.mailbox.is_held_back() && is_over_without(parts, it));
    let is_to_blame = |session: &Session| {
        let mailbox = &session.mailbox;
        mailbox.active_at() + STALL_TIME <= parts.now
            && mailbox.held_bytes() > parts.budget.limit() / EVICTED_FROM_SHARE
            && (!mailbox.is_held_back() || is_deadlocked)
            && (!mailbox.has_at_most_one()
                || keeps_others_waiting
                || is_over_without(parts, session))
    };
    let stalled = parts.sessions.all().filter(|(_, session)| is_to_blame(session));
    stalled.max_by_key(|(id, session)| (session.mailbox.held_bytes(), *id)).map(|(id, _)| id)
}

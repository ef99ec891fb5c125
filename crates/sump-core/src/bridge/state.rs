//! The `requestState` values that a bridge makes up, and how it tells them from a server's.

use sump_wire::{Message, raw};

/// How every `requestState` that a bridge makes up begins.
pub const STATE_PREFIX: &str = "sump-parked:";

/// Marks the state of a server that is itself a sump, which would otherwise pass for one of ours.
const FOREIGN: &str = "via:";

/// The `requestState` with which a result parks a call, or a retry resumes one.
pub fn parked_state(message: &Message) -> Option<String> {
    prefixed_state(message).filter(|state| unwrap_foreign(state).is_none())
}

/// The state in a message, if it is one of ours or a marked foreign one.
pub(super) fn prefixed_state(message: &Message) -> Option<String> {
    // A search is many times faster than parsing, and nearly always finds nothing.
    if !message.may_mention(STATE_PREFIX) {
        return None;
    }
    let state = message.get_str(&["requestState"])?;
    state.starts_with(STATE_PREFIX).then(|| state.into())
}

/// Marks the state in a server's reply if it looks like one of ours.
pub(super) fn wrap_foreign(reply: Message) -> Message {
    match prefixed_state(&reply) {
        Some(state) => {
            reply.with(&["requestState"], &raw::quote(&format!("{STATE_PREFIX}{FOREIGN}{state}")))
        }
        None => reply,
    }
}

/// The server's own state, if `state` was marked by [`wrap_foreign`].
pub(super) fn unwrap_foreign(state: &str) -> Option<&str> {
    state.strip_prefix(STATE_PREFIX)?.strip_prefix(FOREIGN)
}

/// The JSON of the state that a server's `input_required` result wants back.
pub(super) fn server_state(result: &Message) -> Option<String> {
    result.get(&["requestState"]).filter(|json| *json != "null").map(str::to_owned)
}

//! Asks a client for its roots, which decide with whom it may share a process.

use std::time::Duration;

use sump_wire::Message;

use super::finish::resume;
use super::{attach, deliver, record};
use crate::policy::canonical_json;
use crate::router::ids::{CallId, SessionId};
use crate::router::parts::Parts;
use crate::router::parts::calls::Stage;
use crate::router::parts::questions::Asker;
use crate::router::parts::sessions::RootsState;
use crate::router::parts::timers::Timer;

/// A client answers from memory, so one that takes longer is busy or never will.
const ROOTS_TIMEOUT: Duration = Duration::from_secs(3);

/// Roots are kept with each instance. A client whose roots are larger than this shares with nobody.
const MAX_ROOTS_BYTES: usize = 64 * 1024;

pub fn ask(parts: &mut Parts, id: SessionId) {
    let Some(session) = parts.sessions.find_mut(id) else { return };
    session.roots = RootsState::Asked;
    // An answer to an earlier question may be out of date.
    for (number, _) in parts.questions.take_from(id, |asker| *asker == Asker::Roots) {
        deliver::to_client(
            parts,
            id,
            Message::cancellation(&number.into(), "the roots have changed"),
        );
    }
    let number = parts.questions.ask(id, Asker::Roots);
    parts.timers.set_at_latest(Timer::Roots(id), parts.now + ROOTS_TIMEOUT);
    deliver::to_client(parts, id, Message::request(number, "roots/list", "{}"));
}

/// Makes a call wait until its client has told its roots, or has taken too long.
pub fn wait_for(parts: &mut Parts, call: CallId, session: SessionId) {
    record::begin(parts, call);
    parts.calls.set_stage(call, Stage::AwaitsRoots);
    if parts.sessions.get(session).is_some_and(|session| session.roots == RootsState::NotAsked) {
        ask(parts, session);
    }
}

pub fn on_answer(parts: &mut Parts, id: SessionId, answer: &Message) {
    let state = if answer.is_error() {
        RootsState::NotListed
    } else if answer.size() > MAX_ROOTS_BYTES {
        RootsState::Late
    } else {
        RootsState::Listed(canonical_json(answer.body()).into())
    };
    settle(parts, id, state);
}

pub fn time_out(parts: &mut Parts, id: SessionId) {
    settle(parts, id, RootsState::Late);
}

fn settle(parts: &mut Parts, id: SessionId, state: RootsState) {
    let Some(session) = parts.sessions.find_mut(id) else { return };
    session.roots = state;
    parts.timers.clear(Timer::Roots(id));
    attach::reattach(parts, id);
    let waiting = parts.calls.of_session(id).filter(|(_, call)| call.stage() == Stage::AwaitsRoots);
    for call in waiting.map(|(call, _)| call).collect::<Vec<_>>() {
        resume(parts, call);
    }
}

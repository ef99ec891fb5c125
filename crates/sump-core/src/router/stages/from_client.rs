//! What a client sends, once its bridge has put it into the router's terms, and a client's leaving.

use std::sync::Arc;

use sump_wire::era::ClientIdentity;
use sump_wire::{Id, Kind, Message, code};

use super::finish::{Ending, finish, resume};
use super::resolve::{Arrival, resolve};
use super::{attach, confirm, deliver, memory, roots};
use crate::bridge;
use crate::router::ids::{CallId, Done, SessionId};
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::calls::Stage;
use crate::router::parts::questions::Asker;
use crate::router::parts::sessions::RootsState;
use crate::router::parts::sharing::{Key, Roots};
use crate::router::parts::timers::Timer;

const CLIENT_GONE: &str = "the client has gone";

/// Takes a message as the client wrote it.
pub fn on_message(parts: &mut Parts, id: SessionId, message: Message) {
    let Some(session) = parts.sessions.find_mut(id) else { return };
    if session.note_declaration(&message) {
        attach::reattach(parts, id);
    }
    if message.method() == "notifications/initialized" {
        on_initialized(parts, id);
    }
    let now = parts.now;
    deliver::to_bridge(parts, id, |bridge| bridge.from_client(now, message));
}

/// A process that was started for this client's `initialize` can be shared once the roots are known.
fn on_initialized(parts: &mut Parts, id: SessionId) {
    let awaits_roots = |instance| {
        parts.instances.get(instance).is_some_and(|it| it.key.roots() == Some(&Roots::Unknown(id)))
    };
    let is_unasked = parts.sessions.get(id).is_some_and(|it| it.roots == RootsState::NotAsked);
    if is_unasked && parts.instances.attachments(id).into_iter().any(awaits_roots) {
        roots::ask(parts, id);
    }
}

pub fn on_bridge_output(parts: &mut Parts, session: SessionId, output: bridge::Output) -> Done {
    // The client may have been disconnected in this turn.
    parts.sessions.find(session)?;
    let call_for = |parts: &Parts, id: Option<&Id>| parts.calls.by_number(session, id?.number()?);
    match output {
        bridge::Output::ToClient(_) => debug_assert!(false, "these go straight to the mailbox"),
        bridge::Output::NextRound(request, identity) => {
            return next_round(parts, call_for(parts, request.id())?, request, identity);
        }
        bridge::Output::GiveUp(error) => {
            return finish(parts, call_for(parts, error.id())?, Ending::Local(error));
        }
        bridge::Output::ToRouter(message, identity) => match (message.kind(), message.cancels()) {
            (Kind::Request, _) => return on_request(parts, session, message, identity),
            (Kind::Response, _) => return on_response(parts, session, message),
            (Kind::Notification, None) => return on_notification(parts, session, &message),
            (Kind::Notification, Some(id)) => {
                let reason = message.get_str(&["reason"]).unwrap_or("cancelled".into());
                return finish(
                    parts,
                    call_for(parts, Some(&id))?,
                    Ending::Cancelled(reason.into()),
                );
            }
        },
    }
    Some(())
}

fn on_request(
    parts: &mut Parts,
    session: SessionId,
    request: Message,
    identity: Option<Arc<ClientIdentity>>,
) -> Done {
    let has_room = memory::takes_requests(parts, session, parts.sessions.get(session)?);
    let number = request.id().and_then(Id::number)?;
    let id = parts.calls.begin(parts.now, session, number, request, identity);
    resolve(parts, id, if has_room { Arrival::HasRoom } else { Arrival::QueueFull })
}

/// A round is the call's own request with the client's input, so it cannot name another tool.
fn next_round(
    parts: &mut Parts,
    id: CallId,
    round: Message,
    identity: Option<Arc<ClientIdentity>>,
) -> Done {
    let call = parts.calls.get_mut(id).filter(|call| call.stage() == Stage::BetweenRounds)?;
    call.identity = identity;
    let is_input = |key: &str| matches!(key, "inputResponses" | "requestState");
    let mut request = call.request.without(&[], is_input);
    for key in ["inputResponses", "requestState"] {
        if let Some(json) = round.get(&[key]) {
            request = request.with(&[key], json);
        }
    }
    parts.calls.begin_round(id, request);
    resume(parts, id);
    Some(())
}

fn on_response(parts: &mut Parts, session: SessionId, response: Message) -> Done {
    match parts.questions.take(session, response.id()?.number()?)? {
        Asker::Server(instance, id) => deliver::to_server(parts, instance, response.with_id(id)),
        Asker::Roots => roots::on_answer(parts, session, &response),
        Asker::Confirmation(call) => confirm::on_elicited(parts, call, &response)?,
    }
    Some(())
}

/// Passes a notification to the running servers that it can concern.
fn on_notification(parts: &mut Parts, id: SessionId, notification: &Message) -> Done {
    // Some servers run a request that has no id, which would take it around every check.
    if !notification.method().starts_with("notifications/") {
        return Some(());
    }
    let session = parts.sessions.get(id)?;
    let is_about_roots = notification.method() == attach::ROOTS_CHANGED;
    let has_one_server = session.origin.server.is_some();
    let were_asked = !matches!(session.roots, RootsState::NotListed | RootsState::NotAsked);
    for at in parts.instances.attachments(id) {
        let instance = parts.instances.get(at)?;
        // A process whose roots sump knows is told once it is clear that it stays with this client.
        let asks_client =
            instance.key != Key::Shared && !matches!(instance.key.roots(), Some(Roots::Listed(_)));
        if instance.is_ready() && if is_about_roots { asks_client } else { has_one_server } {
            deliver::to_server(parts, at, notification.clone());
        }
    }
    if is_about_roots && were_asked {
        roots::ask(parts, id);
    }
    Some(())
}

/// Cancels a client's calls, and lets go of all that was held for it.
pub fn disconnect(parts: &mut Parts, id: SessionId) -> Done {
    parts.sessions.find(id)?;
    let cancelled = Ending::Cancelled(CLIENT_GONE.into());
    for call in parts.calls.of_session(id).map(|(call, _)| call).collect::<Vec<_>>() {
        finish(parts, call, cancelled.clone());
    }
    for (_, asker) in parts.questions.take_from(id, |_| true) {
        if let Asker::Server(instance, theirs) = asker {
            let error = Message::error(Some(&theirs), code::INTERNAL_ERROR, CLIENT_GONE, None);
            deliver::to_server(parts, instance, error);
        }
    }
    for instance in parts.instances.attachments(id) {
        attach::detach(parts, id, instance);
    }
    parts.calls.forget_session(id);
    parts.confirmations.remove_session(id);
    parts.timers.clear(Timer::Bridge(id));
    parts.timers.clear(Timer::Roots(id));
    let mut mailbox = parts.sessions.remove(id)?.mailbox;
    while let Some(message) = mailbox.pop(parts.now) {
        parts.budget.remove_message(&message);
    }
    parts.budget.change_front_bytes(mailbox.held_bytes(), 0);
    parts.outputs.push_back(Output::WakeSession(id));
    Some(())
}

/// A client has taken a message. If it has now read enough, the calls that waited for that go on.
pub fn on_read(parts: &mut Parts, id: SessionId) -> Done {
    let session = parts.sessions.get(id)?;
    if session.has_calls_awaiting_reader && !memory::must_read_first(parts, session) {
        parts.sessions.find_mut(id)?.has_calls_awaiting_reader = false;
        let waiting =
            parts.calls.of_session(id).filter(|(_, it)| it.stage() == Stage::AwaitsReader);
        for call in waiting.map(|(call, _)| call).collect::<Vec<_>>() {
            resume(parts, call);
        }
    }
    Some(())
}

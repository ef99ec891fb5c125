//! Holds a call until a person has said yes, and until that is on disk.

use std::time::{Duration, Instant};

use sump_wire::{Message, code};

use super::finish::{Ending, finish, resume, stop_waiting};
use super::schedule::shutting_down;
use super::{deliver, record};
use crate::history::{Entry, SAVE_TIMEOUT, Saved};
use crate::method::QUESTION;
use crate::overview::{PendingCall, millis};
use crate::policy::{Caller, ConfirmBy, Effect, Question, ToolCall, is_yes, refusal};
use crate::router::ids::{CallId, Done, InstanceId};
use crate::router::lists::Listing;
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::calls::{Consent, Stage};
use crate::router::parts::confirmations::{Pending, Subject};
use crate::router::parts::questions::Asker;
use crate::router::parts::timers::Timer;

/// Short enough to type, and long enough that a mistyped id is not another call's.
const ID_CHARS: usize = 8;

/// A person's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
}

/// Makes a call pending, and asks whoever may answer.
pub fn ask(parts: &mut Parts, id: CallId, instance: InstanceId, by: ConfirmBy) -> Done {
    parts.calls.get_mut(id)?.tool_mut()?.consent = Consent::Asked;
    record::update(parts, id);
    let call = parts.calls.get(id)?;
    let subject = ToolCall::of(&call.request).and_then(|params| {
        params.check_arguments()?;
        Ok(params.canonical_arguments())
    });
    let (server, tool) = (call.server()?.clone(), call.tool()?.name.clone());
    let subject = match subject {
        Ok(arguments) => Subject { session: call.session, server: server.clone(), tool, arguments },
        Err(bad) => {
            return finish(parts, id, Ending::error(code::INVALID_PARAMS, &bad.to_string()));
        }
    };
    if parts.closing_at.is_some() {
        return finish(parts, id, shutting_down(&server));
    }
    if parts.confirmations.take_grant(parts.now, &subject) {
        return save(parts, id);
    }
    if let Some(earlier) = parts.confirmations.with_subject(&subject) {
        finish(parts, earlier, refusal::replaced(&server, &subject.tool));
    }
    let limits = &parts.servers.find(&server)?.config.limits;
    let others = parts.confirmations.pending().filter(|(_, it)| it.subject.server == server);
    if others.count() >= limits.queue_size {
        return finish(parts, id, refusal::too_many(&server));
    }
    parts.timers.set(Timer::Call(id), parts.now + limits.confirm_timeout);
    let stated_effect = stated_effect(parts, instance, &subject);
    let pending = Pending { id: fresh_id(parts), subject, since: parts.now, stated_effect };
    let shown = describe(parts, parts.now, id, &pending)?;
    parts.confirmations.add(id, pending);
    parts.calls.set_stage(id, Stage::AwaitsYes);
    ask_caller(parts, id, by, &shown)
}

/// It is only shown, so a list from the cache will do.
fn stated_effect(parts: &Parts, instance: InstanceId, subject: &Subject) -> Option<Effect> {
    let config = &parts.servers.find(&subject.server)?.config;
    config.policy(&subject.tool, Caller::default()).configured_effect.or_else(|| {
        let tools = parts.catalogs.get(instance)?.catalog().items(Listing::Tools);
        let listed = tools.iter().find(|tool| *tool.key == *subject.tool)?;
        Effect::is_annotated(&listed.json).then(|| Effect::of_tool(&listed.json))
    })
}

fn fresh_id(parts: &Parts) -> String {
    loop {
        let secret = (parts.unguessable)().to_ascii_lowercase();
        let id = &secret[secret.len().saturating_sub(ID_CHARS)..];
        if parts.confirmations.with_id(id).is_none() {
            return id.to_owned();
        }
    }
}

/// The owner can always answer. This also asks the call's own client, if that may answer.
fn ask_caller(parts: &mut Parts, id: CallId, by: ConfirmBy, shown: &PendingCall) -> Done {
    let call = parts.calls.get(id)?;
    let (session_id, number, session) =
        (call.session, call.number, parts.sessions.get(call.session)?);
    if session.origin.is_guest {
        let notification = Message::notification(QUESTION, &serde_json::to_string(shown).ok()?);
        deliver::to_client(parts, session_id, notification);
    } else if by == ConfirmBy::Client
        && !session.origin.holds_profile_token
        && session.bridge.accepts_forms(number)
    {
        let &PendingCall { ref client, ref server, ref tool, ref arguments, effect, .. } = shown;
        let (arguments, whole_at) = (arguments.get(), "sump status --json");
        let params = Question { client, server, tool, arguments, effect, whole_at }.params();
        let question = parts.questions.ask(session_id, Asker::Confirmation(id));
        let (now, request) = (parts.now, Message::request(question, "elicitation/create", &params));
        deliver::to_bridge(parts, session_id, |bridge| bridge.ask_about(now, number, request));
    }
    Some(())
}

/// A pending call as people are shown it.
pub fn describe(parts: &Parts, now: Instant, id: CallId, pending: &Pending) -> Option<PendingCall> {
    let Subject { session, server, tool, .. } = &pending.subject;
    let arguments = ToolCall::of(&parts.calls.get(id)?.request).ok()?.arguments;
    Some(PendingCall {
        id: pending.id.clone(),
        client: parts.sessions.get(*session)?.name().to_string(),
        server: server.to_string(),
        tool: tool.to_string(),
        arguments: serde_json::from_str(arguments).ok()?,
        effect: pending.stated_effect.unwrap_or(Effect::Destructive),
        annotated: pending.stated_effect.is_some(),
        age_ms: millis(now - pending.since),
    })
}

/// A client has answered the elicitation. An error is nobody's answer, so the owner still may.
pub fn on_elicited(parts: &mut Parts, id: CallId, reply: &Message) -> Done {
    if reply.is_error() {
        return Some(());
    }
    if !is_yes(reply.body()) {
        return answer(parts, id, Answer::No);
    }
    // `confirm_by` may have become "owner" since the client was asked.
    let call = parts.calls.get(id)?;
    let caller = parts.servers.caller(&parts.sessions.get(call.session)?.origin);
    let policy = parts.servers.find(call.server()?)?.config.policy(&call.tool()?.name, caller);
    if policy.confirm_by == ConfirmBy::Client { answer(parts, id, Answer::Yes) } else { Some(()) }
}

pub fn answer(parts: &mut Parts, id: CallId, answer: Answer) -> Done {
    let call = parts.calls.get(id)?;
    debug_assert_eq!(call.stage(), Stage::AwaitsYes);
    if answer == Answer::No {
        let refused = refusal::refused(call.server()?, &call.tool()?.name);
        return finish(parts, id, refused);
    }
    stop_waiting(parts, id, "the call has been confirmed");
    save(parts, id)
}

/// A confirmed call goes on only once the history has it, so that no crash can hide that it ran.
fn save(parts: &mut Parts, id: CallId) -> Done {
    parts.calls.set_stage(id, Stage::AwaitsRecord);
    let Some(record) = record::describe(parts, id) else { return go_on(parts, id) };
    parts.outputs.push_back(Output::Record(Entry::Confirmed(record)));
    parts.timers.set(Timer::Call(id), parts.now + SAVE_TIMEOUT);
    Some(())
}

pub fn on_saved(parts: &mut Parts, Saved { id, outcome }: Saved) -> Done {
    let id = CallId(id.0);
    let call = parts.calls.find(id).filter(|call| call.stage() == Stage::AwaitsRecord);
    match (call.and_then(|call| call.server.clone()), outcome) {
        (None, _) => None,
        (Some(_), Ok(())) => go_on(parts, id),
        (Some(server), Err(problem)) => finish(parts, id, refusal::not_recorded(&server, &problem)),
    }
}

/// The only place at which a call gains consent.
fn go_on(parts: &mut Parts, id: CallId) -> Done {
    parts.calls.get_mut(id)?.tool_mut()?.consent = Consent::Given;
    resume(parts, id);
    Some(())
}

/// A call has waited too long for its yes, or for its record.
pub fn time_out(parts: &mut Parts, id: CallId) -> Done {
    let call = parts.calls.get(id)?;
    let (server, tool) = (call.server()?, &call.tool()?.name);
    let failure = match parts.confirmations.pending().find(|(pending, _)| *pending == id) {
        Some((_, pending)) => {
            let waited = Duration::from_secs((parts.now - pending.since).as_secs());
            let limit = parts.servers.find(server).map(|it| it.config.limits.confirm_timeout);
            refusal::timed_out(server, tool, limit.unwrap_or(waited))
        }
        None => refusal::not_recorded(server, "the disk did not answer in time"),
    };
    finish(parts, id, failure)
}

/// Takes a guest's `sump/confirm`: a yes, given ahead, for one later call with these arguments.
pub fn grant(parts: &mut Parts, id: CallId) -> Done {
    let call = parts.calls.get(id)?;
    let (server, tool) = (call.server()?.clone(), ToolCall::of(&call.request).ok()?);
    let config = match parts.servers.named_by(&parts.sessions.get(call.session)?.origin, &server) {
        Ok(server) => &server.config,
        Err(unknown) => {
            return finish(parts, id, Ending::error(code::INVALID_PARAMS, &unknown.to_string()));
        }
    };
    let arguments = tool.canonical_arguments();
    let subject = Subject {
        session: call.session,
        server: server.clone(),
        tool: tool.name.into(),
        arguments,
    };
    // A scene's earlier calls may run for a long time before this one is made.
    let lapses_at = parts.now + config.limits.max_timeout;
    let has_room = parts.confirmations.grant(parts.now, subject, lapses_at);
    finish(
        parts,
        id,
        if has_room { Ending::result("{}") } else { refusal::too_many(&server).into() },
    )
}

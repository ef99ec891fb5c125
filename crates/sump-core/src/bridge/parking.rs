//! A handshake server asks its client in the middle of a call. A stateless client cannot be asked,
//! so it gets `input_required` while the call stays parked at the server, and its retry resumes it.

use std::time::Instant;

use super::stateless::Call;
use super::{Bridge, STATE_PREFIX, capability};
use sump_wire::{Id, Message, code, raw};

const MOST_QUESTIONS_IN_A_CALL: usize = 64;

/// Marks the `requestState` of a server that is itself a sump, which would pass for one of ours.
const FOREIGN: &str = "via:";

pub(super) struct Question {
    /// The id of the server's request.
    pub id: Id,
    key: String,
    /// The request as a value of `inputRequests`.
    json: String,
}

pub(super) struct Parked {
    state: String,
    /// The server's answer, if it did not wait for the client's.
    pub reply: Option<Message>,
}

impl Bridge {
    pub(super) fn park(&mut self, now: Instant, id: Id, request: &Message) {
        let (method, params) = (request.method(), request.body());
        if !capability::is_input(method) {
            let problem = format!("the client does not take {method}");
            return self.out.refuse(&id, code::METHOD_NOT_FOUND, &problem);
        }
        let key = format!("input-{}", self.out.number());
        let has_room = self.waiting.len() < self.settings.max_parked;
        let lacks = |call: &Call| capability::missing(&call.wishes.capabilities, method, params);
        let declared = self.identity.as_ref().map_or("{}", |identity| &identity.capabilities);
        let mut missing = capability::missing(declared, method, params);
        let mut calls: Vec<_> = self
            .stateless_calls()
            .filter(|(_, call)| call.target.is_some())
            .filter(|(_, call)| call.parked.as_ref().is_none_or(|parked| parked.reply.is_none()))
            .collect();
        // Nothing names the request's call. Any call of this client can carry it, and the answer
        // reaches the server all the same. One that is not parked can do so at once.
        let chosen = calls
            .iter_mut()
            .filter(|(_, call)| lacks(call).is_none())
            .max_by_key(|(number, call)| (call.parked.is_none(), *number));
        let Some((number, call)) = chosen else {
            if let [(_, call)] = &mut calls[..] {
                missing = lacks(call);
                // Servers ask for roots unprompted.
                call.lacked = missing.filter(|_| method != "roots/list").or(call.lacked);
            }
            let problem = missing.map(capability::explain).unwrap_or_default();
            return self.out.refuse(&id, code::METHOD_NOT_FOUND, &problem);
        };
        let (number, is_parked) = (*number, call.parked.is_some());
        if call.questions.len() >= MOST_QUESTIONS_IN_A_CALL || !(is_parked || has_room) {
            let problem = "too many requests already wait for this client";
            return self.out.refuse(&id, code::INTERNAL_ERROR, problem);
        }
        let params = request.without(&[], |key| matches!(key, "elicitationId" | "task"));
        let json = format!(r#"{{"method":"{method}","params":{}}}"#, params.body());
        call.questions.push(Question { id, key, json });
        if !is_parked {
            self.ask_for_retry(now, number);
        }
    }

    fn ask_for_retry(&mut self, now: Instant, number: u64) {
        let Some(super::Call::Stateless(call)) = self.calls.get_mut(&number).map(Box::as_mut)
        else {
            return;
        };
        let state = format!("{STATE_PREFIX}{}", (self.settings.unguessable)());
        let member = |question: &Question| format!(r#""{}":{}"#, question.key, question.json);
        let requests = call.questions.iter().map(member).collect::<Vec<_>>().join(",");
        let result = format!(
            r#"{{"resultType":"input_required","inputRequests":{{{requests}}},"requestState":{}}}"#,
            raw::quote(&state)
        );
        self.out.client(Message::result(&call.id, &result));
        call.parked = Some(Parked { state, reply: None });
        self.waiting.insert(number, now + self.settings.park_time);
    }

    pub(super) fn resume(&mut self, now: Instant, state: &str, retry: Call, request: &Message) {
        let is_it = |call: &Call| {
            call.parked.as_ref().is_some_and(|parked| parked.state == state)
                && call.target == retry.target
        };
        let found = self.stateless_calls().find(|(_, call)| is_it(call)).map(|(number, _)| number);
        let Some((number, super::Call::Stateless(mut call))) =
            found.and_then(|number| Some((number, *self.calls.remove(&number)?)))
        else {
            let problem = "this requestState has expired, was already used, or is another call's";
            return self.out.fail(&retry.id, code::INVALID_PARAMS, problem);
        };
        self.waiting.remove(&number);
        (call.id, call.wishes) = (retry.id, retry.wishes);
        let answers = request.get(&["inputResponses"]).unwrap_or("{}");
        call.questions.retain(|question| {
            let answer = raw::get(answers, &[&question.key]).filter(|json| json.starts_with('{'));
            if let Some(answer) = answer {
                self.out.router(Message::result(&question.id, answer), None);
            }
            answer.is_none()
        });
        if let Some(reply) = call.parked.take().and_then(|parked| parked.reply) {
            return self.stateless_reply(number, call, reply);
        }
        let has_questions = !call.questions.is_empty();
        self.calls.insert(number, Box::new(super::Call::Stateless(call)));
        if has_questions {
            self.ask_for_retry(now, number);
        }
    }

    pub(super) fn forget_question(&mut self, id: &Id) {
        for (_, call) in self.stateless_calls() {
            call.questions.retain(|question| question.id != *id);
        }
    }
}

/// The `requestState` with which a result parks a call, or a retry resumes one.
pub fn parked_state(message: &Message) -> Option<String> {
    prefixed_state(message).filter(|state| unwrap_foreign(state).is_none())
}

fn prefixed_state(message: &Message) -> Option<String> {
    message.body().contains(STATE_PREFIX).then_some(())?;
    message
        .get_str(&["requestState"])
        .filter(|state| state.starts_with(STATE_PREFIX))
        .map(Into::into)
}

pub(super) fn wrap_foreign(reply: Message) -> Message {
    match prefixed_state(&reply) {
        Some(state) => {
            reply.with(&["requestState"], &raw::quote(&format!("{STATE_PREFIX}{FOREIGN}{state}")))
        }
        None => reply,
    }
}

pub(super) fn unwrap_foreign(state: &str) -> Option<&str> {
    state.strip_prefix(STATE_PREFIX)?.strip_prefix(FOREIGN)
}

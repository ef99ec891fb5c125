//! A client of the handshake era: its identity, the requests that it is asked, and the rounds that
//! the bridge runs for it when a stateless server wants input.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::shape::{self, Shape};
use super::{Asker, Bridge, CLIENT_GONE, Output, capability};
use sump_wire::era::{self, ClientIdentity};
use sump_wire::{Id, Message, code, raw};

/// More than any dialogue needs. A server that wants more is going in circles.
pub(super) const MOST_ROUNDS: u8 = 32;
const MOST_QUESTIONS_IN_A_ROUND: usize = 64;
/// A round with no questions means "not yet", so the retry must not be instant.
const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Call {
    pub id: Id,
    shape: Shape,
    /// Kept if the server may ask for it again.
    pub request: Option<Message>,
    rounds: u8,
    pub round: Option<Round>,
}

pub(super) struct Round {
    /// The server's `requestState`, as JSON.
    state: Option<String>,
    /// Members of `inputResponses`.
    answers: Vec<String>,
    missing: usize,
}

impl Bridge {
    pub(super) fn handshake_request(&mut self, id: Id, request: Message) {
        self.spoke_handshake = true;
        match request.method() {
            "initialize" => self.identity = Some(Arc::new(identity_of(&request))),
            "logging/setLevel" => {
                let rank = request.get_str(&["level"]).and_then(|level| era::log_rank(&level));
                if let Some(rank) = rank {
                    let identity =
                        self.identity.get_or_insert_with(|| ClientIdentity::sump("{}").into());
                    Arc::make_mut(identity).log_level = Some(era::LOG_LEVELS[rank]);
                }
            }
            _ => {}
        }
        let kept = capability::takes_input(request.method()).then(|| request.clone());
        let shape = Shape::of(request.method());
        let call = Call { id, shape, request: kept, rounds: 0, round: None };
        let number = self.out.forward(request, self.identity.clone());
        self.calls.insert(number, Box::new(super::Call::Handshake(call)));
    }

    pub(super) fn handshake_reply(
        &mut self,
        now: Instant,
        number: u64,
        mut call: Call,
        reply: Message,
    ) {
        let reply = match shape::for_handshake(reply, call.shape) {
            Ok(complete) => return self.out.client(complete.with_id(call.id)),
            Err(incomplete) => incomplete,
        };
        let questions = match self.questions_in(&call, &reply) {
            Ok(questions) => questions,
            Err(problem) => {
                let problem = format!("the server needs more input, but {problem}");
                return self.out.fail(&call.id, code::INTERNAL_ERROR, &problem);
            }
        };
        let state = reply.get(&["requestState"]).filter(|json| *json != "null").map(str::to_owned);
        call.round = Some(Round { state, answers: Vec::new(), missing: questions.len() });
        call.rounds += 1;
        let wait = if questions.is_empty() { PAUSE } else { self.settings.park_time };
        self.waiting.insert(number, now + wait);
        self.calls.insert(number, Box::new(super::Call::Handshake(call)));
        for (key, question) in questions {
            self.ask_client(question, Asker::Round { call: number, key });
        }
    }

    /// The requests in an `input_required` result with their keys, or why they cannot be asked.
    fn questions_in(&self, call: &Call, reply: &Message) -> Result<Vec<(String, Message)>, String> {
        let kind = reply.get_str(&["resultType"]).unwrap_or_default();
        if kind != "input_required" || call.request.is_none() {
            return Err(format!("a result of type {kind:?} has no meaning for this request"));
        }
        if call.rounds == MOST_ROUNDS {
            return Err(format!("it has already asked {MOST_ROUNDS} times"));
        }
        if self.waiting.len() >= self.settings.max_parked {
            return Err(format!("{} calls already wait for this client", self.waiting.len()));
        }
        let mut members = Vec::new();
        let requests = reply.get(&["inputRequests"]).filter(|json| *json != "null");
        raw::members(requests.unwrap_or("{}"), |key, request| {
            if members.len() <= MOST_QUESTIONS_IN_A_ROUND {
                members.push((key, request));
            }
        })
        .map_err(|_| "its inputRequests is no object")?;
        if members.len() > MOST_QUESTIONS_IN_A_ROUND {
            return Err(format!("it asks more than {MOST_QUESTIONS_IN_A_ROUND} things at once"));
        }
        if self.input_ended && !members.is_empty() {
            return Err(CLIENT_GONE.into());
        }
        let question = |(key, request): (&str, &str)| Ok((key.to_owned(), self.question(request)?));
        members.into_iter().map(question).collect()
    }

    fn question(&self, request: &str) -> Result<Message, String> {
        let method = raw::get_str(request, &["method"]).unwrap_or_default();
        let params = raw::get(request, &["params"]).filter(|json| json.starts_with('{'));
        let params = params.unwrap_or("{}");
        if !capability::is_input(&method) {
            return Err(format!("{method:?} is no request for input"));
        }
        let declared = self.identity.as_ref().map_or("{}", |identity| &identity.capabilities);
        if let Some(missing) = capability::missing(declared, &method, params) {
            return Err(capability::explain(missing));
        }
        let question = Message::request(0, &method, params);
        Ok(match capability::wants_url(params) {
            true => question.with(&["elicitationId"], &raw::quote(&(self.settings.unguessable)())),
            false => question,
        })
    }

    pub(super) fn ask_client(&mut self, request: Message, asker: Asker) {
        let number = self.out.number();
        self.asked.insert(number, asker);
        self.out.client(request.with_id(number));
    }

    /// Cancels the requests to the client that `unwanted` picks.
    pub(super) fn withdraw(&mut self, reason: &str, unwanted: impl Fn(&Asker) -> bool) {
        for (number, _) in self.asked.extract_if(.., |_, asker| unwanted(asker)) {
            self.out.client(Message::cancellation(&number.into(), reason));
        }
    }

    pub(super) fn client_answered(&mut self, answer: Message) {
        let asker = answer.id().and_then(Id::number).and_then(|number| self.asked.remove(&number));
        match asker {
            None => {}
            Some(Asker::Router(id)) => self.out.router(answer.with_id(id), self.identity.clone()),
            // `inputResponses` has no way to carry an error.
            Some(Asker::Round { call, .. }) if answer.is_error() => {
                let said = answer.get_str(&["message"]).unwrap_or_default();
                self.give_up(call, &format!("the client refused the server's request: {said}"));
            }
            Some(Asker::Round { call, key }) => {
                let Some(super::Call::Handshake(Call { round: Some(round), .. })) =
                    self.calls.get_mut(&call).map(Box::as_mut)
                else {
                    return;
                };
                round.answers.push(format!("{key}:{}", answer.body()));
                round.missing -= 1;
                self.retry_if_ready(call);
            }
        }
    }

    /// Whether a call's round lacks nothing from the client.
    pub(super) fn is_pausing(&self, number: u64) -> bool {
        matches!(
            self.calls.get(&number).map(Box::as_ref),
            Some(super::Call::Handshake(Call { round: Some(Round { missing: 0, .. }), .. }))
        )
    }

    /// Sends a call again if its round lacks nothing, and says whether it did.
    pub(super) fn retry_if_ready(&mut self, number: u64) -> bool {
        if !self.is_pausing(number) {
            return false;
        }
        self.waiting.remove(&number);
        if let Some(super::Call::Handshake(mut call)) = self.calls.remove(&number).map(|call| *call)
            && let (Some(round), Some(mut retry)) = (call.round.take(), call.request.clone())
        {
            if !round.answers.is_empty() {
                retry =
                    retry.with(&["inputResponses"], &format!("{{{}}}", round.answers.join(",")));
            }
            if let Some(state) = round.state {
                retry = retry.with(&["requestState"], &state);
            }
            let number = self.out.number();
            self.out.queue.push_back(Output::Again(retry.with_id(number), self.identity.clone()));
            self.calls.insert(number, Box::new(super::Call::Handshake(call)));
        }
        true
    }
}

fn identity_of(initialize: &Message) -> ClientIdentity {
    let mut capabilities = capability::without_tasks(initialize.get(&["capabilities"]));
    if raw::get(&capabilities, &["roots", "listChanged"]).is_some() {
        capabilities = raw::set(&capabilities, &["roots"], "{}");
    }
    let mut identity = ClientIdentity::sump(&capabilities);
    if let Some(info) = initialize.get(&["clientInfo"]).filter(|json| json.starts_with('{')) {
        identity.info = info.to_owned();
    }
    identity
}

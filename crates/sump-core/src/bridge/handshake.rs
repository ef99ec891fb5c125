//! The side of a bridge that serves the handshake era: the client's identity, its calls, and the
//! rounds of input that the bridge runs for it when a stateless server wants some.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sump_wire::era::{self, ClientIdentity};
use sump_wire::{Id, Message, code, raw};

use super::asked::{Asked, Asker};
use super::content::Revision;
use super::id_index::LazyIdIndex;
use super::outputs::{CLIENT_GONE, Outputs};
use super::settings::Settings;
use super::shape::Shape;
use super::shape_cache::ShapeCache;
use super::{capability, state};
use crate::table::Table;

/// More than any dialogue needs. A server that wants more is going in circles.
pub(super) const MAX_ROUNDS: u8 = 32;
const MAX_QUESTIONS_IN_A_ROUND: usize = 64;
/// A round with no questions means "not yet", so the next one must not follow at once.
const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct HandshakeSide {
    settings: Settings,
    identity: Option<Arc<ClientIdentity>>,
    revision: Revision,
    /// Whether the client has sent any request of this era, and so expects plain notifications.
    is_used: bool,
    /// By the number under which the router knows them.
    calls: Table<u64, Call>,
    by_client_id: LazyIdIndex,
    /// The calls that are between two rounds, by their number and by their deadline.
    rounds: BTreeMap<u64, Round>,
    deadlines: BTreeSet<(Instant, u64)>,
    asked: Asked,
}

struct Call {
    client_id: Id,
    kind: CallKind,
    /// It is kept only if the server may ask for it again.
    request: Option<Message>,
    rounds: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallKind {
    Initialize,
    Mcp(Shape),
    /// A method of sump's own. It belongs to no era, so its reply passes unchanged.
    Control,
}

struct Round {
    deadline: Instant,
    /// The server's `requestState`, as JSON.
    state: Option<String>,
    /// The ids under which the client was asked.
    questions: Vec<u64>,
    /// The members of `inputResponses` so far, as JSON.
    answers: Vec<String>,
}

impl Round {
    fn is_answered(&self) -> bool {
        self.answers.len() == self.questions.len()
    }
}

impl HandshakeSide {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            identity: None,
            revision: Revision::default(),
            is_used: false,
            calls: Table::default(),
            by_client_id: LazyIdIndex::default(),
            rounds: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            asked: Asked::default(),
        }
    }

    pub fn identity(&self) -> Option<Arc<ClientIdentity>> {
        self.identity.clone()
    }

    /// The JSON of the capabilities that the client declared, if it has opened.
    pub fn capabilities(&self) -> Option<&str> {
        self.identity.as_ref().map(|identity| identity.capabilities.as_str())
    }

    pub fn is_used(&self) -> bool {
        self.is_used
    }

    pub fn has_call(&self, number: u64) -> bool {
        self.calls.contains(number)
    }

    pub fn runs_rounds(&self, number: u64) -> bool {
        self.calls.get(number).is_some_and(|call| call.kind != CallKind::Control)
    }

    pub fn find_by_client_id(&mut self, id: &Id) -> Option<u64> {
        self.by_client_id
            .find(id, self.calls.iter().map(|(number, call)| (&call.client_id, number)))
    }

    pub fn awaits_client(&self) -> bool {
        !self.asked.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    pub fn on_request(&mut self, client_id: Id, request: Message, out: &mut Outputs) {
        self.is_used = true;
        let mut kind = CallKind::Mcp(Shape::of(request.method()));
        match request.method() {
            "initialize" => {
                self.identity = Some(Arc::new(identity_of(&request)));
                kind = CallKind::Initialize;
            }
            "logging/setLevel" => self.set_log_level(&request),
            _ => {}
        }
        let kept = capability::takes_input(request.method()).then(|| request.clone());
        let number = out.forward(request, self.identity());
        self.insert(number, Call { client_id, kind, request: kept, rounds: 0 });
    }

    /// Takes a request for one of sump's own methods, from a client of either era.
    pub fn on_control_request(&mut self, client_id: Id, request: Message, out: &mut Outputs) {
        let number = out.forward(request, None);
        self.insert(number, Call { client_id, kind: CallKind::Control, request: None, rounds: 0 });
    }

    fn set_log_level(&mut self, request: &Message) {
        if let Some(rank) = request.get_str(&["level"]).and_then(|level| era::log_rank(&level)) {
            let identity = self.identity.get_or_insert_with(|| ClientIdentity::sump("{}").into());
            Arc::make_mut(identity).log_level = Some(era::LOG_LEVELS[rank]);
        }
    }

    fn insert(&mut self, number: u64, call: Call) {
        self.by_client_id.insert(&call.client_id, number);
        self.calls.insert(number, call);
    }

    /// Forgets a call, and withdraws its open questions for this reason.
    fn remove(&mut self, number: u64, reason: &str, out: &mut Outputs) -> Option<Call> {
        let call = self.calls.remove(number)?;
        self.calls.shrink_if_empty();
        self.by_client_id.remove(&call.client_id, number);
        self.end_round(number, reason, out);
        Some(call)
    }

    /// Takes the router's last word on a call, which may also come between two rounds.
    pub fn on_reply(
        &mut self,
        number: u64,
        reply: Message,
        shaped: &mut ShapeCache,
        out: &mut Outputs,
    ) {
        let Some(call) = self.remove(number, "the call has ended", out) else { return };
        let shape = match call.kind {
            CallKind::Control => return out.client(reply.with_id(call.client_id)),
            CallKind::Initialize => {
                if let Some(version) = reply.get_str(&["protocolVersion"]) {
                    self.revision = Revision::of(&version);
                }
                Shape::Plain
            }
            CallKind::Mcp(shape) => shape,
        };
        match shaped.for_handshake(reply, shape, self.revision) {
            Ok(complete) => out.client(complete.with_id(call.client_id)),
            Err(incomplete) => {
                let problem = needs_input_but(&unusable_type(&incomplete));
                out.fail(&call.client_id, code::INTERNAL_ERROR, &problem);
            }
        }
    }

    pub fn cancel(&mut self, number: u64, reason: &str, out: &mut Outputs) {
        if self.remove(number, reason, out).is_some() {
            out.cancel_at_router(number, reason);
        }
    }

    /// Asks the client the questions of an `input_required` result.
    pub fn between_rounds(
        &mut self,
        now: Instant,
        number: u64,
        result: &Message,
        input_ended: bool,
        out: &mut Outputs,
    ) {
        self.end_round(number, "the server has asked something else", out);
        let Some(call) = self.calls.get(number) else { return };
        let questions = match self.questions_in(call, result) {
            Ok(questions) if questions.is_empty() || !input_ended => questions,
            Ok(_) => return out.give_up(number, &needs_input_but(CLIENT_GONE)),
            Err(problem) => return out.give_up(number, &needs_input_but(&problem)),
        };
        let deadline = now + if questions.is_empty() { PAUSE } else { self.settings.park_time };
        let questions = questions
            .into_iter()
            .map(|(key, request)| self.asked.ask(request, Asker::Round { call: number, key }, out))
            .collect();
        let state = state::server_state(result);
        self.rounds.insert(number, Round { deadline, state, questions, answers: Vec::new() });
        self.deadlines.insert((deadline, number));
    }

    /// The requests in an `input_required` result with their keys, or why they cannot be asked.
    fn questions_in(
        &self,
        call: &Call,
        result: &Message,
    ) -> Result<Vec<(String, Message)>, String> {
        if !capability::requires_input(result) || call.request.is_none() {
            return Err(unusable_type(result));
        }
        if call.rounds == MAX_ROUNDS {
            return Err(format!("it has already asked {MAX_ROUNDS} times"));
        }
        if self.rounds.len() >= self.settings.max_parked {
            return Err(format!("{} calls already wait for this client", self.rounds.len()));
        }
        let mut members = Vec::new();
        let requests = result.get(&["inputRequests"]).filter(|json| *json != "null");
        raw::members(requests.unwrap_or("{}"), |key, request| {
            if members.len() <= MAX_QUESTIONS_IN_A_ROUND {
                members.push((key, request));
            }
        })
        .map_err(|_| "its inputRequests is no object")?;
        if members.len() > MAX_QUESTIONS_IN_A_ROUND {
            return Err(format!("it asks more than {MAX_QUESTIONS_IN_A_ROUND} things at once"));
        }
        let question = |(key, request): (&str, &str)| Ok((key.to_owned(), self.question(request)?));
        members.into_iter().map(question).collect()
    }

    /// Makes a request of this era from one value of `inputRequests`.
    fn question(&self, request: &str) -> Result<Message, String> {
        let method = raw::get_str(request, &["method"]).unwrap_or_default();
        let params = raw::get(request, &["params"]).filter(|json| json.starts_with('{'));
        let params = params.unwrap_or("{}");
        if !capability::is_input(&method) {
            return Err(format!("{method:?} is no request for input"));
        }
        let declared = self.capabilities().unwrap_or("{}");
        if let Some(missing) = capability::missing(declared, &method, params) {
            return Err(capability::explain(missing));
        }
        let question = Message::request(0, &method, params);
        if !capability::wants_url(params) {
            return Ok(question);
        }
        Ok(question.with(&["elicitationId"], &raw::quote(&(self.settings.unguessable)())))
    }

    /// Passes a request from the router on to the client.
    pub fn ask(&mut self, id: Id, request: Message, out: &mut Outputs) {
        self.asked.ask(request, Asker::Router(id), out);
    }

    /// Cancels at the client a request that the router no longer wants answered.
    pub fn withdraw(&mut self, router_id: &Id, reason: &str, out: &mut Outputs) {
        if let Some(number) = self.asked.find_by_router_id(router_id) {
            self.asked.withdraw(number, reason, out);
        }
    }

    pub fn on_answer(&mut self, answer: Message, out: &mut Outputs) {
        match answer.id().and_then(Id::number).and_then(|number| self.asked.remove(number)) {
            None => {}
            Some(Asker::Router(id)) => out.router(answer.with_id(id), self.identity()),
            // `inputResponses` has no way to carry an error.
            Some(Asker::Round { call, .. }) if answer.is_error() => {
                let said = answer.get_str(&["message"]).unwrap_or_default();
                let problem = format!("the client refused the server's request: {said}");
                self.next_round_or_give_up(call, &problem, out);
            }
            Some(Asker::Round { call, key }) => {
                let Some(round) = self.rounds.get_mut(&call) else {
                    return debug_assert!(false, "a question outlived its round");
                };
                round.answers.push(format!("{key}:{}", answer.body()));
                if round.is_answered() {
                    self.next_round_or_give_up(call, "", out);
                }
            }
        }
    }

    pub fn tick(&mut self, now: Instant, out: &mut Outputs) {
        while let Some(&(_, number)) = self.deadlines.first().filter(|(at, _)| *at <= now) {
            self.next_round_or_give_up(number, &self.settings.no_input_in_time(), out);
        }
    }

    pub fn input_ended(&mut self, out: &mut Outputs) {
        let unanswered = self.rounds.iter().filter(|(_, round)| !round.is_answered());
        for number in unanswered.map(|(number, _)| *number).collect::<Vec<_>>() {
            self.next_round_or_give_up(number, CLIENT_GONE, out);
        }
        self.asked.refuse_all(out);
    }

    /// Sends a call again if its round has every answer. Otherwise the call fails with `problem`.
    fn next_round_or_give_up(&mut self, number: u64, problem: &str, out: &mut Outputs) {
        let Some(round) = self.end_round(number, problem, out) else { return };
        if !round.is_answered() {
            return out.give_up(number, problem);
        }
        let identity = self.identity();
        let Some(Call { request: Some(request), rounds, .. }) = self.calls.get_mut(number) else {
            return debug_assert!(false, "a round outlived its call");
        };
        *rounds += 1;
        let answers =
            (!round.answers.is_empty()).then(|| format!("{{{}}}", round.answers.join(",")));
        out.next_round(number, request, answers.as_deref(), round.state.as_deref(), identity);
    }

    /// Forgets a call's round, if it has one, and withdraws the questions that are still open.
    fn end_round(&mut self, number: u64, reason: &str, out: &mut Outputs) -> Option<Round> {
        let round = self.rounds.remove(&number)?;
        self.deadlines.remove(&(round.deadline, number));
        for question in &round.questions {
            self.asked.withdraw(*question, reason, out);
        }
        Some(round)
    }
}

fn needs_input_but(problem: &str) -> String {
    format!("the server needs more input, but {problem}")
}

fn unusable_type(result: &Message) -> String {
    let kind = result.get_str(&["resultType"]).unwrap_or_default();
    format!("a result of type {kind:?} has no meaning for this request")
}

fn identity_of(initialize: &Message) -> ClientIdentity {
    let mut capabilities = capability::without_tasks(initialize.get(&["capabilities"]));
    // The stateless era has no notification that the roots have changed.
    if raw::get(&capabilities, &["roots", "listChanged"]).is_some() {
        capabilities = raw::set(&capabilities, &["roots"], "{}");
    }
    let mut identity = ClientIdentity::sump(&capabilities);
    if let Some(info) = initialize.get(&["clientInfo"]).filter(|json| json.starts_with('{')) {
        identity.info = info.to_owned();
    }
    identity
}

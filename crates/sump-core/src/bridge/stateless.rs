//! The side of a bridge that serves the stateless era.
//!
//! A stateless client cannot be sent a request. To ask it something, the bridge answers one of its
//! calls with `input_required` and a `requestState` of its own. That call is then *parked*: it goes
//! on at the router, and the client's retry brings the answers and takes the call up again.

use std::sync::Arc;
use std::time::Instant;

use sump_wire::era::{self, STATELESS_VERSION};
use sump_wire::{Id, Message, code, raw};

use super::capability::{self, Capability};
use super::outputs::{CLIENT_GONE, Outputs};
use super::request_meta::{self, RequestMeta};
use super::settings::Settings;
use super::shape::{self, Shape};
use super::shape_cache::ShapeCache;
use super::state::{self, STATE_PREFIX};
use super::stateless_calls::{Call, Calls, ClientState, Question, RouterState};
use crate::policy;

const MAX_QUESTIONS_IN_A_CALL: usize = 64;
const TOO_MANY_WAIT: &str = "too many requests already wait for this client";

const HANDSHAKE_ONLY_METHODS: [&str; 7] = [
    "initialize",
    "ping",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
    "tasks/list",
    "tasks/result",
];

pub(super) struct StatelessSide {
    settings: Settings,
    calls: Calls,
    /// The `serverInfo` from the router's last answer to `initialize`.
    server_info: Option<Arc<str>>,
    /// The most verbose log level that was ever asked of the router.
    router_log_rank: Option<usize>,
}

impl StatelessSide {
    pub fn new(settings: Settings) -> Self {
        Self { settings, calls: Calls::default(), server_info: None, router_log_rank: None }
    }

    /// The JSON of the capabilities that the client declared for a call, if it is one of this side.
    pub fn capabilities(&self, number: u64) -> Option<&str> {
        self.calls.get(number).map(|call| call.meta.capabilities.as_str())
    }

    pub fn has_call(&self, number: u64) -> bool {
        self.calls.get(number).is_some()
    }

    pub fn find_by_client_id(&mut self, id: &Id) -> Option<u64> {
        self.calls.find_by_client_id(id)
    }

    pub fn awaits_client(&self) -> bool {
        self.calls.parked_count() > 0
    }

    pub fn is_idle(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.calls.first_deadline().map(|(deadline, _)| deadline)
    }

    pub fn on_request(
        &mut self,
        now: Instant,
        id: Id,
        mut request: Message,
        meta: RequestMeta,
        out: &mut Outputs,
    ) {
        let method = request.method();
        if HANDSHAKE_ONLY_METHODS.contains(&method) {
            let problem = format!("revision {STATELESS_VERSION} has no method {method}");
            return out.fail(&id, code::METHOD_NOT_FOUND, &problem);
        }
        let number = if method == "server/discover" {
            out.own_request("initialize", &request_meta::initialize_params(&request))
        } else {
            self.raise_log_level(meta.log_rank, out);
            if let Some(state) = state::prefixed_state(&request) {
                let Some(theirs) = state::unwrap_foreign(&state) else {
                    return self.on_retry(now, id, &state, &request, meta, out);
                };
                request = request.with(&["requestState"], &raw::quote(theirs));
            }
            out.forward(request.clone(), None)
        };
        let call = Call {
            request,
            router_token: meta.progress_token.clone(),
            meta,
            client: ClientState::Waiting(id),
            router: RouterState::Running,
            questions: Vec::new(),
            lacked: None,
        };
        self.calls.insert(number, Box::new(call));
    }

    fn raise_log_level(&mut self, wanted: Option<usize>, out: &mut Outputs) {
        if let Some(rank) = wanted
            && self.router_log_rank.is_none_or(|asked| rank < asked)
        {
            self.router_log_rank = Some(rank);
            let params = format!(r#"{{"level":"{}"}}"#, era::LOG_LEVELS[rank]);
            out.own_request("logging/setLevel", &params);
        }
    }

    /// Takes a parked call up again, and passes on the answers that the retry brings.
    fn on_retry(
        &mut self,
        now: Instant,
        id: Id,
        state: &str,
        retry: &Message,
        meta: RequestMeta,
        out: &mut Outputs,
    ) {
        let found = self.calls.find_by_state(state).filter(|number| {
            self.calls.get(*number).is_some_and(|call| repeats(retry, &call.request))
        });
        let Some((number, mut call)) = found.and_then(|n| Some((n, self.calls.remove(n)?))) else {
            let problem = "this requestState has expired, was already used, or is another call's";
            return out.fail(&id, code::INVALID_PARAMS, problem);
        };
        call.client = ClientState::Waiting(id);
        call.meta = meta;
        let answers = retry.get(&["inputResponses"]).filter(|json| json.starts_with('{'));
        call.questions.retain(|question| {
            let answer = answers.and_then(|answers| raw::get(answers, &[&question.key]));
            let answer = answer.filter(|json| question.was_shown && json.starts_with('{'));
            if let Some(answer) = answer {
                out.router(Message::result(&question.id, answer), None);
            }
            answer.is_none()
        });
        if let RouterState::AwaitsNextRound(server_state) = &call.router {
            out.next_round(number, &call.request, answers, server_state.as_deref(), None);
            call.router = RouterState::Running;
        }
        self.advance(now, number, call, &mut ShapeCache::default(), out);
    }

    /// Answers the client if it waits and there is something to tell it. The call returns to the
    /// table unless that answer is its last.
    fn advance(
        &mut self,
        now: Instant,
        number: u64,
        mut call: Box<Call>,
        shaped: &mut ShapeCache,
        out: &mut Outputs,
    ) {
        let ClientState::Waiting(id) = &call.client else { return self.calls.insert(number, call) };
        let result = match &call.router {
            RouterState::Ended(reply) => {
                let problem = "the call ended before the client could be asked";
                refuse_questions(&call, problem, out);
                let reply = self.last_reply(&call, reply.clone(), shaped);
                return out.client(reply.with_id(id.clone()));
            }
            _ if !call.questions.is_empty() => Message::result(id, &show(&mut call.questions)),
            RouterState::NeedsInput(result) => {
                let result = result.clone().with_id(id.clone());
                call.router = RouterState::AwaitsNextRound(state::server_state(&result));
                result
            }
            RouterState::Running | RouterState::AwaitsNextRound(_) => {
                return self.calls.insert(number, call);
            }
        };
        let state = format!("{STATE_PREFIX}{}", (self.settings.unguessable)());
        out.client(result.with(&["requestState"], &raw::quote(&state)));
        call.client = ClientState::Parked { state, deadline: now + self.settings.park_time };
        self.calls.insert(number, call);
    }

    fn last_reply(&mut self, call: &Call, reply: Message, shaped: &mut ShapeCache) -> Message {
        let method = call.request.method();
        if method == "server/discover" && !reply.is_error() {
            self.server_info = reply.get(&["serverInfo"]).map(Arc::from);
            let result = reply.with_body(&discovery_result(&reply));
            return shape::for_stateless(result, Shape::Cacheable, self.server_info.as_deref());
        }
        // A server may do well without a capability, so it is named only if the call fails.
        let failed = || reply.is_error() || reply.get(&["isError"]) == Some("true");
        match call.lacked.filter(|_| failed()) {
            Some(lacked) => missing_capability(lacked, &reply),
            None => shaped.for_stateless(reply, Shape::of(method), self.server_info.as_ref()),
        }
    }

    /// Takes the router's last word on a call. If the call is parked, that is kept for the retry.
    pub fn on_reply(
        &mut self,
        now: Instant,
        number: u64,
        reply: Message,
        shaped: &mut ShapeCache,
        out: &mut Outputs,
    ) {
        let Some(mut call) = self.calls.remove(number) else { return };
        call.router = RouterState::Ended(reply);
        self.advance(now, number, call, shaped, out);
    }

    /// Passes on the `input_required` result of a call that the router keeps, and parks the call.
    pub fn between_rounds(
        &mut self,
        now: Instant,
        number: u64,
        result: Message,
        input_ended: bool,
        out: &mut Outputs,
    ) {
        let Some(mut call) = self.calls.remove(number) else { return };
        let is_usable = capability::requires_input(&result)
            && capability::takes_input(call.request.method())
            && matches!(call.router, RouterState::Running);
        if !is_usable {
            out.give_up(number, "the server's result has no meaning for this request");
        } else if input_ended {
            out.give_up(number, CLIENT_GONE);
        } else if !self.has_room_for(&call) {
            out.give_up(number, TOO_MANY_WAIT);
        } else {
            call.router = RouterState::NeedsInput(result);
        }
        self.advance(now, number, call, &mut ShapeCache::default(), out);
    }

    fn has_room_for(&self, call: &Call) -> bool {
        call.is_parked() || self.calls.parked_count() < self.settings.max_parked
    }

    /// Asks the client a server's request, which names no call. Any call of this client can carry
    /// it, and the answer reaches the server all the same. `declared` is the JSON of the
    /// capabilities to blame if there is no such call.
    pub fn ask(
        &mut self,
        now: Instant,
        id: Id,
        request: &Message,
        declared: &str,
        out: &mut Outputs,
    ) {
        let (method, params) = (request.method(), request.body());
        if !capability::is_input(method) {
            let problem = format!("the client does not take {method}");
            return out.refuse(&id, code::METHOD_NOT_FOUND, &problem);
        }
        let running = || {
            self.calls.newest_first().filter(|(_, call)| {
                capability::takes_input(call.request.method())
                    && matches!(call.router, RouterState::Running)
            })
        };
        let lacks = |call: &Call| capability::missing(&call.meta.capabilities, method, params);
        // A call that is not parked can carry the request at once.
        let carrier = running()
            .find(|(_, call)| !call.is_parked() && lacks(call).is_none())
            .or_else(|| running().find(|(_, call)| lacks(call).is_none()));
        // If only one call runs, the request is surely about that one.
        let only = running().next().filter(|_| running().nth(1).is_none());
        match carrier.or(only) {
            Some((number, _)) => self.ask_about(now, number, id, request, out),
            None => {
                let missing = capability::missing(declared, method, params);
                let problem = missing.map(capability::explain).unwrap_or_default();
                out.refuse(&id, code::METHOD_NOT_FOUND, &problem);
            }
        }
    }

    /// Asks the client a request by parking the call `number`.
    pub fn ask_about(
        &mut self,
        now: Instant,
        number: u64,
        id: Id,
        request: &Message,
        out: &mut Outputs,
    ) {
        let Some(mut call) = self.calls.remove(number) else { return };
        let (method, params) = (request.method(), request.body());
        if !capability::is_input(method) || !capability::takes_input(call.request.method()) {
            let problem = format!("the client does not take {method} during this call");
            out.refuse(&id, code::METHOD_NOT_FOUND, &problem);
        } else if let Some(missing) = capability::missing(&call.meta.capabilities, method, params) {
            // Servers ask for roots unprompted, so the lack of them explains no failure.
            if method != "roots/list" {
                call.lacked = Some(missing);
            }
            out.refuse(&id, code::METHOD_NOT_FOUND, &capability::explain(missing));
        } else if call.questions.len() >= MAX_QUESTIONS_IN_A_CALL || !self.has_room_for(&call) {
            out.refuse(&id, code::INTERNAL_ERROR, TOO_MANY_WAIT);
        } else {
            let params = request.without(&[], |key| matches!(key, "elicitationId" | "task"));
            let json = format!(r#"{{"method":"{method}","params":{}}}"#, params.body());
            let key = format!("input-{}", out.next_number());
            call.questions.push(Question { id, key, json, was_shown: false });
        }
        self.advance(now, number, call, &mut ShapeCache::default(), out);
    }

    /// Forgets a request that the router no longer wants answered. Its call stays parked.
    pub fn withdraw(&mut self, router_id: &Id) {
        if let Some(number) = self.calls.find_by_question(router_id)
            && let Some(mut call) = self.calls.remove(number)
        {
            let withdrawn = router_id.clone().normalized();
            call.questions.retain(|question| question.id.clone().normalized() != withdrawn);
            self.calls.insert(number, call);
        }
    }

    pub fn cancel(&mut self, number: u64, reason: &str, out: &mut Outputs) {
        let Some(call) = self.calls.remove(number) else { return };
        refuse_questions(&call, reason, out);
        if !matches!(call.router, RouterState::Ended(_)) {
            out.cancel_at_router(number, reason);
        }
    }

    pub fn tick(&mut self, now: Instant, out: &mut Outputs) {
        while let Some((_, number)) = self.calls.first_deadline().filter(|(at, _)| *at <= now) {
            self.cancel(number, &self.settings.no_input_in_time(), out);
        }
    }

    pub fn input_ended(&mut self, out: &mut Outputs) {
        while let Some((_, number)) = self.calls.first_deadline() {
            self.cancel(number, CLIENT_GONE, out);
        }
    }

    /// Whether the client waits for a call during which it asked for logs of this level.
    pub fn wants_log(&self, notification: &Message) -> bool {
        self.calls.log_rank().is_some_and(|least| {
            notification.get_str(&["level"]).and_then(|level| era::log_rank(&level)) >= Some(least)
        })
    }

    /// Gives a progress notification the token of the request that now stands for its call. It
    /// is `None` while that call is parked, or if its retry offered no token.
    pub fn retarget_progress(&self, notification: Message) -> Option<Message> {
        let token = self.calls.has_progress_tokens().then(|| notification.progress_token());
        let Some(call) = token.flatten().and_then(|it| self.calls.find_by_router_token(&it)) else {
            return Some(notification);
        };
        let current = call.meta.progress_token.as_ref().filter(|_| !call.is_parked())?;
        if call.router_token.as_ref() == Some(current) {
            return Some(notification);
        }
        Some(notification.with(&["progressToken"], &current.to_string()))
    }
}

/// Whether a retry has the method, the name or URI, and the arguments of the first request.
fn repeats(retry: &Message, first: &Message) -> bool {
    let essentials = |request: &Message| {
        let [name, uri, arguments] = request.pick(["name", "uri", "arguments"]);
        let arguments = arguments.filter(|json| *json != "null").or(Some("{}"));
        [name, uri, arguments].map(|json| json.map(policy::canonical))
    };
    retry.method() == first.method() && essentials(retry) == essentials(first)
}

/// The JSON of an `input_required` result that asks these questions, but for its state.
fn show(questions: &mut [Question]) -> String {
    let mut members = Vec::new();
    for question in questions {
        question.was_shown = true;
        members.push(format!(r#""{}":{}"#, question.key, question.json));
    }
    format!(r#"{{"resultType":"input_required","inputRequests":{{{}}}}}"#, members.join(","))
}

fn refuse_questions(call: &Call, problem: &str, out: &mut Outputs) {
    for question in &call.questions {
        out.refuse(&question.id, code::INTERNAL_ERROR, problem);
    }
}

/// The result of `server/discover`, made from the router's answer to `initialize`.
fn discovery_result(opened: &Message) -> String {
    let capabilities = capability::without_tasks(opened.get(&["capabilities"]));
    let result =
        format!(r#"{{"supportedVersions":["{STATELESS_VERSION}"],"capabilities":{capabilities}}}"#);
    match opened.get(&["instructions"]).filter(|json| json.starts_with('"')) {
        Some(instructions) => raw::set(&result, &["instructions"], instructions),
        None => result,
    }
}

fn missing_capability(lacked: Capability, failure: &Message) -> Message {
    let first_text = || raw::get_str(raw::items(failure.get(&["content"])?)?.first()?, &["text"]);
    let said = failure.get_str(&["message"]).or_else(first_text).unwrap_or_default();
    let problem = format!("{}. The server said: {said}", capability::explain(lacked));
    let data = format!(r#"{{"requiredCapabilities":{}}}"#, raw::set("{}", lacked, "{}"));
    Message::error(failure.id(), code::MISSING_CAPABILITY, &problem, Some(&data))
}

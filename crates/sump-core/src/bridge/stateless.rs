//! A client of the stateless era: its `_meta`, discovery, results and logs.

use std::time::Instant;

use super::capability::{self, Capability};
use super::parking::{self, Parked, Question};
use super::shape::{self, Shape};
use super::{Bridge, STATE_PREFIX};
use sump_wire::era::{self, ClientIdentity, STATELESS_VERSION, meta};
use sump_wire::{Id, Message, code, raw};

pub(super) struct Call {
    pub id: Id,
    shape: Shape,
    /// The method and its name or URI, which a retry must repeat. `None` if it cannot be parked.
    pub target: Option<String>,
    pub wishes: Wishes,
    /// The progress token of the first request, which is the one that the router knows.
    first_token: Option<Id>,
    /// The server's requests that wait for the client.
    pub questions: Vec<Question>,
    pub parked: Option<Parked>,
    /// What the server asked for in vain.
    pub lacked: Option<Capability>,
}

/// What a request's `_meta` says.
pub(super) struct Wishes {
    pub capabilities: String,
    log_rank: Option<usize>,
    token: Option<Id>,
}

/// Whether a request is meant for the stateless era, even if it lacks part of what that needs.
pub fn is_stateless(request: &Message) -> bool {
    let reserved = |key| request.meta(key).is_some();
    matches!(request.method(), "server/discover" | "subscriptions/listen")
        || reserved(meta::VERSION)
        || reserved(meta::CAPABILITIES)
}

/// The error that a stateless request with a faulty `_meta` gets.
pub fn check_meta(request: &Message) -> Option<Message> {
    wishes(request).err()
}

fn wishes(request: &Message) -> Result<Wishes, Message> {
    let id = request.id();
    let invalid = |key: &str, kind: &str| {
        let problem = format!("params._meta needs \"{key}\", {kind}");
        Message::error(id, code::INVALID_PARAMS, &problem, None)
    };
    let [version, capabilities, level] =
        [meta::VERSION, meta::CAPABILITIES, meta::LOG_LEVEL].map(|key| request.meta(key));
    let version =
        version.and_then(raw::string).ok_or_else(|| invalid(meta::VERSION, "a string"))?;
    if version != STATELESS_VERSION {
        let requested = raw::quote(&version);
        let data = format!(r#"{{"supported":["{STATELESS_VERSION}"],"requested":{requested}}}"#);
        let problem =
            format!("unsupported protocol version: use {STATELESS_VERSION}, or initialize");
        return Err(Message::error(id, code::UNSUPPORTED_VERSION, &problem, Some(&data)));
    }
    let capabilities = capabilities.filter(|json| json.starts_with('{'));
    let capabilities = capabilities.ok_or_else(|| invalid(meta::CAPABILITIES, "an object"))?;
    let rank = |level| raw::string(level).and_then(|level| era::log_rank(&level));
    let log_rank = match level.filter(|json| *json != "null") {
        Some(level) => Some(rank(level).ok_or_else(|| invalid(meta::LOG_LEVEL, "a log level"))?),
        None => None,
    };
    let token = request.progress_token().map(Id::normalized);
    Ok(Wishes { capabilities: capabilities.to_owned(), log_rank, token })
}

impl Bridge {
    pub(super) fn stateless_request(&mut self, now: Instant, id: Id, mut request: Message) {
        let [name, uri, state] = raw::pick(request.body(), ["name", "uri", "requestState"]);
        let wishes = match wishes(&request) {
            Ok(wishes) => wishes,
            Err(refusal) => return self.out.client(refusal),
        };
        let method = request.method();
        match method {
            "initialize"
            | "ping"
            | "logging/setLevel"
            | "resources/subscribe"
            | "resources/unsubscribe"
            | "tasks/list"
            | "tasks/result" => {
                let problem = format!("revision {STATELESS_VERSION} has no method {method}");
                return self.out.fail(&id, code::METHOD_NOT_FOUND, &problem);
            }
            "server/discover" => {
                let number = self.open(&request);
                self.calls.insert(number, Box::new(super::Call::Discovery(id)));
                return;
            }
            "subscriptions/listen" => return self.listen(id, &request),
            _ => {}
        }
        if let Some(rank) = wishes.log_rank.filter(|rank| self.log_rank.is_none_or(|r| *rank < r)) {
            self.log_rank = Some(rank);
            let params = format!(r#"{{"level":"{}"}}"#, era::LOG_LEVELS[rank]);
            self.out.control("logging/setLevel", &params);
        }
        let name = name.or(uri).and_then(raw::string).unwrap_or_default();
        let target = capability::takes_input(method).then(|| [method, " ", &name].concat());
        let call = Call {
            id,
            shape: Shape::of(method),
            target,
            first_token: wishes.token.clone(),
            wishes,
            questions: Vec::new(),
            parked: None,
            lacked: None,
        };
        if let Some(state) = state.and_then(raw::string).filter(|s| s.starts_with(STATE_PREFIX)) {
            match parking::unwrap_foreign(&state) {
                Some(theirs) => request = request.with(&["requestState"], &raw::quote(theirs)),
                None => return self.resume(now, &state, call, &request),
            }
        }
        let number = self.out.forward(request, None);
        self.calls.insert(number, Box::new(super::Call::Stateless(call)));
    }

    /// Asks the router what the server can do, in the name of a request's sender.
    pub(super) fn open(&mut self, request: &Message) -> u64 {
        let mut identity = ClientIdentity::sump(request.meta(meta::CAPABILITIES).unwrap_or("{}"));
        if let Some(info) = request.meta(meta::CLIENT_INFO).filter(|json| json.starts_with('{')) {
            identity.info = info.to_owned();
        }
        self.out.control("initialize", &identity.initialize_params())
    }

    pub(super) fn discovered(&mut self, id: Id, mut reply: Message) {
        if !reply.is_error() {
            self.server_info = reply.get(&["serverInfo"]).map(Box::from);
            let capabilities = capability::without_tasks(reply.get(&["capabilities"]));
            let mut result = format!(
                r#"{{"supportedVersions":["{STATELESS_VERSION}"],"capabilities":{capabilities}}}"#
            );
            if let Some(text) = reply.get(&["instructions"]).filter(|json| json.starts_with('"')) {
                result = raw::set(&result, &["instructions"], text);
            }
            reply = reply.with_body(&result);
        }
        let reply = shape::for_stateless(reply, Shape::Cacheable, self.server_info.as_deref());
        self.out.client(reply.with_id(id));
    }

    pub(super) fn stateless_reply(&mut self, number: u64, mut call: Call, reply: Message) {
        if let Some(parked) = &mut call.parked {
            parked.reply = Some(reply);
            self.calls.insert(number, Box::new(super::Call::Stateless(call)));
            return;
        }
        for question in &call.questions {
            let problem = "the call ended before the client could be asked";
            self.out.refuse(&question.id, code::INTERNAL_ERROR, problem);
        }
        // A server may well do without. Only if it fails is the missing capability the story.
        let failed = || reply.is_error() || reply.get(&["isError"]) == Some("true");
        let reply = match call.lacked.filter(|_| failed()) {
            Some(lacked) => missing_capability(&call.id, lacked, &reply),
            None => shape::for_stateless(reply, call.shape, self.server_info.as_deref()),
        };
        self.out.client(parking::wrap_foreign(reply).with_id(call.id));
    }

    pub(super) fn stateless_calls(&mut self) -> impl DoubleEndedIterator<Item = (u64, &mut Call)> {
        self.calls.iter_mut().filter_map(|(number, call)| match call.as_mut() {
            super::Call::Stateless(call) => Some((*number, call)),
            _ => None,
        })
    }

    pub(super) fn wants_log(&mut self, notice: &Message) -> bool {
        if self.log_rank.is_none() {
            return false;
        }
        let rank = notice.get_str(&["level"]).and_then(|level| era::log_rank(&level));
        self.stateless_calls().any(|(_, call)| {
            call.parked.is_none() && call.wishes.log_rank.is_some_and(|least| rank >= Some(least))
        })
    }

    /// Passes progress on, under the token of the request that now stands for its call.
    pub(super) fn progressed(&mut self, notice: Message) {
        let token = notice.progress_token().map(Id::normalized);
        let call = self.stateless_calls().rev().find(|(_, call)| call.first_token == token);
        match call.map(|(_, call)| call.wishes.token.clone().filter(|_| call.parked.is_none())) {
            Some(None) => {}
            Some(Some(current)) if Some(&current) != token.as_ref() => {
                self.out.client(notice.with(&["progressToken"], &current.to_string()));
            }
            Some(Some(_)) | None => self.out.client(notice),
        }
    }
}

fn missing_capability(id: &Id, lacked: Capability, failure: &Message) -> Message {
    let first_text = || raw::get_str(raw::items(failure.get(&["content"])?)?.first()?, &["text"]);
    let said = failure.get_str(&["message"]).or_else(first_text).unwrap_or_default();
    let problem = format!("{}. The server said: {said}", capability::explain(lacked));
    let data = format!(r#"{{"requiredCapabilities":{}}}"#, raw::set("{}", lacked, "{}"));
    Message::error(Some(id), code::MISSING_CAPABILITY, &problem, Some(&data))
}

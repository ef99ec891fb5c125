//! Lets a client of either era use a server of either era. One [`Bridge`] stands between each
//! client of the daemon and the router.
//!
//! The router's control plane (`initialize`, subscriptions, the log level) is in the handshake era.
//! Other requests reach it as the client wrote them, and their results come back in the server's
//! era. The bridge numbers requests afresh in both directions, since it adds some of its own and a
//! parked call outlives its id.

mod capability;
mod handshake;
mod listen;
mod parking;
mod shape;
mod stateless;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sump_wire::era::ClientIdentity;
use sump_wire::{Id, Kind, Message, code};

pub use parking::parked_state;
pub use stateless::{check_meta, is_stateless};

/// How every `requestState` that a bridge makes up begins.
pub const STATE_PREFIX: &str = "sump-parked:";

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many calls may wait for the client's input at once.
    pub max_parked: usize,
    /// How long each of them may wait.
    pub park_time: Duration,
    /// A fresh secret of letters and digits.
    pub unguessable: fn() -> String,
}

#[derive(Clone, Debug)]
pub enum Output {
    ToClient(Message),
    /// With the identity of a client that opened with `initialize`, unless the message is stateless.
    ToRouter(Message, Option<Arc<ClientIdentity>>),
    /// The next round of a call that the router has taken before, and must not refuse now.
    Again(Message, Option<Arc<ClientIdentity>>),
}

pub struct Bridge {
    settings: Settings,
    out: Outputs,
    /// By the id under which the router knows them.
    calls: BTreeMap<u64, Box<Call>>,
    /// The calls that wait for the client's input, and until when.
    waiting: BTreeMap<u64, Instant>,
    /// The requests that a handshake client has yet to answer, by the id that it was given.
    asked: BTreeMap<u64, Asker>,
    listens: Vec<listen::Listen>,
    identity: Option<Arc<ClientIdentity>>,
    /// The `serverInfo` from the router's last answer to `initialize`.
    server_info: Option<Box<str>>,
    /// The most verbose level that stateless requests have asked of the router.
    log_rank: Option<usize>,
    spoke_handshake: bool,
    input_ended: bool,
}

enum Call {
    Handshake(handshake::Call),
    Stateless(stateless::Call),
    Discovery(Id),
    /// A request for sump itself.
    Untouched(Id),
}

impl Call {
    /// The id under which the client awaits the answer. A parked call has none.
    fn client_id(&self) -> Option<&Id> {
        match self {
            Self::Handshake(call) => Some(&call.id),
            Self::Stateless(call) => call.parked.is_none().then_some(&call.id),
            Self::Discovery(id) | Self::Untouched(id) => Some(id),
        }
    }
}

/// Who gets the client's answer.
enum Asker {
    Router(Id),
    Round { call: u64, key: String },
}

#[derive(Default)]
struct Outputs {
    queue: VecDeque<Output>,
    last_number: u64,
}

impl Outputs {
    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn client(&mut self, message: Message) {
        self.queue.push_back(Output::ToClient(message));
    }

    fn router(&mut self, message: Message, identity: Option<Arc<ClientIdentity>>) {
        self.queue.push_back(Output::ToRouter(message, identity));
    }

    /// Sends a request to the router, and returns the id that its answer will have.
    fn forward(&mut self, request: Message, identity: Option<Arc<ClientIdentity>>) -> u64 {
        let number = self.number();
        self.router(request.with_id(number), identity);
        number
    }

    fn control(&mut self, method: &str, params: &str) -> u64 {
        self.forward(Message::request(0, method, params), None)
    }

    fn fail(&mut self, id: &Id, code: i64, problem: &str) {
        self.client(Message::error(Some(id), code, problem, None));
    }

    /// Answers a server's request in the client's place.
    fn refuse(&mut self, id: &Id, code: i64, problem: &str) {
        self.router(Message::error(Some(id), code, problem, None), None);
    }
}

const CLIENT_GONE: &str = "the client has closed its output and cannot answer";

impl Bridge {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            out: Outputs::default(),
            calls: BTreeMap::new(),
            waiting: BTreeMap::new(),
            asked: BTreeMap::new(),
            listens: Vec::new(),
            identity: None,
            server_info: None,
            log_rank: None,
            spoke_handshake: false,
            input_ended: false,
        }
    }

    pub fn from_client(&mut self, now: Instant, message: Message) {
        match (message.kind(), message.id().cloned()) {
            (Kind::Request, Some(id)) if message.method().starts_with("sump/") => {
                let number = self.out.forward(message, None);
                self.calls.insert(number, Box::new(Call::Untouched(id)));
            }
            (Kind::Request, Some(id)) if is_stateless(&message) => {
                self.stateless_request(now, id, message);
            }
            (Kind::Request, Some(id)) => self.handshake_request(id, message),
            (Kind::Response, _) => self.client_answered(message),
            (Kind::Notification | Kind::Request, _) => match message.method() {
                "notifications/initialized" => {}
                "notifications/cancelled" => self.client_cancelled(&message),
                _ => self.out.router(message, self.identity.clone()),
            },
        }
    }

    pub fn from_router(&mut self, now: Instant, message: Message) {
        match (message.kind(), message.id().cloned()) {
            (Kind::Response, None) => self.out.client(message),
            (Kind::Response, Some(Id::Number(number))) => {
                match self.calls.remove(&number).map(|call| *call) {
                    Some(Call::Handshake(call)) => self.handshake_reply(now, number, call, message),
                    Some(Call::Stateless(call)) => self.stateless_reply(number, call, message),
                    Some(Call::Discovery(id)) => self.discovered(id, message),
                    Some(Call::Untouched(id)) => self.out.client(message.with_id(id)),
                    None => self.listen_step(number, message),
                }
            }
            (Kind::Response, Some(Id::Spelled(_))) => {}
            (Kind::Request, Some(id)) => self.server_asked(now, id, message),
            (Kind::Notification | Kind::Request, _) => self.router_notified(message),
        }
    }

    /// Ends the waits whose time has come.
    pub fn tick(&mut self, now: Instant) {
        let due: Vec<u64> =
            self.waiting.iter().filter(|(_, until)| **until <= now).map(|(n, _)| *n).collect();
        for number in due {
            if !self.retry_if_ready(number) {
                let seconds = self.settings.park_time.as_secs();
                let problem = format!("the client gave no input within {seconds} s");
                self.give_up(number, &problem);
            }
        }
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.waiting.values().min().copied()
    }

    /// The client will send nothing more: refuses what waits on it, and ends its listens.
    pub fn input_ended(&mut self) {
        self.input_ended = true;
        let waiting: Vec<u64> = self.waiting.keys().copied().collect();
        for number in waiting {
            if !self.is_pausing(number) {
                self.give_up(number, CLIENT_GONE);
            }
        }
        for asker in std::mem::take(&mut self.asked).into_values() {
            if let Asker::Router(id) = asker {
                self.out.refuse(&id, code::INTERNAL_ERROR, CLIENT_GONE);
            }
        }
        self.end_listens();
    }

    /// The next thing to send. Take them all after each other call.
    #[expect(clippy::should_implement_trait, reason = "more may follow a `None`")]
    pub fn next(&mut self) -> Option<Output> {
        let output = self.out.queue.pop_front();
        if output.is_none() {
            // A burst must not make an idle connection expensive.
            self.out.queue.shrink_to(4);
        }
        output
    }

    /// Whether the client owes an answer: to a request, or as the retry of a parked call.
    pub fn awaits_client(&self) -> bool {
        !self.asked.is_empty() || self.waiting.keys().any(|number| !self.is_pausing(*number))
    }

    /// The size of the requests that are kept between their rounds.
    pub fn kept_bytes(&self) -> usize {
        let kept = |number| match self.calls.get(number)?.as_ref() {
            Call::Handshake(call) => call.request.as_ref().map(Message::size),
            Call::Stateless(_) | Call::Discovery(_) | Call::Untouched(_) => None,
        };
        self.waiting.keys().filter_map(kept).sum()
    }

    /// Whether no call is live or parked.
    pub fn is_idle(&self) -> bool {
        self.calls.is_empty() && self.listens.is_empty()
    }

    fn client_cancelled(&mut self, notice: &Message) {
        let Some(id) = notice.cancels().map(Id::normalized) else { return };
        let is_it = |theirs: &Id| theirs.clone().normalized() == id;
        let found = self.calls.iter().find(|(_, call)| call.client_id().is_some_and(is_it));
        match found.map(|(number, _)| *number) {
            Some(number) => {
                let reason = notice.get_str(&["reason"]);
                self.abandon(number, reason.as_deref().unwrap_or("the client cancelled the call"));
            }
            None => self.cancel_listen(is_it),
        }
    }

    /// Ends a call with an error, if the client still awaits its answer.
    fn give_up(&mut self, number: u64, problem: &str) {
        if let Some(id) = self.abandon(number, problem) {
            self.out.fail(&id, code::INTERNAL_ERROR, problem);
        }
    }

    /// Forgets a call and calls off all that was begun for it. Returns the client's id for it.
    fn abandon(&mut self, number: u64, reason: &str) -> Option<Id> {
        self.waiting.remove(&number);
        let call = self.calls.remove(&number)?;
        let id = call.client_id().cloned();
        let (at_router, unanswered) = match *call {
            Call::Handshake(call) => (call.round.is_none(), Vec::new()),
            Call::Stateless(call) => {
                (call.parked.is_none_or(|parked| parked.reply.is_none()), call.questions)
            }
            Call::Discovery(_) | Call::Untouched(_) => (true, Vec::new()),
        };
        for question in unanswered {
            self.out.refuse(&question.id, code::INTERNAL_ERROR, reason);
        }
        match at_router {
            true => self.out.router(Message::cancellation(&number.into(), reason), None),
            false => self.withdraw(
                reason,
                |asker| matches!(asker, Asker::Round { call, .. } if *call == number),
            ),
        }
        id
    }

    fn server_asked(&mut self, now: Instant, id: Id, request: Message) {
        if request.method() == "ping" {
            return self.out.router(Message::result(&id, "{}"), None);
        }
        if self.input_ended {
            return self.out.refuse(&id, code::INTERNAL_ERROR, CLIENT_GONE);
        }
        let missing = self.identity.as_ref().map(|identity| {
            capability::missing(&identity.capabilities, request.method(), request.body())
        });
        if missing == Some(None) || request.method().starts_with("sump/") {
            self.ask_client(request, Asker::Router(id));
        } else {
            self.park(now, id, &request);
        }
    }

    fn router_notified(&mut self, notice: Message) {
        match notice.method() {
            "notifications/cancelled" => {
                let Some(id) = notice.cancels() else { return };
                let reason = notice.get_str(&["reason"]);
                self.withdraw(
                    reason.as_deref().unwrap_or("the server no longer needs an answer"),
                    |asker| matches!(asker, Asker::Router(theirs) if *theirs == id),
                );
                self.forget_question(&id);
            }
            "notifications/progress" => self.progressed(notice),
            method if method.starts_with("sump/") => self.out.client(notice),
            "notifications/message" if self.wants_log(&notice) => self.out.client(notice),
            _ => {
                self.tell_listens(&notice);
                if self.spoke_handshake {
                    self.out.client(notice);
                }
            }
        }
    }
}

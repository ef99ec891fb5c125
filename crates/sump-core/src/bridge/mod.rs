//! Lets a client of either era use a server of either era. One [`Bridge`] stands between each
//! client of the daemon and the router.
//!
//! The router speaks the handshake era for `initialize`, subscriptions and the log level. Other
//! requests reach it as the client wrote them, and their results come back in the server's era.
//! The bridge gives each request a number of its own in both directions, because it adds some
//! requests, and because a parked call outlives the id that its client gave it.
//!
//! `Bridge` only decides which part a message is for. Each part owns its state: `handshake` and
//! `stateless` the calls of their era, `listen` the subscriptions of a stateless client, and
//! `outputs` what they all have to send.

mod asked;
mod capability;
mod content;
mod handshake;
mod id_index;
mod listen;
mod outputs;
mod request_meta;
mod settings;
mod shape;
mod shape_cache;
mod state;
mod stateless;
mod stateless_calls;
#[cfg(test)]
mod tests;

use std::time::Instant;

use sump_wire::{Id, Kind, Message, code};

use crate::policy;
use handshake::HandshakeSide;
use listen::Listens;
use outputs::{CLIENT_GONE, Outputs};
use request_meta::RequestMeta;
use stateless::StatelessSide;

pub use outputs::Output;
pub use request_meta::{check_meta, is_stateless};
pub use settings::Settings;
pub use shape_cache::ShapeCache;
pub use state::{STATE_PREFIX, parked_state};

pub struct Bridge {
    out: Outputs,
    handshake: HandshakeSide,
    stateless: StatelessSide,
    listens: Listens,
    input_ended: bool,
}

impl Bridge {
    pub fn new(settings: Settings) -> Self {
        Self {
            out: Outputs::default(),
            handshake: HandshakeSide::new(settings),
            stateless: StatelessSide::new(settings),
            listens: Listens::default(),
            input_ended: false,
        }
    }

    pub fn from_client(&mut self, now: Instant, message: Message) {
        match (message.kind(), message.id().cloned()) {
            (Kind::Request, Some(id)) => self.on_client_request(now, id, message),
            (Kind::Response, _) => self.handshake.on_answer(message, &mut self.out),
            (Kind::Notification | Kind::Request, _) => match message.method() {
                "notifications/initialized" => {}
                "notifications/cancelled" => self.on_client_cancellation(&message),
                _ => self.out.router(message, self.handshake.identity()),
            },
        }
    }

    /// A reply ends its call, even between two rounds.
    pub fn from_router(&mut self, now: Instant, message: Message, shaped: &mut ShapeCache) {
        let out = &mut self.out;
        match (message.kind(), message.id().cloned()) {
            (Kind::Response, None) => out.client(message),
            (Kind::Response, Some(Id::Number(number))) => {
                if self.handshake.has_call(number) {
                    self.handshake.on_reply(number, message, shaped, out);
                } else if self.stateless.has_call(number) {
                    self.stateless.on_reply(now, number, message, shaped, out);
                } else {
                    self.listens.on_reply(number, message, out);
                }
            }
            // The bridge sends no request with such an id.
            (Kind::Response, Some(Id::Spelled(_))) => {}
            (Kind::Request, Some(id)) => self.on_router_request(now, id, message),
            (Kind::Notification | Kind::Request, _) => self.on_router_notification(message),
        }
    }

    /// Whether the call `number` is a handshake client's. Such a client cannot take an
    /// `input_required` result, which must go to [`between_rounds`](Self::between_rounds).
    pub fn runs_rounds(&self, number: u64) -> bool {
        self.handshake.runs_rounds(number)
    }

    /// Takes the `input_required` result of a call that the router keeps, under that call's id.
    /// What follows is [`Output::NextRound`], [`Output::GiveUp`] or a cancellation.
    pub fn between_rounds(&mut self, now: Instant, result: Message) {
        let Some(number) = result.id().and_then(Id::number) else { return };
        if self.handshake.has_call(number) {
            self.handshake.between_rounds(now, number, &result, self.input_ended, &mut self.out);
        } else {
            self.stateless.between_rounds(now, number, result, self.input_ended, &mut self.out);
        }
    }

    /// Whether the client of the call `number` can be asked to fill in a form.
    pub fn accepts_forms(&self, number: u64) -> bool {
        self.capabilities(number).is_some_and(policy::accepts_forms)
    }

    /// Asks the client a request about the call `number`, and parks that call if it is stateless.
    /// The answer, or an error if the client cannot be asked, goes to the router under the
    /// request's id.
    pub fn ask_about(&mut self, now: Instant, number: u64, request: Message) {
        let Some(id) = request.id().cloned() else { return };
        if self.input_ended {
            return self.out.refuse(&id, code::INTERNAL_ERROR, CLIENT_GONE);
        }
        if self.stateless.has_call(number) {
            return self.stateless.ask_about(now, number, id, &request, &mut self.out);
        }
        if !self.handshake.has_call(number) {
            return self.out.refuse(&id, code::INTERNAL_ERROR, "the call has ended");
        }
        let declared = self.handshake.capabilities().unwrap_or("{}");
        match capability::missing(declared, request.method(), request.body()) {
            Some(it) => self.out.refuse(&id, code::METHOD_NOT_FOUND, &capability::explain(it)),
            None => self.handshake.ask(id, request, &mut self.out),
        }
    }

    /// Ends the waits whose time has come.
    pub fn tick(&mut self, now: Instant) {
        self.handshake.tick(now, &mut self.out);
        self.stateless.tick(now, &mut self.out);
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.handshake.wake_at().into_iter().chain(self.stateless.wake_at()).min()
    }

    /// The client will send nothing more. This refuses what waits on it, and ends its listens.
    pub fn input_ended(&mut self) {
        self.input_ended = true;
        self.handshake.input_ended(&mut self.out);
        self.stateless.input_ended(&mut self.out);
        self.listens.end_all(&mut self.out);
    }

    /// The next thing to send. Take them all after each other call.
    #[expect(clippy::should_implement_trait, reason = "more may follow a `None`")]
    pub fn next(&mut self) -> Option<Output> {
        self.out.pop()
    }

    /// Whether the client owes an answer: to a request, or as the retry of a parked call.
    pub fn awaits_client(&self) -> bool {
        self.handshake.awaits_client() || self.stateless.awaits_client()
    }

    /// Whether no call is live or parked, and no listen is open.
    pub fn is_idle(&self) -> bool {
        self.handshake.is_idle() && self.stateless.is_idle() && self.listens.is_empty()
    }

    fn capabilities(&self, number: u64) -> Option<&str> {
        if self.handshake.has_call(number) {
            self.handshake.capabilities()
        } else {
            self.stateless.capabilities(number)
        }
    }

    fn on_client_request(&mut self, now: Instant, id: Id, request: Message) {
        let out = &mut self.out;
        if request.method().starts_with("sump/") {
            return self.handshake.on_control_request(id, request, out);
        }
        if !is_stateless(&request) {
            return self.handshake.on_request(id, request, out);
        }
        match RequestMeta::read(&request) {
            Err(refusal) => out.client(refusal),
            Ok(_) if request.method() == "subscriptions/listen" => {
                self.listens.open(id, &request, out);
            }
            Ok(meta) => self.stateless.on_request(now, id, request, meta, out),
        }
    }

    fn on_client_cancellation(&mut self, notification: &Message) {
        let Some(id) = notification.cancels() else { return };
        let reason = notification.get_str(&["reason"]);
        let reason = reason.as_deref().unwrap_or("the client cancelled the call");
        if let Some(number) = self.handshake.find_by_client_id(&id) {
            self.handshake.cancel(number, reason, &mut self.out);
        } else if let Some(number) = self.stateless.find_by_client_id(&id) {
            self.stateless.cancel(number, reason, &mut self.out);
        } else {
            self.listens.cancel(id, &mut self.out);
        }
    }

    fn on_router_request(&mut self, now: Instant, id: Id, request: Message) {
        let (method, out) = (request.method(), &mut self.out);
        if method == "ping" {
            return out.router(Message::result(&id, "{}"), None);
        }
        if self.input_ended {
            return out.refuse(&id, code::INTERNAL_ERROR, CLIENT_GONE);
        }
        let declared = self.handshake.capabilities();
        let is_declared =
            declared.is_some_and(|it| capability::missing(it, method, request.body()).is_none());
        if is_declared || method.starts_with("sump/") {
            self.handshake.ask(id, request, out);
        } else {
            self.stateless.ask(now, id, &request, declared.unwrap_or("{}"), out);
        }
    }

    fn on_router_notification(&mut self, notification: Message) {
        let out = &mut self.out;
        match notification.method() {
            "notifications/cancelled" => {
                let Some(id) = notification.cancels() else { return };
                let reason = notification.get_str(&["reason"]);
                let reason = reason.as_deref().unwrap_or("the server no longer needs an answer");
                self.handshake.withdraw(&id, reason, out);
                self.stateless.withdraw(&id);
            }
            "notifications/progress" => {
                if let Some(notification) = self.stateless.retarget_progress(notification) {
                    out.client(notification);
                }
            }
            method if method.starts_with("sump/") => out.client(notification),
            "notifications/message" if self.stateless.wants_log(&notification) => {
                out.client(notification);
            }
            _ => {
                self.listens.notify(&notification, out);
                if self.handshake.is_used() {
                    out.client(notification);
                }
            }
        }
    }
}

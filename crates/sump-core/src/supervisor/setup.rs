//! What the client has set up in the server: its opening, log level and subscriptions.
//!
//! They are kept, and sent again to each new process. A stateless server has none of them, so there
//! sump answers those requests itself.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use sump_wire::era::{self, ClientIdentity, Era, LISTS, LOG_LEVELS, list_changed, log_rank, meta};
use sump_wire::resource::{self, SUBSCRIBE, UNSUBSCRIBE};
use sump_wire::{Id, Message, raw};

use super::calls::Waiting;
use super::lifecycle::ProcessState;
use super::{Report, Supervisor};

const INITIALIZED: &str = "notifications/initialized";
const SET_LEVEL: &str = "logging/setLevel";

#[derive(Default)]
pub(super) struct Setup {
    /// The client's own opening, once a process has accepted it.
    pub initialize: Option<Message>,
    initialized: Option<Message>,
    log_level: Option<&'static str>,
    /// The request for each subscribed URI.
    subscriptions: BTreeMap<String, Message>,
    subscription_bytes: usize,
    /// The server is known to be of the handshake era, or to die of the probe.
    pub skips_probe: bool,
}

impl Setup {
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    pub fn remember_notification(&mut self, notification: &Message) {
        if notification.method() == INITIALIZED {
            self.initialized = Some(notification.clone());
        }
    }

    /// The size of the messages that are kept.
    pub fn bytes(&self) -> usize {
        let opening = self.initialize.iter().chain(&self.initialized);
        opening.map(Message::size).sum::<usize>() + self.subscription_bytes
    }

    fn subscribe(&mut self, request: &Message) {
        self.unsubscribe(request);
        self.subscription_bytes += request.size();
        self.subscriptions.insert(resource::uri(request).into_owned(), request.clone());
    }

    fn unsubscribe(&mut self, request: &Message) {
        let removed = self.subscriptions.remove(&*resource::uri(request));
        self.subscription_bytes -= removed.as_ref().map_or(0, Message::size);
    }

    pub fn has_subscriptions(&self) -> bool {
        !self.subscriptions.is_empty()
    }
}

impl Supervisor {
    /// The era that sump must fit requests to. `None` if the client speaks for itself.
    fn own_era(&self) -> Option<Era> {
        self.identity().and(self.run.greeting.as_ref()).map(|greeting| greeting.era)
    }

    /// The call in the server's era. `None` if it can be sent as it is.
    pub(super) fn translate(&self, call: &Waiting) -> Option<Message> {
        let (era, own) = (self.own_era()?, self.identity()?);
        Some(match (Era::of_request(&call.message), era, &call.options.identity) {
            (Era::Stateless, Era::Handshake, _) => era::strip(&call.message),
            (Era::Handshake, Era::Stateless, Some(identity)) => identity.stamp(&call.message),
            (Era::Handshake, Era::Stateless, None) => match self.setup.log_level {
                None => own.stamp(&call.message),
                log_level => ClientIdentity { log_level, ..own.clone() }.stamp(&call.message),
            },
            (Era::Handshake, Era::Handshake, _) | (Era::Stateless, Era::Stateless, _) => {
                return None;
            }
        })
    }

    pub(super) fn send_notification(&mut self, notification: Message) {
        self.stop_holding(&notification);
        self.setup.remember_notification(&notification);
        let unknown = notification.method() == "notifications/roots/list_changed";
        if !(unknown && self.own_era() == Some(Era::Stateless)) {
            self.write(notification);
        }
    }

    /// Answers a request that the server cannot, or need not be started for. Says whether it did.
    pub(super) fn answer_for_server(&mut self, request: &Message) -> bool {
        let stateless = self.own_era() == Some(Era::Stateless);
        let down = self.identity().is_some() && matches!(self.process, ProcessState::Down);
        let answers = match request.method() {
            "ping" | SUBSCRIBE => stateless,
            SET_LEVEL | UNSUBSCRIBE => stateless || down,
            _ => false,
        };
        let Some(id) = request.id().filter(|_| answers) else { return false };
        let reply = Message::result(id, "{}");
        self.remember(request, &reply);
        if stateless && matches!(request.method(), SUBSCRIBE | UNSUBSCRIBE) {
            self.listen();
        }
        self.report(Report::Answer { reply, took: Duration::ZERO });
        true
    }

    pub(super) fn remember(&mut self, request: &Message, reply: &Message) {
        let room = self.setup.subscriptions.len() < self.settings.limits.queue_size
            && self.setup.subscription_bytes + request.size() <= self.budget();
        match request.method() {
            _ if reply.is_error() => {}
            "initialize" => self.setup.initialize = Some(request.clone()),
            SET_LEVEL => {
                let rank = request.get_str(&["level"]).and_then(|level| log_rank(&level));
                self.setup.log_level = rank.map(|rank| LOG_LEVELS[rank]);
            }
            SUBSCRIBE if room => self.setup.subscribe(request),
            SUBSCRIBE => self
                .note("past queue_size or max_buffered, a subscription will not outlast a restart"),
            UNSUBSCRIBE => self.setup.unsubscribe(request),
            _ => {}
        }
    }

    /// Sets a process up as the last one was, once it has answered the opening.
    pub(super) fn replay(&mut self) {
        self.parked.drain(..).rev().for_each(|listen| self.queue.push_front(listen));
        let initialized = match self.own_era() {
            Some(Era::Stateless) => return self.listen(),
            Some(Era::Handshake) => Some(Message::notification(INITIALIZED, "{}")),
            None => self.setup.initialized.clone(),
        };
        if let Some(initialized) = initialized {
            self.write(initialized);
        }
        let logs = self.own_era().is_none() || self.offers(&["logging"]);
        if let Some(level) = self.setup.log_level.filter(|_| logs) {
            self.write_own(Message::request(0, SET_LEVEL, &json!({"level": level}).to_string()));
        }
        for subscribe in self.setup.subscriptions.values().cloned().collect::<Vec<_>>() {
            self.write_own(subscribe);
        }
    }

    fn offers(&self, capability: &[&str]) -> bool {
        let capabilities = self.run.greeting.as_ref().map_or("{}", |it| &it.capabilities);
        raw::get(capabilities, capability).is_some_and(|value| !["false", "null"].contains(&value))
    }

    /// Subscribes to the notifications that a server of the handshake era would send unasked.
    fn listen(&mut self) {
        let mut wanted = serde_json::Map::new();
        for list in LISTS.into_iter().filter(|list| self.offers(&[list, "listChanged"])) {
            wanted.insert(format!("{list}ListChanged"), true.into());
        }
        if self.setup.has_subscriptions() {
            let uris = self.setup.subscriptions.keys().cloned().collect();
            wanted.insert("resourceSubscriptions".into(), uris);
        }
        let params = json!({"notifications": wanted}).to_string();
        let listen = Message::request(0, "subscriptions/listen", &params);
        let listen = self.identity().filter(|_| !wanted.is_empty()).map(|own| own.stamp(&listen));
        // The new one opens before the old one ends, so that nothing falls between them.
        let new = listen.map(|listen| self.write_own(listen));
        if let Some(old) = std::mem::replace(&mut self.run.listen, new) {
            self.write(Message::cancellation(&old.into(), "replaced"));
        }
    }

    /// Tells the client that the server is a new one. Stateless clients under `wrap` have no
    /// greeting here, and are told through their subscriptions.
    pub(super) fn announce_restart(&mut self) {
        let Some(cause) = self.failures.lost.take().filter(|_| self.run.greeting.is_some()) else {
            return;
        };
        for list in LISTS {
            if self.offers(&[list]) {
                self.report(Report::Message(list_changed(list, "{}")));
            }
        }
        if self.setup.log_level.and_then(log_rank) <= log_rank("warning") {
            let name = &self.settings.name;
            let text =
                format!("{name} {cause}. A new process has begun, without the old one's state.");
            let params = json!({"level": "warning", "logger": "sump", "data": text}).to_string();
            self.report(Report::Message(Message::notification("notifications/message", &params)));
        }
    }

    pub(super) fn announce_to_subscription(&mut self, id: &Id, acknowledgement: &Message) {
        let params = raw::set("{}", &["_meta", meta::SUBSCRIPTION], &id.to_string());
        for list in LISTS {
            let wish = format!("{list}ListChanged");
            if acknowledgement.get(&["notifications", &wish]) == Some("true") {
                self.report(Report::Message(list_changed(list, &params)));
            }
        }
    }
}

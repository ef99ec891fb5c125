//! The router alone, with supervisors and time played by hand.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sump_core::config::{Config, ServerConfig, Transport};
use sump_core::failure::{Failure, FailureKind};
use sump_core::history::Entry;
use sump_core::router::{
    Delivery, InstanceId, InstanceSpec, Origin, Output, Room, Router, SessionId,
};
use sump_core::supervisor::{Event, Greeting, Report};
use sump_wire::era::{Era, HANDSHAKE_VERSIONS, STATELESS_VERSION};
use sump_wire::{Kind, Message};

use crate::front::unguessable;

pub struct Bench {
    pub router: Router,
    pub config: Config,
    began: Instant,
    pub now: Instant,
    /// In the order of their making.
    pub instances: Vec<InstanceId>,
    pub specs: Vec<InstanceSpec>,
    pub closed: Vec<InstanceId>,
    /// The messages that supervisors were given, less the requests that they have ended.
    pub sent: Vec<(InstanceId, Message)>,
    /// The instances that were told to start a process.
    pub started: Vec<InstanceId>,
    /// What clients have read, each with the second at which they did.
    pub told: Vec<(u64, SessionId, Message)>,
    pub woken: Vec<SessionId>,
    /// The clients that read nothing until they are made to.
    pub stalled: Vec<SessionId>,
    pub history: Vec<Entry>,
    last_id: u64,
}

impl Bench {
    /// With the servers `a` and `b`.
    pub fn new(change: impl Fn(&mut ServerConfig)) -> Self {
        let servers = ["a", "b"].map(|name| {
            let transport = Transport::Url { url: name.into(), headers: BTreeMap::new() };
            let mut server = ServerConfig::new(name, transport);
            change(&mut server);
            server
        });
        let defaults = servers[0].limits.clone();
        let config = Config { defaults, servers: servers.into(), ..Config::default() };
        let now = Instant::now();
        let router = Router::new(now, &config, BTreeMap::new(), unguessable);
        let (instances, specs, closed, sent, told, woken, stalled, history) = Default::default();
        Self {
            router,
            config,
            began: now,
            now,
            instances,
            specs,
            closed,
            started: Vec::new(),
            sent,
            told,
            woken,
            stalled,
            history,
            last_id: 0,
        }
    }

    pub fn pump(&mut self) {
        while let Some(output) = self.router.next_output() {
            match output {
                Output::Create(id, spec) => {
                    self.instances.push(id);
                    self.specs.push(*spec);
                }
                Output::ToServer(id, Event::FromClient(message, _)) => {
                    self.sent.push((id, message))
                }
                Output::ToServer(id, Event::Start) => self.started.push(id),
                Output::ToServer(id, Event::Close) => self.closed.push(id),
                Output::WakeSession(id) => {
                    self.woken.push(id);
                    while !self.stalled.contains(&id) && self.read_one(id) {}
                }
                Output::Record(entry) => self.history.push(entry),
                _ => {}
            }
        }
    }

    /// Says whether there was a message to read.
    pub fn read_one(&mut self, id: SessionId) -> bool {
        let Delivery::Message(message) = self.router.take_message(self.now, id) else {
            return false;
        };
        self.told.push(((self.now - self.began).as_secs(), id, message));
        true
    }

    pub fn connect(&mut self, server: &str) -> SessionId {
        self.connect_as(Origin { server: Some(server.into()), ..Origin::default() })
    }

    pub fn connect_as(&mut self, origin: Origin) -> SessionId {
        self.router.connect(self.now, origin).unwrap()
    }

    pub fn disconnect(&mut self, client: SessionId) {
        self.router.disconnect(self.now, client);
        self.pump();
    }

    pub fn has_room(&mut self, client: SessionId) -> bool {
        self.router.room(client) == Room::Plenty
    }

    pub fn say(&mut self, client: SessionId, message: Message) {
        self.router.from_client(self.now, client, message);
        self.pump();
    }

    pub fn request(&mut self, client: SessionId, method: &str, params: &Value) {
        self.last_id += 1;
        self.say(client, Message::request(self.last_id, method, &params.to_string()));
    }

    /// A request that fits every method, with this many bytes of padding.
    pub fn send(&mut self, client: SessionId, method: &str, bytes: usize) {
        self.request(
            client,
            method,
            &json!({"name": "work", "uri": "x:1", "pad": "x".repeat(bytes)}),
        );
    }

    pub fn call(&mut self, client: SessionId) {
        self.send(client, "tools/call", 0);
    }

    pub fn report(&mut self, instance: InstanceId, report: Report) {
        self.router.report(self.now, instance, report);
        self.pump();
    }

    /// The process of the instance that was made at this place has opened.
    pub fn ready(&mut self, place: usize) {
        self.ready_in(place, Era::Handshake);
    }

    pub fn ready_in(&mut self, place: usize, era: Era) {
        let version = if era == Era::Stateless { STATELESS_VERSION } else { HANDSHAKE_VERSIONS[0] };
        let capabilities = r#"{"tools":{},"resources":{}}"#.into();
        let instructions = Some(format!("Advice {place}."));
        let greeting =
            Greeting { era, version: version.into(), capabilities, info: None, instructions };
        self.report(self.instances[place], Report::Ready(Some(greeting.into())));
    }

    pub fn answer_oldest(&mut self) {
        self.answer_oldest_with(&json!({}));
    }

    pub fn answer_oldest_with(&mut self, result: &Value) {
        let place = self.sent.iter().position(|(_, sent)| sent.kind() == Kind::Request).unwrap();
        let (instance, request) = self.sent.remove(place);
        let reply = request.answer(&result.to_string());
        self.report(instance, Report::Answer { reply, took: Duration::ZERO });
    }

    pub fn fail_oldest(&mut self) {
        let (instance, request) = self.sent.remove(0);
        let failure = Failure::new(FailureKind::StartFailed, &"a".into(), "ended");
        self.report(instance, Report::Failed(request.id().unwrap().clone(), failure.into()));
        self.report(instance, Report::Released(request.id().unwrap().clone()));
    }

    /// Edits the config of `a`.
    pub fn reload(&mut self, change: impl Fn(&mut ServerConfig)) {
        change(&mut self.config.servers[0]);
        self.router.configure(self.now, &self.config);
        self.pump();
    }

    pub fn wait_until(&mut self, seconds: u64) {
        let until = self.began + Duration::from_secs(seconds);
        while let Some(wake_at) = self.router.wake_at().filter(|at| *at <= until) {
            self.now = wake_at.max(self.now);
            self.router.tick(self.now);
            self.pump();
        }
        self.now = until;
    }

    /// The second at which each error was read, and by whom.
    pub fn errors(&self) -> Vec<(u64, SessionId)> {
        self.told.iter().filter(|it| it.2.is_error()).map(|it| (it.0, it.1)).collect()
    }

    pub fn methods(&self) -> Vec<&str> {
        self.sent.iter().map(|(_, request)| request.method()).collect()
    }

    /// The last message of this kind that a client has read.
    pub fn last(&self, client: SessionId, kind: Kind) -> Message {
        let is_it =
            |(_, to, message): &&(u64, SessionId, Message)| *to == client && message.kind() == kind;
        self.told.iter().rfind(is_it).unwrap().2.clone()
    }
}

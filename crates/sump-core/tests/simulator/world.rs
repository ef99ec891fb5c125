//! One seed's steps: who acts next, and how time moves.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sump_core::config::{Config, Scope, ServerConfig};
use sump_core::history::Saved;
use sump_core::router::{Answer, InstanceId, Origin, Router, SessionId};
use sump_core::supervisor::{Event, Opener, Settings};

use crate::cast::{self, SECOND};
use crate::client::{Client, Want};
use crate::front::{Hub, WRAPPED, WRAPPED_CLIENT, unguessable};
use crate::host::Host;
use crate::ledger;
use crate::scene::Scene;

const MOST_CLIENTS: usize = 5;

/// More turns than any instant needs. A machine that takes them all is spinning.
const MOST_TURNS: usize = 20_000;

pub struct World {
    pub scene: Scene,
    /// `None` under `wrap`.
    pub hub: Option<Hub>,
    pub hosts: BTreeMap<InstanceId, Host>,
    pub clients: BTreeMap<SessionId, Client>,
    pub steps: u64,
}

type Move = fn(&mut World);

/// Each move with its usual weight. A seed leaves some out and favours others, since an even mix
/// hides what needs a long run of one kind.
const MOVES: [(u32, Move); 17] = [
    (20, World::run_process),
    (20, World::poll_any),
    (10, World::move_time),
    (16, World::request),
    (2, World::burst),
    (3, World::cancel),
    (4, World::answer),
    (3, World::misbehave),
    (2, World::update_resources),
    (2, World::connect_any),
    (1, World::leave),
    (1, World::steer),
    (1, World::reload),
    (1, World::tick_early),
    (3, World::answer_as_owner),
    (5, World::save),
    (1, World::stop_reading),
];
const ALWAYS: usize = 4;

impl World {
    pub fn new(seed: u64, tracing: bool) -> Self {
        let scene = Scene::new(seed, tracing);
        Self { scene, hub: None, hosts: BTreeMap::new(), clients: BTreeMap::new(), steps: 0 }
    }

    pub fn live(&mut self) {
        self.set_up();
        let mut deck = Vec::new();
        for (place, (weight, step)) in MOVES.into_iter().enumerate() {
            let factor = self.scene.pick(&[u32::from(place < ALWAYS), 1, 1, 3]);
            deck.extend((0..weight * factor).map(|_| step));
        }
        let length = self.scene.pick(&[60, 300, 900]);
        let shutdown = self.scene.one_in(4).then(|| self.scene.random.u32(length / 2..length));
        for step in 0..length {
            if shutdown == Some(step) {
                self.begin_shutdown();
            }
            self.scene.pick(&deck)(self);
            self.end_step();
        }
        if shutdown.is_none() {
            self.recover();
            self.begin_shutdown();
        }
        self.finish_shutdown();
    }

    fn set_up(&mut self) {
        let scene = &mut self.scene;
        let wrapped = scene.one_in(4);
        for server in 0..if wrapped { 1 } else { scene.random.usize(1..=3) } {
            let (character, mut config) =
                (cast::character(scene, server), cast::config(scene, server));
            if wrapped {
                config = ServerConfig {
                    limits: config.limits,
                    restart: config.restart,
                    ..ServerConfig::new(config.name, config.transport)
                };
            }
            scene.trace(format_args!("{character:?} {:?} {:?}", config.lane, config.scope));
            scene.trace(format_args!("restart {} {:?}", config.restart, config.limits));
            scene.ledger.servers.push(ledger::Server {
                character,
                max_timeout: config.limits.max_timeout,
                has_had_rules: cast::has_rules(&config),
                config,
                configured: true,
                removed_at: None,
                edition: 0,
                steered: false,
                changed_at: scene.now,
            });
        }
        let servers: Vec<_> = scene.ledger.servers.iter().map(|it| it.config.clone()).collect();
        if wrapped {
            let (limits, restart) = (servers[0].limits.clone(), servers[0].restart);
            let settings = Settings { name: "s0".into(), limits, restart, opener: Opener::Client };
            self.hosts.insert(WRAPPED, Host::new(settings, Scope::Shared));
            let client =
                Client::new(WRAPPED_CLIENT, scene.ledger.servers[0].character.era, Some(0), 0);
            self.clients.insert(WRAPPED_CLIENT, Client { wrapped, ..client });
            return self.tell_wrapped(Event::Start);
        }
        let config = Config { defaults: cast::limits(scene), servers, ..Config::default() };
        let mut router = Router::new(scene.now, &config, BTreeMap::new(), unguessable);
        router.limit_starts(scene.random.usize(1..=2).try_into().unwrap());
        let (stalled, open_records, unsaved) = Default::default();
        self.hub = Some(Hub { router, config, stalled, open_records, unsaved });
        (0..self.scene.random.usize(1..=3)).for_each(|_| self.connect_any());
    }

    /// Promise 3.
    pub fn end_step(&mut self) {
        self.steps += 1;
        for host in self.hosts.values() {
            let limits = &host.watch.limits;
            // The window, a call that overshoots it, and what must not wait behind calls.
            let most = 64 * 1024 + 2 * limits.max_message + limits.max_buffered / 2;
            assert!(host.outbox.len() <= most, "promise 3: {} has too much unwritten", host.watch);
        }
        let Some(hub) = &self.hub else { return };
        // A client that has stopped reading may be left with a burst of answers.
        let largest = hub.router.limits_for(&Origin::default()).unwrap().max_message.max(80_000);
        let most = hub.config.defaults.max_buffered + hub.stalled.len() * 64 * largest;
        assert!(hub.router.held_bytes() <= most, "promise 3: the router holds too much");
    }

    fn any_host(&mut self) -> Option<(&mut Host, &mut Scene)> {
        Some((self.scene.random.choice(self.hosts.values_mut())?, &mut self.scene))
    }

    fn any_client(&mut self) -> Option<SessionId> {
        let (id, client) = self.scene.random.choice(&self.clients)?;
        (!client.input_ended).then_some(*id)
    }

    fn run_process(&mut self) {
        if let Some((Host { process: Some(process), .. }, scene)) = self.any_host() {
            process.run(scene);
        }
    }

    fn misbehave(&mut self) {
        if let Some((Host { process: Some(process), watch, .. }, scene)) = self.any_host()
            && !scene.ledger.servers[watch.server].character.healthy
        {
            process.misbehave(scene);
        }
    }

    fn update_resources(&mut self) {
        if let Some((Host { process: Some(process), .. }, _)) = self.any_host() {
            process.server.update_resources();
        }
    }

    fn poll_any(&mut self) {
        if let Some(&id) = self.scene.random.choice(self.hosts.keys()) {
            self.poll(id);
        }
    }

    fn tick_early(&mut self) {
        self.settle();
        if let Some((host, scene)) = self.any_host() {
            host.tick_early(scene);
        }
        self.settle();
        if let Some(hub) = &mut self.hub {
            hub.router.tick(self.scene.now);
            let overdue = hub.router.next_output();
            assert!(
                overdue.is_none(),
                "promise 2: the router asked for no tick before {overdue:?}"
            );
        }
    }

    fn request(&mut self) {
        self.any_client().into_iter().for_each(|id| self.request_from(id));
    }

    fn burst(&mut self) {
        let Some(id) = self.any_client() else { return };
        (0..self.scene.random.u8(2..12)).for_each(|_| self.request_from(id));
    }

    fn request_from(&mut self, id: SessionId) {
        let (has_room, owes) = self.room(id);
        let others = self.clients.len() > 1 || self.scene.seen.contains_key("disconnect");
        let client = self.clients.get_mut(&id).unwrap();
        client.blocked = !has_room && !owes && !client.wrapped;
        // `wrap` drops a notification that it has no room for, and this one is needed.
        if has_room || (owes && client.owed.is_none()) {
            let request = client.any_request(&mut self.scene, others || !has_room);
            request.into_iter().for_each(|request| self.send(id, request));
        }
    }

    fn cancel(&mut self) {
        let Some(id) = self.any_client() else { return };
        let cancellation = self.clients.get_mut(&id).unwrap().cancel(&mut self.scene);
        cancellation.into_iter().for_each(|message| self.send(id, message));
    }

    fn answer(&mut self) {
        let Some(id) = self.any_client() else { return };
        let answer = self.clients.get_mut(&id).unwrap().answer(&mut self.scene);
        answer.into_iter().for_each(|message| self.send(id, message));
    }

    pub fn connect_any(&mut self) {
        let server = self.scene.random.usize(..self.scene.ledger.servers.len());
        let server = (!self.scene.one_in(3)).then_some(server);
        if self.clients.len() < MOST_CLIENTS {
            self.connect(server);
        }
    }

    fn leave(&mut self) {
        let Some((&id, client)) = self.scene.random.choice(&self.clients) else { return };
        // Under `wrap` nothing follows.
        if client.wrapped && !self.scene.one_in(8) {
            return;
        }
        if client.input_ended || self.scene.random.bool() {
            self.scene.count("disconnect");
            self.disconnect(id);
        } else {
            self.end_input(id);
        }
    }

    fn steer(&mut self) {
        let Some(hub) = &mut self.hub else { return };
        let server = self.scene.random.usize(..self.scene.ledger.servers.len());
        let (name, stops) = (cast::name(server), self.scene.one_in(4));
        self.scene
            .trace(format_args!("the user {} {name}", if stops { "stops" } else { "restarts" }));
        let (router, now) = (&mut hub.router, self.scene.now);
        let outcome = if stops {
            router.stop(now, &name)
        } else {
            router.restart(now, &name, &Origin::default())
        };
        let server = &mut self.scene.ledger.servers[server];
        assert_eq!(outcome.is_ok(), server.configured);
        server.steered = true;
        self.pump();
    }

    fn reload(&mut self) {
        let (Some(hub), scene) = (&mut self.hub, &mut self.scene) else { return };
        let number = scene.random.usize(..scene.ledger.servers.len());
        let (new, change) = (cast::config(scene, number), scene.random.u8(..6));
        let server = &mut scene.ledger.servers[number];
        match change {
            _ if !server.configured => server.configured = true,
            0 => (server.configured, server.removed_at) = (false, Some(scene.now)),
            1 => server.config.lane = new.lane,
            2 | 3 => (server.config.rules, server.config.deny) = (new.rules, new.deny),
            _ => server.config = new,
        }
        (server.steered, server.edition) = (true, server.edition + 1);
        server.has_had_rules |= cast::has_rules(&server.config);
        server.max_timeout = server.max_timeout.max(server.config.limits.max_timeout);
        let (configured, config) = (server.configured, server.config.clone());
        if !configured {
            let held = self.clients.values_mut().flat_map(|client| &mut client.subscriptions);
            held.filter(|(uri, _)| cast::number(uri) == number).for_each(|(_, must)| *must = false);
        }
        scene.trace(format_args!(
            "reload s{number}: {configured} {:?} {:?}",
            config.lane, config.scope
        ));
        scene.trace(format_args!("restart {} {:?}", config.restart, config.limits));
        let servers = scene.ledger.servers.iter().filter(|server| server.configured);
        hub.config.servers = servers.map(|server| server.config.clone()).collect();
        hub.router.configure(scene.now, &hub.config);
        self.pump();
    }

    fn answer_as_owner(&mut self) {
        let (Some(hub), scene) = (&mut self.hub, &mut self.scene) else { return };
        let Some(call) = scene.random.choice(hub.router.pending(scene.now)) else { return };
        let answer = scene.pick(&[Answer::Yes, Answer::Yes, Answer::No]);
        scene.trace(format_args!("the owner says {answer:?} to {}", call.arguments));
        if let Some(tag) = sump_wire::raw::get(call.arguments.get(), &["tag"]) {
            scene.ledger.call(tag.parse().unwrap()).has_yes |= answer == Answer::Yes;
        }
        hub.router.answer(scene.now, &call.id, answer).unwrap();
        assert!(
            hub.router.answer(scene.now, &call.id, Answer::Yes).is_err(),
            "a second answer counts"
        );
        self.pump();
    }

    /// The history answers for a confirmed call. Left out of a seed, this is a disk that hangs.
    fn save(&mut self) {
        let (Some(hub), scene) = (&mut self.hub, &mut self.scene) else { return };
        let Some(id) = hub.unsaved.pop() else { return };
        let outcome = if scene.one_in(10) { Err("the disk is full".into()) } else { Ok(()) };
        hub.router.saved(scene.now, Saved { id, outcome });
        self.pump();
    }

    /// A client sends a burst, and then neither reads nor leaves.
    fn stop_reading(&mut self) {
        let has_none = self.hub.as_ref().is_some_and(|hub| hub.stalled.is_empty());
        let Some(id) = self.any_client().filter(|_| has_none && self.scene.one_in(3)) else {
            return;
        };
        (0..8).for_each(|_| self.request_from(id));
        self.scene.trace(format_args!("client {id} stops reading"));
        self.scene.count("disconnect");
        self.clients.remove(&id);
        self.hub.as_mut().unwrap().stalled.insert(id);
    }

    fn move_time(&mut self) {
        let longest = self.scene.pick(&[SECOND / 4, SECOND, 5 * SECOND]);
        let span = self.scene.up_to(longest);
        self.wait(span);
    }

    /// Moves time by `span` or to the next wake-up. All that can happen now happens first, but
    /// what falls due then is left to the next steps, in any order.
    pub fn wait(&mut self, span: Duration) {
        self.settle();
        self.check_nothing_is_held_up();
        let limit = self.scene.now + span;
        self.scene.now = self.wake_at().unwrap_or(limit).min(limit);
        self.hosts.values().for_each(|host| host.watch.check_deadlines(&self.scene));
        self.clients.values().for_each(|client| client.check_deadlines(&self.scene));
    }

    fn wake_at(&self) -> Option<Instant> {
        let hosts = self.hosts.values().map(|host| host.wake_at(self.scene.now));
        let router = self.hub.iter().map(|hub| hub.router.wake_at());
        hosts.chain(router).flatten().min()
    }

    pub fn settle(&mut self) {
        for _ in 0..MOST_TURNS {
            let mut busy = self.tick_hub();
            for id in self.hosts.keys().copied().collect::<Vec<_>>() {
                let process = self.hosts.get_mut(&id).and_then(|host| host.process.as_mut());
                busy |= process.is_some_and(|process| process.run(&mut self.scene));
                busy |= self.poll(id);
            }
            if !busy {
                return;
            }
        }
        panic!("promise 2: the machines spin without time passing");
    }

    fn tick_hub(&mut self) -> bool {
        let (Some(hub), now) = (&mut self.hub, self.scene.now) else { return false };
        if hub.router.wake_at().is_none_or(|at| now < at) {
            return false;
        }
        hub.router.tick(now);
        self.pump();
        true
    }

    /// Promise 9: no time passes while a call waits for a healthy server that has nothing to do,
    /// or a client for room that is there.
    fn check_nothing_is_held_up(&mut self) {
        let blocked = self.clients.values().filter(|client| client.blocked).map(|client| client.id);
        for id in blocked.collect::<Vec<_>>() {
            assert!(!self.room(id).0, "client {id} was not told of room");
        }
        let (ledger, now) = (&self.scene.ledger, self.scene.now);
        for client in self.clients.values() {
            for pending in client.awaited() {
                let Want::Call(tag) = pending.want else { continue };
                let call = &ledger.calls[&tag];
                let server = &ledger.servers[call.server];
                let alone =
                    server.character.healthy && !server.steered && server.config.lane.is_none();
                // A call with a question open is in the bridge.
                if !alone || server.has_had_rules || call.offers > 0 || !client.asks.is_empty() {
                    continue;
                }
                let is_idle = |host: &Host| {
                    host.process.as_ref().is_some_and(|process| {
                        let mut attempts = ledger.attempts_at(process.pid);
                        process.is_idle(now) && attempts.all(|(_, it)| !it.holds(now))
                    }) && host.watch.is_ready()
                };
                let mut hosts = self.hosts.values().filter(|it| it.watch.server == call.server);
                assert!(!hosts.all(is_idle), "promise 9: call {tag} waits for an idle server");
            }
        }
    }
}

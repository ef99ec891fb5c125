//! The router alone, with time moved by hand: exact rules that random runs can only bound.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sump_core::config::{Config, Scope, ServerConfig, Transport};
use sump_core::failure::{Failure, FailureKind};
use sump_core::router::{ClientId, InstanceId, Origin, Output, Router};
use sump_core::supervisor::{Event, Greeting, Report};
use sump_wire::Message;
use sump_wire::era::Era;
use sump_wire::resource::{SUBSCRIBE, UNSUBSCRIBE, UPDATED};

/// Times are in seconds.
struct Bench {
    router: Router,
    config: Config,
    began: Instant,
    now: Instant,
    /// In the order of their making.
    instances: Vec<InstanceId>,
    /// The requests that supervisors were given and have not ended.
    sent: Vec<(InstanceId, Message)>,
    told: Vec<(u64, ClientId, Message)>,
    woken: Vec<ClientId>,
    last_id: u64,
}

impl Bench {
    /// With the servers `a` and `b`.
    fn new(change: impl Fn(&mut ServerConfig)) -> Self {
        let servers = ["a", "b"].map(|name| {
            let transport = Transport::Url { url: name.into(), headers: BTreeMap::new() };
            let mut server = ServerConfig::new(name, transport);
            change(&mut server);
            server
        });
        let defaults = servers[0].limits.clone();
        let config = Config { defaults, servers: servers.into(), ..Config::default() };
        let now = Instant::now();
        let (router, (instances, sent, told, woken)) =
            (Router::new(now, &config, BTreeMap::new()), Default::default());
        Self { router, config, began: now, now, instances, sent, told, woken, last_id: 0 }
    }

    fn pump(&mut self) {
        while let Some(output) = self.router.next_output() {
            match output {
                Output::Create(id, _) => self.instances.push(id),
                Output::ToServer(id, Event::FromClient(request, _)) => {
                    self.sent.push((id, request))
                }
                Output::ToClient(id, message) => {
                    self.told.push(((self.now - self.began).as_secs(), id, message));
                }
                Output::Room(id) => self.woken.push(id),
                _ => {}
            }
        }
    }

    fn connect(&mut self, server: &str) -> ClientId {
        self.router.connect(Origin { server: Some(server.into()), ..Origin::default() }).unwrap()
    }

    fn send(&mut self, client: ClientId, method: &str, bytes: usize) {
        self.last_id += 1;
        let params = format!(r#"{{"name":"work","uri":"x:1","pad":"{}"}}"#, "x".repeat(bytes));
        let request = Message::request(self.last_id, method, &params);
        self.router.from_client(self.now, client, request, None);
        self.pump();
    }

    fn call(&mut self, client: ClientId) {
        self.send(client, "tools/call", 0);
    }

    fn report(&mut self, instance: InstanceId, report: Report) {
        self.router.report(self.now, instance, report);
        self.pump();
    }

    fn ready(&mut self, place: usize) {
        let (version, capabilities) = ("2025-11-25".into(), "{}".into());
        let greeting =
            Greeting { era: Era::Handshake, version, capabilities, info: None, instructions: None };
        self.report(self.instances[place], Report::Ready(Some(greeting.into())));
    }

    fn answer_oldest(&mut self) {
        let (instance, request) = self.sent.remove(0);
        let reply = Message::result(request.id().unwrap(), "{}");
        self.report(instance, Report::Answer { reply, took: Duration::ZERO });
    }

    fn fail_oldest(&mut self) {
        let (instance, request) = self.sent.remove(0);
        let failure = Failure::new(FailureKind::StartFailed, &"a".into(), "ended");
        self.report(instance, Report::Failed(request.id().unwrap().clone(), failure.into()));
        self.report(instance, Report::Released(request.id().unwrap().clone()));
    }

    fn reload(&mut self, change: impl Fn(&mut ServerConfig)) {
        change(&mut self.config.servers[0]);
        self.router.configure(self.now, &self.config);
        self.pump();
    }

    fn wait_until(&mut self, seconds: u64) {
        let until = self.began + Duration::from_secs(seconds);
        while let Some(wake_at) = self.router.wake_at().filter(|at| *at <= until) {
            self.now = wake_at;
            self.router.tick(wake_at);
            self.pump();
        }
        self.now = until;
    }

    fn errors(&self) -> Vec<(u64, ClientId)> {
        self.told.iter().filter(|it| it.2.is_error()).map(|it| (it.0, it.1)).collect()
    }

    fn methods(&self) -> Vec<&str> {
        self.sent.iter().map(|(_, request)| request.method()).collect()
    }

    fn hears_of_update(&mut self) -> bool {
        let update = Message::notification(UPDATED, r#"{"uri":"x:1"}"#);
        self.report(self.instances[0], Report::Message(update));
        self.told.iter().any(|it| it.2.method() == UPDATED)
    }

    /// With a client that has subscribed to a resource of `a`.
    fn subscribed() -> (Self, ClientId) {
        let mut bench = Self::new(|_| {});
        let client = bench.connect("a");
        bench.send(client, SUBSCRIBE, 0);
        bench.ready(0);
        bench.answer_oldest();
        (bench, client)
    }
}

#[test]
fn queue_timeout_counts_only_behind_other_clients() {
    let mut bench = Bench::new(|server| server.limits.max_in_flight = 1);
    let [greedy, other] = ["a", "a"].map(|server| bench.connect(server));
    [greedy, greedy, other].into_iter().for_each(|client| bench.call(client));
    bench.wait_until(100);
    bench.ready(0);
    bench.wait_until(4000);
    assert_eq!(bench.errors(), [(130, other), (3700, greedy)]);
    assert!(bench.told[0].2.body().contains("a.work"), "it names the call that holds the way");
}

#[test]
fn queue_timeout_begins_when_a_clients_own_call_gives_way_to_anothers() {
    let mut bench = Bench::new(|server| server.limits.max_in_flight = 1);
    let [first, second] = ["a", "a"].map(|server| bench.connect(server));
    bench.call(first);
    bench.ready(0);
    bench.wait_until(100);
    [second, first].into_iter().for_each(|client| bench.call(client));
    bench.wait_until(120);
    bench.answer_oldest();
    bench.wait_until(1000);
    assert_eq!(bench.errors(), [(150, first)]);
}

#[test]
fn a_server_that_is_starting_takes_no_lane() {
    let mut bench = Bench::new(|server| server.lane = Some("home".into()));
    let clients = ["a", "b"].map(|server| bench.connect(server));
    clients.into_iter().for_each(|client| bench.call(client));
    bench.ready(1);
    bench.ready(0);
    assert_eq!(bench.sent.iter().map(|it| it.0).collect::<Vec<_>>(), [bench.instances[1]]);
}

#[test]
fn a_client_that_fills_the_budget_is_slowed_down_and_not_refused() {
    let mut bench = Bench::new(|server| server.limits.max_buffered = 400_000);
    let client = bench.connect("a");
    bench.call(client);
    bench.ready(0);
    for _ in 0..10 {
        while !bench.router.has_room(client) {
            bench.answer_oldest();
        }
        bench.send(client, "tools/call", 100_000);
    }
    assert_eq!((bench.errors(), bench.sent.len()), (vec![], 2));
}

#[test]
fn a_client_is_woken_when_another_frees_the_budget() {
    let mut bench = Bench::new(|server| server.limits.max_buffered = 400_000);
    let [large, small] = ["a", "b"].map(|server| bench.connect(server));
    bench.call(small);
    bench.send(large, "tools/call", 300_000);
    bench.ready(1);
    assert!(!bench.router.has_room(small));
    bench.answer_oldest();
    assert!(bench.woken.contains(&small));
}

#[test]
fn a_subscription_outlasts_a_reload_whose_first_process_fails() {
    let (mut bench, _) = Bench::subscribed();
    bench.reload(|server| server.restart = false);
    bench.report(bench.instances[0], Report::Closed);
    bench.fail_oldest();
    bench.ready(1);
    assert_eq!(bench.methods(), [SUBSCRIBE]);
}

#[test]
fn an_unsubscription_that_fails_is_made_again() {
    let (mut bench, client) = Bench::subscribed();
    bench.router.disconnect(bench.now, client);
    bench.pump();
    bench.fail_oldest();
    bench.ready(0);
    assert_eq!(bench.methods(), [UNSUBSCRIBE]);
}

#[test]
fn an_unsubscription_that_is_cancelled_is_made_again() {
    let (mut bench, client) = Bench::subscribed();
    bench.send(client, UNSUBSCRIBE, 0);
    bench.sent.clear();
    bench.router.disconnect(bench.now, client);
    bench.pump();
    assert_eq!(bench.methods(), ["notifications/cancelled", UNSUBSCRIBE]);
}

#[test]
fn a_subscription_that_fails_does_not_undo_another_of_the_same_client() {
    for methods in [&[SUBSCRIBE, SUBSCRIBE][..], &[SUBSCRIBE, UNSUBSCRIBE, SUBSCRIBE]] {
        let mut bench = Bench::new(|_| {});
        let client = bench.connect("a");
        methods.iter().for_each(|method| bench.send(client, method, 0));
        bench.ready(0);
        bench.fail_oldest();
        assert!(bench.hears_of_update(), "{methods:?}");
    }
}

#[test]
fn an_unsubscription_is_not_overtaken_while_lists_are_gathered() {
    let mut bench = Bench::new(|_| {});
    let client = bench.router.connect(Origin::default()).unwrap();
    [SUBSCRIBE, UNSUBSCRIBE].into_iter().for_each(|method| bench.send(client, method, 0));
    assert_eq!((bench.told.len(), bench.errors()), (2, vec![]));
    assert!(bench.router.tables().contains(&("gatherings", 0)));
}

#[test]
fn an_unsubscription_does_not_move_to_the_next_instance() {
    let mut bench = Bench::new(|server| server.scope = Scope::Client);
    let client = bench.connect("a");
    bench.call(client);
    bench.ready(0);
    bench.reload(|server| server.restart = false);
    [SUBSCRIBE, UNSUBSCRIBE].into_iter().for_each(|method| bench.send(client, method, 0));
    bench.answer_oldest();
    bench.report(bench.instances[0], Report::Closed);
    bench.ready(1);
    assert_eq!(bench.methods(), [SUBSCRIBE], "another client might subscribe there");
    bench.answer_oldest();
    assert_eq!(bench.methods(), [UNSUBSCRIBE]);
}

#[test]
fn an_unsubscription_holds_across_a_change_of_scope() {
    let (mut bench, client) = Bench::subscribed();
    bench.reload(|server| server.scope = Scope::Client);
    bench.send(client, UNSUBSCRIBE, 0);
    bench.report(bench.instances[0], Report::Closed);
    assert!(!bench.methods().contains(&SUBSCRIBE));
}

#[test]
fn a_call_that_moves_to_a_ready_instance_gets_a_whole_queue_timeout() {
    let mut bench = Bench::new(|it| (it.scope, it.limits.max_in_flight) = (Scope::Client, 1));
    let [moved, other] = ["a", "a"].map(|server| bench.connect(server));
    bench.call(moved);
    bench.reload(|server| server.scope = Scope::Shared);
    bench.call(other);
    bench.ready(1);
    bench.wait_until(40);
    bench.report(bench.instances[0], Report::Closed);
    bench.router.tick(bench.now);
    bench.wait_until(100);
    assert_eq!(bench.errors(), [(70, moved)]);
}

#[test]
fn the_wait_for_a_retiring_server_is_behind_others_only_once_ones_own_call_has_ended() {
    let mut bench = Bench::new(|_| {});
    let [waiter, other] = ["a", "a"].map(|server| bench.connect(server));
    bench.call(waiter);
    bench.call(other);
    bench.ready(0);
    bench.reload(|server| server.restart = false);
    bench.call(waiter);
    bench.wait_until(40);
    bench.answer_oldest();
    bench.wait_until(100);
    assert_eq!(bench.errors(), [(70, waiter)]);
}

#[test]
fn time_in_a_lane_behind_ones_own_call_does_not_count_in_the_wait_for_a_slot() {
    let mut bench = Bench::new(|it| (it.lane, it.limits.max_in_flight) = (Some("home".into()), 1));
    let [waiter, other] = ["a", "a"].map(|server| bench.connect(server));
    bench.call(waiter);
    bench.call(waiter);
    bench.ready(0);
    bench.wait_until(35);
    bench.send(other, "resources/read", 0);
    bench.wait_until(40);
    bench.answer_oldest();
    bench.wait_until(100);
    assert_eq!(bench.errors(), [(70, waiter)]);
}

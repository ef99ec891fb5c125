//! Exact rules of who shares a process: promise 10. Times are in seconds.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sump_core::config::Scope;
use sump_core::failure::{Failure, FailureKind};
use sump_core::router::{Directory, InstanceId, Origin, SessionId};
use sump_core::status::State;
use sump_core::supervisor::Report;
use sump_wire::{Kind, Message};

use crate::bench::Bench;

const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

fn by_directory() -> Bench {
    Bench::new(|server| server.scope = Scope::Directory)
}

fn in_project() -> Origin {
    let directory = Some(Directory { path: "/project".into(), fingerprint: Some(1) });
    Origin { server: Some("a".into()), directory, ..Origin::default() }
}

fn open(bench: &mut Bench, origin: Origin, capabilities: &Value) -> SessionId {
    let client = bench.connect_as(origin);
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities});
    bench.request(client, "initialize", &params);
    client
}

fn tell_roots(bench: &mut Bench, client: SessionId, root: &str) {
    let question = bench.last(client, Kind::Request);
    assert_eq!(question.method(), "roots/list");
    bench.say(client, question.answer(&json!({"roots": [{"uri": root}]}).to_string()));
}

/// A client with one root, which has opened and told it.
fn open_with_root(bench: &mut Bench, root: &str) -> SessionId {
    let client = open(bench, in_project(), &json!({"roots": {"listChanged": true}}));
    bench.ready(bench.instances.len() - 1);
    bench.say(client, Message::notification("notifications/initialized", "{}"));
    tell_roots(bench, client, root);
    client
}

/// The instance that a client's next call goes to.
fn instance_of(bench: &mut Bench, client: SessionId) -> InstanceId {
    bench.sent.clear();
    bench.call(client);
    let instance = bench.sent[0].0;
    bench.answer_oldest();
    instance
}

#[test]
fn clients_share_a_process_only_if_a_server_could_not_tell_them_apart() {
    let mut bench =
        Bench::new(|it| (it.scope, it.pass_env) = (Scope::Directory, vec!["TEAM".into()]));
    let with =
        |name: &str| Origin { env: BTreeMap::from([(name.into(), "x".into())]), ..in_project() };
    let elsewhere = Some(Directory { path: "/other".into(), fingerprint: None });
    for (origin, capabilities, processes) in [
        (in_project(), json!({"sampling": {}, "elicitation": {}}), 1),
        (with("TERM"), json!({"elicitation": {}, "sampling": {}}), 1),
        (with("OLDPWD"), json!({"elicitation": {}, "sampling": {}}), 1),
        (in_project(), json!({"sampling": {}}), 2),
        (with("CLAUDE_PROJECT_DIR"), json!({"sampling": {}}), 3),
        (with("TEAM"), json!({"sampling": {}}), 4),
        (Origin { directory: elsewhere, ..in_project() }, json!({"sampling": {}}), 5),
    ] {
        open(&mut bench, origin, &capabilities);
        assert_eq!(bench.instances.len(), processes, "{capabilities}");
    }
    assert!(
        bench.specs.iter().all(|spec| spec.handshake_first && !spec.variables.contains_key("TERM"))
    );
    assert_eq!(bench.specs[3].variables["TEAM"], "x");
}

#[test]
fn a_server_gets_its_own_clients_roots_and_equal_roots_share_a_process() {
    let mut bench = by_directory();
    let [first, same, other] =
        ["file:///a", "file:///a", "file:///b"].map(|it| open_with_root(&mut bench, it));
    let [first, same, other] = [first, same, other].map(|client| instance_of(&mut bench, client));
    assert!(first == same && first != other);
    assert_eq!(
        bench.closed,
        [bench.instances[1]],
        "the process for the second opening is given up"
    );
    bench.report(other, Report::Message(Message::request(7, "roots/list", "{}")));
    assert!(bench.sent[0].1.body().contains("file:///b"));
}

#[test]
fn a_client_whose_roots_change_keeps_its_process_only_if_it_is_alone_there() {
    let mut bench = by_directory();
    let [moving, staying] = [(); 2].map(|()| open_with_root(&mut bench, "file:///a"));
    let shared = instance_of(&mut bench, staying);
    for client in [moving, staying] {
        bench.say(client, Message::notification(ROOTS_CHANGED, "{}"));
        tell_roots(&mut bench, client, &format!("file:///{client}"));
    }
    assert_eq!(bench.methods(), [ROOTS_CHANGED]);
    bench.ready(2);
    assert_eq!(
        [moving, staying].map(|it| instance_of(&mut bench, it)),
        [bench.instances[2], shared]
    );
}

#[test]
fn a_client_that_never_tells_its_roots_waits_once_and_then_has_a_process_of_its_own() {
    let mut bench = by_directory();
    open_with_root(&mut bench, "file:///a");
    let silent = open(&mut bench, in_project(), &json!({"roots": {"listChanged": true}}));
    bench.ready(1);
    bench.call(silent);
    bench.wait_until(2);
    assert!(bench.sent.is_empty());
    bench.wait_until(3);
    assert_eq!(bench.sent[0].0, bench.instances[1]);
}

#[test]
fn a_process_that_only_guests_have_used_is_replaced_and_not_doubled() {
    let mut bench = by_directory();
    let guest = open(&mut bench, Origin { is_guest: true, ..in_project() }, &json!({}));
    bench.ready(0);
    let real = open(&mut bench, in_project(), &json!({"sampling": {}}));
    assert_eq!((bench.instances.len(), &bench.closed), (1, &bench.instances));
    bench.report(bench.instances[0], Report::Closed);
    bench.ready(1);
    assert!(bench.last(real, Kind::Response).body().contains("Advice 1."));
    assert_eq!(
        [guest, real].map(|client| instance_of(&mut bench, client)),
        [bench.instances[1]; 2]
    );
}

#[test]
fn a_folder_that_was_made_again_gets_a_new_process_once() {
    let mut bench = by_directory();
    let old = open(&mut bench, in_project(), &json!({}));
    bench.ready(0);
    let directory = Some(Directory { path: "/project".into(), fingerprint: Some(2) });
    let new = open(&mut bench, Origin { directory, ..in_project() }, &json!({}));
    bench.report(bench.instances[0], Report::Closed);
    bench.ready(1);
    assert_eq!([old, new].map(|client| instance_of(&mut bench, client)), [bench.instances[1]; 2]);
    assert_eq!(bench.closed.len(), 1);
}

#[test]
fn a_second_process_that_cannot_start_advises_exclusive_which_keeps_one() {
    let mut bench = by_directory();
    open(&mut bench, in_project(), &json!({}));
    bench.ready(0);
    let second = open(&mut bench, in_project(), &json!({"sampling": {}}));
    let failure = Failure::new(FailureKind::StartFailed, &"a".into(), "exited");
    bench.report(bench.instances[1], Report::Unavailable(failure.into()));
    assert!(bench.last(second, Kind::Response).body().contains("exclusive = true"));

    let mut bench = Bench::new(|it| (it.scope, it.exclusive) = (Scope::Directory, true));
    open_with_root(&mut bench, "file:///a");
    open(&mut bench, in_project(), &json!({"sampling": {}}));
    assert_eq!(bench.instances.len(), 1);
}

#[test]
fn a_server_that_cannot_start_shows_as_failed_after_its_client_has_left() {
    let mut bench = by_directory();
    let client = open(&mut bench, in_project(), &json!({}));
    let failure = Failure::new(FailureKind::StartFailed, &"a".into(), "exited");
    bench.report(bench.instances[0], Report::Unavailable(failure.into()));
    bench.disconnect(client);
    bench.report(bench.instances[0], Report::Closed);
    assert_eq!(bench.router.overview(bench.now, |_| None).servers[0].state, State::Failed);
}

#[test]
fn a_server_of_the_handshake_era_is_probed_only_once() {
    let mut bench = Bench::new(|_| {});
    open(&mut bench, in_project(), &json!({}));
    bench.ready(0);
    bench.reload(|server| server.restart = false);
    bench.report(bench.instances[0], Report::Closed);
    assert_eq!(
        bench.specs.iter().map(|spec| spec.handshake_first).collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn the_end_of_a_url_elicitation_goes_only_to_the_client_that_was_asked() {
    let mut bench = Bench::new(|_| {});
    let [asked, _other] =
        [(); 2].map(|()| open(&mut bench, in_project(), &json!({"elicitation": {"url": {}}})));
    bench.ready(0);
    bench.call(asked);
    let params = r#"{"mode":"url","elicitationId":"e"}"#;
    bench.report(
        bench.instances[0],
        Report::Message(Message::request(1, "elicitation/create", params)),
    );
    bench.answer_oldest();
    bench.told.clear();
    let complete = Message::notification("notifications/elicitation/complete", params);
    bench.report(bench.instances[0], Report::Message(complete));
    assert_eq!(bench.told.iter().map(|it| it.1).collect::<Vec<_>>(), [asked]);
}

#[test]
fn at_the_limit_of_processes_only_one_without_a_client_makes_way() {
    let mut bench = by_directory();
    let open_in = |bench: &mut Bench, number: usize| {
        let directory = Some(Directory { path: format!("/{number}").into(), fingerprint: None });
        open(bench, Origin { directory, ..in_project() }, &json!({}))
    };
    let clients: Vec<SessionId> = (0..257).map(|number| open_in(&mut bench, number)).collect();
    assert_eq!(bench.errors(), [(0, clients[256])]);
    bench.ready(7);
    bench.disconnect(clients[7]);
    open_in(&mut bench, 256);
    assert_eq!((bench.errors().len(), &bench.closed), (1, &vec![bench.instances[7]]));
}

#[test]
fn a_process_with_no_client_is_started_again_by_a_restart() {
    let mut bench = by_directory();
    let client = open(&mut bench, in_project(), &json!({}));
    bench.ready(0);
    bench.disconnect(client);
    bench.router.restart(bench.now, "a", &in_project()).unwrap();
    bench.report(bench.instances[0], Report::Down);
    assert!(bench.closed.is_empty());
}

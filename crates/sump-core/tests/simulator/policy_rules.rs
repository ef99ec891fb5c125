//! Exact rules of confirmation and cached polls: promise 11. Times are in seconds.

use std::time::Duration;

use serde_json::json;
use sump_core::config::Transport;
use sump_core::history::{Entry, Saved};
use sump_core::policy::{Confirm, ConfirmBy, Effect};
use sump_core::router::{Answer, Origin, SessionId};
use sump_core::supervisor::Report;
use sump_wire::era::{ClientIdentity, Era};
use sump_wire::{Kind, Message};

use crate::bench::Bench;

fn always_asking() -> Bench {
    Bench::new(|server| server.rules.confirm = Some(Confirm::Always))
}

fn with_forms(bench: &mut Bench, origin: Origin) -> SessionId {
    let client = bench.connect_as(Origin { server: Some("a".into()), ..origin });
    bench.request(client, "initialize", &json!({"capabilities": {"elicitation": {}}}));
    bench.ready(0);
    client
}

fn approve(bench: &mut Bench) {
    let pending = bench.router.pending(bench.now).remove(0);
    bench.router.answer(bench.now, &pending.id, Answer::Yes).unwrap();
    bench.pump();
}

fn save(bench: &mut Bench) {
    let Some(Entry::Confirmed(call)) = bench.history.pop() else { panic!("nothing was confirmed") };
    bench.router.saved(bench.now, Saved { id: call.id, outcome: Ok(()) });
    bench.pump();
}

fn error_data(bench: &Bench, client: SessionId, key: &str) -> String {
    bench.last(client, Kind::Response).get_str(&["data", key]).unwrap().into()
}

#[test]
fn a_confirmed_call_is_sent_only_once_its_record_is_saved() {
    let mut bench = always_asking();
    let client = with_forms(&mut bench, Origin::default());
    bench.call(client);
    approve(&mut bench);
    bench.wait_until(2);
    assert_eq!((error_data(&bench, client, "delivered"), bench.sent.len()), ("no".into(), 0));
    bench.call(client);
    approve(&mut bench);
    save(&mut bench);
    assert_eq!(bench.methods(), ["tools/call"]);
}

#[test]
fn a_pending_call_is_replaced_by_its_twin_and_ends_at_its_deadline() {
    let mut bench = always_asking();
    let client = bench.connect("a");
    for arguments in [json!({"x": 1, "y": 2}), json!({"y": 2, "x": 1})] {
        bench.request(client, "tools/call", &json!({"name": "t", "arguments": arguments}));
    }
    assert_eq!(
        (bench.router.pending(bench.now).len(), error_data(&bench, client, "kind")),
        (1, "refused".into())
    );
    bench.wait_until(60);
    assert_eq!((bench.errors()[1].0, error_data(&bench, client, "phase")), (50, "confirm".into()));
}

#[test]
fn neither_a_tokens_holder_nor_a_client_under_confirm_by_owner_is_asked() {
    for (by, holds_profile_token, is_asked) in [
        (ConfirmBy::Client, false, true),
        (ConfirmBy::Client, true, false),
        (ConfirmBy::Owner, false, false),
    ] {
        let mut bench = always_asking();
        bench.reload(|server| server.rules.confirm_by = Some(by));
        let client = with_forms(&mut bench, Origin { holds_profile_token, ..Origin::default() });
        bench.call(client);
        assert_eq!(bench.told.iter().any(|it| it.2.kind() == Kind::Request), is_asked);
    }
}

#[test]
fn a_clients_yes_does_not_count_once_the_config_keeps_it_for_the_owner() {
    for (by, still_pending) in [(ConfirmBy::Client, 0), (ConfirmBy::Owner, 1)] {
        let mut bench = always_asking();
        let client = with_forms(&mut bench, Origin::default());
        bench.call(client);
        bench.reload(|server| server.rules.confirm_by = Some(by));
        let yes = json!({"action": "accept", "content": {"confirm": true}});
        bench.say(client, bench.last(client, Kind::Request).answer(&yes.to_string()));
        assert_eq!(bench.router.pending(bench.now).len(), still_pending);
    }
}

#[test]
fn a_pending_call_fails_when_its_server_is_stopped_or_becomes_another_program() {
    let changes: [fn(&mut Bench); 2] = [
        |bench| bench.router.stop(bench.now, "a").unwrap(),
        |bench| {
            let elsewhere = Transport::Url { url: "http://127.0.0.1".into(), headers: [].into() };
            bench.reload(|server| server.transport = elsewhere.clone());
        },
    ];
    for change in changes {
        let mut bench = always_asking();
        let client = with_forms(&mut bench, Origin::default());
        bench.call(client);
        change(&mut bench);
        bench.pump();
        assert!(bench.router.pending(bench.now).is_empty());
        assert_eq!(
            ["kind", "delivered"].map(|key| error_data(&bench, client, key)),
            ["stopped", "no"]
        );
    }
}

#[test]
fn a_yes_given_ahead_is_a_guests_alone_and_for_one_call_with_those_arguments() {
    for is_guest in [true, false] {
        let mut bench = always_asking();
        let client = with_forms(&mut bench, Origin { is_guest, ..Origin::default() });
        let call = |level| json!({"name": "t", "arguments": {"level": level}});
        bench.request(client, "sump/confirm", &call(1));
        for level in [2, 1, 1] {
            bench.request(client, "tools/call", &call(level));
        }
        let confirmed = bench.history.iter().filter(|entry| matches!(entry, Entry::Confirmed(_)));
        assert_eq!(
            (confirmed.count(), bench.router.pending(bench.now).len()),
            (usize::from(is_guest), 2)
        );
    }
}

#[test]
fn a_confirmed_stateless_call_keeps_its_yes_and_its_arguments_through_its_rounds() {
    let mut bench = always_asking();
    let client = bench.connect("a");
    let call = Message::request(1, "tools/call", r#"{"name":"t","arguments":{"path":"a"}}"#);
    let call = ClientIdentity::sump("{}").stamp(&call);
    bench.say(client, call.clone());
    approve(&mut bench);
    save(&mut bench);
    bench.ready_in(0, Era::Stateless);
    bench.answer_oldest_with(&json!({"resultType": "input_required", "requestState": "theirs"}));
    let retry = call.with(
        &["requestState"],
        bench.last(client, Kind::Response).get(&["requestState"]).unwrap(),
    );
    for attempt in [retry.with(&["arguments", "path"], r#""/""#), retry.clone(), retry] {
        bench.say(client, attempt);
    }
    let [(_, round)] = &bench.sent[..] else { panic!("{:?}", bench.sent) };
    assert_eq!(
        [round.get(&["requestState"]), round.get(&["arguments", "path"])],
        [Some(r#""theirs""#), Some(r#""a""#)]
    );
    bench.say(client, call.with(&["requestState"], r#""theirs""#));
    assert_eq!(bench.router.pending(bench.now).len(), 1, "the server's own state is no yes");
}

#[test]
fn a_waiting_call_is_judged_again_after_its_servers_tools_have_changed() {
    let mut bench =
        Bench::new(|it| (it.rules.confirm, it.limits.max_in_flight) = (Some(Confirm::Writes), 1));
    let client = bench.connect("a");
    (0..2).for_each(|_| bench.call(client));
    bench.ready(0);
    bench.answer_oldest_with(
        &json!({"tools": [{"name": "work", "annotations": {"readOnlyHint": true}}]}),
    );
    let changed = Message::notification("notifications/tools/list_changed", "{}");
    bench.report(bench.instances[0], Report::Message(changed));
    bench.answer_oldest();
    bench.answer_oldest_with(&json!({"tools": [{"name": "work"}]}));
    assert_eq!((bench.sent.len(), bench.router.pending(bench.now).len()), (0, 1));
}

#[test]
fn a_request_without_an_id_reaches_no_server_and_no_server_speaks_for_sump() {
    let mut bench = Bench::new(|_| {});
    let guest = with_forms(&mut bench, Origin { is_guest: true, ..Origin::default() });
    bench.told.clear();
    bench.say(guest, Message::notification("resources/read", r#"{"uri":"x:1"}"#));
    bench.report(bench.instances[0], Report::Message(Message::notification("sump/question", "{}")));
    assert_eq!((bench.sent.len(), bench.told.len()), (0, 0));
}

fn caching() -> (Bench, [SessionId; 2]) {
    let mut bench = Bench::new(|server| {
        (server.rules.cache, server.rules.effect) =
            (Some(Duration::from_secs(2)), Some(Effect::Read));
    });
    let clients = [(); 2].map(|()| with_forms(&mut bench, Origin::default()));
    bench.told.clear();
    (bench, clients)
}

#[test]
fn equal_polls_share_one_job_and_one_record_until_the_result_is_too_old() {
    let (mut bench, [first, second]) = caching();
    [first, second].into_iter().for_each(|client| bench.call(client));
    bench.answer_oldest();
    bench.wait_until(1);
    bench.call(second);
    assert_eq!((bench.told.len(), bench.sent.len(), bench.history.len()), (3, 0, 2));
    bench.wait_until(2);
    bench.call(second);
    bench.answer_oldest_with(&json!({"isError": true}));
    bench.call(second);
    assert_eq!(bench.sent.len(), 1, "an error is not kept");
}

#[test]
fn a_shared_job_outlasts_its_first_caller_and_is_not_shared_once_it_asks() {
    let (mut bench, [first, second]) = caching();
    [first, second].into_iter().for_each(|client| bench.call(client));
    bench.disconnect(first);
    assert_eq!(bench.methods(), ["tools/call"]);

    let (mut bench, [first, second]) = caching();
    [first, second].into_iter().for_each(|client| bench.call(client));
    bench.report(
        bench.instances[0],
        Report::Message(Message::request(1, "elicitation/create", "{}")),
    );
    bench.answer_oldest();
    assert!(bench.told.iter().all(|it| it.1 == first));
    assert_eq!(bench.methods(), ["tools/call"]);
}

#[test]
fn a_write_empties_the_cache_when_it_is_sent_and_when_it_ends() {
    let (mut bench, [poller, writer]) = caching();
    bench.reload(|server| {
        server.tools.entry("set".into()).or_default().rules.effect = Some(Effect::Write)
    });
    bench.call(poller);
    bench.answer_oldest();
    bench.request(writer, "tools/call", &json!({"name": "set"}));
    bench.call(poller);
    bench.sent.swap(0, 1);
    (0..2).for_each(|_| bench.answer_oldest());
    bench.call(poller);
    assert_eq!(bench.methods(), ["tools/call"]);
}

#[test]
fn a_write_waits_for_at_most_one_poll_in_its_lane() {
    let mut bench = Bench::new(|server| {
        server.lane = Some("home".into());
        server.rules.cache = Some(Duration::from_secs(2));
        server.rules.effect = Some(Effect::Read);
        server.tools.entry("set".into()).or_default().rules.effect = Some(Effect::Write)
    });
    let [poller, writer, early, late] = [(); 4].map(|()| with_forms(&mut bench, Origin::default()));
    bench.call(poller);
    bench.request(writer, "tools/call", &json!({"name": "set"}));
    bench.answer_oldest();
    // One poll comes while the write runs, and one after it.
    bench.call(early);
    bench.answer_oldest();
    bench.call(late);
    bench.request(writer, "tools/call", &json!({"name": "set"}));
    bench.answer_oldest();
    let next: Vec<_> = bench.sent.iter().filter_map(|it| it.1.get_str(&["name"])).collect();
    assert_eq!(next, ["set"]);
}

#[test]
fn a_tool_is_taken_for_destructive_while_its_list_never_stands_still() {
    let mut bench = Bench::new(|server| server.rules.confirm = Some(Confirm::Destructive));
    let client = with_forms(&mut bench, Origin::default());
    bench.call(client);
    while bench.methods() == ["tools/list"] {
        let changed = Message::notification("notifications/tools/list_changed", "{}");
        bench.report(bench.instances[0], Report::Message(changed));
        bench.answer_oldest_with(
            &json!({"tools": [{"name": "work", "annotations": {"readOnlyHint": true}}]}),
        );
    }
    assert_eq!((bench.sent.len(), bench.router.pending(bench.now).len()), (0, 1));
}

#[test]
fn a_yes_ahead_for_a_server_that_has_left_the_config_is_refused() {
    let mut bench = always_asking();
    let guest = with_forms(&mut bench, Origin { is_guest: true, ..Origin::default() });
    bench.config.servers.remove(0);
    bench.reload(|_| {});
    bench.request(guest, "sump/confirm", &json!({"name": "t"}));
    assert_eq!(bench.errors(), [(0, guest)]);
}

#[test]
fn a_shared_job_never_carries_the_progress_token_of_a_caller_that_has_left() {
    let (mut bench, [first, second]) = caching();
    bench.report(bench.instances[0], Report::Down);
    bench.request(first, "tools/call", &json!({"name": "t", "_meta": {"progressToken": 77}}));
    bench.request(second, "tools/call", &json!({"name": "t"}));
    bench.disconnect(first);
    bench.ready(0);
    assert_eq!(bench.sent[0].1.progress_token().as_ref(), bench.sent[0].1.id());
}

//! Exact rules of queues and subscriptions, which random runs can only bound. Times are in seconds.

use std::num::NonZeroUsize;

use serde_json::json;
use sump_core::config::Scope;
use sump_core::router::{Origin, SessionId};
use sump_core::supervisor::Report;
use sump_wire::Message;
use sump_wire::era::Era;
use sump_wire::resource::{SUBSCRIBE, UNSUBSCRIBE, UPDATED};

use crate::bench::Bench;

fn hears_of_update(bench: &mut Bench) -> bool {
    let update = Message::notification(UPDATED, r#"{"uri":"x:1"}"#);
    bench.report(bench.instances[0], Report::Message(update));
    bench.told.iter().any(|it| it.2.method() == UPDATED)
}

/// With a client that has subscribed to a resource of `a`.
fn subscribed() -> (Bench, SessionId) {
    let mut bench = Bench::new(|_| {});
    let client = bench.connect("a");
    bench.send(client, SUBSCRIBE, 0);
    bench.ready(0);
    bench.answer_oldest();
    (bench, client)
}

#[test]
fn a_start_waits_until_the_one_before_is_ready_or_has_had_its_turn() {
    for first_gets_ready in [true, false] {
        let mut bench = Bench::new(|_| {});
        bench.router.limit_starts(NonZeroUsize::MIN);
        for server in ["a", "b"] {
            let client = bench.connect(server);
            bench.call(client);
        }
        assert_eq!(bench.started, bench.instances[..1]);
        if first_gets_ready {
            bench.ready(0)
        } else {
            bench.wait_until(1)
        }
        assert_eq!(bench.started, bench.instances);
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
        while !bench.has_room(client) {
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
    assert!(!bench.has_room(small));
    bench.answer_oldest();
    assert!(bench.woken.contains(&small));
}

#[test]
fn a_subscription_outlasts_a_reload_whose_first_process_fails() {
    let (mut bench, _) = subscribed();
    bench.reload(|server| server.restart = false);
    bench.report(bench.instances[0], Report::Closed);
    bench.fail_oldest();
    bench.ready(1);
    assert_eq!(bench.methods(), [SUBSCRIBE]);
}

#[test]
fn an_unsubscription_that_fails_is_made_again() {
    let (mut bench, client) = subscribed();
    bench.disconnect(client);
    bench.fail_oldest();
    bench.ready(0);
    assert_eq!(bench.methods(), [UNSUBSCRIBE]);
}

#[test]
fn an_unsubscription_that_is_cancelled_is_made_again() {
    let (mut bench, client) = subscribed();
    bench.send(client, UNSUBSCRIBE, 0);
    bench.sent.clear();
    bench.disconnect(client);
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
        assert!(hears_of_update(&mut bench), "{methods:?}");
    }
}

#[test]
fn an_unsubscription_is_not_overtaken_while_lists_are_gathered() {
    let mut bench = Bench::new(|_| {});
    let client = bench.connect_as(Origin::default());
    [SUBSCRIBE, UNSUBSCRIBE].into_iter().for_each(|method| bench.send(client, method, 0));
    assert_eq!((bench.told.len(), bench.errors()), (2, vec![]));
    assert_eq!(bench.router.held_bytes(), 0);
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
    let (mut bench, client) = subscribed();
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

#[test]
fn a_call_keeps_its_record_its_share_of_the_budget_and_its_place_between_rounds() {
    let mut bench = Bench::new(|it| {
        (it.limits.max_buffered, it.limits.max_in_flight, it.limits.queue_size) = (400_000, 1, 1);
    });
    let client = bench.connect("a");
    bench.send(client, "tools/call", 100_000);
    bench.ready_in(0, Era::Stateless);
    bench.answer_oldest_with(&json!({"resultType": "input_required", "requestState": "1"}));
    let [large, small] = ["a", "a"].map(|server| bench.connect(server));
    bench.send(large, "tools/call", 250_000);
    bench.call(small);
    assert!(!bench.has_room(client));
    bench.wait_until(1);
    (0..3).for_each(|_| bench.answer_oldest());
    assert_eq!((bench.errors(), bench.router.held_bytes()), (vec![], 0));
    assert_eq!(bench.history.len(), 6, "three calls began and ended");
}

#[test]
fn a_call_whose_second_round_cannot_be_sent_may_still_have_run() {
    let mut bench = Bench::new(|_| {});
    let client = bench.connect("a");
    bench.call(client);
    bench.ready_in(0, Era::Stateless);
    bench.answer_oldest_with(&json!({"resultType": "input_required", "requestState": "1"}));
    bench.router.shut_down(bench.now);
    bench.wait_until(1);
    assert_eq!(bench.told[0].2.get(&["data", "delivered"]), Some(r#""maybe""#));
}

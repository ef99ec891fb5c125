//! Exact rules of the one budget: promise 3. Times are in seconds.

use serde_json::json;
use sump_core::router::{FrontBytes, Reading, SessionId};

use crate::bench::Bench;

const LIMIT: usize = 1_000_000;

/// A client that has not read these answers of 200,000 bytes each.
fn with_unread(max_in_flight: usize, calls: usize) -> (Bench, SessionId) {
    let mut bench =
        Bench::new(|it| (it.limits.max_buffered, it.limits.max_in_flight) = (LIMIT, max_in_flight));
    let client = bench.connect("a");
    bench.stalled.push(client);
    (0..calls).for_each(|_| bench.call(client));
    bench.ready(0);
    (bench, client)
}

fn answer_large(bench: &mut Bench) {
    bench.answer_oldest_with(&json!({"text": "x".repeat(200_000)}));
}

#[test]
fn a_client_that_reads_slowly_stays_and_one_that_has_stopped_is_disconnected() {
    let (mut bench, client) = with_unread(64, 20);
    (0..19).for_each(|_| answer_large(&mut bench));
    assert_eq!(bench.router.reading(bench.instances[0]), Reading::Paused);
    for second in 1..=5 {
        bench.wait_until(second);
        assert!(bench.read_one(client));
    }
    bench.wait_until(8);
    assert!(!bench.router.is_connected(client));
    assert_eq!(bench.router.reading(bench.instances[0]), Reading::Freely);
}

/// Clients that have sent this much of a line each, and have asked for room to send more.
fn with_uploads<const N: usize>(sizes: [usize; N]) -> (Bench, [SessionId; N]) {
    let mut bench = Bench::new(|it| it.limits.max_buffered = LIMIT);
    let clients = sizes.map(|bytes| {
        let client = bench.connect("a");
        upload(&mut bench, client, bytes);
        client
    });
    for client in clients {
        bench.has_room(client);
    }
    (bench, clients)
}

fn upload(bench: &mut Bench, client: SessionId, incoming: usize) {
    bench.router.front_holds(bench.now, client, FrontBytes { incoming, outgoing: 0 });
}

#[test]
fn a_client_is_not_blamed_for_the_time_in_which_nothing_was_read_from_it() {
    let (mut bench, [sending, held_back]) = with_uploads([1_100_000, 800_000]);
    assert!(bench.has_room(sending) && !bench.has_room(held_back));
    for second in 1..=5 {
        bench.wait_until(second);
        upload(&mut bench, sending, 1_100_000 + second as usize);
    }
    // The one that was sending stops, and only that one is disconnected.
    bench.wait_until(8);
    assert!(!bench.router.is_connected(sending) && bench.has_room(held_back));
    bench.wait_until(9);
    assert!(bench.router.is_connected(held_back));
}

#[test]
fn clients_that_all_wait_for_each_other_lose_only_the_largest() {
    let (mut bench, clients) = with_uploads([600_000, 700_000, 500_000]);
    assert_eq!(clients.map(|it| bench.has_room(it)), [false; 3]);
    bench.wait_until(3);
    assert_eq!(clients.map(|it| bench.has_room(it)), [true, false, true]);
}

#[test]
fn no_more_answers_are_made_for_a_client_until_it_reads_and_then_in_order() {
    let (mut bench, client) = with_unread(1, 10);
    answer_large(&mut bench);
    bench.wait_until(100);
    assert!(bench.sent.is_empty());
    while bench.read_one(client) {
        bench.pump();
        if !bench.sent.is_empty() {
            answer_large(&mut bench);
        }
    }
    let ids: Vec<u64> = bench.told.iter().filter_map(|it| it.2.id()?.number()).collect();
    assert_eq!((ids, bench.errors()), ((1..=10).collect(), vec![]));
}

#[test]
fn when_servers_lines_fill_the_budget_only_the_longest_may_grow() {
    let (mut bench, _) = with_unread(1, 1);
    let other = bench.connect("b");
    bench.call(other);
    for (place, bytes) in [(0, 350_000), (1, 450_000)] {
        bench.router.server_holds(bench.now, bench.instances[place], bytes);
    }
    let readings = [0, 1].map(|place| bench.router.reading(bench.instances[place]));
    assert!(
        matches!(readings, [Reading::Limited(..LIMIT), Reading::Limited(LIMIT..)]),
        "{readings:?}"
    );
}

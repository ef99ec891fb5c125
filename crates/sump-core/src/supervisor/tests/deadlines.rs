use super::*;
use crate::failure::Delivered;

#[test]
fn backoff_doubles_from_the_second_failure_until_a_call_is_answered() {
    let mut bench = Bench::ready();
    for pause in [0, 250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000, 30_000] {
        let (spawns, ended_at) = (bench.spawns, bench.now);
        bench.exit();
        if pause > 0 {
            bench.wait_until(ended_at + pause - 1);
            bench.call(1, "early");
            assert_eq!((bench.failed().pop(), bench.spawns), (Some((bench.now, 1)), spawns));
        }
        bench.wait_until(ended_at + pause);
        bench.step(Event::Start);
        assert_eq!(bench.spawns, spawns + 1, "after {pause} ms");
        bench.answer("initialize", "{}");
    }
    bench.call(2, "works");
    bench.answer("works", "{}");
    bench.exit();
    bench.call(3, "next");
    assert_eq!(bench.methods(), ["initialize"]);
}

#[test]
fn an_unread_call_gets_one_more_process() {
    let mut bench = Bench::ready();
    bench.reads = false;
    bench.call(1, "work");
    bench.exit();
    bench.answer("initialize", "{}");
    assert_eq!((bench.methods().pop(), bench.failed()), (Some("work"), vec![]));
    bench.exit();
    assert_eq!((bench.spawns, bench.failures[0].2.delivered), (2, Delivered::No));
}

#[test]
fn progress_renews_its_own_call_until_max_timeout() {
    let mut bench = Bench::ready();
    bench.call(1, "talks");
    bench.call(2, "silent");
    for time in (9_000..70_000).step_by(9_000) {
        bench.wait_until(time);
        bench.progress("talks");
    }
    assert_eq!(bench.failed(), [(10_000, 2), (60_000, 1)]);
}

#[test]
fn progress_also_renews_the_calls_that_a_serial_server_has_not_read() {
    let mut bench = Bench::ready();
    bench.call(1, "talks");
    bench.reads = false;
    bench.call(2, "waits");
    bench.wait_until(9_000);
    bench.progress("talks");
    bench.wait_until(19_000);
    assert_eq!(bench.failed(), [(19_000, 1), (19_000, 2)]);
}

#[test]
fn an_answer_renews_later_calls_but_not_earlier_ones() {
    let mut bench = Bench::ready();
    bench.call(1, "first");
    bench.call(2, "second");
    bench.call(3, "third");
    bench.wait_until(7_000);
    bench.answer("second", "{}");
    bench.wait_until(20_000);
    assert_eq!(bench.failed(), [(10_000, 1), (17_000, 3)]);
}

#[test]
fn a_late_answer_renews_later_calls_once() {
    let mut bench = Bench::ready();
    bench.call(1, "slow");
    bench.wait_until(9_000);
    bench.call(2, "behind");
    for time in [15_000, 20_000] {
        bench.wait_until(time);
        bench.answer("slow", "{}");
    }
    bench.wait_until(40_000);
    assert_eq!(bench.failed(), [(10_000, 1), (25_000, 2)]);
}

#[test]
fn timeout_stands_still_while_the_server_waits_for_the_client() {
    let mut bench = Bench::ready();
    bench.call(1, "work");
    bench.wait_until(4_000);
    bench.step(Event::FromServer(Message::request(0, "elicitation/create", "{}")));
    let ask = bench.asks.pop().unwrap();
    bench.wait_until(34_000);
    bench.step(Event::FromClient(Message::result(&ask, "{}"), CallOptions::default()));
    bench.wait_until(50_000);
    assert_eq!(bench.failed(), [(40_000, 1)]);
}

#[test]
fn no_clock_of_a_call_runs_until_the_server_is_ready() {
    let mut bench = Bench::new();
    bench.call(1, "work");
    bench.wait_until(100_000);
    bench.discovered();
    bench.wait_until(120_000);
    assert_eq!(bench.failed(), [(110_000, 1)]);
}

#[test]
fn a_serial_server_may_leave_a_call_unread_while_it_works_on_one_that_was_cancelled() {
    let mut bench = Bench::ready();
    bench.supervisor.settings.limits.write_timeout = Duration::from_secs(1);
    bench.call(1, "long");
    bench.reads = false;
    bench.call(2, "behind");
    bench.wait_until(4_000);
    let cancellation = Message::cancellation(&Id::Number(1), "unwanted");
    bench.step(Event::FromClient(cancellation, CallOptions::default()));
    bench.wait_until(9_000);
    assert!(matches!(bench.supervisor.process, lifecycle::ProcessState::Ready));
    // Once it owes nothing, it has `write_timeout` to read on.
    bench.answer("long", "{}");
    bench.wait_until(9_999);
    assert!(matches!(bench.supervisor.process, lifecycle::ProcessState::Ready));
    assert_eq!(bench.failed(), []);
    bench.wait_until(10_000);
    assert!(matches!(bench.supervisor.process, lifecycle::ProcessState::Stopping { .. }));
}

#[test]
fn a_restart_after_calls_waits_for_them_and_starts_only_a_server_that_had_failed() {
    let mut bench = Bench::new();
    bench.step(Event::RestartAfterCalls);
    assert_eq!(bench.spawns, 0);

    let mut bench = Bench::ready();
    bench.call(1, "work");
    bench.step(Event::RestartAfterCalls);
    assert_eq!(bench.status().state, State::Ready);
    bench.answer("work", "{}");
    assert_eq!((bench.status().state, bench.answers.len()), (State::Stopping, 1));
    bench.exit();
    bench.answer("initialize", "{}");
    bench.exit();
    assert_eq!(bench.spawns, 2);
    bench.step(Event::RestartAfterCalls);
    assert_eq!(bench.spawns, 3);
}

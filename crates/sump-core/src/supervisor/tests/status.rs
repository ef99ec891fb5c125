use super::*;

#[test]
fn a_condition_shows_for_as_long_as_a_probe_is_unanswered() {
    let mut bench = Bench::ready();
    bench.call(1, "work");
    assert_eq!(bench.status().condition, None);
    bench.wait_until(11_000);
    assert!(bench.status().condition.unwrap().contains("probe"));
    bench.answer("ping", "{}");
    assert_eq!(bench.status().condition, None);
}

#[test]
fn a_call_keeps_its_age_when_it_goes_to_the_next_process() {
    let mut bench = Bench::ready();
    bench.reads = false;
    bench.call(1, "work");
    bench.wait_until(3000);
    bench.exit();
    bench.wait_until(4000);
    bench.answer("initialize", "{}");
    assert_eq!(bench.status().in_flight[0].age, Duration::from_secs(4));
}

#[test]
fn a_subscription_is_counted_for_as_long_as_it_is_kept() {
    let mut bench = Bench::ready();
    let before = bench.supervisor.bytes_beside_calls();
    let params = sump_wire::resource::params(&"x".repeat(5000));
    for (method, kept) in [("subscribe", 1), ("subscribe", 1), ("unsubscribe", 0)] {
        let request = Message::request(1, &format!("resources/{method}"), &params);
        bench.step(Event::FromClient(request.clone(), CallOptions::default()));
        bench.answer(request.method(), "{}");
        assert_eq!(bench.supervisor.bytes_beside_calls(), before + kept * request.size());
    }
}

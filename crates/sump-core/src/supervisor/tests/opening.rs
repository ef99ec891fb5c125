use super::*;

#[test]
fn any_error_to_the_probe_means_the_handshake_era() {
    for code in [code::METHOD_NOT_FOUND, code::INVALID_PARAMS, -32000] {
        let mut bench = Bench::new();
        bench.step(Event::Start);
        bench.refuse("server/discover", code);
        bench.answer("initialize", "{}");
        assert_eq!(bench.era, Some(Era::Handshake));
    }
}

#[test]
fn a_server_that_answers_anything_with_an_empty_result_is_not_stateless() {
    let mut bench = Bench::new();
    bench.step(Event::Start);
    bench.answer("server/discover", "{}");
    assert_eq!((bench.era, bench.methods()), (None, vec!["server/discover", "initialize"]));
}

#[test]
fn silence_on_the_probe_counts_only_from_when_it_was_read() {
    let mut bench = Bench::new();
    bench.reads = false;
    bench.step(Event::Start);
    bench.wait_until(45_000);
    bench.read = 1;
    bench.wait_until(45_500);
    assert_eq!(bench.methods(), ["server/discover"]);
    bench.wait_until(45_550);
    assert_eq!(bench.methods(), ["server/discover", "initialize"]);
}

#[test]
fn a_slow_stateless_server_may_answer_both_openings_in_either_order() {
    for refuses_first in [true, false] {
        let mut bench = Bench::new();
        bench.call(1, "work");
        bench.wait_until(1_000);
        if refuses_first {
            bench.refuse("initialize", code::UNSUPPORTED_VERSION);
        }
        bench.discovered();
        bench.refuse("initialize", code::UNSUPPORTED_VERSION);
        assert_eq!((bench.era, bench.methods().pop()), (Some(Era::Stateless), Some("work")));
    }
}

#[test]
fn a_server_that_dies_of_the_probe_is_started_without_one_and_not_blamed() {
    let mut bench = Bench::new();
    bench.call(1, "work");
    bench.exit();
    assert_eq!((bench.methods(), bench.supervisor.is_failing()), (vec!["initialize"], false));
}

#[test]
fn a_server_that_has_changed_its_era_is_probed_again() {
    let mut bench = Bench::ready();
    bench.step(Event::Restart);
    bench.exit();
    bench.refuse("initialize", code::UNSUPPORTED_VERSION);
    bench.discovered();
    assert_eq!(bench.era, Some(Era::Stateless));
}

#[test]
fn a_server_that_lists_no_handshake_version_is_probed_once_more_and_never_initialized() {
    let again = vec!["server/discover", "server/discover"];
    for (supported, methods) in [
        (r#"["2026-07-28"]"#, again.clone()),
        (r#"["2030-01-01"]"#, again),
        (r#"["2030-01-01","2025-11-25"]"#, vec!["server/discover", "initialize"]),
    ] {
        let mut bench = Bench::new();
        bench.step(Event::Start);
        for _ in 0..2 {
            let (id, data) =
                (bench.id_of("server/discover"), format!(r#"{{"supported":{supported}}}"#));
            let refusal = Message::error(Some(&id), code::UNSUPPORTED_VERSION, "no", Some(&data));
            bench.step(Event::FromServer(refusal));
        }
        assert_eq!(bench.methods(), methods);
    }
}

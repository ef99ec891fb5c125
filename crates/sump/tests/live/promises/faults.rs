//! Every fault: the call ends as it should, the next one works, and nothing is left.

use serde_json::{Value, json};

use super::caller::expect_error;
use super::{Caller, Way};
use crate::support::{SUMP, Sandbox, sessions, wait_until};

both_ways!(
    noise_does_no_harm,
    a_16_mib_reply_arrives_whole,
    a_reply_past_max_message_fails_only_its_own_call,
    a_request_past_max_message_fails_only_itself,
    an_endless_line_fails_its_call_and_its_server_is_replaced,
    a_server_that_dies_at_start_once_is_tried_again,
    a_server_that_hangs_at_start_is_given_up,
    a_server_that_dies_mid_call_is_replaced,
    a_grandchild_that_keeps_the_pipes_delays_nothing,
    a_server_that_closes_stdout_is_replaced,
    a_call_that_is_never_answered_times_out,
    a_late_reply_is_dropped,
    a_call_that_a_server_stops_reading_goes_to_the_next_process,
    a_server_that_never_reads_a_call_fails_it_as_not_delivered,
);

fn striking_once(fault: &str) -> [&str; 5] {
    [SUMP, "fault", fault, "--once", "struck"]
}

/// The short deadline that ends a fault may end a healthy call too, on a busy machine.
#[track_caller]
fn expect_recovery(mut caller: Caller, home: &Sandbox) {
    let outcome = wait_until("a call ends in time", || {
        Some(caller.echo("next")).filter(|it| !it.as_ref().is_err_and(|it| it["code"] == -31003))
    });
    assert_eq!(outcome.unwrap(), "next");
    caller.close(home);
}

#[track_caller]
fn check(way: Way, fault: &str, limits: &str, (code, data, words): (i64, Value, &str)) -> usize {
    let home = Sandbox::new();
    let mut caller = Caller::open(way, &home, limits, &striking_once(fault));
    expect_error(caller.echo("first"), code, data, words);
    expect_recovery(caller, &home);
    sessions::started(&home).len()
}

fn noise_does_no_harm(way: Way) {
    for fault in [
        &["none"][..],
        &["stderr-flood", "--size", "2MiB"],
        &["stderr-no-newline", "--size", "64MiB"],
        &["stderr-binary"],
        &["stdout-text"],
        &["shared-write"],
        &["notification-flood", "--size", "1MiB"],
        &["ignores-stop"],
        &["replies-late", "--delay", "300ms"],
    ] {
        let home = Sandbox::new();
        let mut caller = Caller::open(way, &home, "", &[&[SUMP, "fault"], fault].concat());
        assert_eq!(caller.echo("first").unwrap(), "first", "{fault:?}");
        expect_recovery(caller, &home);
        assert_eq!(sessions::started(&home).len(), 1, "{fault:?}");
    }
}

fn a_16_mib_reply_arrives_whole(way: Way) {
    let home = Sandbox::new();
    let mut caller = Caller::open(way, &home, "", &striking_once("huge-reply"));
    assert!(caller.echo("a").unwrap() == "a".to_owned() + &"x".repeat(16 << 20));
    assert_eq!(caller.echo("next").unwrap(), "next");
    caller.close(&home);
}

fn a_reply_past_max_message_fails_only_its_own_call(way: Way) {
    let error = (-31005, json!({"kind": "too_large", "delivered": "maybe"}), "Raise max_message");
    assert_eq!(check(way, "huge-reply", "max_message=1MiB", error), 1);
}

fn a_request_past_max_message_fails_only_itself(way: Way) {
    let home = Sandbox::new();
    let mut caller = Caller::open(way, &home, "max_message=4KiB", &[SUMP, "fault", "none"]);
    let outcome = caller.echo(&"x".repeat(5000));
    expect_error(outcome, -31005, json!({"delivered": "no"}), "larger than 4.0 KiB");
    expect_recovery(caller, &home);
}

fn an_endless_line_fails_its_call_and_its_server_is_replaced(way: Way) {
    let error = (-31005, json!({"delivered": "maybe"}), "its reply is larger than 1.0 MiB");
    assert!(check(way, "endless-line", "max_message=1MiB write_timeout=2s", error) > 1);
}

fn a_server_that_dies_at_start_once_is_tried_again(way: Way) {
    let home = Sandbox::new();
    expect_recovery(Caller::open(way, &home, "", &striking_once("dies-at-start")), &home);
    assert_eq!(sessions::started(&home).len(), 2);
}

fn a_server_that_hangs_at_start_is_given_up(way: Way) {
    let home = Sandbox::new();
    let mut caller =
        Caller::start(way, &home, "start_timeout=2s", &striking_once("hangs-at-start"));
    let data = json!({"kind": "timeout", "phase": "start", "delivered": "no"});
    expect_error(caller.ready(), -31003, data, "was not ready within 2s");
    expect_recovery(caller, &home);
}

fn exited() -> (i64, Value, &'static str) {
    let data = json!({"kind": "exited", "delivered": "maybe", "exit": {"code": 3}});
    (-31002, data, "exited with code 3. The call may have run. Last output: \"fatal: lost the")
}

fn a_server_that_dies_mid_call_is_replaced(way: Way) {
    assert_eq!(check(way, "dies-mid-call", "stop_timeout=2s", exited()), 2);
}

fn a_grandchild_that_keeps_the_pipes_delays_nothing(way: Way) {
    assert_eq!(check(way, "grandchild-keeps-pipes", "write_timeout=1h", exited()), 2);
}

fn a_server_that_closes_stdout_is_replaced(way: Way) {
    let error = (-31002, json!({"delivered": "maybe", "exit": null}), "closed its stdout");
    assert_eq!(check(way, "closes-stdout", "", error), 2);
}

fn a_call_that_is_never_answered_times_out(way: Way) {
    let error = (-31003, json!({"kind": "timeout", "delivered": "maybe"}), "`echo` within 1s");
    assert_eq!(check(way, "never-answers", "timeout=1s", error), 1);
}

/// `close` checks that no second answer came.
fn a_late_reply_is_dropped(way: Way) {
    let home = Sandbox::new();
    let (mut caller, _, mut server) = Caller::with_puppet(way, &home, "timeout=2s");
    let first = caller.begin("first");
    let call = server.expect("tools/call");
    expect_error(caller.end(first), -31003, json!({"phase": "reply"}), "raise timeout");
    assert_eq!(server.expect("notifications/cancelled")["params"]["requestId"], call["id"]);
    server.expect("ping");
    let next = caller.begin("next");
    server.say(&call, "late");
    let call = server.expect("tools/call");
    server.say(&call, "in time");
    assert_eq!(caller.end(next).unwrap(), "in time");
    caller.close(&home);
}

fn a_call_that_a_server_stops_reading_goes_to_the_next_process(way: Way) {
    // One fits in the pipe, and the other blocks the write.
    for text in ["small".to_owned(), "x".repeat(300_000)] {
        let home = Sandbox::new();
        let mut caller =
            Caller::open(way, &home, "write_timeout=2s", &striking_once("stops-reading"));
        assert!(caller.echo(&text).unwrap() == text);
        caller.close(&home);
        assert_eq!(sessions::started(&home).len(), 2);
    }
}

fn a_server_that_never_reads_a_call_fails_it_as_not_delivered(way: Way) {
    let home = Sandbox::new();
    let mut caller =
        Caller::open(way, &home, "write_timeout=1s", &[SUMP, "fault", "stops-reading"]);
    let data = json!({"phase": "write", "delivered": "no"});
    expect_error(caller.echo("first"), -31003, data, "did not read its input within 1s");
    caller.close(&home);
}

#[test]
fn every_fault_is_tested_here() {
    let faults = Sandbox::new().run(&["fault", "--json"]).json()["faults"].take();
    for fault in faults.as_array().unwrap() {
        assert!(include_str!("faults.rs").contains(&fault["name"].to_string()), "{fault}");
    }
}

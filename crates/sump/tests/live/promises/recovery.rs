//! What follows a failure: probes, new processes, backing off, and stopping.

use serde_json::json;

use super::caller::expect_error;
use super::once::serve;
use super::{Caller, Way};
use crate::support::{SUMP, Sandbox, is_running, sessions, wait_until};

both_ways!(
    a_server_that_does_not_answer_the_probe_is_replaced_before_it_gets_another_call,
    a_crash_loop_is_backed_off_from_and_an_answer_ends_it,
    with_restarts_off_calls_fail_with_the_last_cause,
    a_new_process_that_refuses_the_opening_is_quoted,
    an_unused_server_is_stopped_and_the_next_call_starts_it,
    a_server_behind_a_launcher_gets_time_to_act_on_sigterm,
    a_descendant_in_a_session_of_its_own_is_let_be_and_delays_nothing,
);

fn a_server_that_does_not_answer_the_probe_is_replaced_before_it_gets_another_call(way: Way) {
    let home = Sandbox::new();
    let (mut caller, mut processes, mut hung) =
        Caller::with_puppet(way, &home, "timeout=2s write_timeout=3s");
    let first = caller.begin("first");
    hung.expect("tools/call");
    expect_error(caller.end(first), -31003, json!({"phase": "reply"}), "within 2s");
    let next = caller.begin("next");
    let methods: Vec<_> = hung.rest().into_iter().map(|mut it| it["method"].take()).collect();
    assert_eq!(methods, ["notifications/cancelled", "ping"]);
    let mut server = processes.next();
    server.accept_handshake(json!({}));
    serve(&mut server, "next");
    assert_eq!(caller.end(next).unwrap(), "next");
    caller.close(&home);
}

fn a_crash_loop_is_backed_off_from_and_an_answer_ends_it(way: Way) {
    let home = Sandbox::new();
    let script = r#"[ -e mended ] && exec "$0" fault none; exec "$0" fault dies-mid-call"#;
    let mut caller = Caller::open(way, &home, "", &["sh", "-c", script, SUMP]);
    let refusal = wait_until("a call is refused at once", || {
        Some(caller.echo("a")).filter(|it| it.as_ref().unwrap_err()["data"]["delivered"] == "no")
    });
    expect_error(refusal, -31002, json!({"tail": ["fatal: lost the bridge"]}), "It keeps failing");
    assert!(sessions::started(&home).len() >= 2);
    home.write("mended", "");
    wait_until("a call works", || caller.echo("b").ok());
    assert_eq!(caller.echo("c").unwrap(), "c");
    caller.close(&home);
}

fn with_restarts_off_calls_fail_with_the_last_cause(way: Way) {
    let home = Sandbox::new();
    let command = [SUMP, "fault", "dies-mid-call", "--once", "struck"];
    let mut caller = Caller::open(way, &home, "restart=false", &command);
    expect_error(caller.echo("a"), -31002, json!({"delivered": "maybe"}), "lost the bridge");
    expect_error(caller.echo("b"), -31002, json!({"delivered": "no"}), "Restarts are off");
    caller.close(&home);
    assert_eq!(sessions::started(&home).len(), 1);
}

fn a_new_process_that_refuses_the_opening_is_quoted(way: Way) {
    let home = Sandbox::new();
    let (mut caller, mut processes, server) = Caller::with_puppet(way, &home, "");
    server.die();
    let id = caller.begin("a");
    let mut server = processes.next();
    let error = json!({"code": -32603, "message": "the token has expired"});
    let refusal = json!({"id": server.expect("initialize")["id"], "error": error});
    server.send(refusal);
    assert_eq!(server.line(), None);
    expect_error(caller.end(id), -31001, json!({"delivered": "no"}), "the token has expired");
}

fn an_unused_server_is_stopped_and_the_next_call_starts_it(way: Way) {
    let home = Sandbox::new();
    let mut caller = Caller::open(way, &home, "idle_timeout=200ms", &[SUMP, "fault", "none"]);
    sessions::expect_nothing_left(&home);
    assert_eq!(caller.echo("again").unwrap(), "again");
    assert!(sessions::started(&home).len() > 1);
    caller.close(&home);
}

fn a_server_behind_a_launcher_gets_time_to_act_on_sigterm(way: Way) {
    let home = Sandbox::new();
    let server = r#"trap 'sleep 0.2; touch saved; exit' TERM; "$1" fault none; sleep 600 & wait"#;
    home.write("server.sh", server);
    let command = ["sh", "-c", r#"sh server.sh "$0"; exit"#, SUMP];
    Caller::open(way, &home, "stop_timeout=3s", &command).close(&home);
    assert!(home.path("saved").exists());
}

fn a_descendant_in_a_session_of_its_own_is_let_be_and_delays_nothing(way: Way) {
    let home = Sandbox::new();
    // It holds stdout and stderr, and ends by itself once the sandbox is gone.
    let left = r#"echo $$ > left; while [ -e "$PWD/left" ]; do sleep 0.1; done"#;
    let script = r#"setsid sh -c "$1" & exec "$0" fault ignores-stop"#;
    let caller = Caller::open(way, &home, "", &["sh", "-c", script, SUMP, left]);
    let pid = wait_until("it has left", || home.read("left").trim().parse().ok());
    caller.close(&home);
    assert!(is_running(pid));
}

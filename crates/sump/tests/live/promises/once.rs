//! No call runs twice, none is lost that need not be, and a healthy server is left alone.

use serde_json::json;

use super::caller::expect_error;
use super::{Caller, Way};
use crate::support::puppet::Puppet;
use crate::support::{SUMP, Sandbox, sessions, wait_until};

both_ways!(
    a_tool_that_kills_its_server_runs_once_and_an_unread_call_goes_to_the_next_process,
    a_reply_written_just_before_an_exit_is_delivered,
    a_serial_server_busy_with_a_long_call_is_left_alone_even_if_that_is_cancelled,
    a_server_that_starts_slowly_is_left_alone,
    an_idle_server_is_never_probed,
    a_cancelled_call_that_was_still_queued_never_reaches_the_server,
);

/// Reads the next call, which must be to echo `text`, and echoes it.
#[track_caller]
pub fn serve(server: &mut Puppet, text: &str) {
    let call = server.expect("tools/call");
    assert_eq!(call["params"]["arguments"]["text"], text);
    server.say(&call, text);
}

fn wait_for_input(server: &Puppet) {
    wait_until("a call is in the pipe", || (server.unread_bytes() > 0).then_some(()));
}

fn a_tool_that_kills_its_server_runs_once_and_an_unread_call_goes_to_the_next_process(way: Way) {
    let home = Sandbox::new();
    let (mut caller, mut processes, mut server) = Caller::with_puppet(way, &home, "");
    let fatal = caller.begin("fatal");
    server.expect("tools/call");
    let unread = caller.begin("unread");
    wait_for_input(&server);
    server.log("about to die");
    server.die();
    let data = json!({"delivered": "maybe", "exit": {"signal": 9}, "tail": ["about to die"]});
    expect_error(caller.end(fatal), -31002, data, "was killed by SIGKILL");
    let mut server = processes.next();
    server.accept_handshake(json!({}));
    serve(&mut server, "unread");
    assert_eq!(caller.end(unread).unwrap(), "unread");
    caller.close(&home);
    assert_eq!(server.line(), None);
}

fn a_reply_written_just_before_an_exit_is_delivered(way: Way) {
    let home = Sandbox::new();
    let (mut caller, _, mut server) = Caller::with_puppet(way, &home, "");
    let id = caller.begin("last");
    let result = json!({"content": [{"type": "text", "text": "with no line end"}]});
    let reply = json!({"id": server.next()["id"], "result": result});
    server.send_bytes(reply.to_string().as_bytes());
    server.die();
    assert_eq!(caller.end(id).unwrap(), "with no line end");
}

/// The supervisor's own tests, which move time by hand, let this call outlast `write_timeout`.
fn a_serial_server_busy_with_a_long_call_is_left_alone_even_if_that_is_cancelled(way: Way) {
    let home = Sandbox::new();
    let (mut caller, processes, mut server) = Caller::with_puppet(way, &home, "");
    let long = caller.begin("long");
    let call = server.expect("tools/call");
    let behind = caller.begin("behind");
    wait_for_input(&server);
    let unread = server.unread_bytes();
    caller.cancel(long);
    wait_until("the cancellation is in the pipe", || {
        (server.unread_bytes() > unread).then_some(())
    });
    server.say(&call, "unwanted");
    serve(&mut server, "behind");
    assert_eq!(server.expect("notifications/cancelled")["params"]["requestId"], call["id"]);
    assert_eq!(caller.end(behind).unwrap(), "behind");
    caller.close(&home);
    assert_eq!(processes.started().len(), 1);
}

fn a_server_that_starts_slowly_is_left_alone(way: Way) {
    let home = Sandbox::new();
    let command = ["sh", "-c", r#"sleep 2; exec "$0" fault none"#, SUMP];
    Caller::open(way, &home, "write_timeout=300ms timeout=300ms", &command).close(&home);
    assert_eq!(sessions::started(&home).len(), 1);
}

fn an_idle_server_is_never_probed(way: Way) {
    let home = Sandbox::new();
    let limits = "write_timeout=100ms idle_timeout=1s";
    let (caller, processes, mut server) = Caller::with_puppet(way, &home, limits);
    // Its input ends after ten times `write_timeout`, and nothing comes before that.
    assert_eq!(server.line(), None);
    caller.close(&home);
    assert_eq!(processes.started(), [server.pid]);
}

fn a_cancelled_call_that_was_still_queued_never_reaches_the_server(way: Way) {
    let home = Sandbox::new();
    let (mut caller, _, mut server) = Caller::with_puppet(way, &home, "max_in_flight=1");
    let [first, unwanted, last] = ["first", "unwanted", "last"].map(|text| caller.begin(text));
    let call = server.expect("tools/call");
    caller.cancel(unwanted);
    // When this cancellation reaches the server, the one before it has been taken too.
    caller.cancel(first);
    server.expect("notifications/cancelled");
    server.say(&call, "first");
    serve(&mut server, "last");
    assert_eq!(caller.end(last).unwrap(), "last");
    caller.close(&home);
}

//! Full queues, slow clients, and the clocks that stand still for them.

use serde_json::json;

use super::Stage;
use crate::support::lines::{echo, notification, request, text_of};
use crate::support::wait_until;

#[test]
fn a_client_that_outruns_the_server_is_slowed_down_and_not_refused() {
    let Stage { client, server, .. } = &mut Stage::opened("--queue-size 2 --max-in-flight 1");
    (1..=20).for_each(|id| client.send(echo(id, "hello")));
    for id in 1..=20 {
        let call = server.next();
        assert_eq!(server.unread_bytes(), 0);
        server.say(&call, "hello");
        let reply = client.next();
        assert_eq!((&reply["id"], text_of(&reply)), (&json!(id), "hello"));
    }
}

#[test]
fn an_answer_that_the_server_waits_for_gets_past_a_full_queue() {
    let Stage { client, server, .. } = &mut Stage::opened("--queue-size 1 --max-in-flight 1");
    (1..=3).for_each(|id| client.send(echo(id, "hello")));
    server.expect("tools/call");
    server.send(request("ask", "elicitation/create", json!({})));
    let ask = client.expect("elicitation/create");
    client.answer(&ask, json!({"action": "accept"}));
    assert_eq!(server.next()["result"]["action"], "accept");
    let refusal = client.next();
    assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&json!(3), &json!(-31004)));
}

#[test]
fn a_call_does_not_time_out_while_the_server_waits_for_the_client() {
    let Stage { client, server, .. } = &mut Stage::opened("--timeout 2s --max-timeout 4s");
    server.send(request("before", "elicitation/create", json!({})));
    client.expect("elicitation/create");
    client.send(echo(1, "hello"));
    server.expect("tools/call");
    // A question also ends at `max_timeout`, so only one that is younger outlasts the call.
    server.send(request("after", "elicitation/create", json!({})));
    client.expect("elicitation/create");
    let message = client.reply()["error"]["message"].to_string();
    assert!(message.contains("raise max_timeout"), "{message}");
}

#[test]
fn progress_renews_timeout_but_not_max_timeout() {
    let Stage { client, server, .. } = &mut Stage::opened("--timeout 2s --max-timeout 4s");
    client.send(request(1, "tools/call", json!({"name": "slow", "_meta": {"progressToken": "t"}})));
    server.next();
    let report =
        |n| notification("notifications/progress", json!({"progressToken": "t", "progress": n}));
    let mut reports = 0;
    let reply = wait_until("the call ends", || {
        reports += 1;
        server.send(report(reports));
        Some(client.next()).filter(|message| message["id"] == 1)
    });
    let message = reply["error"]["message"].to_string();
    assert!(message.contains("within 4s") && message.contains("raise max_timeout"), "{message}");
}

#[test]
fn a_client_that_stops_reading_holds_up_the_server_and_the_deadlines_and_loses_nothing() {
    let Stage { client, server, .. } = &mut Stage::opened("--max-buffered 16KiB --timeout 6s");
    client.send(echo(1, "hello"));
    let call = server.next();
    let noise = notification("notifications/message", json!({"data": "x".repeat(10_000)}));
    let server = &*server;
    std::thread::scope(|threads| {
        let flood = threads.spawn(|| {
            (0..60).for_each(|_| server.send(&noise));
            server.say(&call, "hello");
        });
        // A later call with the same limit, whose client does read, shows that the time is up.
        let mut control = Stage::opened("--timeout 6s");
        assert_eq!(control.client.ask(echo(1, "unanswered"))["error"]["data"]["kind"], "timeout");
        assert!(!flood.is_finished(), "600 KB were buffered");
        (0..60).for_each(|_| drop(client.expect("notifications/message")));
        assert_eq!(text_of(&client.next()), "hello");
    });
}

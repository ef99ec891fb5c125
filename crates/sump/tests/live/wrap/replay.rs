//! A new process is set up as the old one was, and the client is told.

use serde_json::json;

use super::{Stage, capabilities};
use crate::support::lines::{echo, initialize, request, stateless, text_of};

#[test]
fn a_new_process_gets_the_opening_the_log_level_and_the_subscriptions_before_the_call() {
    let Stage { mut client, mut server, mut processes, wrap: _wrap, home: _home } =
        Stage::opened("");
    for (method, params) in [
        ("logging/setLevel", json!({"level": "debug"})),
        ("resources/subscribe", json!({"uri": "a:kept"})),
        ("resources/subscribe", json!({"uri": "a:dropped"})),
        ("resources/unsubscribe", json!({"uri": "a:dropped"})),
    ] {
        client.send(request(1, method, params));
        let seen = server.expect(method);
        server.answer(&seen, json!({}));
        client.reply();
    }
    server.die();
    client.send(echo(2, "hello"));
    let mut server = processes.next();
    assert_eq!(server.accept_handshake(capabilities())["params"], initialize(0)["params"]);
    for (method, params) in [
        ("logging/setLevel", json!({"level": "debug"})),
        ("resources/subscribe", json!({"uri": "a:kept"})),
    ] {
        let seen = server.expect(method);
        assert_eq!(seen["params"], params);
        server.answer(&seen, json!({}));
    }
    let call = server.expect("tools/call");
    server.say(&call, "hello");
    client.expect("notifications/tools/list_changed");
    client.expect("notifications/resources/list_changed");
    let warning = client.expect("notifications/message")["params"]["data"].to_string();
    assert!(warning.contains("hue was killed by SIGKILL"), "{warning}");
    assert_eq!(text_of(&client.next()), "hello");
}

#[test]
fn an_old_process_s_request_is_cancelled_and_its_answer_never_reaches_the_new_one() {
    let Stage { mut client, server, mut processes, wrap: _wrap, home: _home } = Stage::opened("");
    server.send(request(1, "elicitation/create", json!({"message": "Delete a.txt?"})));
    let old = client.next();
    server.die();
    assert_eq!(client.expect("notifications/cancelled")["params"]["requestId"], old["id"]);
    client.send(echo(1, "hello"));
    let mut server = processes.next();
    server.accept_handshake(json!({}));
    server.expect("tools/call");
    server.send(request(1, "elicitation/create", json!({"message": "Delete everything?"})));
    client.expect("notifications/message");
    let new = client.expect("elicitation/create");
    client.answer(&old, json!({"action": "accept"}));
    client.answer(&new, json!({"action": "decline"}));
    assert_eq!(server.next()["result"]["action"], "decline");
}

#[test]
fn a_stateless_subscription_outlasts_a_restart_under_the_clients_id() {
    const TAG: &str = "io.modelcontextprotocol/subscriptionId";
    let Stage { mut client, server, mut processes, wrap: _wrap, home: _home } = Stage::new("");
    let wishes = json!({"toolsListChanged": true});
    let acknowledge = |mut server: crate::support::puppet::Puppet| {
        let listen = server.expect("subscriptions/listen");
        let params = json!({"notifications": wishes, "_meta": {TAG: listen["id"]}});
        server
            .send(json!({"method": "notifications/subscriptions/acknowledged", "params": params}));
        server
    };
    client.send(stateless(request(
        "mine",
        "subscriptions/listen",
        json!({"notifications": wishes}),
    )));
    let server = acknowledge(server);
    assert_eq!(client.next()["params"]["_meta"][TAG], "mine");
    server.die();
    client.send(stateless(echo(1, "hello")));
    acknowledge(processes.next()).expect("tools/call");
    assert_eq!(client.expect("notifications/tools/list_changed")["params"]["_meta"][TAG], "mine");
}

//! Discovery, parked calls, logs and listens.

use super::*;

#[test]
fn discovery_is_built_from_initialize_without_tasks() {
    let mut bench = Bench::new();
    let sent = bench.forward(stateless(1, "server/discover", json!({})));
    assert_eq!(sent["method"], "initialize");
    let opened = json!({"capabilities": {"tools": {}, "tasks": {}}, "serverInfo": {"name": "hue"},
        "instructions": "Be kind."});
    let expected = json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private",
        "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
        "instructions": "Be kind.", "_meta": {meta::SERVER_INFO: {"name": "hue"}}});
    assert_eq!(only(bench.reply(&sent, opened).0)["result"], expected);
}

#[test]
fn a_parked_call_resumes_once_and_is_never_sent_again() {
    let mut bench = Bench::new();
    let (sent, parked) = bench.parked();
    assert!(parked["requestState"].as_str().unwrap().starts_with(STATE_PREFIX));
    let mut other_tool = retry(2, &parked);
    other_tool["params"]["name"] = json!("u");
    assert_eq!(only(bench.client(other_tool).0)["error"]["code"], -32602);
    let answer = bench.forward(retry(3, &parked));
    assert_eq!((&answer["id"], &answer["result"]), (&json!("q"), &json!({"action": "accept"})));
    assert_eq!(only(bench.client(retry(4, &parked)).0)["error"]["code"], -32602);
    assert_eq!(only(bench.reply(&sent, json!({})).0)["id"], 3);
    assert!(bench.bridge.is_idle());
}

#[test]
fn what_arrives_while_a_call_is_parked_waits_for_the_retry() {
    let mut bench = Bench::new();
    let (sent, parked) = bench.parked();
    assert_eq!(bench.router(elicit("second")), (vec![], vec![]));
    let parked = only(bench.client(retry(2, &parked)).0)["result"].clone();
    assert_eq!(bench.reply(&sent, json!({"n": 1})), (vec![], vec![]));
    let (client, router) = bench.client(retry(3, &parked));
    assert_eq!((&only(client)["result"]["n"], &only(router)["id"]), (&json!(1), &json!("second")));
}

#[test]
fn parking_is_bounded_in_number_and_time() {
    let mut bench = Bench::new();
    let (sent, parked) = bench.parked();
    bench.parked();
    bench.forward(stateless(1, "tools/call", json!({})));
    assert_eq!(only(bench.router(elicit("third")).1)["error"]["code"], -32603);
    assert_eq!(bench.bridge.wake_at(), Some(bench.now + PARK_TIME));
    let (client, router) = bench.wait();
    assert!(client.is_empty() && router[0]["error"].is_object());
    assert_eq!(router[1]["params"]["requestId"], sent["id"]);
    assert_eq!(only(bench.client(retry(2, &parked)).0)["error"]["code"], -32602);
}

#[test]
fn progress_follows_a_call_to_its_retry() {
    let mut bench = Bench::new();
    bench.forward(stateless(
        1,
        "tools/call",
        json!({"name": "t", "_meta": {"progressToken": "a"}}),
    ));
    let parked = only(bench.router(elicit("q")).0)["result"].clone();
    let progress = json!({"method": "notifications/progress", "params": {"progressToken": "a"}});
    assert_eq!(bench.router(progress.clone()), (vec![], vec![]));
    let mut again = retry(2, &parked);
    again["params"]["_meta"]["progressToken"] = json!("b");
    bench.forward(again);
    assert_eq!(only(bench.router(progress).0)["params"]["progressToken"], "b");
}

#[test]
fn a_call_that_fails_for_want_of_a_capability_says_so() {
    for fails in [true, false] {
        let mut bench = Bench::new();
        let sent = bench.forward(stateless(1, "tools/call", json!({})));
        let refusal = bench.router(json!({"id": 5, "method": "sampling/createMessage"}));
        assert_eq!(only(refusal.1)["error"]["code"], -32601);
        let reply = only(bench.reply(&sent, json!({"isError": fails})).0);
        assert_eq!(reply["error"]["code"] == -32021, fails);
        assert_eq!(
            reply["error"]["data"]["requiredCapabilities"] == json!({"sampling": {}}),
            fails
        );
    }
}

#[test]
fn the_state_of_another_sump_goes_back_to_it() {
    let mut bench = Bench::new();
    let sent = bench.forward(stateless(1, "tools/call", json!({"name": "t"})));
    let mut theirs = needs_input();
    theirs["requestState"] = json!(format!("{STATE_PREFIX}abc"));
    let passed = only(bench.reply(&sent, theirs.clone()).0)["result"].clone();
    assert_eq!(bench.forward(retry(2, &passed))["params"]["requestState"], theirs["requestState"]);
}

#[test]
fn logs_reach_a_stateless_client_only_during_a_request_that_asked() {
    let mut bench = Bench::new();
    let log = |level| json!({"method": "notifications/message", "params": {"level": level}});
    bench.forward(stateless(1, "tools/call", json!({})));
    assert!(bench.router(log("error")).0.is_empty());
    let sent =
        bench.client(stateless(2, "tools/call", json!({"_meta": {meta::LOG_LEVEL: "info"}}))).1;
    assert_eq!(sent[0]["params"], json!({"level": "info"}));
    assert_eq!((bench.router(log("debug")).0.len(), bench.router(log("info")).0.len()), (0, 1));
    bench.reply(&sent[1], json!({}));
    assert!(bench.router(log("error")).0.is_empty());
}

#[test]
fn a_listen_is_acknowledged_first_then_filtered_and_tagged() {
    let mut bench = Bench::new();
    let changed = |list| json!({"method": format!("notifications/{list}/list_changed")});
    let updated =
        |uri| json!({"method": "notifications/resources/updated", "params": {"uri": uri}});
    for id in [1, 2] {
        let filter = json!({"toolsListChanged": id == 1, "promptsListChanged": true,
            "resourceSubscriptions": ["x:a", "x:gone"]});
        let sent =
            bench.forward(stateless(id, "subscriptions/listen", json!({"notifications": filter})));
        let offered = json!({"capabilities": {"tools": {}, "resources": {"subscribe": true}}});
        let subscribes = bench.reply(&sent, offered).1;
        assert_eq!(bench.router(updated("x:a")).0.len() as u64, id - 1);
        bench.reply(&subscribes[0], json!({}));
        let ack = only(bench.router(json!({"id": subscribes[1]["id"], "error": {"code": 1}})).0);
        let mut agreed = json!({"resourceSubscriptions": ["x:a"]});
        if id == 1 {
            agreed["toolsListChanged"] = json!(true);
        }
        assert_eq!(
            ack["params"],
            json!({"notifications": agreed, "_meta": {meta::SUBSCRIPTION: id}})
        );
    }
    assert_eq!(only(bench.router(changed("tools")).0)["params"]["_meta"][meta::SUBSCRIPTION], 1);
    assert!(bench.router(changed("resources")).0.is_empty());
    assert!(bench.router(updated("x:ab")).0.is_empty());
    assert_eq!(bench.client(cancel(1)), (vec![], vec![]));
    bench.bridge.input_ended();
    let (client, router) = bench.sent();
    assert_eq!(
        (&only(client)["id"], &only(router)["method"]),
        (&json!(2), &json!("resources/unsubscribe"))
    );
    assert!(bench.bridge.is_idle());
}

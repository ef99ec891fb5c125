//! Finding a server's era, past the traps that real servers set.

use serde_json::{Value, json};

use super::Stage;
use crate::support::lines::notification;

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

fn initialized() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "old", "version": "9"}})
}

#[test]
fn a_server_that_says_nothing_to_the_probe_is_opened_with_a_handshake() {
    let mut stage = Stage::new();
    let (starting, mut puppet) = stage.start(stage.builder(&[]).client_info("home", "2"));
    puppet.expect("server/discover");
    let request = puppet.expect("initialize");
    assert_eq!(request["params"]["clientInfo"], json!({"name": "home", "version": "2"}));
    puppet.answer(&request, initialized());
    puppet.expect("notifications/initialized");
    let server = starting.wait().unwrap();
    let info = server.info();
    assert_eq!((info.protocol_version.as_str(), info.name.as_deref()), ("2025-06-18", Some("old")));
    let _call = stage.background.begin(server.call_tool("t", ()));
    assert_eq!(puppet.next()["params"], json!({"name": "t", "arguments": {}}));
}

#[test]
fn a_late_answer_to_the_probe_still_means_stateless_in_either_order() {
    for refusal_comes_first in [true, false] {
        let mut stage = Stage::new();
        let (starting, mut puppet) = stage.start(stage.builder(&[]));
        let [probe, fallback] = ["server/discover", "initialize"].map(|it| puppet.expect(it));
        for refuses in [refusal_comes_first, !refusal_comes_first] {
            match refuses {
                true => puppet.refuse(&fallback, -32022),
                false => puppet.discovered(&probe, json!({})),
            }
        }
        let _call = stage.background.begin(starting.wait().unwrap().call_tool("t", ()));
        assert_eq!(puppet.expect("tools/call")["params"]["_meta"][VERSION], "2026-07-28");
    }
}

#[test]
fn a_server_that_dies_of_the_probe_is_started_again_without_it() {
    let mut stage = Stage::new();
    let (starting, mut puppet) = stage.start(stage.builder(&[]).restart(false));
    puppet.expect("server/discover");
    puppet.die();
    let mut puppet = stage.processes.next();
    let request = puppet.expect("initialize");
    puppet.answer(&request, initialized());
    assert_eq!(starting.wait().unwrap().status().restarts, 0);
}

#[test]
fn a_server_that_was_upgraded_to_stateless_between_processes_is_probed_again() {
    let (mut stage, server, puppet) = Stage::opened();
    puppet.die();
    let _call = stage.background.begin(server.call_tool("t", ()));
    let mut puppet = stage.processes.next();
    let remembered = puppet.expect("initialize");
    puppet.refuse(&remembered, -32022);
    puppet.accept_stateless(json!({}));
    assert_eq!(puppet.expect("tools/call")["params"]["_meta"][VERSION], "2026-07-28");
}

#[test]
fn a_server_that_refuses_both_openings_fails_to_start_with_its_refusal() {
    let mut stage = Stage::new();
    let (starting, mut puppet) = stage.start(stage.builder(&[]));
    for (method, code) in [("server/discover", -32601), ("initialize", -32000)] {
        let request = puppet.expect(method);
        puppet.refuse(&request, code);
    }
    let error = starting.wait().unwrap_err().to_string();
    assert!(error.starts_with("hue: refused to open") && error.contains("-32000"), "{error}");
}

#[test]
fn ping_log_level_and_subscriptions_work_with_a_stateless_server_and_outlast_it() {
    let mut stage = Stage::new();
    let (server, mut puppet) = stage.stateless(stage.builder(&[]), json!({}));
    for (method, params) in [
        ("ping", json!({})),
        ("logging/setLevel", json!({"level": "error"})),
        ("resources/subscribe", json!({"uri": "a:b"})),
    ] {
        stage.background.run(server.request::<Value>(method, params)).unwrap();
    }
    let listen = puppet.expect("subscriptions/listen");
    let mut listener = server.notifications();
    let params =
        json!({"uri": "a:b", "_meta": {"io.modelcontextprotocol/subscriptionId": listen["id"]}});
    puppet.send(notification("notifications/resources/updated", params));
    assert_eq!(
        stage.background.run(async move { listener.next().await }).unwrap().params["uri"],
        "a:b"
    );
    puppet.die();
    let _call = stage.background.begin(server.call_tool("t", ()));
    let mut puppet = stage.processes.next();
    puppet.accept_stateless(json!({}));
    let wishes = puppet.expect("subscriptions/listen")["params"]["notifications"].take();
    assert_eq!(wishes, json!({"resourceSubscriptions": ["a:b"]}));
    assert_eq!(puppet.next()["params"]["_meta"]["io.modelcontextprotocol/logLevel"], "error");
    assert_eq!(server.status().restarts, 1);
}

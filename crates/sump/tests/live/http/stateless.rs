//! Streamable HTTP in the stateless era.

use serde_json::{Value, json};

use crate::support::lines::{echo, notification, request, stateless, text_of};
use crate::support::served::fault_table;
use crate::support::site::{JSON, Site};
use crate::support::web::Incoming;

fn eliciting(id: u64) -> Value {
    let mut call = stateless(echo(id, ""));
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({"elicitation": {}});
    call
}

#[test]
fn headers_must_say_what_the_body_says() {
    let site = Site::new(&fault_table("a", "none", ""));
    let post = |headers: &[&str]| {
        site.fetch(
            "POST /mcp/a",
            &[headers, &[JSON]].concat(),
            &stateless(echo(7, "hi")).to_string(),
        )
    };
    let (version, method, name) =
        ("mcp-protocol-version: 2026-07-28", "mcp-method: tools/call", "mcp-name: echo");
    for headers in [
        &[method, name][..],
        &[version, name],
        &[version, method],
        &[version, method, "mcp-name: other"],
        &[version, method, name, "mcp-name: other"],
        &["mcp-protocol-version: 2025-11-25", method, name],
    ] {
        let refusal = post(headers).expect_status(400).json();
        assert_eq!([&refusal["id"], &refusal["error"]["code"]], [7, -32020], "{headers:?}");
    }
    assert_eq!(text_of(&post(&[version, method, "mcp-name: =?base64?ZWNobw==?="]).json()), "hi");
    site.post_stateless("/mcp/a", &echo(1, "no _meta")).expect_status(400);
    site.post_stateless("/mcp/a", &stateless(request(1, "ping", json!({})))).expect_status(404);
}

#[test]
fn a_parked_call_is_resumed_by_another_post_and_cancelled_by_closing_it() {
    let (site, mut puppets) = Site::with_puppet("");
    let first = site.begin_stateless("/mcp/p", &eliciting(1));
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({"tools": {}}));
    let call = puppet.expect("tools/call");
    puppet.send(request("q", "elicitation/create", json!({"message": "Sure?"})));
    let parked = Incoming::read(first).json()["result"].take();
    let key = parked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let mut retry = eliciting(2);
    retry["params"]["requestState"] = parked["requestState"].clone();
    retry["params"]["inputResponses"] = json!({key: {"action": "accept"}});
    let second = site.begin_stateless("/mcp/p", &retry);
    assert_eq!(puppet.next()["result"], json!({"action": "accept"}));
    assert_eq!(site.post_stateless("/mcp/p", &retry).json()["error"]["code"], -32602);
    drop(second);
    assert_eq!(puppet.expect("notifications/cancelled")["params"]["requestId"], call["id"]);
}

#[test]
fn a_listen_streams_a_handshake_servers_changes() {
    let (site, mut puppets) = Site::with_puppet("");
    let filter = json!({"notifications": {"resourceSubscriptions": ["a:b"]}});
    let listen =
        site.begin_stateless("/mcp/p", &stateless(request(5, "subscriptions/listen", filter)));
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({"resources": {"subscribe": true}}));
    let subscribe = puppet.expect("resources/subscribe");
    puppet.answer(&subscribe, json!({}));
    let mut listen = Incoming::read(listen);
    assert_eq!(listen.event().unwrap()["method"], "notifications/subscriptions/acknowledged");
    puppet.send(notification("notifications/resources/updated", json!({"uri": "a:b"})));
    let tag = json!({"io.modelcontextprotocol/subscriptionId": 5});
    assert_eq!(listen.event().unwrap()["params"], json!({"uri": "a:b", "_meta": tag}));
    drop(listen);
    puppet.expect("resources/unsubscribe");
}

#[test]
fn a_call_past_the_limit_of_parked_calls_is_refused() {
    let (site, mut puppets) =
        Site::with_puppet("scope = \"client\"\n[daemon]\nmax_connections = 4\n");
    let mut park = || {
        let response = site.begin_stateless("/mcp/p", &eliciting(1));
        let mut puppet = puppets.next();
        puppet.accept_handshake(json!({}));
        puppet.expect("tools/call");
        puppet.send(request("q", "elicitation/create", json!({"message": "Sure?"})));
        (Incoming::read(response).json(), puppet)
    };
    let (first, _waiting) = park();
    assert_eq!(first["result"]["resultType"], "input_required");
    let (second, _) = park();
    assert_eq!(
        [&second["error"]["data"]["kind"], &second["error"]["data"]["delivered"]],
        ["busy", "maybe"]
    );
}

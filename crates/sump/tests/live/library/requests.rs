//! The server's own requests, in both eras.

use serde_json::{Value, json};
use sump_client::{Builder, Delivered, Error, FailureKind, RpcError};

use super::Stage;
use crate::support::lines::request;

fn answering(builder: Builder) -> Builder {
    builder.on_request(json!({"elicitation": {}}), |request| async move {
        match request.method.as_str() {
            "elicitation/create" => Ok(json!({"action": "accept", "content": request.params})),
            "x/panics" => panic!("on purpose"),
            "x/hangs" => std::future::pending().await,
            other => Err(RpcError::method_not_found(other)),
        }
    })
}

fn asks_for(method: &str) -> Value {
    let asks = json!({"q": {"method": method, "params": {"n": 1}}});
    json!({"resultType": "input_required", "inputRequests": asks, "requestState": "opaque"})
}

#[test]
fn a_handshake_server_always_gets_an_answer() {
    let mut stage = Stage::new();
    let (starting, mut puppet) = stage.start(answering(stage.builder(&[])));
    let opening = puppet.accept_handshake(json!({}));
    assert_eq!(opening["params"]["capabilities"], json!({"elicitation": {}}));
    let _server = starting.wait().unwrap();
    let mut ask = |method| puppet.ask(request(method, method, json!({"n": 1})));
    assert_eq!(
        ask("elicitation/create")["result"],
        json!({"action": "accept", "content": {"n": 1}})
    );
    assert_eq!(ask("ping")["result"], json!({}));
    assert_eq!(ask("roots/list")["error"]["code"], -32601);
    assert_eq!(ask("x/panics")["error"]["code"], -32603);
}

#[test]
fn a_client_with_no_answers_refuses() {
    let (_stage, _server, mut puppet) = Stage::opened();
    assert_eq!(puppet.ask(request(1, "roots/list", json!({})))["error"]["code"], -32601);
}

#[test]
fn a_stateless_server_is_called_again_with_the_answers_and_its_state() {
    let mut stage = Stage::new();
    let (server, mut puppet) = stage.stateless(answering(stage.builder(&[])), json!({}));
    let call = stage.background.begin(server.call_tool("t", json!({"a": 1})));
    let first = puppet.next();
    puppet.answer(&first, asks_for("elicitation/create"));
    let second = puppet.next();
    let mut expected = first["params"].clone();
    expected["inputResponses"] = json!({"q": {"action": "accept", "content": {"n": 1}}});
    expected["requestState"] = "opaque".into();
    assert_eq!(second["params"], expected);
    assert_ne!(second["id"], first["id"]);
    puppet.say(&second, "done");
    assert_eq!(call.wait().unwrap().text(), "done");
}

#[test]
fn a_stateless_server_that_asks_for_ever_is_given_up() {
    let mut stage = Stage::new();
    let (server, mut puppet) = stage.stateless(answering(stage.builder(&[])), json!({}));
    let call = stage.background.begin(server.call_tool("t", ()));
    for _ in 0..16 {
        let request = puppet.next();
        puppet.answer(&request, asks_for("elicitation/create"));
    }
    assert!(call.wait().unwrap_err().to_string().contains("still asks for input after 16 rounds"));
}

#[test]
fn a_call_whose_answer_never_comes_ends_at_max_timeout_or_at_shutdown() {
    for (max_timeout, kind) in [("2s", FailureKind::Timeout), ("1h", FailureKind::Stopped)] {
        let mut stage = Stage::new();
        let builder = answering(stage.builder(&[("max_timeout", max_timeout)]));
        let (server, mut puppet) = stage.stateless(builder, json!({}));
        let call = stage.background.begin(server.call_tool("t", ()));
        let request = puppet.next();
        puppet.answer(&request, asks_for("x/hangs"));
        if kind == FailureKind::Stopped {
            crate::support::wait_until("it has the reply", || {
                server.status().in_flight.is_empty().then_some(())
            });
            stage.background.run(async move { server.shutdown().await });
        }
        let Err(Error::Failed(failure)) = call.wait() else { panic!("it did not fail") };
        assert_eq!((failure.kind, failure.delivered), (kind, Delivered::Maybe));
    }
}

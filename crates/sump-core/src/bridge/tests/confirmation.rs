//! What the router needs to have a call confirmed, and to keep that call through its rounds.

use super::*;

fn with_arguments(mut request: Value, arguments: Value) -> Value {
    request["params"]["arguments"] = arguments;
    request
}

impl Bench {
    fn ask_about(&mut self, request: &Value) -> Sent {
        self.bridge.ask_about(self.now, number(request), parse(&elicit("confirm")));
        self.sent()
    }

    fn stateless_call(&mut self, id: u64) -> Value {
        self.forward(stateless(id, "tools/call", json!({"name": "t"})))
    }
}

#[test]
fn a_question_parks_exactly_the_call_that_it_is_about() {
    let mut bench = Bench::new();
    let [first, _newer] = [1, 2].map(|id| bench.stateless_call(id));
    assert!(bench.bridge.accepts_forms(number(&first)));
    assert!(!bench.bridge.runs_rounds(number(&first)));
    let parked = only(bench.ask_about(&first).0);
    assert_eq!(parked["id"], 1);
    assert_eq!(bench.forward(retry(3, &parked["result"]))["id"], "confirm");
}

#[test]
fn a_handshake_client_is_asked_only_if_it_has_forms() {
    for (capabilities, has_forms) in
        [(json!({"elicitation": {}}), true), (json!({"elicitation": {"url": {}}}), false)]
    {
        let mut bench = Bench::opened(capabilities);
        let sent = bench.forward(call(1));
        assert_eq!(bench.bridge.accepts_forms(number(&sent)), has_forms);
        let (client, router) = bench.ask_about(&sent);
        if has_forms {
            let asked = only(client);
            assert_eq!(only(bench.router(cancel("confirm")).0)["params"]["requestId"], asked["id"]);
        } else {
            assert_eq!((client, &only(router)["error"]["code"]), (vec![], &json!(-32601)));
        }
    }
}

#[test]
fn a_retry_must_repeat_the_arguments_in_any_spelling() {
    let mut bench = Bench::new();
    let request = stateless(1, "tools/call", json!({"name": "t", "arguments": {"a": 1, "b": 2}}));
    let sent = bench.forward(request);
    let parked = only(bench.ask_about(&sent).0)["result"].clone();
    for other in [json!({"a": 1, "b": 3}), json!({"a": 1}), Value::Null] {
        let (client, router) = bench.client(with_arguments(retry(2, &parked), other));
        assert_eq!((&only(client)["error"]["code"], router), (&json!(-32602), vec![]));
    }
    let same = with_arguments(retry(3, &parked), json!("ARGUMENTS")).to_string();
    let same = same.replace(r#""ARGUMENTS""#, r#"{ "b": 2, "\u0061": 1 }"#);
    bench.bridge.from_client(bench.now, Message::parse(same).unwrap());
    assert_eq!(only(bench.sent().1)["id"], "confirm");
}

#[test]
fn a_later_round_is_the_first_request_with_the_servers_state() {
    let mut bench = Bench::new();
    let sent = bench.stateless_call(1);
    let parked = only(bench.between_rounds(&sent, needs_input()).0)["result"].clone();
    assert_eq!(parked["inputRequests"], needs_input()["inputRequests"]);
    assert!(parked["requestState"].as_str().unwrap().starts_with(STATE_PREFIX));
    let mut again = retry(2, &parked);
    again["params"]["smuggled"] = json!(true);
    let mut expected = sent.clone();
    expected["params"]["inputResponses"] = json!({"a": {"action": "accept"}});
    expected["params"]["requestState"] = json!("s");
    assert_eq!(bench.forward(again.clone()), expected);
    assert_eq!(only(bench.client(again).0)["error"]["code"], -32602);
    assert_eq!(only(bench.reply(&sent, json!({})).0)["id"], 2);
    assert!(bench.bridge.is_idle());
}

#[test]
fn a_round_that_begins_while_the_call_is_parked_waits_for_the_retry() {
    let mut bench = Bench::new();
    let sent = bench.stateless_call(1);
    let parked = only(bench.ask_about(&sent).0)["result"].clone();
    assert_eq!(bench.router(cancel("confirm")), (vec![], vec![]));
    assert_eq!(bench.between_rounds(&sent, needs_input()), (vec![], vec![]));
    let (client, router) = bench.client(retry(2, &parked));
    let parked = only(client)["result"].clone();
    assert_eq!((&parked["inputRequests"], router), (&needs_input()["inputRequests"], vec![]));
    assert_eq!(bench.forward(retry(3, &parked))["params"]["requestState"], "s");
}

#[test]
fn a_question_that_was_not_shown_cannot_be_answered() {
    let mut bench = Bench::new();
    let (sent, parked) = bench.parked();
    assert_eq!(bench.ask_about(&sent), (vec![], vec![]));
    let mut guesses = retry(2, &parked);
    for key in 0..10 {
        guesses["params"]["inputResponses"][format!("input-{key}")] = json!({"action": "accept"});
    }
    let (client, router) = bench.client(guesses);
    assert_eq!(only(router)["id"], "q");
    assert_eq!(only(client)["result"]["resultType"], "input_required");
}

#[test]
fn a_stateless_call_between_rounds_expires_or_is_ended_by_the_router() {
    let mut bench = Bench::new();
    let [expiring, ended, third] = [1, 2, 3].map(|id| bench.stateless_call(id));
    bench.between_rounds(&expiring, needs_input());
    let parked = only(bench.between_rounds(&ended, needs_input()).0)["result"].clone();
    assert_eq!(only(bench.between_rounds(&third, needs_input()).0)["error"]["code"], -32603);
    bench.router(json!({"id": ended["id"], "error": {"code": 1}}));
    let (client, router) = bench.client(retry(4, &parked));
    assert_eq!((&only(client)["error"]["code"], router), (&json!(1), vec![]));
    assert_eq!(only(bench.wait().1)["params"]["requestId"], expiring["id"]);
    assert!(bench.bridge.is_idle());
}

mod confirmation;
mod stateless;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use sump_wire::era::{ClientIdentity, meta};

const PARK_TIME: Duration = Duration::from_secs(60);

/// A bridge with a clock that moves by hand.
struct Bench {
    bridge: Bridge,
    now: Instant,
    identity: Option<Arc<ClientIdentity>>,
    shaped: ShapeCache,
}

/// What one event sent to the client and to the router.
type Sent = (Vec<Value>, Vec<Value>);

impl Bench {
    fn new() -> Self {
        let unguessable = || fastrand::u64(..).to_string();
        let bridge = Bridge::new(Settings { max_parked: 2, park_time: PARK_TIME, unguessable });
        Self { bridge, now: Instant::now(), identity: None, shaped: ShapeCache::default() }
    }

    fn opened(capabilities: Value) -> Self {
        let mut bench = Self::new();
        let params = json!({"capabilities": capabilities, "clientInfo": {"name": "editor"}});
        let opening = bench.forward(json!({"id": 0, "method": "initialize", "params": params}));
        bench.reply(&opening, json!({}));
        assert_eq!(bench.client(json!({"method": "notifications/initialized"})), (vec![], vec![]));
        bench
    }

    fn sent(&mut self) -> Sent {
        let mut sent = Sent::default();
        while let Some(output) = self.bridge.next() {
            let (side, message) = match output {
                Output::ToClient(message) => (&mut sent.0, message),
                Output::ToRouter(message, identity) | Output::NextRound(message, identity) => {
                    self.identity = identity;
                    (&mut sent.1, message)
                }
                Output::GiveUp(error) => {
                    self.bridge.from_router(self.now, error, &mut self.shaped);
                    continue;
                }
            };
            side.push(serde_json::from_str(&message.to_string()).unwrap());
        }
        sent
    }

    fn client(&mut self, message: Value) -> Sent {
        self.bridge.from_client(self.now, parse(&message));
        self.sent()
    }

    fn router(&mut self, message: Value) -> Sent {
        self.bridge.from_router(self.now, parse(&message), &mut self.shaped);
        self.sent()
    }

    fn forward(&mut self, request: Value) -> Value {
        only(self.client(request).1)
    }

    fn reply(&mut self, request: &Value, result: Value) -> Sent {
        self.router(json!({"id": request["id"], "result": result}))
    }

    fn between_rounds(&mut self, request: &Value, result: Value) -> Sent {
        self.bridge
            .between_rounds(self.now, parse(&json!({"id": request["id"], "result": result})));
        self.sent()
    }

    fn wait(&mut self) -> Sent {
        self.now = self.bridge.wake_at().unwrap();
        self.bridge.tick(self.now);
        self.sent()
    }

    /// Starts a stateless call and parks it. Returns the router's request and the client's result.
    fn parked(&mut self) -> (Value, Value) {
        let call = self.forward(stateless(1, "tools/call", json!({"name": "t"})));
        (call, only(self.router(elicit("q")).0)["result"].clone())
    }
}

fn parse(message: &Value) -> Message {
    Message::parse(message.to_string()).unwrap()
}

fn number(request: &Value) -> u64 {
    request["id"].as_u64().unwrap()
}

#[track_caller]
fn only(mut messages: Vec<Value>) -> Value {
    assert_eq!(messages.len(), 1, "{messages:?}");
    messages.remove(0)
}

fn call(id: u64) -> Value {
    json!({"id": id, "method": "tools/call", "params": {"name": "t"}})
}

fn stateless(id: u64, method: &str, mut params: Value) -> Value {
    params["_meta"][meta::VERSION] = json!("2026-07-28");
    params["_meta"][meta::CAPABILITIES] = json!({"elicitation": {}});
    json!({"id": id, "method": method, "params": params})
}

fn retry(id: u64, parked: &Value) -> Value {
    let key = parked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let (state, answers) = (&parked["requestState"], json!({key: {"action": "accept"}}));
    stateless(
        id,
        "tools/call",
        json!({"name": "t", "requestState": state, "inputResponses": answers}),
    )
}

fn elicit(id: &str) -> Value {
    json!({"id": id, "method": "elicitation/create", "params": {"message": "Sure?"}})
}

fn cancel(id: impl Into<Value>) -> Value {
    json!({"method": "notifications/cancelled", "params": {"requestId": id.into()}})
}

fn needs_input() -> Value {
    let question = json!({"method": "elicitation/create", "params": {"message": "Sure?"}});
    json!({"resultType": "input_required", "inputRequests": {"a": question}, "requestState": "s"})
}

#[test]
fn a_reply_of_the_same_era_is_not_even_copied() {
    let nested = r#"{ "structuredContent": {"resultType":"vector"}, "n": 1.50 }"#;
    let typed = r#"{ "n": 1.50, "resultType": "input_required", "requestState": "s" }"#;
    for (request, result) in [(call(7), nested), (stateless(7, "tools/call", json!({})), typed)] {
        let mut bench = Bench::new();
        let sent = bench.forward(request.clone());
        assert_eq!(sent["params"], request["params"]);
        let reply = Message::result(&sent["id"].as_u64().unwrap().into(), result);
        bench.bridge.from_router(bench.now, reply.clone(), &mut bench.shaped);
        let Some(Output::ToClient(passed)) = bench.bridge.next() else { panic!("no reply") };
        assert_eq!((passed.id(), passed.body().as_ptr()), (Some(&7.into()), reply.body().as_ptr()));
        assert!(bench.bridge.is_idle());
    }
}

#[test]
fn only_handshake_requests_carry_the_profile() {
    let mut bench = Bench::opened(json!({"tasks": {}, "roots": {"listChanged": true}}));
    bench.forward(json!({"id": 1, "method": "logging/setLevel", "params": {"level": "error"}}));
    bench.forward(call(2));
    let (info, capabilities) = (r#"{"name":"editor"}"#.into(), r#"{"roots":{}}"#.into());
    let expected = ClientIdentity {
        info,
        capabilities,
        log_level: Some("error"),
        ..ClientIdentity::sump("{}")
    };
    assert_eq!(bench.identity.as_deref(), Some(&expected));
    bench.forward(stateless(3, "tools/call", json!({})));
    assert_eq!(bench.identity, None);
}

#[test]
fn results_take_the_shape_of_the_clients_era() {
    let signed = json!({meta::SERVER_INFO: {"name": "sump", "version": env!("CARGO_PKG_VERSION")}});
    let handshake = |method| json!({"id": 1, "method": method});
    let task_only = json!({"name": "a", "execution": {"taskSupport": "required"}});
    let cases = [
        (
            handshake("tools/call"),
            json!({"resultType": "complete", "structuredContent": [1], "_meta": signed}),
            json!({"structuredContent": {"result": [1]}}),
        ),
        (handshake("x"), json!({"resultType": "complete", "ttlMs": 5}), json!({})),
        (
            handshake("tools/list"),
            json!({"tools": [{"outputSchema": {"type": "array"}}, {"outputSchema": {"type": "object"}}]}),
            json!({"tools": [{}, {"outputSchema": {"type": "object"}}]}),
        ),
        (
            stateless(1, "x", json!({})),
            json!({}),
            json!({"resultType": "complete", "_meta": signed}),
        ),
        (
            stateless(1, "tools/call", json!({})),
            json!({"a": {"resultType": "vector"}, "_meta": {}, "b": 2}),
            json!({"resultType": "complete", "a": {"resultType": "vector"}, "_meta": signed, "b": 2}),
        ),
        (
            stateless(1, "tools/list", json!({})),
            json!({"tools": [task_only, {"name": "b"}]}),
            json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "_meta": signed,
                "tools": [{"name": "b"}]}),
        ),
    ];
    for (request, from_server, expected) in cases {
        let mut bench = Bench::new();
        let sent = bench.forward(request);
        assert_eq!(only(bench.reply(&sent, from_server).0)["result"], expected);
    }
}

#[test]
fn stateless_clients_get_their_eras_error_codes() {
    let mut bench = Bench::new();
    for (theirs, ours) in [(-32002, -32602), (-32042, -32603), (-31003, -31003)] {
        let sent = bench.forward(stateless(1, "resources/read", json!({})));
        let reply = bench.router(json!({"id": sent["id"], "error": {"code": theirs}}));
        assert_eq!(only(reply.0)["error"]["code"], ours);
    }
    let with_meta = |meta| json!({"id": 1, "method": "tools/list", "params": {"_meta": meta}});
    for (request, code) in [
        (json!({"id": 1, "method": "server/discover"}), -32602),
        (with_meta(json!({meta::VERSION: "2026-07-28"})), -32602),
        (with_meta(json!({meta::CAPABILITIES: {}})), -32602),
        (with_meta(json!({meta::VERSION: "1900-01-01", meta::CAPABILITIES: {}})), -32022),
        (stateless(1, "tools/list", json!({"_meta": {meta::LOG_LEVEL: "loud"}})), -32602),
        (stateless(1, "ping", json!({})), -32601),
    ] {
        let (client, router) = bench.client(request);
        assert_eq!((&only(client)["error"]["code"], router), (&json!(code), vec![]));
    }
}

#[test]
fn a_round_asks_the_client_and_retries_with_the_state() {
    let mut bench = Bench::opened(json!({"elicitation": {}}));
    let first = bench.forward(call(7));
    let question = only(bench.between_rounds(&first, needs_input()).0);
    assert!(bench.bridge.awaits_client());
    let second = bench.forward(json!({"id": question["id"], "result": {"action": "decline"}}));
    let answers = json!({"a": {"action": "decline"}});
    assert_eq!(
        second["params"],
        json!({"name": "t", "inputResponses": answers, "requestState": "s"})
    );
    assert_eq!(second["id"], first["id"]);
    assert_eq!(only(bench.reply(&second, json!({"resultType": "complete"})).0)["id"], 7);
    assert!(bench.bridge.is_idle() && bench.bridge.wake_at().is_none());
}

#[test]
fn a_server_that_asks_forever_is_cut_off() {
    let mut bench = Bench::new();
    let not_yet = json!({"resultType": "input_required", "requestState": "s"});
    let mut sent = bench.forward(call(7));
    for _ in 0..handshake::MAX_ROUNDS {
        assert_eq!(bench.between_rounds(&sent, not_yet.clone()), (vec![], vec![]));
        sent = only(bench.wait().1);
    }
    assert_eq!(only(bench.between_rounds(&sent, not_yet).0)["error"]["code"], -32603);
}

#[test]
fn a_round_ends_by_cancellation_refusal_time_the_router_or_the_end_of_input() {
    for way in 0..5 {
        let mut bench = Bench::opened(json!({"elicitation": {}}));
        let sent = bench.forward(call(7));
        let question = only(bench.between_rounds(&sent, needs_input()).0);
        let (client, router) = match way {
            0 => bench.client(cancel(7)),
            1 => bench.client(json!({"id": question["id"], "error": {"code": 1}})),
            2 => bench.wait(),
            3 => bench.router(json!({"id": sent["id"], "error": {"code": 1}})),
            _ => {
                bench.bridge.input_ended();
                bench.sent()
            }
        };
        let withdrawn = client.iter().any(|m| m["params"]["requestId"] == question["id"]);
        let failed = client.iter().any(|m| m["id"] == 7 && m["error"].is_object());
        assert_eq!((withdrawn, failed), (way != 1, way != 0));
        let cancelled: Vec<_> = router.iter().map(|it| &it["params"]["requestId"]).collect();
        assert_eq!(cancelled, if way == 0 { vec![&sent["id"]] } else { vec![] });
        assert_eq!(bench.client(json!({"id": question["id"], "result": {}})), (vec![], vec![]));
        assert!(bench.bridge.is_idle() && !bench.bridge.awaits_client());
    }
}

#[test]
fn a_client_is_asked_only_what_it_declared() {
    let mut bench = Bench::opened(json!({"roots": {}}));
    assert_eq!(only(bench.router(elicit("q")).1)["error"]["code"], -32601);
    let sent = bench.forward(call(7));
    assert!(
        only(bench.between_rounds(&sent, needs_input()).0)["error"]
            .to_string()
            .contains("elicitation")
    );
    let asked = only(bench.router(json!({"id": "r", "method": "roots/list"})).0);
    assert_eq!(bench.forward(json!({"id": asked["id"], "result": {}}))["id"], "r");
    let asked = only(bench.router(json!({"id": "s", "method": "roots/list"})).0);
    assert_eq!(only(bench.router(cancel("s")).0)["params"]["requestId"], asked["id"]);
}

#[test]
fn a_cancellation_names_the_routers_id_and_a_late_reply_is_dropped() {
    let mut bench = Bench::new();
    let sent = bench.forward(call(70));
    assert_eq!(bench.forward(cancel(70))["params"]["requestId"], sent["id"]);
    assert_eq!(bench.reply(&sent, json!({})), (vec![], vec![]));
}

#[test]
fn calls_from_before_and_after_the_first_cancellation_can_be_cancelled_in_either_era() {
    for request in [|id| call(id), |id| stateless(id, "tools/call", json!({"name": "t"}))] {
        let mut bench = Bench::new();
        let [first, second] = [1, 2].map(|id| bench.forward(request(id)));
        assert_eq!(bench.forward(cancel(1))["params"]["requestId"], first["id"]);
        let with_reused_id = bench.forward(request(1));
        assert_eq!(bench.forward(cancel(1))["params"]["requestId"], with_reused_id["id"]);
        assert_eq!(bench.forward(cancel(2))["params"]["requestId"], second["id"]);
    }
}

#[test]
fn sumps_own_methods_pass_untouched_from_any_era() {
    let mut bench = Bench::new();
    let sent = bench.forward(stateless(9, "sump/status", json!({})));
    assert_eq!(
        only(bench.reply(&sent, json!({"pid": 1})).0),
        json!({"id": 9, "result": {"pid": 1}})
    );
}

#[test]
fn a_result_that_cannot_start_a_round_fails_the_call() {
    let list = json!({"id": 7, "method": "tools/list"});
    for (request, result) in [(list, needs_input()), (call(7), json!({"resultType": "other"}))] {
        let mut bench = Bench::opened(json!({"elicitation": {}}));
        let sent = bench.forward(request);
        assert!(bench.bridge.runs_rounds(number(&sent)));
        bench.bridge.between_rounds(bench.now, parse(&json!({"id": sent["id"], "result": result})));
        let Some(Output::GiveUp(error)) = bench.bridge.next() else { panic!("it goes on") };
        assert!(bench.bridge.next().is_none(), "only the router ends the call");
        let reply = only(bench.router(serde_json::from_str(&error.to_string()).unwrap()).0);
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(7), &json!(-32603)));
    }
}

#[test]
fn an_older_client_gets_only_content_that_its_revision_has() {
    let link = json!({"type": "resource_link", "name": "notes", "uri": "file:///notes"});
    let audio = json!({"type": "audio", "mimeType": "audio/wav", "data": "AA=="});
    for (version, expected) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["text", "audio"]),
        ("2025-06-18", ["resource_link", "audio"]),
    ] {
        let mut bench = Bench::new();
        let opening = bench.forward(json!({"id": 0, "method": "initialize"}));
        bench.reply(&opening, json!({"protocolVersion": version}));
        let sent = bench.forward(call(1));
        let reply = only(bench.reply(&sent, json!({"content": [link, audio]})).0);
        let content = &reply["result"]["content"];
        assert_eq!([&content[0]["type"], &content[1]["type"]], expected);
        assert!(content[0].to_string().contains("file:///notes"));
        let sent = bench.forward(json!({"id": 2, "method": "prompts/get"}));
        let messages = [&link, &audio].map(|content| json!({"role": "user", "content": content}));
        let reply = only(bench.reply(&sent, json!({"messages": messages})).0);
        assert_eq!(reply["result"]["messages"][0], json!({"role": "user", "content": content[0]}));
        assert_eq!(reply["result"]["messages"][1]["content"], content[1]);
    }
}

#[test]
fn a_large_reply_is_copied_once_for_all_clients_of_an_era() {
    let result = json!({"resultType": "complete", "tools": [], "pad": "x".repeat(5000)});
    let reply = parse(&json!({"id": 0, "result": result}));
    let mut shaped = ShapeCache::default();
    let mut answer = |request: Value| {
        let mut bench = Bench::new();
        let sent = bench.forward(request.clone());
        bench.bridge.from_router(bench.now, reply.clone().with_id(number(&sent)), &mut shaped);
        let Some(Output::ToClient(answer)) = bench.bridge.next() else { panic!("no reply") };
        assert_eq!(answer.id(), Some(&number(&request).into()));
        answer
    };
    let old = [5, 6].map(|id| answer(json!({"id": id, "method": "tools/list"})));
    let new = [7, 8].map(|id| answer(stateless(id, "tools/list", json!({}))));
    for [first, second] in [&old, &new] {
        assert_ne!(first.payload_address(), reply.payload_address());
        assert_eq!(first.payload_address(), second.payload_address());
    }
    assert_eq!((old[0].get(&["resultType"]), new[0].get(&["ttlMs"])), (None, Some("0")));
}

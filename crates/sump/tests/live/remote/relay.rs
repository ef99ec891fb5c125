//! `sump relay`, with the test playing both the supervisor and the remote server.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::lines::Lines;
use crate::support::site::JSON;
use crate::support::web::Incoming;
use crate::support::{Running, Sandbox, wait_until};

const KEY: &str = "s3cret-value";
const STREAM: &str = "content-type: text/event-stream";

struct Bench {
    sandbox: Sandbox,
    remote: TcpListener,
    relay: Running,
    supervisor: Lines,
}

impl Bench {
    fn new() -> Self {
        let remote = TcpListener::bind("127.0.0.1:0").unwrap();
        remote.set_nonblocking(true).unwrap();
        Self::at(&format!("http://{}/mcp", remote.local_addr().unwrap()), remote)
    }

    fn at(url: &str, remote: TcpListener) -> Self {
        let sandbox = Sandbox::new();
        let mut command = sandbox.sump(&["relay"]);
        command.env("SUMP_RELAY_URL", url).env("SUMP_RELAY_MAX_MESSAGE", "4KiB");
        let headers = json!({"Authorization": format!("Bearer {KEY}")});
        command.env("SUMP_RELAY_HEADERS_SECRET", headers.to_string());
        command.stderr(std::fs::File::create(sandbox.path("log")).unwrap());
        let (relay, supervisor) = Lines::start(&mut command);
        Self { sandbox, remote, relay, supervisor }
    }

    fn send(&self, message: Value) {
        self.supervisor.send(message);
    }

    #[track_caller]
    fn receive(&mut self) -> Value {
        self.supervisor.next()
    }

    #[track_caller]
    fn accept(&self) -> Incoming {
        let (stream, _) = wait_until("the relay connects", || self.remote.accept().ok());
        stream.set_nonblocking(false).unwrap();
        Incoming::read(stream)
    }

    /// Takes a POST, which must be of `method`.
    #[track_caller]
    fn expect(&self, method: &str) -> (Incoming, Value) {
        let mut request = self.accept();
        let body = request.json();
        assert_eq!(body["method"], method);
        (request, body)
    }

    #[track_caller]
    fn answer(&self, method: &str, header: &str, result: Value) -> String {
        let (request, body) = self.expect(method);
        let reply = json!({"id": body["id"], "result": result}).to_string();
        request.respond(200, &[JSON, header], &reply).head
    }

    /// Opens the session `one`, and returns its GET.
    fn open(&mut self) -> Incoming {
        self.send(json!({"id": 0, "method": "initialize"}));
        self.send(json!({"method": "notifications/initialized"}));
        self.serve_opening("one");
        assert_eq!(self.receive()["id"], 0);
        self.accept()
    }

    fn serve_opening(&self, session: &str) {
        let result = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}});
        self.answer("initialize", &format!("mcp-session-id: {session}"), result);
        self.expect("notifications/initialized").0.respond(202, &[], "");
    }
}

fn stateless(id: u64, method: &str) -> Value {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let params = json!({"name": "café", "arguments": {"region": "eu"}, "_meta": meta});
    json!({"id": id, "method": method, "params": params})
}

#[test]
fn http_errors_become_sumps_errors_and_keep_the_secret() {
    let mut bench = Bench::new();
    let echo = format!("you sent {KEY}");
    let huge = "x".repeat(5000);
    for (status, header, body, kind, delivered, words) in [
        (401, JSON, &*echo, "start_failed", "no", "OAuth"),
        (429, JSON, "", "busy", "no", "429"),
        (503, JSON, "", "busy", "maybe", "503"),
        (504, JSON, "", "timeout", "maybe", "504"),
        (500, JSON, &*echo, "exited", "maybe", "you sent ***"),
        (307, "location: http://127.0.0.2/", "", "start_failed", "maybe", "moved"),
        (200, "content-type: text/html", "<p>Welcome", "exited", "maybe", "Welcome"),
        (200, STREAM, ": bye\n\n", "exited", "maybe", "without an answer"),
        (200, JSON, &*huge, "too_large", "maybe", "max_message"),
    ] {
        bench.send(stateless(7, "tools/call"));
        let (request, _) = bench.expect("tools/call");
        assert_eq!(request.header("authorization"), Some(&*format!("Bearer {KEY}")));
        request.respond(status, &[header], body);
        let reply = bench.receive();
        let (error, text) = (&reply["error"], reply.to_string());
        assert_eq!([&error["data"]["kind"], &error["data"]["delivered"]], [kind, delivered]);
        assert!(reply["id"] == 7 && text.contains(words) && !text.contains(KEY), "{text}");
    }
    let log = bench.sandbox.read("log");
    assert!(log.contains("you sent ***") && !log.contains(KEY), "{log}");
}

#[test]
fn only_a_call_that_was_never_sent_counts_as_undelivered() {
    let mut bench = Bench::new();
    bench.send(stateless(1, "tools/call"));
    drop(bench.expect("tools/call"));
    assert_eq!(bench.receive()["error"]["data"]["delivered"], "maybe");

    // A socket that is bound but not listening refuses, and keeps the port from others.
    use rustix::net::{AddressFamily, SocketType, bind, socket};
    let closed = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    bind(&closed, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let closed = TcpListener::from(closed);
    let mut bench = Bench::at(&format!("http://{}/", closed.local_addr().unwrap()), closed);
    bench.send(stateless(1, "tools/call"));
    assert_eq!(bench.receive()["error"]["data"]["delivered"], "no");
    bench.send(stateless(2, "server/discover"));
    assert_eq!(bench.relay.wait().code(), Some(3));
    assert!(bench.sandbox.read("log").contains("cannot be reached"));
}

#[test]
fn a_refused_probe_leads_on_to_the_handshake_but_a_401_is_a_failed_start() {
    let mut bench = Bench::new();
    bench.send(stateless(1, "server/discover"));
    bench.expect("server/discover").0.respond(400, &[], "Missing session");
    assert_eq!(bench.receive()["error"]["code"], -32601);
    bench.send(stateless(2, "server/discover"));
    bench.expect("server/discover").0.respond(401, &[], "");
    assert_eq!(bench.relay.wait().code(), Some(3));
    assert!(bench.sandbox.read("log").contains("If it uses OAuth"));
}

#[test]
fn an_ended_session_is_opened_again_as_it_was() {
    let mut bench = Bench::new();
    let unasked = bench.open().respond(200, &[STREAM], "data: {\"method\":\"news\"}\n\n");
    assert_eq!(bench.receive()["method"], "news");
    bench.send(json!({"id": 1, "method": "resources/subscribe", "params": {"uri": "a:b"}}));
    let head = bench.answer("resources/subscribe", "x: y", json!({}));
    assert!(head.contains("session-id: one") && head.contains("protocol-version: 2025-06-18"));
    assert_eq!(bench.receive()["id"], 1);

    bench.send(json!({"id": 2, "method": "tools/call"}));
    bench.expect("tools/call").0.respond(404, &[], "");
    bench.serve_opening("two");
    assert!(bench.answer("resources/subscribe", "x: y", json!({})).contains("session-id: two"));
    for mut request in [bench.accept(), bench.accept()] {
        assert_eq!(request.header("mcp-session-id"), Some("two"));
        match request.head.starts_with("POST") && request.json()["id"] == 2 {
            true => request.respond(200, &[JSON], r#"{"id":2,"result":{}}"#),
            false => request.respond(405, &[], ""),
        };
    }
    assert_eq!(bench.receive()["method"], "notifications/tools/list_changed");
    assert_eq!(bench.receive(), json!({"id": 2, "result": {}}));
    unasked.wait_for_close();

    bench.supervisor.end_input();
    assert!(bench.accept().respond(200, &[], "").head.starts_with("DELETE"));
    assert_eq!(bench.relay.wait().code(), Some(0));
}

#[test]
fn a_numbered_stream_is_resumed_and_the_call_is_not_repeated() {
    let mut bench = Bench::new();
    bench.open().respond(405, &[], "");
    bench.send(json!({"id": 1, "method": "tools/call"}));
    bench.expect("tools/call").0.respond(200, &[STREAM], "id: e1\nretry: 1\ndata:\n\n");
    let again = bench.accept();
    assert!(again.head.starts_with("GET") && again.header("last-event-id") == Some("e1"));
    again.respond(200, &[STREAM], "data: {\"id\":1,\"result\":{}}\n\n");
    assert_eq!(bench.receive(), json!({"id": 1, "result": {}}));
}

#[test]
fn a_stateless_call_is_mirrored_in_headers_and_cancelled_by_closing() {
    let bench = Bench::new();
    bench.send(stateless(1, "tools/call"));
    bench.expect("tools/call").0.respond(307, &["location: /mcp/"], "");
    let (request, _) = bench.expect("tools/call");
    assert!(request.head.starts_with("POST /mcp/ "));
    assert_eq!(request.header("mcp-name"), Some("=?base64?Y2Fmw6k=?="));
    request.respond(400, &[JSON], r#"{"id":1,"error":{"code":-32020}}"#);
    let schema = json!({"properties": {"region": {"x-mcp-header": "Region"}}});
    bench.answer("tools/list", "x: y", json!({"tools": [{"name": "café", "inputSchema": schema}]}));
    let (request, _) = bench.expect("tools/call");
    assert_eq!(request.header("mcp-param-region"), Some("eu"));
    bench.send(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
    request.wait_for_close();
}

fn error_for(request: &Value, words: &str) -> String {
    json!({"id": request["id"], "error": {"code": -32000, "message": words}}).to_string()
}

#[test]
fn a_servers_own_error_is_its_answer_whatever_its_words_and_status() {
    let mut bench = Bench::new();
    bench.open().respond(405, &[], "");
    for status in [400, 404] {
        bench.send(json!({"id": status, "method": "tools/call"}));
        let (request, call) = bench.expect("tools/call");
        request.respond(status, &[JSON], &error_for(&call, &format!("no session for {KEY}")));
        bench.answer("ping", "x: y", json!({}));
        assert_eq!(bench.receive()["error"]["message"], "no session for ***");
    }
}

#[test]
fn after_a_400_for_an_ended_session_a_list_is_asked_again_but_a_tool_is_not_called_again() {
    for (method, is_repeated) in [("tools/list", true), ("tools/call", false)] {
        let mut bench = Bench::new();
        bench.open().respond(405, &[], "");
        bench.send(json!({"id": 1, "method": method}));
        for method in [method, "ping"] {
            let (request, body) = bench.expect(method);
            request.respond(400, &[JSON], &error_for(&body, "qui êtes-vous ?"));
        }
        bench.serve_opening("two");
        for _ in 0..1 + usize::from(is_repeated) {
            let request = bench.accept();
            let status = if request.head.starts_with("POST") { 200 } else { 405 };
            request.respond(status, &[JSON], r#"{"id":1,"result":{}}"#);
        }
        assert_eq!(bench.receive()["method"], "notifications/tools/list_changed");
        assert_eq!(bench.receive().get("result").is_some(), is_repeated);
    }
}

#[test]
fn a_key_in_the_url_is_masked_and_a_redirect_elsewhere_is_named_but_not_followed() {
    let [remote, elsewhere] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/s/path-key-1/mcp?k=query-key", remote.local_addr().unwrap());
    let mut bench = Bench::at(&url, remote);
    let moved = format!("http://{}/new", elsewhere.local_addr().unwrap());
    bench.send(stateless(1, "tools/call"));
    let location = format!("location: {moved}?k=unknown-key");
    bench.expect("tools/call").0.respond(307, &[&location], "path-key-1 or query-key");
    let said = bench.receive().to_string();
    assert!(
        said.contains(&moved) && said.contains("*** or ***") && !said.contains("-key"),
        "{said}"
    );
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}

#[test]
fn relative_redirects_are_followed_and_cookies_come_back() {
    let mut bench = Bench::new();
    bench.send(stateless(1, "tools/call"));
    let (request, _) = bench.expect("tools/call");
    assert_eq!(request.header("accept-encoding"), Some("gzip"));
    request.respond(307, &["location: mcp/", "set-cookie: node=7; Path=/"], "");
    let head = bench.answer("tools/call", "x: y", json!({}));
    assert!(head.starts_with("POST /mcp/ ") && head.contains("cookie: node=7"), "{head}");
    assert_eq!(bench.receive()["result"], json!({}));
}

#[test]
fn a_probe_that_is_never_answered_does_not_hold_up_the_handshake() {
    let mut bench = Bench::new();
    bench.send(stateless(9, "server/discover"));
    let _silent = bench.expect("server/discover").0.respond(200, &[STREAM], "");
    bench.open();
}

#[test]
fn a_slow_answer_to_the_probe_spares_the_server_the_handshake() {
    let mut bench = Bench::new();
    bench.send(stateless(1, "server/discover"));
    let (probe, _) = bench.expect("server/discover");
    bench.send(json!({"id": 2, "method": "initialize"}));
    let refusal = r#"{"id":1,"error":{"code":-32022,"data":{"supported":["2026-07-28"]}}}"#;
    probe.respond(400, &[JSON], refusal);
    let result = json!({"supportedVersions": ["2026-07-28"]});
    bench.answer("server/discover", "x: y", result.clone());
    assert_eq!(bench.receive()["result"], result);
    assert_eq!(bench.receive()["error"]["code"], -32022);
}

#[test]
fn initialized_is_sent_until_the_server_takes_it_and_no_call_overtakes_it() {
    let bench = Bench::new();
    bench.send(json!({"id": 0, "method": "initialize"}));
    bench.send(json!({"method": "notifications/initialized"}));
    bench.send(json!({"id": 1, "method": "tools/call"}));
    bench.answer("initialize", "x: y", json!({}));
    bench.expect("notifications/initialized").0.respond(503, &[], "");
    bench.expect("notifications/initialized");
}

#[test]
fn retry_after_is_told_and_keeps_the_next_process_from_opening() {
    let mut bench = Bench::new();
    bench.send(stateless(1, "server/discover"));
    bench.expect("server/discover").0.respond(429, &["retry-after: 977"], "");
    assert!(bench.receive()["error"]["message"].as_str().unwrap().contains("in 977 s"));
    let mut again = bench.sandbox.sump(&["relay"]);
    again.env("SUMP_RELAY_URL", format!("http://{}/mcp", bench.remote.local_addr().unwrap()));
    let headers = json!({"Authorization": format!("Bearer {KEY}")});
    let (_again, mut next) =
        Lines::start(again.env("SUMP_RELAY_HEADERS_SECRET", headers.to_string()));
    next.send(json!({"id": 0, "method": "initialize"}));
    assert_eq!(next.next()["error"]["data"]["kind"], "busy");
    assert!(bench.remote.accept().is_err());
}

#[test]
fn resuming_is_tried_again_and_a_forgotten_event_id_is_dropped() {
    let mut bench = Bench::new();
    let numbered = "id: e1\nretry: 1\ndata:\n\n";
    bench.open().respond(200, &[STREAM], numbered);
    assert_eq!(bench.accept().respond(400, &[], "").header("last-event-id"), Some("e1"));
    let fresh = bench.accept().respond(200, &[STREAM], "");
    assert_eq!(fresh.header("last-event-id"), None);

    bench.send(json!({"id": 1, "method": "tools/call"}));
    bench.expect("tools/call").0.respond(200, &[STREAM], numbered);
    for status in [503, 409] {
        bench.accept().respond(status, &[], "");
    }
    bench.accept().respond(200, &[STREAM], "data: {\"id\":1,\"result\":{}}\n\n");
    assert_eq!(bench.receive(), json!({"id": 1, "result": {}}));
}

#[test]
fn a_tool_with_invalid_header_annotations_is_left_out() {
    let mut bench = Bench::new();
    let tool = |header| json!({"name": header, "inputSchema": {"properties": {"a": {"x-mcp-header": header}}}});
    bench.send(stateless(1, "tools/list"));
    bench.answer("tools/list", "x: y", json!({"tools": [tool("a b"), tool("good")]}));
    assert_eq!(bench.receive()["result"], json!({"tools": [tool("good")]}));
    assert!(bench.sandbox.read("log").contains(r#""a b" that is left out"#));
}

#[test]
fn a_server_of_the_older_transport_is_found_and_its_session_ends_with_its_stream() {
    use std::io::Write;

    let mut bench = Bench::new();
    bench.send(json!({"id": 0, "method": "initialize"}));
    bench.expect("initialize").0.respond(405, &[], "");
    let (mut stream, _) = wait_until("it asks for the stream", || bench.remote.accept().ok());
    assert!(Incoming::read(stream.try_clone().unwrap()).head.starts_with("GET /mcp "));
    write!(stream, "HTTP/1.1 200 OK\r\n{STREAM}\r\n\r\nevent: endpoint\ndata: post?s=1\n\n")
        .unwrap();
    assert!(bench.expect("initialize").0.respond(202, &[], "").head.starts_with("POST /post?s=1 "));
    write!(stream, "event: other\ndata: {{\"id\":7,\"result\":{{}}}}\n\n").unwrap();
    write!(stream, "event: message\ndata: {{\"id\":0,\"result\":{{}}}}\n\n").unwrap();
    drop(stream);
    assert_eq!(bench.receive()["id"], 0);
    assert_eq!(bench.relay.wait().code(), Some(3));
    assert!(bench.sandbox.read("log").contains("closed its stream"));
}

#[test]
fn the_older_transport_cannot_send_messages_to_another_origin() {
    let mut bench = Bench::new();
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let event = format!("event: endpoint\ndata: //{}/\n\n", elsewhere.local_addr().unwrap());
    bench.send(json!({"id": 0, "method": "initialize"}));
    bench.expect("initialize").0.respond(404, &[], "");
    let _stream = bench.accept().respond(200, &[STREAM], &event);
    assert_eq!(bench.relay.wait().code(), Some(3));
    assert!(bench.sandbox.read("log").contains("another origin"));
}

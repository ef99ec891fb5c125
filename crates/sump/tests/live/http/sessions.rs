//! Streamable HTTP in the handshake era.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::lines::{echo, initialize, notification, request, text_of};
use crate::support::puppet::Puppet;
use crate::support::served::fault_table;
use crate::support::site::{EITHER, JSON, Site};
use crate::support::web::Incoming;

struct Session<'a> {
    site: &'a Site,
    path: &'a str,
    header: String,
}

impl<'a> Session<'a> {
    fn open(site: &'a Site, path: &'a str) -> Self {
        let mut opening = initialize(0);
        opening["params"]["capabilities"] = json!({"elicitation": {}});
        let response = site.fetch(&format!("POST {path}"), &[JSON, EITHER], &opening.to_string());
        let id = response.header("mcp-session-id").unwrap_or_else(|| panic!("{}", response.head));
        Self { site, path, header: format!("mcp-session-id: {id}") }
    }

    fn begin(&self, message: Value) -> TcpStream {
        let headers = [JSON, EITHER, &self.header];
        self.site.begin(&format!("POST {}", self.path), &headers, &message.to_string())
    }

    fn post(&self, message: Value) -> Incoming {
        Incoming::read(self.begin(message))
    }

    fn other(&self, method: &str) -> Incoming {
        self.site.fetch(&format!("{method} {}", self.path), &[EITHER, &self.header], "")
    }

    fn ping(&self) -> u16 {
        self.post(request("p", "ping", json!({}))).status()
    }
}

fn work(id: u64) -> Value {
    request(id, "tools/call", json!({"name": "p__work", "_meta": {"progressToken": id}}))
}

fn progress(puppet: &Puppet, call: &Value) {
    let token = &call["params"]["_meta"]["progressToken"];
    puppet.send(notification(
        "notifications/progress",
        json!({"progressToken": token, "progress": 1}),
    ));
}

#[test]
fn a_session_is_needed_is_bound_to_its_path_and_can_be_ended() {
    let site = Site::new(&fault_table("a", "none", ""));
    let call = echo(1, "hi").to_string();
    site.fetch("POST /mcp/a", &[JSON], &call).expect_status(400);
    site.fetch("POST /mcp/a", &[], &call).expect_status(415);
    assert_eq!(
        site.fetch("POST /mcp/a", &[JSON], "{").expect_status(400).json()["error"]["code"],
        -32700
    );
    site.fetch("GET /mcp/a", &[EITHER], "").expect_status(405);
    let session = Session::open(&site, "/mcp/a");
    session.post(notification("notifications/initialized", json!({}))).expect_status(202);
    assert_eq!(text_of(&session.post(echo(1, "hi")).json()), "hi");
    session.post(request(2, "sump/stop", json!({}))).expect_status(404);
    site.fetch("POST /mcp", &[JSON, &session.header], &call).expect_status(404);
    let unknown = [JSON, &session.header, "mcp-protocol-version: 1999-01-01"];
    site.fetch("POST /mcp/a", &unknown, &call).expect_status(400);
    let batch = json!([echo(1, "x"), echo(2, "y")]).to_string();
    let replies = site.fetch("POST /mcp/a", &[JSON, &session.header], &batch).json();
    assert_eq!([text_of(&replies[0]), text_of(&replies[1])], ["x", "y"]);
    let mut stream = session.other("GET").expect_status(200);
    session.other("DELETE").expect_status(200);
    assert_eq!((stream.event(), session.ping()), (None, 404));
}

#[test]
fn a_path_may_end_with_a_slash() {
    let site = Site::new(&fault_table("a", "none", ""));
    assert_eq!(["/mcp/", "/mcp/a/"].map(|path| Session::open(&site, path).ping()), [200, 200]);
}

#[test]
fn a_batch_of_replies_larger_than_the_window_arrives_whole() {
    let site = Site::new(&fault_table("a", "none", "[defaults]\nmax_buffered = \"4MiB\""));
    let session = Session::open(&site, "/mcp/a");
    let text = "x".repeat(200_000);
    let batch = json!([1, 2, 3, 4].map(|id| echo(id, &text))).to_string();
    let replies = site.fetch("POST /mcp/a", &[JSON, &session.header], &batch).json();
    assert!((0..4).all(|at| text_of(&replies[at]) == text));
}

#[test]
fn a_new_session_replaces_the_idlest_but_never_one_in_use() {
    let site = Site::new("[daemon]\nmax_connections = 8\n");
    let [first, second] = [(); 2].map(|()| Session::open(&site, "/mcp"));
    assert_eq!(first.ping(), 200);
    let third = Session::open(&site, "/mcp");
    assert_eq!([first.ping(), second.ping(), third.ping()], [200, 404, 200]);
    let _streams = [&first, &third].map(|session| (session.other("GET"), session.ping()));
    site.fetch("POST /mcp", &[JSON], &initialize(0).to_string()).expect_status(503);
}

#[test]
fn each_message_goes_on_one_stream_and_only_a_cancellation_cancels() {
    let (site, mut puppets) = Site::with_puppet("");
    let session = Session::open(&site, "/mcp");
    let mut unasked = session.other("GET").expect_status(200);
    let first = session.begin(work(1));
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({"tools": {}}));
    let one = puppet.expect("tools/call");
    let second = session.begin(work(2));
    let two = puppet.expect("tools/call");
    assert_eq!(session.post(work(2)).json()["error"]["code"], -32600);

    progress(&puppet, &one);
    progress(&puppet, &two);
    puppet.send(notification("notifications/tools/list_changed", json!({})));
    puppet.send(request("q", "elicitation/create", json!({"message": "Sure?"})));
    let (mut first, mut second) = (Incoming::read(first), Incoming::read(second));
    assert_eq!(first.event().unwrap()["params"]["progressToken"], 1);
    assert_eq!(second.event().unwrap()["params"]["progressToken"], 2);
    assert_eq!(unasked.event().unwrap()["method"], "notifications/tools/list_changed");
    let question = second.event().unwrap();

    drop(second);
    session.post(json!({"id": question["id"], "result": {"action": "accept"}})).expect_status(202);
    assert_eq!(puppet.next()["id"], "q");
    session
        .post(notification("notifications/cancelled", json!({"requestId": 1})))
        .expect_status(202);
    assert_eq!(puppet.expect("notifications/cancelled")["params"]["requestId"], one["id"]);
    assert_eq!(first.event(), None);
    session.other("DELETE");
    assert_eq!(puppet.expect("notifications/cancelled")["params"]["requestId"], two["id"]);
}

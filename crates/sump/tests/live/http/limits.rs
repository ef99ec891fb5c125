//! Slow, large and numerous requests.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::support::served::fault_table;
use crate::support::site::Site;
use crate::support::wait_until;
use crate::support::web::Incoming;

const ECHO: &str = "POST /api/servers/a/tools/echo";

fn assert_serves(site: &Site) {
    let mut response = site.fetch(ECHO, &[], r#"{"text":"hi"}"#).expect_status(200);
    assert_eq!(response.json()["content"][0]["text"], "hi");
}

#[test]
fn slow_headers_and_bodies_are_cut_off_while_others_are_served() {
    let site = Site::new(&fault_table("a", "none", "write_timeout = \"8s\""));
    let silent = TcpStream::connect(&site.address).unwrap();
    let mut slow_head = TcpStream::connect(&site.address).unwrap();
    slow_head.write_all(b"GET /healthz HTTP/1.1\r\nhost: local").unwrap();
    let slow_body = site.begin(ECHO, &["content-length: 100"], "{");
    assert_serves(&site);
    Incoming::read(slow_body).expect_status(408);
    Incoming::read(slow_head).wait_for_close();
    Incoming::read(silent).wait_for_close();
}

#[test]
fn oversized_requests_are_refused_unread_while_others_are_served() {
    let site = Site::new(&fault_table("a", "none", "max_message = \"4KiB\""));
    let mut announced = site.fetch(ECHO, &["content-length: 1000000000000"], "").expect_status(413);
    assert_eq!(announced.json()["error"]["data"]["kind"], "too_large");

    let mut endless = TcpStream::connect(&site.address).unwrap();
    let head = format!("host: localhost\r\nauthorization: Bearer {}", site.token);
    write!(endless, "{ECHO} HTTP/1.1\r\n{head}\r\ntransfer-encoding: chunked\r\n\r\n").unwrap();
    write!(endless, "2000\r\n{}\r\n", " ".repeat(0x2000)).unwrap();
    Incoming::read(endless).expect_status(413);

    site.fetch("GET /api/status", &[&format!("x: {}", "x".repeat(200_000))], "").expect_status(431);
    assert_serves(&site);
}

#[test]
fn connections_past_the_limit_are_told_to_come_back() {
    let site = Site::new(&fault_table("a", "none", "[daemon]\nmax_connections = 4"));
    // These wait for their bodies, which may take longer than headers.
    let held = [(); 3].map(|()| site.begin(ECHO, &["content-length: 2"], ""));
    let mut refusal = site.fetch("GET /healthz", &[], "").expect_status(503);
    assert_eq!(refusal.header("retry-after"), Some("1"));
    assert_eq!(
        refusal.json()["error"]["data"],
        json!({"kind": "busy", "server": "sump", "delivered": "no"})
    );
    assert_eq!(
        site.sandbox.run(&["status", "--json"]).expect_code(0).json()["pid"],
        site.daemon.pid()
    );
    drop(held);
    wait_until("there is room", || {
        (site.fetch("GET /healthz", &[], "").status() == 200).then_some(())
    });
}

const SMALL_BUDGET: &str = "[defaults]\nmax_buffered = \"8MiB\"\nmax_message = \"6MiB\"\n";

#[test]
fn bodies_that_are_being_read_share_the_daemons_budget() {
    let site = Site::new(&fault_table("a", "none", SMALL_BUDGET));
    let body = format!(r#"{{"text":"hi"{}}}"#, " ".repeat(5 << 20));
    let length = format!("content-length: {}", body.len());
    // Each alone fits, and none is ever whole, so one of them must be refused.
    let uploads = [(); 3].map(|()| {
        let mut upload = site.begin(ECHO, &[&length], "");
        let _ = upload.write_all(&body.as_bytes()[..body.len() - 1]);
        upload.set_nonblocking(true).unwrap();
        upload
    });
    wait_until("an upload is refused", || {
        let mut start = [0; 12];
        let mut is_refused =
            |it: &TcpStream| it.peek(&mut start).is_ok() && start.ends_with(b"503");
        uploads.iter().any(&mut is_refused).then_some(())
    });
    drop(uploads);
    wait_until("there is room", || (site.fetch(ECHO, &[], &body).status() == 200).then_some(()));
}

#[test]
fn unread_responses_count_in_the_daemons_budget_and_their_connections_are_closed() {
    let (site, mut puppets) = Site::with_puppet(SMALL_BUDGET);
    let calls = [(); 3].map(|()| site.begin("POST /api/servers/p/tools/t", &[], ""));
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({"tools": {}}));
    let text = "x".repeat(5 << 20);
    for request in [(); 3].map(|()| puppet.expect("tools/call")) {
        puppet.say(&request, &text);
    }
    wait_until("a client that does not read is dropped", || {
        site.sandbox.read("said").contains("disconnected http").then_some(())
    });
    let whole = calls.map(|call| Incoming::read(call).text().contains(&text));
    assert!(whole.contains(&false), "{whole:?}");
}

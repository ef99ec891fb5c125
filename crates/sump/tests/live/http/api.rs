//! The plain JSON routes, and `/metrics`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::served::fault_table;
use crate::support::site::Site;
use crate::support::wait_until;
use crate::support::web::Incoming;

#[test]
fn each_outcome_of_a_call_has_a_fitting_status() {
    let config = fault_table("a", "none", "")
        + &fault_table("dies", "dies-mid-call", "")
        + &fault_table("mute", "never-answers", "timeout = \"200ms\"");
    let site = Site::new(&config);
    let call = |path: &str, body: &str| site.fetch(&format!("POST /api/servers/{path}"), &[], body);
    let mut result = call("a/tools/echo", "\u{feff}{\r\n\"text\": \"é\"\r\n}").expect_status(200);
    assert_eq!(result.json(), json!({"content": [{"type": "text", "text": "é"}]}));
    call("a/tools/echo", "").expect_status(422);
    call("a/tools/other", "{}").expect_status(400);
    for not_arguments in ["[1]", "text=hi", r#"{},"name":"other""#] {
        assert!(
            call("a/tools/echo", not_arguments).expect_status(400).text().contains("JSON object")
        );
    }
    assert!(call("b/tools/echo", "").expect_status(404).text().contains("a, dies, mute"));
    let hello = r#"{"text":"hi"}"#;
    let death = call("dies/tools/echo", hello).expect_status(502).json();
    assert_eq!(death["error"]["data"]["delivered"], "maybe");
    call("mute/tools/echo", hello).expect_status(504);
    call("a/stop", "").expect_status(200);
    assert_eq!(call("a/tools/echo", hello).expect_status(503).header("retry-after"), Some("1"));
    call("a/restart", "").expect_status(200);
    call("a/tools/echo", hello).expect_status(200);
    call("b/restart", "").expect_status(404);
}

#[test]
fn an_abandoned_poll_gives_up_its_place_and_never_runs() {
    let (site, mut puppets) = Site::with_puppet("max_in_flight = 1\n");
    let poll = |tool| site.begin(&format!("POST /api/servers/p/tools/{tool}"), &[], "");
    let queued = |count| {
        wait_until("the queue changes", || {
            (site.status()["servers"][0]["queued"] == count).then_some(())
        })
    };
    let _first = poll("first");
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({"tools": {}}));
    let first = puppet.expect("tools/call");
    let abandoned = poll("abandoned");
    queued(1);
    drop(abandoned);
    queued(0);
    let _last = poll("last");
    puppet.say(&first, "");
    assert_eq!(puppet.expect("tools/call")["params"]["name"], "last");
}

#[test]
fn a_live_call_is_answered_before_the_daemon_ends() {
    let (mut site, mut puppets) = Site::with_puppet("");
    let call = site.begin("POST /api/servers/p/tools/t", &[], "");
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({"tools": {}}));
    let request = puppet.expect("tools/call");
    site.daemon.signal(Signal::TERM);
    wait_until("it takes no more connections", || {
        std::net::TcpStream::connect(&site.address).err()
    });
    let text = "x".repeat(8 << 20);
    puppet.say(&request, &text);
    assert!(Incoming::read(call).expect_status(200).json()["content"][0]["text"] == text);
    assert_eq!(site.daemon.wait().code(), Some(0));
}

#[test]
fn metrics_count_calls_and_no_client_adds_a_series() {
    let site = Site::new(&fault_table("a", "none", ""));
    let metrics = || site.fetch("GET /metrics", &[], "").expect_status(200).text();
    let before = metrics();
    for path in ["a/tools/echo", "a/tools/x", "a/tools/y", "z/tools/echo"] {
        site.fetch(&format!("POST /api/servers/{path}"), &[], r#"{"text":""}"#);
    }
    let after = metrics();
    assert_eq!(after.lines().count(), before.lines().count());
    for line in [
        r#"sump_calls_total{server="a",outcome="result"} 1"#,
        r#"sump_calls_total{server="a",outcome="error"} 2"#,
        r#"sump_call_seconds_bucket{server="a",le="+Inf"} 3"#,
        r#"sump_server_ready{server="a"} 1"#,
    ] {
        assert!(after.lines().any(|it| it == line), "{line} is not in {after}");
    }
}

#[test]
fn a_call_offers_a_progress_token_so_that_progress_renews_its_timeout() {
    let (site, mut puppets) = Site::with_puppet("");
    let call = site.begin("POST /api/servers/p/tools/t", &[], "");
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({"tools": {}}));
    let request = puppet.expect("tools/call");
    let token = &request["params"]["_meta"]["progressToken"];
    assert!(!token.is_null(), "{request}");
    let progress = json!({"progressToken": token, "progress": 1});
    puppet.send(json!({"method": "notifications/progress", "params": progress}));
    puppet.say(&request, "done");
    assert_eq!(Incoming::read(call).expect_status(200).json()["content"][0]["text"], "done");
}

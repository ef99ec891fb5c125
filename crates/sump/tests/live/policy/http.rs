//! What the owner may do over HTTP, and how little a profile's token may.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::confirmation::{REFUSED, ended_calls, initialize_with_forms, summary};
use crate::support::lines::{Lines, echo, notification, request, text_of};
use crate::support::served::{fault_table, server_table};
use crate::support::site::{EITHER, JSON, Site};
use crate::support::wait_until;
use crate::support::web::{self, Incoming};

const PROFILES: &str = "[profiles.household]\nallow = [\"lights.*\", \"door.*\"]\n";

/// `lights` and `door` are in the profile, and `door` asks. `backups` is not in it.
fn servers() -> String {
    let door = fault_table("door", "none", r#"confirm = "always""#);
    fault_table("lights", "none", "") + &door + &fault_table("backups", "none", "")
}

fn site() -> Site {
    Site::new(&(servers() + PROFILES))
}

struct Phone<'a> {
    site: &'a Site,
    bearer: String,
}

impl<'a> Phone<'a> {
    fn new(site: &'a Site, name: &str) -> Self {
        let added = site.sandbox.run(&["token", "add", name, "--profile", "household"]);
        Self {
            site,
            bearer: format!("authorization: Bearer {}", added.expect_code(0).stdout.trim()),
        }
    }

    fn begin(&self, line: &str, headers: &[&str], body: &str) -> TcpStream {
        web::send(&self.site.address, line, &[headers, &[&self.bearer]].concat(), body)
    }

    fn fetch(&self, line: &str, body: &str) -> Incoming {
        Incoming::read(self.begin(line, &[], body))
    }

    /// Gives the header that names the new session.
    fn open_session(&self) -> String {
        let opening = initialize_with_forms(0).to_string();
        let opened = Incoming::read(self.begin("POST /mcp", &[JSON, EITHER], &opening));
        let session = format!("mcp-session-id: {}", opened.header("mcp-session-id").unwrap());
        let ready = notification("notifications/initialized", json!({}));
        Incoming::read(self.post(&session, &ready)).expect_status(202);
        session
    }

    fn post(&self, session: &str, message: &Value) -> TcpStream {
        self.begin("POST /mcp", &[JSON, EITHER, session], &message.to_string())
    }
}

fn echo_of(server: &str) -> Value {
    let mut call = echo(1, "hello");
    call["params"]["name"] = format!("{server}__echo").into();
    call
}

fn pending(site: &Site) -> Value {
    site.fetch("GET /api/pending", &[], "").expect_status(200).json()["pending"].take()
}

/// Waits for the one pending call, and gives the path of its routes.
fn pending_path(site: &Site) -> String {
    let id = wait_until("a call is pending", || pending(site)[0]["id"].as_str().map(str::to_owned));
    format!("/api/pending/{id}")
}

#[test]
fn a_token_reaches_the_tools_of_its_profile_and_no_others() {
    let site = site();
    let phone = Phone::new(&site, "phone");
    let hello = r#"{"text":"hello"}"#;
    phone.fetch("POST /api/servers/lights/tools/echo", hello).expect_status(200);
    for path in ["/api/servers/backups/tools/echo", "/mcp/backups"] {
        phone.fetch(&format!("POST {path}"), hello).expect_status(404);
    }
    let unknown = phone.fetch("POST /api/servers/nope/tools/echo", hello).expect_status(404).text();
    assert!(!unknown.contains("backups"), "{unknown}");

    let session = phone.open_session();
    let ask = |message: &Value| Incoming::read(phone.post(&session, message)).json();
    let listed = ask(&request(1, "tools/list", json!({}))).to_string();
    assert!(listed.contains("lights__echo") && !listed.contains("backups"), "{listed}");
    assert_eq!(text_of(&ask(&echo_of("lights"))), "hello");
    assert!(ask(&echo_of("backups"))["error"].is_object());
    assert!(ask(&request(1, "sump/status", json!({})))["error"].is_object());
    assert_eq!(site.status()["servers"][2]["outcomes"]["result"], Value::Null);
}

#[test]
fn an_error_quotes_the_servers_log_to_the_owner_and_not_to_a_token() {
    let lights = server_table("lights", &["sh", "-c", "echo a private line >&2; exit 1"], "");
    let site = Site::new(&(lights + PROFILES));
    let line = "POST /api/servers/lights/tools/echo";
    let said = Phone::new(&site, "phone").fetch(line, "{}").text();
    assert!(said.contains("exited with code 1") && !said.contains("private"), "{said}");
    assert!(site.fetch(line, &[], "{}").text().contains("a private line"));
}

#[test]
fn a_token_reaches_none_of_the_owners_routes() {
    let site = site();
    let phone = Phone::new(&site, "phone");
    for line in [
        "GET /api/status",
        "GET /metrics",
        "GET /api/history",
        "GET /api/history/1",
        "GET /api/pending",
        "POST /api/pending/1/approve",
        "POST /api/pending/1/refuse",
        "POST /api/login",
        "GET /api/servers/lights/log",
        "POST /api/servers/lights/restart",
        "POST /api/servers/lights/stop",
    ] {
        assert_eq!(phone.fetch(line, "").status(), 403, "{line}");
    }
}

#[test]
fn a_tokens_holder_is_never_asked_and_waits_for_the_owner() {
    let site = site();
    let phone = Phone::new(&site, "phone");
    let call = phone.post(&phone.open_session(), &echo_of("door"));
    let path = pending_path(&site);
    phone.fetch(&format!("POST {path}/approve"), "").expect_status(403);
    assert_eq!(pending(&site)[0]["arguments"], json!({"text": "hello"}));
    site.fetch(&format!("POST {path}/approve"), &[], "").expect_status(200);
    // The first message of the response is the answer, so no question came before it.
    assert_eq!(text_of(&Incoming::read(call).json()), "hello");
    site.fetch(&format!("POST {path}/refuse"), &[], "").expect_status(404);
}

#[test]
fn a_session_belongs_to_the_token_that_opened_it() {
    let site = site();
    let opened = site.fetch("POST /mcp", &[JSON, EITHER], &initialize_with_forms(0).to_string());
    let owners = format!("mcp-session-id: {}", opened.header("mcp-session-id").unwrap());
    let (phone, tablet) = (Phone::new(&site, "phone"), Phone::new(&site, "tablet"));
    for session in [owners, tablet.open_session()] {
        Incoming::read(phone.post(&session, &echo_of("lights"))).expect_status(404);
        Incoming::read(phone.begin("DELETE /mcp", &[&session], "")).expect_status(404);
    }
}

#[test]
fn revoking_a_token_refuses_its_next_request_and_ends_what_it_has_open() {
    let site = site();
    let (phone, tablet) = (Phone::new(&site, "phone"), Phone::new(&site, "tablet"));
    let stream = Incoming::read(phone.begin("GET /mcp", &[EITHER, &phone.open_session()], ""));
    let call = phone.begin("POST /api/servers/door/tools/echo", &[], "{}");
    pending_path(&site);
    site.sandbox.run(&["token", "revoke", "phone"]).expect_code(0);
    stream.expect_status(200).wait_for_close();
    assert_eq!(Incoming::read(call).json()["error"]["data"]["kind"], "stopped");
    assert_eq!(summary(&ended_calls(&site.sandbox, 1)), ["echo cancelled"]);

    let light =
        |phone: &Phone| phone.fetch("POST /api/servers/lights/tools/echo", r#"{"text":""}"#);
    light(&phone).expect_status(401);
    light(&tablet).expect_status(200);
    site.sandbox.run(&["token", "revoke", "tablet"]).expect_code(0);
    light(&tablet).expect_status(401);
}

#[test]
fn a_token_reaches_nothing_without_its_profile_or_with_a_damaged_file() {
    let site = site();
    let phone = Phone::new(&site, "phone");
    let light = || phone.fetch("POST /api/servers/lights/tools/echo", r#"{"text":""}"#);
    light().expect_status(200);
    site.sandbox.replace("sump/sump.toml", servers() + "[profiles.private]\n");
    let mut refused =
        wait_until("the edit is in force", || Some(light()).filter(|it| it.status() == 403));
    assert!(!refused.text().contains("private"));

    site.sandbox.write("sump/tokens.json", "{");
    light().expect_status(503);
    site.status();
    wait_until("it is said", || {
        site.sandbox.read("said").contains("tokens.json is damaged").then_some(())
    });
}

#[test]
fn a_refusal_shows_in_the_response_the_metrics_and_the_history() {
    let site = site();
    let metrics = || site.fetch("GET /metrics", &[], "").text();
    site.fetch("POST /api/servers/lights/tools/echo", &[], r#"{"text":""}"#).expect_status(200);
    let call =
        site.begin("POST /api/servers/door/tools/echo", &[], r#"{"n":9007199254740993123456}"#);
    let path = pending_path(&site);
    assert!(site.fetch("GET /api/pending", &[], "").text().contains("9007199254740993123456"));
    assert!(metrics().contains("sump_calls_pending{server=\"door\"} 1\n"));
    site.fetch(&format!("POST {path}/refuse"), &[], "").expect_status(200);
    assert_eq!(Incoming::read(call).expect_status(403).json()["error"]["code"], REFUSED);
    let page = metrics();
    for sample in [
        "sump_calls_total{server=\"door\",outcome=\"refused\"} 1\n",
        "sump_calls_pending{server=\"door\"} 0\n",
        "sump_history_dropped_total 0\n",
    ] {
        assert!(page.contains(sample), "{sample}");
    }

    let recorded = ended_calls(&site.sandbox, 2);
    let get = |path: &str| site.fetch(&format!("GET /api/history{path}"), &[], "");
    assert_eq!(get("").json(), json!({"calls": recorded, "dropped": 0}));
    assert_eq!(
        get("?failed=true&since=1h&server=d%2A&tool=").json()["calls"],
        json!([recorded[1]])
    );
    assert_eq!(get("/1").json(), recorded[0]);
    get("/3").expect_status(404);
    assert!(get("?limit=1001").expect_status(400).text().contains("up to 1000"));
    assert!(get("?sever=door").expect_status(400).text().contains("server"));

    let socket = std::os::unix::net::UnixStream::connect(site.sandbox.path("sump/sump.sock"));
    let mut client = Lines::socket(socket.unwrap());
    let listed =
        client.ask(request(1, "sump/history", json!({"failed": true, "limit": 5, "tool": null})));
    assert_eq!(listed["result"]["calls"], json!([recorded[1]]));
    assert_eq!(
        client.ask(request(2, "sump/history", json!({"since": 5})))["error"]["code"],
        -32602
    );
}

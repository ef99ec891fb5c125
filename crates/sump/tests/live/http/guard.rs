//! Who gets in.

use crate::support::Sandbox;
use crate::support::served::fault_table;
use crate::support::site::Site;
use crate::support::web::{self, Incoming};

const ROUTES: [&str; 8] = [
    "GET /",
    "GET /api/status",
    "GET /metrics",
    "POST /mcp",
    "POST /mcp/a",
    "POST /api/login",
    "POST /api/servers/a/stop",
    "POST /api/servers/a/tools/echo",
];

fn without_token(site: &Site, line: &str, headers: &[&str]) -> Incoming {
    Incoming::read(web::send(&site.address, line, headers, ""))
}

#[test]
fn only_the_health_check_answers_without_a_token() {
    let site = Site::new(&fault_table("a", "none", ""));
    for route in ROUTES {
        let refusal = without_token(&site, route, &[]).expect_status(401);
        assert_eq!(refusal.header("www-authenticate"), Some("Bearer"));
    }
    without_token(&site, "GET /healthz", &[]).expect_status(200);
    assert_eq!(site.status()["servers"][0]["state"], "idle");
}

#[test]
fn a_wrong_token_is_refused() {
    let site = Site::new(&fault_table("a", "none", ""));
    for wrong in ["", &site.token[1..], &format!("{}0", site.token), &"0".repeat(64)] {
        let bearer = format!("authorization: Bearer {wrong}");
        without_token(&site, "GET /api/status", &[&bearer]).expect_status(401);
    }
    assert!(!site.sandbox.read("said").contains(&site.token));
}

#[test]
fn a_foreign_origin_is_refused_even_with_the_token() {
    let site = Site::new("[daemon]\nallowed_origins = [\"https://home.example\"]\n");
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", "http://home.example"] {
        for route in ROUTES {
            site.fetch(route, &[&format!("origin: {origin}")], "").expect_status(403);
        }
    }
    for origin in ["https://home.example", &site.url("")] {
        let header = format!("origin: {origin}");
        let response = site.fetch("GET /api/status", &[&header], "").expect_status(200);
        assert_eq!(response.header("access-control-allow-origin"), Some(origin));
        without_token(&site, "OPTIONS /mcp", &[&header]).expect_status(204);
    }
}

#[test]
fn a_foreign_host_is_refused_even_with_the_token() {
    let site = Site::new("[daemon]\nallowed_hosts = [\"home.example\"]\n");
    let status = |host| site.fetch("GET /api/status", &[&format!("host: {host}")], "").status();
    let foreign =
        ["other.example", "localhost.other.example", "127.0.0.1.example", "192.0.2.1", ""];
    assert_eq!(foreign.map(status), [403; 5]);
    assert_eq!(["localhost:1", "[::1]:1", "HOME.example:8080"].map(status), [200; 3]);
}

#[test]
fn a_login_link_works_once_and_its_cookie_changes_things_only_from_our_page() {
    let site = Site::new(&fault_table("a", "none", ""));
    let link = site.fetch("POST /api/login", &[], "").json();
    let line = format!("GET {}", link["path"].as_str().unwrap());
    without_token(&site, "GET /login?code=", &[]).expect_status(401);
    let welcome = without_token(&site, &line, &[]).expect_status(303);
    without_token(&site, &line, &[]).expect_status(401);
    let (pair, attributes) = welcome.header("set-cookie").unwrap().split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && !pair.contains(&site.token));
    let (cookie, origin) = (format!("cookie: x=1; {pair}"), format!("origin: {}", site.url("")));
    without_token(&site, "GET /api/status", &[&cookie]).expect_status(200);
    without_token(&site, "GET /api/status", &[&format!("{cookie}0")]).expect_status(401);
    without_token(&site, "POST /api/servers/a/stop", &[&cookie]).expect_status(401);
    without_token(&site, "POST /api/servers/a/stop", &[&cookie, &origin]).expect_status(200);
}

#[test]
fn no_auth_warns_keeps_the_other_checks_and_is_for_loopback_only() {
    let site = Site::start(Sandbox::new(), "", &["--no-auth"]);
    without_token(&site, "GET /api/status", &[]).expect_status(200);
    without_token(&site, "GET /api/status", &["host: other.example"]).expect_status(403);
    without_token(&site, "POST /mcp", &["origin: https://other.example"]).expect_status(403);
    assert!(site.sandbox.read("said").contains("warning"));

    let sandbox = Sandbox::new();
    sandbox.write("sump/sump.toml", "");
    let refused = sandbox.run(&["serve", "--http", "0.0.0.0:0", "--no-auth"]).expect_code(2);
    assert!(refused.stderr.contains("loopback"), "{refused:?}");
}

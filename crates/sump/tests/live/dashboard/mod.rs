//! The dashboard: its login, its files, its log route, and the page in a real browser.

mod browser;

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use crate::support::served::fault_table;
use crate::support::site::Site;
use crate::support::web::{self, Incoming};
use crate::support::{Running, Sandbox, finish, wait_until};

#[test]
fn the_printed_link_and_the_opened_one_each_log_in_without_the_token() {
    let site = Site::new("");
    let browser = site.sandbox.write("browser", "#!/bin/sh\necho \"$1\" >opened\n");
    std::fs::set_permissions(&browser, std::fs::Permissions::from_mode(0o700)).unwrap();
    let printed = finish(site.sandbox.sump(&["dashboard"]).env("BROWSER", browser)).expect_code(0);
    let opened = wait_until("the browser has its link", || {
        Some(site.sandbox.read("opened")).filter(|link| link.ends_with('\n'))
    });
    let get = |path: &str, headers: &[&str]| {
        Incoming::read(web::send(&site.address, &format!("GET {path}"), headers, ""))
    };
    get("/", &[]).expect_status(401);
    for link in [opened, printed.stdout] {
        assert!(!link.contains(&site.token));
        let login = get(link.trim().strip_prefix(&site.url("")).unwrap(), &[]).expect_status(303);
        let cookie = login.header("set-cookie").unwrap().split(';').next().unwrap();
        let page = get("/", &[&format!("cookie: {cookie}")]).expect_status(200);
        assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
        let used = link.trim().strip_prefix(&site.url("")).unwrap();
        let advice = get(used, &["accept: text/html"]).expect_status(401).text();
        assert!(advice.contains("<pre>sump dashboard</pre>"), "{advice}");
    }
}

#[test]
fn without_http_the_command_says_how_to_get_it() {
    let sandbox = Sandbox::new();
    let said = sandbox.run(&["dashboard", "--no-open"]).expect_code(3).stderr;
    assert!(said.contains("no daemon is running") && said.contains("sump serve --http"), "{said}");
    let _daemon = Running::start(sandbox.sump(&["serve"]).stderr(Stdio::null()));
    wait_until("the daemon runs", || sandbox.run(&["status", "--json"]).json()["pid"].as_u64());
    let said = sandbox.run(&["dashboard", "--no-open"]).expect_code(2).stderr;
    assert!(said.contains("serves no HTTP") && said.contains("sump stop && sump serve"), "{said}");
}

#[test]
fn a_token_that_changed_under_the_daemon_is_named_as_the_cause() {
    let site = Site::new("");
    site.sandbox.write("sump/token", "another-token-than-the-daemons");
    let said = site.sandbox.run(&["dashboard", "--no-open"]).expect_code(3).stderr;
    assert!(said.contains("sump/token") && said.contains("the token is wrong"), "{said}");
}

#[test]
fn every_file_of_the_page_is_served() {
    let site = Site::new("");
    let folder = crate::support::repository("crates/sump-gateway/src/front/http/dashboard/page");
    for file in folder.read_dir().unwrap().map(Result::unwrap) {
        let path = format!("/page/{}", file.file_name().display()).replace("page/index.html", "");
        let text = site.fetch(&format!("GET {path}"), &[], "").expect_status(200).text();
        assert_eq!(text, std::fs::read_to_string(file.path()).unwrap());
    }
}

#[test]
fn the_log_route_goes_on_where_it_left_off_and_reads_only_logs() {
    let site = Site::new(&fault_table("hue", "none", ""));
    let get = |path: &str| site.fetch(&format!("GET /api/servers/{path}"), &[], "");
    assert_eq!(get("hue/log").expect_status(200).json()["lines"], json!([]));
    let old = "then old\n".repeat(20_000);
    site.sandbox.write("sump/logs/hue.log", &old);
    let first = get("hue/log").json();
    assert_eq!(first["lines"].as_array().unwrap().len(), 64 * 1024 / 9);
    assert_eq!(first["skipped"], true);
    site.sandbox.write("sump/logs/hue.log", old + "now \u{202e}new\n");
    let second = get(&format!("hue/log?after={}", first["next"].as_str().unwrap())).json();
    assert_eq!(second["lines"], json!([{"time": "now", "text": r"\u{202e}new"}]));
    assert_eq!(second["skipped"], false);

    let found = get("hue/log?find=NEW").json();
    assert_eq!((&found["lines"], &found["skipped"]), (&second["lines"], &json!(false)));
    assert_eq!(get("hue/log?find=old").json()["skipped"], true);

    site.sandbox.write("sump/other.log", "no server's log\n");
    get("..%2Fother/log").expect_status(404);
    get("nobody/log").expect_status(404);
    get("hue/log?after=soon").expect_status(400);
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_that_cannot_be_read_holds_up_no_call_and_one_thread() {
    let site = Site::new(&fault_table("hue", "none", ""));
    // Opening a named pipe that has no writer waits, as a stuck disk would.
    std::fs::create_dir_all(site.sandbox.path("sump/logs")).unwrap();
    finish(site.sandbox.command("mkfifo").arg("sump/logs/stuck.log")).expect_code(0);
    let threads =
        || std::fs::read_dir(format!("/proc/{}/task", site.daemon.pid())).unwrap().count();
    let call = || site.fetch("POST /api/servers/hue/tools/echo", &[], r#"{"text": "hi"}"#);
    call().expect_status(200);
    let before = threads();
    let readers = [(); 20].map(|()| site.begin("GET /api/servers/stuck/log", &[], ""));
    for reader in readers {
        Incoming::read(reader).expect_status(503);
    }
    call().expect_status(200);
    assert!(threads() <= before + 1, "{before}, then {}", threads());
}

#[test]
fn a_profiles_login_outlives_the_daemon_reaches_only_its_profile_and_can_be_revoked() {
    let config = fault_table("a", "none", "") + &fault_table("b", "none", "");
    let config = config + "[profiles.home]\nallow = ['a.*']\n";
    let mut site = Site::new(&config);
    site.sandbox.run(&["dashboard", "--profile", "hom"]).expect_code(2);
    let made =
        site.sandbox.run(&["dashboard", "--profile", "home", "--json"]).expect_code(0).json();
    let path = made["url"].as_str().unwrap().strip_prefix(&site.url("")).unwrap();
    let login = Incoming::read(web::send(&site.address, &format!("GET {path}"), &[], ""));
    let cookie = login.header("set-cookie").unwrap();
    assert!(cookie.contains("Max-Age"), "{cookie}");
    let secret = cookie.split([';', '=']).nth(1).unwrap();

    site.sandbox.run(&["stop"]).expect_code(0);
    site.daemon.wait();
    let site = Site::start(site.sandbox, &config, &[]);
    let cookie = format!("cookie: sump-{}={secret}", site.address.split(':').nth(1).unwrap());
    let origin = format!("origin: {}", site.url(""));
    let status = |line: &str, headers: &[&str]| {
        Incoming::read(web::send(&site.address, line, headers, r#"{"text":"hi"}"#)).status()
    };
    for (line, expected) in [
        ("GET /", 200),
        ("POST /api/servers/a/tools/echo", 200),
        ("POST /api/servers/b/tools/echo", 404),
        ("GET /api/status", 403),
        ("GET /api/trends", 403),
        ("POST /api/login", 403),
    ] {
        assert_eq!(status(line, &[&cookie, &origin]), expected, "{line}");
    }
    assert_eq!(status("POST /api/servers/a/tools/echo", &[&cookie]), 401);

    let mut owners = site.fetch("GET /api/channel", &[], "");
    let id = owners.event().unwrap()["params"]["id"].take();
    let post = format!("POST /api/channel/{}/a", id.as_str().unwrap());
    let ping = r#"{"id":1,"method":"ping"}"#;
    Incoming::read(web::send(&site.address, &post, &[&cookie, &origin], ping)).expect_status(404);
    site.fetch(&post, &[], ping).expect_status(202);
    assert_eq!(owners.event().unwrap()["id"], 1);

    site.sandbox.run(&["token", "revoke", made["token"].as_str().unwrap()]).expect_code(0);
    assert_eq!(status("GET /", &[&cookie]), 401);
}

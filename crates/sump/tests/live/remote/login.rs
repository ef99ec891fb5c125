//! `sump login`, `sump logout`, and the life of a token.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::hosted::{Hosted, METADATA, RESOURCE};
use super::user::{Login, expect_login_needed, fetch, log_in};
use crate::support::site::{JSON, Site};
use crate::support::web::Incoming;
use crate::support::{PATIENCE, Running, Sandbox, wait_until};

fn logged_in(more: &str) -> (Hosted, Site) {
    let hosted = Hosted::start();
    let site = Site::new(&hosted.table("r", more));
    log_in(&site.sandbox, "r").expect_code(0);
    (hosted, site)
}

fn home_with(config: &str) -> Sandbox {
    let home = Sandbox::new();
    home.write("sump/sump.toml", config);
    home
}

fn store_file(home: &Sandbox) -> PathBuf {
    let files = std::fs::read_dir(home.path("sump/remote")).unwrap();
    let mut paths = files.map(|file| file.unwrap().path());
    paths.find(|path| path.extension().is_some_and(|it| it == "json")).unwrap()
}

fn stored(home: &Sandbox) -> Value {
    serde_json::from_slice(&std::fs::read(store_file(home)).unwrap()).unwrap()
}

#[test]
fn a_server_needs_a_login_until_it_has_one_and_again_after_a_logout() {
    let hosted = Hosted::start();
    let site = Site::new(&hosted.table("r", ""));
    // Enough failed starts for a long backoff, which the login must end.
    for _ in 0..4 {
        expect_login_needed(&site, "r");
    }

    log_in(&site.sandbox, "r").expect_code(0);
    assert_eq!(site.sandbox.run(&["call", "r.echo"]).expect_code(0).stdout, "Bearer ***\n");
    let (consent, grant) = {
        let state = hosted.state();
        (state.consents[0].clone(), state.grants[0].clone())
    };
    let resource = format!("{}/mcp", hosted.origin);
    assert_eq!([&consent["resource"], &grant["resource"]], [&resource, &resource]);
    assert_eq!([&consent["scope"], &consent["code_challenge_method"]], ["read", "S256"]);
    let mode = store_file(&site.sandbox).metadata().unwrap().permissions().mode();
    assert_eq!((mode & 0o777, &stored(&site.sandbox)["version"]), (0o600, &json!(1)));

    site.sandbox.run(&["logout", "r"]).expect_code(0);
    assert!(hosted.state().access.is_empty() && hosted.state().refresh.is_empty());
    assert!(!stored(&site.sandbox).to_string().contains("s3cret"));
    expect_login_needed(&site, "r");
    assert_eq!(hosted.state().runs, 1);
}

#[test]
fn fifty_callers_in_two_processes_at_an_expired_token_cause_one_refresh() {
    let hosted = Hosted::start();
    let site = Site::new(&(hosted.table("a", "") + &hosted.table("b", "")));
    log_in(&site.sandbox, "a").expect_code(0);
    let begin = |name| site.begin(&format!("POST /api/servers/{name}/tools/echo"), &[JSON], "{}");
    for name in ["a", "b"] {
        Incoming::read(begin(name)).expect_status(200);
    }
    hosted.state().access.clear();
    for call in Vec::from_iter(["a", "b"].repeat(25).into_iter().map(begin)) {
        Incoming::read(call).expect_status(200);
    }
    assert_eq!((hosted.refreshes(), hosted.state().runs), (1, 52));
}

#[test]
fn a_token_that_is_due_is_renewed_before_the_server_refuses_it() {
    let hosted = Hosted::start();
    hosted.state().expires_in = Some(3600);
    let site = Site::new(&hosted.table("r", ""));
    log_in(&site.sandbox, "r").expect_code(0);
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
    assert_eq!(hosted.refreshes(), 0);
    let mut record = stored(&site.sandbox);
    let renew_at = record["tokens"]["renew_at"].as_u64().unwrap();
    record["tokens"]["renew_at"] = (renew_at - 3600).into();
    std::fs::write(store_file(&site.sandbox), record.to_string()).unwrap();
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
    assert_eq!(hosted.refreshes(), 1);
}

#[test]
fn a_kill_during_a_refresh_leaves_a_store_that_opens_and_a_lock_that_is_free() {
    let (hosted, site) = logged_in("");
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
    let relay = site.status()["servers"][0]["pid"].as_i64().unwrap();
    let held = hosted.hold_next_grant();
    hosted.state().access.clear();
    let mut call = Running::start(&mut site.sandbox.sump(&["call", "r.echo"]));
    let _refresh = held.recv_timeout(PATIENCE).unwrap();
    kill_process(Pid::from_raw(relay as i32).unwrap(), Signal::KILL).unwrap();
    call.wait();
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
}

#[test]
fn a_refresh_whose_caller_has_left_still_stores_its_tokens() {
    let (hosted, site) = logged_in("");
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
    let held = hosted.hold_next_grant();
    hosted.state().access.clear();
    let call = site.begin("POST /api/servers/r/tools/echo", &[JSON], "{}");
    let refresh = held.recv_timeout(PATIENCE).unwrap();
    drop(call);
    wait_until("the call ends", || (site.status()["servers"][0]["in_flight"] == 0).then_some(()));
    refresh.respond(200, &[JSON], r#"{"access_token":"later-token","expires_in":"3600"}"#);
    let is_stored = || stored(&site.sandbox)["tokens"]["access"] == "later-token";
    wait_until("the token is stored", || is_stored().then_some(()));
}

#[test]
fn a_provider_that_is_down_costs_no_login_but_one_that_refuses_does() {
    let (hosted, site) = logged_in("");
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
    hosted.state().access.clear();
    hosted.state().pages.insert("/token", (503, json!({"error": "no refresh-s3cret-1 today"})));
    let said = site.sandbox.run(&["call", "r.echo"]).expect_code(3).stderr;
    assert!(said.contains("503") && said.contains("no *** today"), "{said}");
    hosted.state().pages.remove("/token");
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);

    hosted.state().access.clear();
    hosted.state().refresh.clear();
    expect_login_needed(&site, "r");
    expect_login_needed(&site, "r");
    assert_eq!(hosted.refreshes(), 2);
    log_in(&site.sandbox, "r").expect_code(0);
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
}

#[test]
fn a_call_that_meets_a_401_is_sent_only_once_more() {
    let (hosted, site) = logged_in("");
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
    hosted.state().pages.insert("/mcp", (401, json!({})));
    hosted.state().heads.clear();
    let call = || site.fetch("POST /api/servers/r/tools/echo", &[JSON], "{}").expect_status(502);
    let sent = || hosted.state().heads.iter().filter(|head| head.contains("tools/call")).count();
    call();
    assert_eq!((sent(), hosted.refreshes()), (2, 1));
    call();
    assert_eq!((sent(), hosted.refreshes()), (3, 1));
    hosted.state().pages.remove("/mcp");
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
}

#[test]
fn a_scope_that_a_call_lacks_is_added_to_the_next_login() {
    let (hosted, site) = logged_in("");
    let said = site.sandbox.run(&["call", "r.write"]).expect_code(3).stderr;
    assert!(said.contains("\"write\"") && said.contains("sump login r"), "{said}");
    assert_eq!(hosted.refreshes(), 0);
    log_in(&site.sandbox, "r").expect_code(0);
    assert_eq!(hosted.state().consents[1]["scope"], "read write");
    site.sandbox.run(&["call", "r.write"]).expect_code(0);
}

#[test]
fn a_url_needs_no_config_and_its_token_goes_to_no_other_url() {
    let (hosted, home) = (Hosted::start(), Sandbox::new());
    let [url, other] = ["mcp", "other"].map(|path| format!("{}/{path}", hosted.origin));
    assert!(home.run(&["tools", &url]).expect_code(3).stderr.contains("sump login URL"));
    log_in(&home, &url).expect_code(0);
    assert!(home.run(&["tools", &url]).expect_code(0).stdout.starts_with("echo"));
    assert_eq!(home.run(&["call", "echo", "--url", &url]).expect_code(0).stdout, "Bearer ***\n");
    home.run(&["call", "echo", "--url", &other]).expect_code(3);
    let has_token = |head: &&String| head.contains("s3cret");
    assert!(hosted.state().heads.iter().filter(has_token).all(|it| it.starts_with("POST /mcp ")));
    assert!(!home.path("sump/sump.sock").exists());
}

#[test]
fn the_answer_may_be_pasted_and_one_with_another_state_ends_nothing() {
    let hosted = Hosted::start();
    let home = home_with(&hosted.table("r", ""));
    let mut login = Login::start(&home, "r");
    let back = login.consent().unwrap();
    let forged = back.replace("state=", "state=x");
    fetch("GET", &forged).expect_status(400);
    let mut stdin = login.process.child.stdin.take().unwrap();
    writeln!(stdin, "{forged}").unwrap();
    login.wait_for("not this login's").unwrap();
    write!(stdin, " {back}\r\n").unwrap();
    login.finish().expect_code(0);
    assert_eq!(hosted.state().grants.len(), 1);
}

#[test]
fn the_browser_gets_the_link_as_its_one_argument() {
    let hosted = Hosted::start();
    hosted.edit(
        METADATA,
        "authorization_endpoint",
        json!(format!("{}/authorize?a=$(b);c", hosted.origin)),
    );
    let home = home_with(&hosted.table("r", ""));
    let browser = home.write("browser", "#!/bin/sh\necho \"$# $1\" > opened\n");
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
    let _login = Running::start(home.sump(&["login", "r"]).env("BROWSER", browser));
    let opened =
        wait_until("it opens", || Some(home.read("opened")).filter(|it| it.ends_with('\n')));
    assert!(opened.starts_with(&format!("1 {}/authorize?a=$(b);c&", hosted.origin)), "{opened}");
}

#[test]
fn client_credentials_need_no_person_and_go_to_no_new_issuer() {
    let hosted = Hosted::start();
    let oauth = r#"oauth = { client_id = "me", client_secret = "own-s3cret", grant = "client_credentials", parameters = { audience = "a", resource = "" } }"#;
    let site = Site::new(&hosted.table("r", oauth));
    for _ in 0..2 {
        site.sandbox.run(&["call", "r.echo"]).expect_code(0);
        hosted.state().access.clear();
    }
    let grants = hosted.state().grants.clone();
    assert_eq!((grants.len(), &*grants[1]["audience"], grants[1].get("resource")), (2, "a", None));
    assert!(!stored(&site.sandbox).to_string().contains("own-s3cret"));

    let other = Hosted::start();
    hosted.edit(RESOURCE, "authorization_servers", json!([other.origin]));
    let said = site.sandbox.run(&["call", "r.echo"]).expect_code(3).stderr;
    assert!(said.contains("oauth.issuer") && other.state().grants.is_empty(), "{said}");
}

#[test]
fn a_failed_login_names_its_step_and_what_to_set() {
    let edit = |path, member, value: Value| move |it: &Hosted| it.edit(path, member, value.clone());
    let page = |path, status, page: Value| {
        move |it: &Hosted| drop(it.state().pages.insert(path, (status, page.clone())))
    };
    let back = |query: &'static str| move |it: &Hosted| it.state().redirect_query = query.into();
    let (find, register, consent, token) =
        ("where to log in", "registering", "consent", "getting a token");
    type Fault<'a> = &'a dyn Fn(&Hosted);
    let cases: [(Fault, &str, &str); 13] = [
        (&page(METADATA, 404, json!({})), find, "`headers`"),
        (&page(METADATA, 200, json!({"pad": "x".repeat(1 << 20)})), find, "1 MiB"),
        (&edit(RESOURCE, "resource", json!("https://example.invalid/mcp")), find, "`url`"),
        (&edit(METADATA, "issuer", json!("https://example.invalid")), find, "oauth.issuer"),
        (&edit(METADATA, "code_challenge_methods_supported", json!(["plain"])), find, "PKCE"),
        (&edit(METADATA, "authorization_endpoint", json!("file:///page")), find, "https://"),
        (&edit(METADATA, "registration_endpoint", Value::Null), register, "oauth.client_id"),
        (&page("/register", 403, json!("Forbidden")), register, "oauth.client_id"),
        (&back("&error=invalid_scope&error_description=%1b[2J"), consent, "oauth.scopes"),
        (&back("&iss=https://example.invalid"), consent, "example.invalid"),
        (
            &edit(METADATA, "authorization_response_iss_parameter_supported", json!(true)),
            consent,
            "`iss`",
        ),
        (&page("/token", 401, json!({"error": "invalid_client"})), token, "oauth.client_secret"),
        (&page("/token", 200, json!({"error": "invalid_target"})), token, "parameters.resource"),
    ];
    for (fault, step, advice) in cases {
        let hosted = Hosted::start();
        fault(&hosted);
        let said = log_in(&home_with(&hosted.table("r", "")), "r").expect_code(3).stderr;
        let error = said.split_once("cannot log in to r: ").unwrap().1;
        assert!(
            error.contains(step) && error.contains(advice) && !error.contains('\x1b'),
            "{error}"
        );
        assert!(hosted.state().grants.is_empty(), "{error}");
    }
}

#[test]
fn a_login_that_cannot_apply_is_a_usage_error() {
    let hosted = Hosted::start();
    let keyed = hosted.table("keyed", r#"headers = { authorization = "Bearer k" }"#);
    let home = home_with(&(keyed + "[servers.local]\ncommand = \"true\"\n"));
    for (server, words) in [("keyed", "Authorization"), ("local", "`url`"), ("keyes", "`keyed`")] {
        let said = home.run(&["login", server]).expect_code(2).stderr;
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_damaged_store_is_no_login_and_a_newer_one_is_left_alone() {
    let (_hosted, site) = logged_in("");
    let file = store_file(&site.sandbox);
    std::fs::write(&file, r#"{"version":2}"#).unwrap();
    assert!(log_in(&site.sandbox, "r").expect_code(3).stderr.contains("a newer sump"));
    std::fs::write(&file, r#"{"vers"#).unwrap();
    expect_login_needed(&site, "r");
    log_in(&site.sandbox, "r").expect_code(0);
    site.sandbox.run(&["call", "r.echo"]).expect_code(0);
}

#[test]
fn a_server_that_only_lacks_a_login_is_added_with_that_advice() {
    let (hosted, home) = (Hosted::start(), Sandbox::new());
    let table = hosted.table("r", "");
    let url = table.split(['"', '\'']).nth(1).unwrap();
    assert!(home.run(&["add", "r", url]).expect_code(0).stdout.contains("Run: sump login r\n"));
    log_in(&home, "r").expect_code(0);
}

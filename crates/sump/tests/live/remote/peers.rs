//! The client conformance suites, the official SDKs' own OAuth and SSE servers, and a real proxy.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use serde_json::json;

use super::user::{expect_login_needed, fetch, log_in};
use crate::support::lines::Lines;
use crate::support::peers::{installed, node, python, script};
use crate::support::site::Site;
use crate::support::{Running, SUMP, Sandbox, finish, repository, wait_until};

/// Runs each scenario that a revision requires of a client. The suite itself would run them all at
/// once, under deadlines that a small machine then misses.
fn conform(revision: &str) {
    let suite = |path: &str| installed(&format!("node_modules/conformance-stateless/{path}"));
    let requirements = repository(&suite(&format!("requirements/{revision}.yaml")));
    let requirements = std::fs::read_to_string(requirements).unwrap();
    let list = requirements.split_once("\nclient:\n").unwrap().1.lines();
    let required: Vec<&str> = list.map_while(|line| line.strip_prefix("  - ")).collect();
    assert!(required.len() > 10, "{required:?}");
    let client = format!("{} -B {} {SUMP}", python(), script("conformance/client.py"));
    for scenario in required {
        let home = Sandbox::new();
        let mut command = home.command(node());
        command.args([&suite("dist/index.js"), "client", "--command", &client]);
        command.args(["--scenario", scenario, "--spec-version", revision, "--timeout", "80000"]);
        let said = finish(&mut command).expect_code(0);
        assert!((said.stdout + &said.stderr).contains("OVERALL: PASSED"), "{scenario}");
    }
}

#[test]
#[ignore = "needs Node and Python"]
fn every_required_client_scenario_of_the_handshake_era_passes() {
    conform("2025-11-25");
}

#[test]
#[ignore = "needs Node and Python"]
fn every_required_client_scenario_of_the_stateless_era_passes() {
    conform("2026-07-28");
}

fn live_through_two_logins(program: &str, script: &str, transport: &str) {
    let elsewhere = Sandbox::new();
    let (_server, mut said) = Lines::start(elsewhere.command(program).args([script, transport]));
    let url = said.next().as_str().unwrap().to_owned();
    let control =
        |path| fetch("POST", &format!("{}/{path}", url.rsplit_once('/').unwrap().0)).json();
    let site = Site::new(&format!("[servers.r]\nurl = \"{url}\"\n"));
    let call = || site.sandbox.run(&["call", "r.echo", "text=hi"]).expect_code(0).stdout;

    expect_login_needed(&site, "r");
    log_in(&site.sandbox, "r").expect_code(0);
    assert_eq!(call(), "hi\n");
    assert_eq!(control("expire"), json!({"refreshes": 0, "refreshTokens": 1}));
    assert_eq!(call(), "hi\n");
    assert_eq!(control("revoke-all"), json!({"refreshes": 1, "refreshTokens": 1}));
    expect_login_needed(&site, "r");
    log_in(&site.sandbox, "r").expect_code(0);
    assert_eq!(call(), "hi\n");
    assert_eq!(site.sandbox.run(&["logout", "r", "--json"]).json()["revoked"], true);
    assert_eq!(control("expire")["refreshTokens"], 0);
    expect_login_needed(&site, "r");
}

#[test]
#[ignore = "needs Python"]
fn a_login_to_the_python_sdk_is_refreshed_revoked_and_made_again_on_either_transport() {
    for transport in ["http", "sse"] {
        live_through_two_logins(&python(), &script("http/protected.py"), transport);
    }
}

#[test]
#[ignore = "needs Node"]
fn a_login_to_the_typescript_sdk_is_refreshed_revoked_and_made_again_on_either_transport() {
    for transport in ["http", "sse"] {
        live_through_two_logins(&node(), &script("http/protected.mjs"), transport);
    }
}

/// The Python SDK with a certificate as `openssl req -x509` makes it, for 127.0.0.1. Gives its port.
fn serve_tls(home: &Sandbox) -> (Running, String) {
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    finish(home.command("openssl").args(make.split(' '))).expect_code(0);
    let mut command = home.command(python());
    command.args([&script("http/remote.py"), "stateless", "cert", "key"]);
    let (server, mut said) = Lines::start(&mut command);
    (server, said.next().to_string())
}

#[test]
#[ignore = "needs Python and openssl"]
fn a_self_signed_certificate_counts_only_if_it_is_named_and_is_for_that_host() {
    let (home, other) = (Sandbox::new(), Sandbox::new());
    let ((_server, port), _other) = (serve_tls(&home), serve_tls(&other));
    for (host, trusted, code, words) in [
        ("127.0.0.1", &home, 0, ""),
        ("127.0.0.1", &other, 3, "SSL_CERT_FILE"),
        ("localhost", &home, 3, "not valid for name"),
    ] {
        let mut tools = home.sump(&["tools", &format!("https://{host}:{port}/mcp")]);
        let said = finish(tools.env("SSL_CERT_FILE", trusted.path("cert"))).expect_code(code);
        assert!(said.stderr.contains(words), "{said:?}");
    }
}

#[test]
#[ignore = "needs Python, openssl and tinyproxy"]
fn https_goes_through_the_proxy_of_the_environment_unless_its_host_is_exempt() {
    let home = Sandbox::new();
    let (_server, port) = serve_tls(&home);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = format!("Listen 127.0.0.1\nPort {}\nBasicAuth me hunter22\n", address.port());
    let mut command = home.command("tinyproxy");
    command.args(["-d", "-c"]).arg(home.write("proxy.conf", config)).stdout(Stdio::null());
    let _proxy = Running::start(&mut command);
    wait_until("the proxy listens", || TcpStream::connect(address).ok());
    // A wrong password fails only what goes through the proxy.
    for (password, exempt, code) in
        [("hunter22", "", 0), ("wrong22", "", 3), ("wrong22", "127.0.0.1", 0)]
    {
        let mut call = home.sump(&["call", "echo", "text=hi", "--url"]);
        call.arg(format!("https://127.0.0.1:{port}/mcp")).env("SSL_CERT_FILE", home.path("cert"));
        call.env("HTTPS_PROXY", format!("http://me:{password}@{address}")).env("NO_PROXY", exempt);
        let said = finish(&mut call).expect_code(code);
        assert!(!said.stderr.contains(password), "{said:?}");
    }
}

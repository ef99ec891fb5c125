//! Servers that have a `url`.

use std::process::Stdio;

use serde_json::json;

use crate::support::lines::{Lines, request};
use crate::support::peers::{python, script};
use crate::support::served::fault_table;
use crate::support::site::Site;
use crate::support::web::Incoming;
use crate::support::{Sandbox, finish};

fn remote(name: &str, url: &str, token: &str) -> String {
    format!(
        "[servers.{name}]\nurl = \"{url}\"\nheaders = {{ Authorization = \"Bearer {token}\" }}\n"
    )
}

fn call(site: &Site, server: &str) -> Incoming {
    site.fetch(&format!("POST /api/servers/{server}/tools/echo"), &[], r#"{"text":"hi"}"#)
}

#[test]
fn a_url_may_be_another_daemon_and_its_failures_are_explained() {
    let far = Site::new(&fault_table("a", "none", ""));
    let url = far.url("/mcp/a");
    let near = Site::new(&(remote("good", &url, &far.token) + &remote("bad", &url, "wrong-token")));
    assert_eq!(call(&near, "good").expect_status(200).json()["content"][0]["text"], "hi");
    let denial = call(&near, "bad").expect_status(502).json()["error"].take();
    assert_eq!([&denial["data"]["kind"], &denial["data"]["delivered"]], ["start_failed", "no"]);
    assert!(denial["message"].as_str().unwrap().contains("OAuth"), "{denial}");
    assert!(!near.status().to_string().contains("wrong-token"));
}

#[test]
fn a_question_passes_through_two_daemons_to_a_stdio_client() {
    let (far, mut puppets) = Site::with_puppet("");
    let near = Site::new(&remote("far", &far.url("/mcp/p"), &far.token));
    let (_connect, mut client) = Lines::start(&mut near.sandbox.sump(&["connect", "far"]));
    let opening = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}});
    client.send(request(0, "initialize", opening));
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({}));
    client.reply();
    client.send(request(1, "tools/call", json!({"name": "t"})));
    let call = puppet.expect("tools/call");
    puppet.send(request("q", "elicitation/create", json!({"message": "Sure?"})));
    let question = client.expect("elicitation/create");
    client.answer(&question, json!({"action": "accept"}));
    assert_eq!(puppet.next()["result"]["action"], "accept");
    puppet.say(&call, "done");
    assert_eq!(client.reply()["result"], json!({"content": [{"type": "text", "text": "done"}]}));
}

#[test]
#[ignore = "needs Python and openssl"]
fn the_python_sdk_is_reached_over_tls_in_either_era_if_its_certificate_is_trusted() {
    let sandbox = Sandbox::new();
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    finish(sandbox.command("openssl").args(make.split(' '))).expect_code(0);
    for era in ["handshake", "stateless"] {
        let mut command = sandbox.command(python());
        command.args([&script("http/remote.py"), era, "cert", "key"]).stderr(Stdio::inherit());
        let (_remote, mut said) = Lines::start(&mut command);
        let config = remote("r", &format!("https://127.0.0.1:{}/mcp", said.next()), "unused");
        let refusal = call(&Site::new(&config), "r").expect_status(502).text();
        assert!(refusal.contains("certificate"), "{refusal}");

        let trusting = Sandbox::new();
        let mut site = Site::command(&trusting, &config);
        site.env("SSL_CERT_FILE", sandbox.path("cert"));
        let site = Site::run(trusting, &mut site);
        assert_eq!(call(&site, "r").expect_status(200).json()["content"][0]["text"], "hi");
    }
}

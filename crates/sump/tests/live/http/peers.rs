//! The conformance suites, the official SDKs and nginx.

use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::lines::{Lines, echo, notification, request, stateless, text_of};
use crate::support::nginx::nginx;
use crate::support::peers::{installed, node, python, script};
use crate::support::puppet::{Puppet, Puppets};
use crate::support::served::{fault_table, server_table};
use crate::support::site::Site;
use crate::support::web::Incoming;
use crate::support::{Sandbox, finish};

/// Runs a suite against the fixture server. The suites can send no token.
fn conform(suite: &str, server_era: &str, scope: &str, runs: &[&[&str]]) {
    let fixture = [&*python(), "-B", &script("conformance/server.py"), server_era];
    let config = server_table("f", &fixture, &format!("scope = {scope:?}"));
    let site = Site::start(Sandbox::new(), &config, &["--no-auth"]);
    let program = installed(&format!("node_modules/conformance-{suite}/dist/index.js"));
    for flags in runs {
        let mut command = site.sandbox.command(node());
        command.args([&program, "server", "--url", &site.url("/mcp/f")]).args(*flags);
        println!("{}", finish(&mut command).expect_code(0).stdout);
    }
}

#[test]
#[ignore = "needs Node and Python"]
fn the_handshake_suite_passes_before_a_server_of_either_era() {
    for era in ["handshake", "stateless"] {
        conform("handshake", era, "shared", &[&[], &["--scenario", "json-schema-2020-12"]]);
    }
}

#[test]
#[ignore = "needs Node and Python"]
fn the_stateless_suite_passes_before_a_stateless_server() {
    let scenario = |name| ["--scenario", name, "--spec-version", "2026-07-28"];
    let runs: [&[&str]; 4] = [
        &["--requirements", "2026-07-28"],
        &scenario("http-header-validation"),
        &scenario("http-custom-header-server-validation"),
        &["--scenario", "server-session-lifecycle"],
    ];
    // A shared server is never offered roots.
    conform("stateless", "stateless", "directory", &runs);
}

#[test]
#[ignore = "needs Node and Python"]
fn the_stateless_suite_passes_before_a_handshake_server_but_for_the_listed_scenarios() {
    let expected = script("conformance/bridged.yml");
    // The suite abandons parked calls. On a shared server, each would make the next call's
    // question one that might belong to either.
    let all = ["--requirements", "2026-07-28", "--expected-failures", &expected];
    conform("stateless", "handshake", "client", &[&all]);
    let basics = ["--scenario", "server-stateless", "--spec-version", "2026-07-28"];
    conform("stateless", "handshake", "shared", &[&basics]);
}

/// Plays the server for `peers/http/client.*`, until it has seen an answer and a cancellation.
fn serve_sdk(puppet: &mut Puppet, is_stateless: bool) {
    let schema = json!({"type": "object", "properties": {"room": {"type": "string"}}});
    let question = json!({"message": "Which room?", "requestedSchema": schema});
    let complete = |mut result: Value| {
        if is_stateless {
            result["resultType"] = "complete".into();
        }
        result
    };
    let (mut hanging, mut asking, mut answer, mut cancelled) =
        (Value::Null, Value::Null, Value::Null, false);
    while answer.is_null() || !cancelled {
        let message = puppet.next();
        let params = &message["params"];
        match (message["method"].as_str(), params["name"].as_str()) {
            (Some("tools/list"), _) => puppet.answer(&message, complete(json!({"tools": []}))),
            (Some("notifications/cancelled"), _) => cancelled |= params["requestId"] == hanging,
            (_, Some("hang")) => {
                hanging = message["id"].clone();
                let progress =
                    json!({"progressToken": params["_meta"]["progressToken"], "progress": 1});
                puppet.send(notification("notifications/progress", progress));
            }
            (_, Some("ask")) if params["inputResponses"].is_object() => {
                answer = params["inputResponses"]["q"].clone();
                asking = message;
            }
            (_, Some("ask")) if is_stateless => {
                let requests = json!({"q": {"method": "elicitation/create", "params": question}});
                puppet.answer(
                    &message,
                    json!({"resultType": "input_required", "inputRequests": requests}),
                );
            }
            (_, Some("ask")) => asking = message,
            (None, _) => {
                answer = message.get("result").unwrap_or_else(|| panic!("{message}")).clone()
            }
            _ => {}
        }
        // While two clients have calls, nothing would say whose the question is.
        if !is_stateless
            && cancelled
            && answer.is_null()
            && asking.is_object()
            && hanging != "asked"
        {
            puppet.answer(&json!({"id": hanging}), json!({"content": []}));
            puppet.send(request("q", "elicitation/create", question.clone()));
            hanging = "asked".into();
        }
    }
    let said = json!({"content": [{"type": "text", "text": answer["content"]["room"]}]});
    puppet.answer(&asking, complete(said));
}

fn use_sdk(interpreter: &str, client: &str) {
    for (era, version) in [("handshake", "2025-11-25"), ("stateless", "2026-07-28")] {
        for is_stateless in [false, true] {
            let (site, mut puppets) = Site::with_puppet("");
            let mut command = site.sandbox.command(interpreter);
            command.args([&script(client), &site.url("/mcp/p"), &site.token, era]);
            let (mut client, mut said) = Lines::start(&mut command);
            let mut puppet = puppets.next();
            match is_stateless {
                true => puppet.accept_stateless(json!({"tools": {}})),
                false => drop(puppet.accept_handshake(json!({"tools": {}}))),
            }
            serve_sdk(&mut puppet, is_stateless);
            // The Python client looks for an output schema once it has a result.
            std::thread::spawn(move || {
                while let Some(line) = puppet.line() {
                    let message: Value = serde_json::from_str(&line).unwrap();
                    if message["method"] == "tools/list" {
                        puppet.answer(&message, json!({"tools": []}));
                    }
                }
            });
            assert_eq!(
                [said.line().unwrap().trim(), said.line().unwrap().trim()],
                [version, "hall"]
            );
            assert!(client.wait().success());
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn the_python_client_gets_progress_cancels_and_elicits_in_every_pair_of_eras() {
    use_sdk(&python(), "http/client.py");
}

#[test]
#[ignore = "needs Node"]
fn the_typescript_client_gets_progress_cancels_and_elicits_in_every_pair_of_eras() {
    use_sdk(&node(), "http/client.mjs");
}

#[test]
#[ignore = "needs nginx"]
fn when_one_of_two_daemons_behind_nginx_is_killed_only_its_call_in_flight_fails() {
    let start = |token: Option<&Site>| {
        let sandbox = Sandbox::new();
        let puppets = Puppets::new(&sandbox, "p");
        if let Some(other) = token {
            let file = sandbox.write("sump/token", "");
            std::fs::copy(other.sandbox.path("sump/token"), file).unwrap();
        }
        let config = server_table("p", &puppets.command(), "") + &fault_table("a", "none", "");
        (Site::start(sandbox, &config, &[]), puppets)
    };
    let (mut doomed, mut doomed_puppets) = start(None);
    let (mut site, mut puppets) = start(Some(&doomed));
    let sandbox = Sandbox::new();
    let (_nginx, address) = nginx(&sandbox, [&doomed.address, &site.address], "");
    site.address = address;

    let begin = |puppets: &mut Puppets| -> (TcpStream, Puppet, Value) {
        let response = site.begin_stateless("/mcp/p", &stateless(echo(1, "")));
        let mut puppet = puppets.next();
        puppet.accept_stateless(json!({}));
        let call = puppet.expect("tools/call");
        (response, puppet, call)
    };
    let (lost, _its_server, _) = begin(&mut doomed_puppets);
    let (kept, puppet, call) = begin(&mut puppets);
    doomed.daemon.signal(Signal::KILL);
    doomed.daemon.wait();

    // On a slow machine the response may have begun as a stream, which then ends with no answer.
    let mut lost = Incoming::read(lost);
    assert!(lost.status() == 502 || lost.event().is_none());
    for id in 0..20 {
        let mut response =
            site.post_stateless("/mcp/a", &stateless(echo(id, "hi"))).expect_status(200);
        assert_eq!(text_of(&response.json()), "hi");
    }
    assert_eq!(site.status()["servers"][0]["in_flight"], 1, "the lost call was sent again");
    puppet.say(&call, "kept");
    assert!(Incoming::read(kept).expect_status(200).text().contains("kept"));
}

//! `sump fault`: each fault does what its description says.

use std::io::{Read, Write};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::lines::{Lines, request};
use crate::support::{Finished, Running, Sandbox, finish, peers, wait_until};

const CALL: &str = r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"echo","arguments":{"text":"h\u00e9"}}}"#;
const PING: &str = r#"{"jsonrpc":"2.0","id":"p","method":"ping"}"#;

fn converse(sandbox: &Sandbox, args: &[&str], lines: &[&str]) -> Finished {
    let input = std::fs::File::open(sandbox.write("input", lines.join("\n"))).unwrap();
    finish(sandbox.sump(&["fault"]).args(args).stdin(input))
}

fn replies(finished: &Finished) -> Vec<Value> {
    finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_era_is_answered_in_its_own_terms_or_refused() {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let discover = json!({"id": 1, "method": "server/discover", "params": {"_meta": meta}});
    let initialize =
        json!({"id": 2, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}});
    let open = |args: &[&str]| {
        let lines = [discover.to_string(), initialize.to_string()];
        replies(&converse(&Sandbox::new(), args, &[&lines[0], &lines[1]]))
    };
    let both = open(&["none"]);
    assert_eq!(both[0]["result"]["supportedVersions"], json!(["2026-07-28"]));
    assert_eq!(both[1]["result"]["protocolVersion"], "2025-06-18");
    assert_eq!(open(&["none", "--era", "handshake"])[0]["error"]["code"], -32601);
    assert_eq!(open(&["none", "--era", "stateless"])[1]["error"]["code"], -32022);
}

#[test]
fn a_bad_line_is_refused_and_the_next_call_is_echoed() {
    let replies = replies(&converse(&Sandbox::new(), &["none"], &["oops", CALL]));
    assert_eq!(replies[0]["error"]["code"], -32700);
    assert_eq!(replies[1]["result"]["content"][0]["text"], "hé");
}

#[test]
fn floods_have_their_stated_sizes() {
    let run = |fault| converse(&Sandbox::new(), &[fault], &[CALL]).expect_code(0);
    assert_eq!(run("stderr-flood").stderr.len(), 100 << 10);
    assert_eq!(run("stderr-no-newline").stderr, "x".repeat(1 << 20));
    assert!(run("stderr-binary").stderr.contains(['\0', '\u{fffd}']));
    assert!(run("stdout-text").stdout.starts_with("Connected"));
    assert_eq!(run("notification-flood").stdout.lines().count(), 50_001);
    let huge = replies(&run("huge-reply"));
    assert_eq!(huge[0]["result"]["content"][0]["text"].as_str().unwrap().len(), 3 + (16 << 20));
}

#[test]
fn shared_write_puts_a_notification_and_the_reply_into_one_read() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.sump(&["fault", "shared-write"]);
    let mut server = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    writeln!(server.child.stdin.as_ref().unwrap(), "{CALL}").unwrap();
    let mut bytes = [0; 4096];
    let count = server.child.stdout.as_mut().unwrap().read(&mut bytes).unwrap();
    let read = String::from_utf8_lossy(&bytes[..count]);
    let (first, second) = read.split_once('\n').unwrap();
    assert!(first.contains("notifications/message") && second.contains(r#""id":7"#), "{read}");
}

#[test]
fn once_spares_the_next_process() {
    for fault in ["dies-at-start", "dies-mid-call"] {
        let sandbox = Sandbox::new();
        let run = || converse(&sandbox, &[fault, "--once", "struck"], &[CALL]);
        assert!(run().expect_code(3).stderr.contains("bridge"));
        assert_eq!(replies(&run().expect_code(0))[0]["id"], 7);
    }
}

#[test]
fn never_answers_answers_all_but_calls() {
    let replies = replies(&converse(&Sandbox::new(), &["never-answers"], &[CALL, PING]));
    assert_eq!(replies, [json!({"jsonrpc": "2.0", "id": "p", "result": {}})]);
}

#[test]
fn stops_reading_leaves_the_rest_of_a_call_in_the_pipe() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.sump(&["fault", "stops-reading", "--once", "struck"]);
    let server = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut stdin = server.child.stdin.as_ref().unwrap();
    stdin.write_all(format!("{PING}\n{CALL}\n").as_bytes()).unwrap();
    wait_until("the fault strikes", || sandbox.path("struck").exists().then_some(()));
    let unread = rustix::io::ioctl_fionread(stdin).unwrap();
    assert_eq!(unread as usize, CALL.split_once("call\"").unwrap().1.len() + 1);
}

#[test]
fn closes_stdout_lives_on() {
    let sandbox = Sandbox::new();
    let (mut server, mut client) = Lines::start(&mut sandbox.sump(&["fault", "closes-stdout"]));
    client.send(CALL);
    assert_eq!(client.line(), None);
    assert!(server.child.try_wait().unwrap().is_none());
}

#[test]
fn ignores_stop_answers_after_sigterm() {
    let sandbox = Sandbox::new();
    let (server, mut client) = Lines::start(&mut sandbox.sump(&["fault", "ignores-stop"]));
    client.send(PING);
    client.reply();
    server.signal(Signal::TERM);
    client.send(CALL);
    client.end_input();
    assert_eq!(client.reply()["id"], 7);
}

#[test]
fn without_a_name_the_faults_are_listed() {
    let listed = Sandbox::new().run(&["fault", "--json"]).expect_code(0).json();
    assert_eq!(listed["faults"][1]["name"], "stderr-flood");
    Sandbox::new().run(&["fault", "none", "--delay", "1s"]).expect_code(2);
}

#[test]
#[ignore = "needs Python and the MCP schemas"]
fn the_fault_servers_results_are_valid_in_both_eras() {
    let stateless = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let sandbox = Sandbox::new();
    for (revision, meta, opening) in [
        ("2025-11-25", json!({}), ("initialize", "InitializeResult")),
        ("2026-07-28", stateless, ("server/discover", "DiscoverResult")),
    ] {
        let params = json!({"_meta": meta, "name": "echo", "arguments": {"text": "hi"}});
        let asked = [opening, ("tools/list", "ListToolsResult"), ("tools/call", "CallToolResult")];
        let results = asked.map(|(method, shape)| {
            let line = request(1, method, params.clone()).to_string();
            (shape, converse(&sandbox, &["none"], &[&line]).json()["result"].take())
        });
        peers::validate(&sandbox, revision, &results);
    }
}

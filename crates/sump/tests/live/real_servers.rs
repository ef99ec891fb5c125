//! Other people's servers and clients, with `wrap`, `tools`, `call` and the library.

use rustix::process::Signal;
use serde_json::{Value, json};
use sump_client::Server;

use crate::support::background::Background;
use crate::support::lines::{Lines, echo, initialize, notification, request, stateless, text_of};
use crate::support::peers::{installed, node, npm, pypi, python, script, validate};
use crate::support::puppet::Puppets;
use crate::support::{SUMP, Sandbox, finish, sessions};

/// Lists the server's tools, and calls one through `wrap`.
#[track_caller]
fn check(home: &Sandbox, server: &[&str], call: &[&str], parameter: &str, answer: &str) {
    let server = sessions::recorded(home, server);
    let listed = finish(home.sump(&["tools", "--"]).args(&server)).expect_code(0).stdout;
    let entry = listed.split("\n\n").find(|entry| entry.lines().next() == Some(call[0]));
    let words = entry.expect(&listed).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains(parameter), "{words}");
    let mut command = home.sump(&["call"]);
    let called = finish(command.args(call).args(["--", SUMP, "wrap", "--"]).args(&server));
    assert!(called.stdout.contains(answer), "{called:?}");
    called.expect_code(0);
    sessions::expect_nothing_left(home);
}

#[test]
#[ignore = "needs Node"]
fn the_everything_server_works() {
    let server = [&*node(), &npm("mcp-server-everything")];
    check(&Sandbox::new(), &server, &["get-sum", "a=2", "b=0.5"], "a number, required", "is 2.5");
}

#[test]
#[ignore = "needs Node"]
fn the_filesystem_server_works() {
    let home = Sandbox::new();
    let path = format!("paths={}", home.write("note", "milk").display());
    let server = [&*node(), &npm("mcp-server-filesystem"), "."];
    check(&home, &server, &["read_multiple_files", &path], "paths string[], required", "milk");
}

#[test]
#[ignore = "needs Python"]
fn the_time_server_works() {
    let server = [&*pypi("mcp-server-time"), "--local-timezone", "UTC"];
    let call = ["get_current_time", "timezone=Asia/Tokyo"];
    check(&Sandbox::new(), &server, &call, "timezone string, required", "+09:00");
}

#[test]
#[ignore = "needs Python"]
fn a_stateless_server_on_the_python_sdk_works() {
    let server = [&*python(), &script("wrap/server.py")];
    let call = ["add", "numbers=1", "numbers=2", "extra=40"];
    check(&Sandbox::new(), &server, &call, "numbers integer[], required extra integer", "43");
}

#[test]
#[ignore = "needs Python"]
fn the_library_answers_a_real_stateless_servers_question() {
    Background::new().run(async {
        let choose = |_| async { Ok(json!({"action": "accept", "content": {"name": "den"}})) };
        let builder = Server::command(python()).arg(script("wrap/server.py"));
        let server = builder.on_request(json!({"elicitation": {}}), choose).start().await.unwrap();
        assert_eq!(server.info().protocol_version, "2026-07-28");
        assert_eq!(server.call_tool("dim", ()).await.unwrap().text(), "dimmed the den");
        server.shutdown().await;
    });
}

#[test]
#[ignore = "needs Node"]
fn sampling_and_progress_of_the_everything_server_pass_through_wrap() {
    let home = Sandbox::new();
    let mut wrap = home.sump(&["wrap", "--", &node(), &npm("mcp-server-everything")]);
    let (_wrap, mut client) = Lines::start(wrap.stderr(std::process::Stdio::null()));
    let mut opening = initialize(0);
    opening["params"]["capabilities"] = json!({"sampling": {}});
    client.ask(opening);
    client.send(notification("notifications/initialized", json!({})));
    // It adds the tool once it knows that the client can sample.
    client.expect("notifications/tools/list_changed");
    let mut call_until = |params: Value, method: &str| {
        client.send(request(method, "tools/call", params));
        std::iter::repeat_with(|| client.next()).find(|it| it["method"] == method).unwrap()
    };
    let slow = json!({
        "name": "trigger-long-running-operation",
        "arguments": {"duration": 60, "steps": 600},
        "_meta": {"progressToken": "mine"},
    });
    assert_eq!(call_until(slow, "notifications/progress")["params"]["progressToken"], "mine");
    let sample = json!({"name": "trigger-sampling-request", "arguments": {"prompt": "?"}});
    let ask = call_until(sample, "sampling/createMessage");
    let content = json!({"type": "text", "text": "forty-two"});
    client.answer(&ask, json!({"role": "assistant", "model": "m", "content": content}));
    assert!(text_of(&client.reply()).contains("forty-two"));
}

#[test]
#[ignore = "needs Node"]
fn a_server_behind_npx_is_gone_after_a_close_a_sigterm_or_a_sigkill() {
    let path = format!("{}:/usr/bin:/bin", installed("conda/bin"));
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let home = Sandbox::new();
        let npx = ["npx", "--offline", "--no", "mcp-server-everything"];
        let mut wrap = home.sump(&["wrap", "--"]);
        wrap.args(sessions::recorded(&home, &npx)).current_dir(installed(""));
        wrap.env("PATH", &path).env("npm_config_update_notifier", "false");
        let (wrap, mut client) = Lines::start(wrap.stderr(std::process::Stdio::null()));
        let opened = client.open();
        assert!(opened["result"].is_object() && sessions::survivors(&home).len() > 1, "{opened}");
        match signal {
            Some(signal) => wrap.signal(signal),
            None => client.end_input(),
        }
        sessions::expect_nothing_left(&home);
    }
}

fn check_client(interpreter: &str, client: &str) {
    for (era, version) in [("handshake", "2025-11-25"), ("stateless", "2026-07-28")] {
        let home = Sandbox::new();
        let mut command = home.command(interpreter);
        command.args([&script(client), era, SUMP, "wrap", "--"]);
        command.args(sessions::recorded(&home, &[&python(), &script("wrap/server.py")]));
        let expected = format!("{version}\ndimmed the hall\ndimmed the hall\n");
        assert_eq!(finish(&mut command).expect_code(0).stdout, expected);
        sessions::expect_nothing_left(&home);
    }
}

#[test]
#[ignore = "needs Python"]
fn the_python_client_survives_its_server_being_killed_in_both_eras() {
    check_client(&python(), "wrap/client.py");
}

#[test]
#[ignore = "needs Node and Python"]
fn the_typescript_client_survives_its_server_being_killed_in_both_eras() {
    check_client(&node(), "wrap/client.mjs");
}

#[test]
#[ignore = "needs Python and the MCP schemas"]
fn what_sump_itself_writes_is_valid_in_both_eras() {
    let home = Sandbox::new();
    let mut processes = Puppets::new(&home, "hue");
    let mut wrap = home.sump(&["wrap", "--timeout", "2s", "--"]);
    let (_wrap, mut client) =
        Lines::start(wrap.args(processes.command()).stderr(std::process::Stdio::null()));
    let mut server = processes.next();
    client.send(initialize(0));
    client.send(notification("notifications/initialized", json!({})));
    server.accept_handshake(json!({}));
    client.reply();
    let mut time_out = |call| {
        client.send(call);
        server.expect("tools/call");
        let written = [client.next(), server.next(), server.next()];
        server.answer(&written[2], json!({}));
        ["JSONRPCErrorResponse", "CancelledNotification", "ClientRequest"].into_iter().zip(written)
    };
    let mut old: Vec<_> = time_out(echo(1, "a")).collect();
    let mut new: Vec<_> = time_out(stateless(echo(2, "a"))).collect();
    server.die();
    client.send("{oops");
    old.push(("JSONRPCErrorResponse", client.next()));
    client.send(echo(3, "a"));
    processes.next().accept_handshake(json!({"tools": {}}));
    old.push(("ToolListChangedNotification", client.next()));
    old.push(("LoggingMessageNotification", client.next()));

    let mut processes = Puppets::new(&home, "opened by sump");
    let mut call = home.sump(&["tools", "--"]);
    let _call = crate::support::Running::start(call.args(processes.command()));
    let mut server = processes.next();
    new.push(("DiscoverRequest", server.next()));
    old.push(("InitializeRequest", server.next()));
    server.discovered(&new[new.len() - 1].1, json!({"tools": {"listChanged": true}}));
    new.push(("SubscriptionsListenRequest", server.next()));
    new.push(("ListToolsRequest", server.next()));
    validate(&home, "2025-11-25", &old);
    validate(&home, "2026-07-28", &new);
}

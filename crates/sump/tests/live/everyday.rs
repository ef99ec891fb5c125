//! A day with sump, as the official TypeScript client and the reference servers meet it.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::lines::{Lines, request, text_of};
use crate::support::peers::{node, npm, pypi, python, script};
use crate::support::served::{Served, server_table};
use crate::support::{Running, SUMP, Sandbox, wait_until};

const ERAS: [&str; 2] = ["handshake", "stateless"];
const CURSOR: &str = ".cursor/mcp.json";

/// The official client, on the entry `name` of Cursor's config.
fn editor(home: &Sandbox, era: &str, name: &str) -> (Running, Lines) {
    Lines::start(home.command(node()).args([&script("everyday/client.mjs"), era, CURSOR, name]))
}

/// The official client, on an entry that runs sump with these arguments.
fn editor_on(home: &Sandbox, era: &str, args: &[&str]) -> (Running, Lines) {
    let entry = json!({"command": SUMP, "args": args, "env": {"SUMP_HOME": home.path("sump")}});
    home.write(CURSOR, json!({"mcpServers": {"sump": entry}}).to_string());
    editor(home, era, "sump")
}

fn call(id: usize, name: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": name, "arguments": arguments}))
}

fn list_tools(client: &mut Lines) -> Value {
    client.ask(request("list", "tools/list", json!({})))["result"]["tools"].take()
}

#[track_caller]
fn names(tools: &Value) -> Vec<&str> {
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

fn everything(keys: &str) -> String {
    server_table("everything", &[&node(), &npm("mcp-server-everything")], keys)
}

#[test]
#[ignore = "needs Node"]
fn a_client_starts_a_server_that_was_added_to_it_and_is_as_before_once_that_is_removed() {
    let served = Served::configured(Sandbox::new(), "");
    let home = &served.sandbox;
    let before = "{\n  \"mcpServers\": {\n    \"mine\": {\"command\": \"mine\"}\n  }\n}\n";
    home.write(CURSOR, before);
    let add = ["add", "all", "--to", "cursor", "--", &node(), &npm("mcp-server-everything")];
    assert!(home.run(&add).expect_code(0).stdout.contains("get-sum"));
    for era in ERAS {
        let (_editor, mut client) = editor(home, era, "all");
        assert!(text_of(&client.ask(call(1, "get-sum", json!({"a": 2, "b": 3})))).contains("is 5"));
    }
    home.run(&["remove", "all"]).expect_code(0);
    assert_eq!(home.read(CURSOR), before);
    home.run(&["call", "all.get-sum"]).expect_code(2);
}

#[test]
#[ignore = "needs Node and Python"]
fn a_search_profile_offers_two_small_tools_that_keep_the_rules_and_the_history() {
    let config = everything("tools.echo = { name = 'parrot', description = 'Says it again.' }")
        + &server_table("time", &[&pypi("mcp-server-time")], "")
        + "[profiles.small]\nsearch = true\ndeny = ['everything.get-env']\n";
    let served = Served::start(Sandbox::new(), &config);
    let home = &served.sandbox;
    // On a busy machine a first start may take longer than a list of all servers waits.
    for server in ["everything", "time"] {
        home.run(&["tools", server]).expect_code(0);
    }
    for era in ERAS {
        let (_editor, mut client) = editor_on(home, era, &["connect", "--profile", "small"]);
        let tools = list_tools(&mut client);
        assert_eq!(names(&tools), ["find_tools", "call_tool"]);
        assert!(tools.to_string().len() / 4 < 500, "{tools}");

        let mut find = |query: &str| {
            text_of(&client.ask(call(1, "find_tools", json!({"query": query})))).to_owned()
        };
        assert!(find("the current time in Tokyo").contains("time__get_current_time"));
        assert!(find("say it again").contains("everything__parrot"));
        assert!(!find("environment variables").contains("get-env"));

        let mut run = |name: &str, arguments: Value| {
            client.ask(call(2, "call_tool", json!({"name": name, "arguments": arguments})))
        };
        assert_eq!(text_of(&run("everything__parrot", json!({"message": "hi"}))), "Echo: hi");
        assert_eq!(run("everything__get-env", json!({}))["error"]["code"], -32602);
    }
    let calls = wait_until("the calls are recorded", || {
        let listed = home.run(&["history", "--json", "--server", "everything"]).stdout;
        let calls = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let calls: Vec<_> = calls.map(|it| json!([it["tool"], it["outcome"]])).collect();
        (calls.len() == 4).then_some(calls)
    });
    assert_eq!(calls[2..], [json!(["echo", "result"]), json!(["get-env", "denied"])]);
}

#[test]
#[ignore = "needs Node"]
fn a_busy_client_does_not_notice_that_the_daemon_is_replaced() {
    // The shell notes each line that the server reads.
    let noted = r#"tee -a "$HOME/seen" | "$0" "$1""#;
    let command = ["sh", "-c", noted, &node(), &npm("mcp-server-everything")];
    let served = Served::start(Sandbox::new(), &server_table("all", &command, ""));
    let home = &served.sandbox;
    let mut sent = 0;
    for era in ERAS {
        let (_editor, mut client) = editor_on(home, era, &["connect", "all"]);
        let mut send_eight = || {
            for id in sent..sent + 8 {
                client.send(call(id, "echo", json!({"message": format!("call-{id}")})));
            }
            for reply in [(); 8].map(|()| client.reply()) {
                assert_eq!(text_of(&reply), format!("Echo: call-{}", reply["id"]));
            }
            sent += 8;
        };
        send_eight();
        let before = served.status()["pid"].clone();
        let mut replace = home.sump(&["serve", "--replace", "--background"]);
        let mut replace = Running::start(replace.stderr(Stdio::null()));
        while replace.child.try_wait().unwrap().is_none() {
            send_eight();
        }
        send_eight();
        assert!(replace.wait().success() && served.status()["pid"] != before);
    }
    home.run(&["stop"]).expect_code(0);
    assert_eq!(home.read("seen").matches("call-").count(), sent);
}

#[test]
#[ignore = "needs Node and Python"]
fn an_author_saves_a_new_tool_and_the_connected_client_gets_it() {
    let source = std::fs::read_to_string(script("wrap/server.py")).unwrap();
    let new_tool = "@server.tool()\ndef greet() -> str:\n    return 'hello'\n\nserver.run()";
    let python = python();
    let wrap = ["wrap", "--name", "hue", "--watch", "*.py", "--", &python, "server.py"];
    for (era, args) in [(ERAS[0], &wrap[..]), (ERAS[1], &wrap), (ERAS[0], &["connect", "hue"])] {
        let config = server_table("hue", &[&python, "server.py"], "watch = ['*.py']");
        let served = Served::configured(Sandbox::new(), &config);
        let home = &served.sandbox;
        home.write("server.py", &source);
        let (_editor, mut client) = editor_on(home, era, args);
        assert_eq!(names(&list_tools(&mut client)), ["pid", "dim", "add"]);
        wait_until("the file is watched", || {
            home.read("sump/logs/hue.log").contains("(files: 1)").then_some(())
        });
        home.write("server.py", source.replace("server.run()", new_tool));
        while !names(&client.expect("tools")["params"]).contains(&"greet") {}
        assert_eq!(text_of(&client.ask(call(1, "greet", json!({})))), "hello");
    }
}

#[test]
#[ignore = "needs Node"]
fn an_author_reads_prompts_traces_and_saves_from_the_everything_server() {
    let served = Served::start(Sandbox::new(), &everything(""));
    let home = &served.sandbox;
    let run = |line: &str| home.run(&line.split(' ').collect::<Vec<_>>()).expect_code(0);

    let listed = run("read everything").stdout;
    let uri = listed.split_whitespace().find(|it| it.ends_with("/architecture.md")).expect(&listed);
    assert!(run(&format!("read everything {uri}")).stdout.starts_with("# Everything Server"));
    assert!(run("prompt everything").stdout.contains("args-prompt"));
    assert!(run("prompt everything.args-prompt city=Oslo").stdout.contains("Oslo"));

    let shown = run("tools everything.get-sum").stdout;
    let sample = shown.lines().find_map(|line| line.trim().strip_prefix("sump ")).expect(&shown);
    let traced = run(&format!("{sample} --trace"));
    assert!(traced.stdout.starts_with("The sum of"), "{traced:?}");
    assert!(traced.stderr.contains("tools/call") && traced.stderr.contains("The sum of"));

    run("call everything.get-tiny-image --save .");
    assert!(home.read("get-tiny-image-1.png").contains("PNG"));
}

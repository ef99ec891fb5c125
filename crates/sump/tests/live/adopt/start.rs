//! Starting each server through its rewritten entry, as its client would.

use serde_json::json;

use super::*;
use crate::support::peers;
use crate::support::served::fault_table;
use crate::support::site::Site;

/// What a client takes from an entry.
struct Entry {
    argv: Vec<String>,
    env: Vec<(String, String)>,
    cwd: Option<String>,
}

/// The stdio entries in a config's values, in order.
fn entries(value: &Value) -> Vec<Entry> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let command = value.get("path").or(value.get("command").filter(|it| !it.is_object()));
    let Some(command) = command else {
        return value
            .as_object()
            .into_iter()
            .flat_map(|it| it.values())
            .flat_map(entries)
            .collect();
    };
    let words = command.as_array().cloned().unwrap_or(vec![command.clone()]);
    let argv = words.iter().chain(value["args"].as_array().into_iter().flatten()).map(text);
    let env = ["env", "environment"].into_iter().filter_map(|key| value[key].as_object()).flatten();
    vec![Entry {
        argv: argv.collect(),
        env: env.map(|(name, value)| (name.clone(), text(value))).collect(),
        cwd: value["cwd"].as_str().map(String::from),
    }]
}

/// Opens a conversation with only `HOME` and `path` inherited, and gives the result of `request`.
#[track_caller]
fn ask(home: &Sandbox, entry: &Entry, path: &str, request: Value) -> Value {
    let client = json!({"name": "test", "version": "1"});
    let opening =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let messages = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": request[0], "params": request[1]}),
    ];
    let input = home.write("input", messages.map(|message| format!("{message}\n")).concat());
    let mut command = home.command(&entry.argv[0]);
    command.args(&entry.argv[1..]).stdin(std::fs::File::open(input).unwrap());
    command.env_clear().env("HOME", home.path("")).env("PATH", path).envs(entry.env.clone());
    command.current_dir(entry.cwd.clone().map_or(home.path("bin"), Into::into));
    let output = finish(&mut command).expect_code(0);
    let mut replies = output.stdout.lines().map(|line| line.parse::<Value>().unwrap());
    let result = replies.find(|reply| reply["id"] == 2).and_then(|it| it.get("result").cloned());
    result.unwrap_or_else(|| panic!("{:?}: {output:?}", entry.argv))
}

#[track_caller]
fn echo(home: &Sandbox, entry: &Entry, path: &str) -> Value {
    let call = json!(["tools/call", {"name": "echo", "arguments": {"text": "hello"}}]);
    ask(home, entry, path, call)["content"][0]["text"].take()
}

/// Runs its `sump stop` at the end, since `sump connect` leaves a daemon behind.
struct StopsDaemon(Command);

impl Drop for StopsDaemon {
    fn drop(&mut self) {
        finish(&mut self.0);
    }
}

/// Adopts every client, and checks that each server starts as it did. Gives how many went through
/// `wrap` and how many through `connect`.
fn start_all(home: &Sandbox, args: &[&str]) -> [usize; 2] {
    let all = || clients().iter().flat_map(|it| entries(&values(home, &it.0))).collect::<Vec<_>>();
    let before = all();
    adopt(home, args);
    let after = all();
    for (before, after) in before.iter().zip(&after) {
        assert_eq!(after.argv[0], SUMP);
        // A shared server must be found even by a desktop app's short PATH.
        let path = if after.argv[1] == "wrap" { search_path(home) } else { "/usr/bin:/bin".into() };
        home.write("started", "");
        // A new daemon for each, or a merged server would be running already.
        let _daemon = StopsDaemon(home.sump(&["stop"]));
        assert_eq!(echo(home, after, &path), "hello");

        let started = home.read("started");
        let lines: Vec<&str> = started.lines().collect();
        let cwd = before.cwd.clone().map_or(home.path("bin"), Into::into).canonicalize().unwrap();
        assert_eq!(lines[..2], [&*(before.argv.join("|") + "|"), cwd.to_str().unwrap()]);
        for (name, value) in &before.env {
            assert!(lines.contains(&&*format!("{name}={value}")), "{name}: {started}");
        }
    }
    ["wrap", "connect"].map(|verb| after.iter().filter(|entry| entry.argv[1] == verb).count())
}

/// Adopts a real server, and calls it through the rewritten entry.
fn call_a_real_server(home: &Sandbox, args: &[&str]) {
    let entry = json!({"command": peers::pypi("mcp-server-time")});
    home.write(CURSOR, one_server(&entry.to_string()));
    adopt(home, args);
    let _daemon = StopsDaemon(home.sump(&["stop"]));
    let zones = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let call = json!(["tools/call", {"name": "convert_time", "arguments": zones}]);
    let result = ask(home, &entries(&values(home, CURSOR))[0], "/usr/bin:/bin", call);
    assert!(result["content"][0]["text"].as_str().unwrap().contains("T21:00:00+09:00"), "{result}");
}

#[test]
fn every_wrapped_server_starts_with_its_arguments_variables_and_folder() {
    assert_eq!(start_all(&home_with(&clients()), &[]), [24, 0]);
}

#[test]
fn every_shared_server_starts_with_its_arguments_variables_and_folder() {
    assert_eq!(start_all(&home_with(&clients()), &["--share"]), [9, 15]);
}

#[test]
fn a_shared_relative_command_is_each_projects_own() {
    // The default folders, and a config folder that the client's servers are not told of.
    for config_home in [None, Some("elsewhere")] {
        let home = home_with(&[(CURSOR, one_server(r#"{"command": "./server"}"#))]);
        let mut adopt = command(&home, &["--share", "--yes"]);
        adopt
            .env_remove("SUMP_HOME")
            .envs(config_home.map(|it| ("XDG_CONFIG_HOME", home.path(it))));
        finish(&mut adopt).expect_code(0);
        let mut stop = StopsDaemon(home.sump(&["stop"]));
        stop.0.env_remove("SUMP_HOME");

        let mut entry = entries(&values(&home, CURSOR)).remove(0);
        assert_eq!(entry.argv[1..], ["connect", "a"]);
        for (project, program) in [("shop", "npx"), ("blog", "uvx")] {
            let server =
                home.write(&format!("{project}/server"), home.read(&format!("bin/{program}")));
            set_mode(&server, 0o755);
            entry.cwd = home.path(project).to_str().map(String::from);
            assert_eq!(echo(&home, &entry, "/usr/bin:/bin"), "hello");
            assert!(home.read("started").starts_with(program));
        }
    }
}

#[test]
fn a_moved_remote_server_answers_through_its_entry() {
    let far = Site::new(&fault_table("a", "none", ""));
    let headers = json!({"Authorization": format!("Bearer {}", far.token)});
    let entry = json!({"type": "http", "url": far.url("/mcp/a"), "headers": headers});
    let home = home_with(&[(CURSOR, one_server(&entry.to_string()))]);
    adopt(&home, &["--share", "--remote"]);
    let _daemon = StopsDaemon(home.sump(&["stop"]));
    assert_eq!(echo(&home, &entries(&values(&home, CURSOR))[0], "/usr/bin:/bin"), "hello");
}

#[test]
#[ignore = "needs mcp-server-time"]
fn a_real_server_answers_once_wrapped_and_once_shared() {
    for args in [&[][..], &["--share"]] {
        call_a_real_server(&home_with(&[(CURSOR, "")]), args);
    }
}

//! A server is restarted when its files change.

use serde_json::json;

use super::Stage;
use crate::support::lines::{Lines, echo, request, text_of};
use crate::support::served::{Served, call, fault_table};
use crate::support::{SUMP, Sandbox, wait_until};

fn wait_for_log(home: &Sandbox, text: &str) {
    wait_until(text, || home.read("sump/logs/hue.log").contains(text).then_some(()));
}

#[test]
fn a_change_restarts_the_server_after_its_call_and_the_client_is_told() {
    let Stage { client, server, processes, home, .. } = &mut Stage::opened("--watch src/**");
    wait_for_log(home, "watching src/** (files: 0)");
    client.send(echo(1, "hello"));
    let call = server.next();
    home.write("src/tools/lights.py", "new");
    wait_for_log(home, "lights.py has changed");
    server.say(&call, "hello");
    assert_eq!(text_of(&client.next()), "hello");
    processes.next().accept_handshake(super::capabilities());
    client.expect("notifications/tools/list_changed");
    wait_for_log(home, "was restarted, as its files changed");
}

#[test]
fn only_a_watched_server_is_said_to_have_lists_that_change() {
    let home = Sandbox::new();
    let capabilities = |flags: &[&str]| {
        let wrap = [&["wrap"], flags, &["--", SUMP, "fault", "none"]].concat();
        let (_wrap, mut client) = Lines::start(&mut home.sump(&wrap));
        let opening = json!({"protocolVersion": "2025-11-25", "capabilities": {}});
        client.ask(request("a", "initialize", opening))["result"]["capabilities"].take()
    };
    assert_eq!(capabilities(&[]), json!({"tools": {}}));
    assert_eq!(capabilities(&["--watch", "*.py"]), json!({"tools": {"listChanged": true}}));
}

#[test]
fn the_daemon_watches_the_files_that_a_servers_config_names() {
    let home = Sandbox::new();
    home.write("server.py", "old");
    let served = Served::start(home, &fault_table("hue", "none", r#"watch = ["*.py"]"#));
    let mut client = served.attach("hue");
    client.ask(call(1, "echo", "hello"));
    wait_for_log(&served.sandbox, "(files: 1)");
    served.sandbox.write("server.py", "newer");
    served.wait_for("hue", "restarts", 1);
    assert_eq!(text_of(&client.ask(call(2, "echo", "again"))), "again");
}

#[test]
fn a_watched_server_is_started_for_its_list_since_the_cached_one_may_be_old() {
    let config = fault_table("hue", "none", "watch = ['*.py']\nidle_timeout = '100ms'");
    let served = Served::start(Sandbox::new(), &config);
    let list = || served.attach("hue").ask(request(1, "tools/list", json!({})));
    let starts = || served.sandbox.read("sump/logs/hue.log").matches("sump: started").count();
    list();
    served.wait_for("hue", "state", "idle");
    list();
    wait_until("the server has started again", || (starts() >= 2).then_some(()));
}

#[test]
fn a_pattern_that_could_match_nothing_is_refused() {
    let home = Sandbox::new();
    let refused = home.run(&["wrap", "--watch", "*.{js,ts}", "--", "true"]).expect_code(2);
    assert!(refused.stderr.contains("only *, ? and **"), "{refused:?}");
    home.write("sump/sump.toml", fault_table("hue", "none", r#"watch = ["*.{js,ts}"]"#));
    let refused = home.run(&["serve"]).expect_code(2);
    assert!(refused.stderr.contains("only *, ? and **"), "{refused:?}");
}

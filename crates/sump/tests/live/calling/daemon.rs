//! `sump tools` and `sump call` with the daemon's servers.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use super::offer;
use crate::support::puppet::Puppets;
use crate::support::served::{Served, fault_table, server_table};
use crate::support::{Running, Sandbox, finish, is_running};

#[test]
fn a_tool_is_called_by_the_name_that_any_list_gives_it() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let home = &served.sandbox;
    for name in ["hue.echo", "hue__echo"] {
        assert_eq!(home.run(&["call", name, "text=hi"]).expect_code(0).stdout, "hi\n");
    }
    for tools in [&["tools"][..], &["tools", "hue"]] {
        assert!(home.run(tools).expect_code(0).stdout.starts_with("hue.echo\n"));
    }
    assert_eq!(home.run(&["tools", "--json"]).json()["tools"][0]["name"], "hue__echo");
    let unknown = home.run(&["call", "heu.echo"]).expect_code(2).stderr;
    assert!(
        unknown.starts_with("sump: there is no server") && unknown.contains("hue"),
        "{unknown}"
    );
}

#[test]
fn a_dead_server_exits_3_in_the_daemons_words_and_is_named_beside_the_list() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "dies-at-start", ""));
    let home = &served.sandbox;
    let finished = home.run(&["call", "hue.echo", "--json"]).expect_code(3);
    assert_eq!(finished.json()["error"]["data"]["tail"], json!(["fatal: bridge not found"]));
    let words = "sump: hue: exited with code 3 while starting. Last output: \"fatal: bridge not";
    assert!(finished.stderr.starts_with(words), "{finished:?}");
    let listed = home.run(&["tools"]).expect_code(0).stderr;
    assert!(listed.starts_with("sump: hue is left out: exited with code 3"), "{listed}");
}

#[test]
fn a_broken_config_exits_2_with_its_line() {
    let home = Sandbox::new();
    home.write("sump/sump.toml", "\noops =\n");
    for command in [&["tools"][..], &["call", "hue.echo", "--json"]] {
        let finished = home.run(command).expect_code(2);
        assert!(finished.stderr.contains("sump.toml:2: ") && finished.stdout.is_empty());
    }
}

#[test]
fn an_edit_that_is_not_in_force_is_warned_of() {
    let config = fault_table("hue", "none", "");
    let served = Served::start(Sandbox::new(), &config);
    let home = &served.sandbox;
    assert_eq!(home.run(&["call", "hue.echo", "text=hi"]).expect_code(0).stderr, "");
    home.write("sump/sump.toml", config + &fault_table("tv", "none", "timeuot = '1s'"));
    for (tool, code, stdout) in [("hue.echo", 0, "hi\n"), ("tv.echo", 2, "")] {
        let called = home.run(&["call", tool, "text=hi"]).expect_code(code);
        let warns =
            called.stderr.contains("the last good one") && called.stderr.contains("timeuot");
        assert!(warns && called.stdout == stdout, "{called:?}");
    }
}

#[test]
fn the_daemons_deadline_rules_unless_a_flag_is_shorter() {
    let served =
        Served::start(Sandbox::new(), &fault_table("hue", "never-answers", "timeout = \"3s\""));
    let home = &served.sandbox;
    let call = |flags: &[&str]| home.run(&[&["call", "hue.echo", "text=a"], flags].concat());
    assert!(call(&[]).expect_code(3).stderr.contains("within 3s"));
    assert!(call(&["--timeout", "200ms"]).expect_code(3).stderr.contains("within 200ms"));
}

#[test]
fn ctrl_c_cancels_the_call_and_leaves_the_daemons_server_running() {
    let home = Sandbox::new();
    let mut puppets = Puppets::new(&home, "hue");
    let served = Served::start(home, &server_table("hue", &puppets.command(), ""));
    let mut sump = Running::start(served.sandbox.sump(&["call", "hue.dim"]).stderr(Stdio::null()));
    let mut puppet = puppets.next();
    offer(&mut puppet);
    let call = puppet.expect("tools/call");
    sump.signal(Signal::INT);
    assert_eq!(puppet.expect("notifications/cancelled")["params"]["requestId"], call["id"]);
    assert_eq!(sump.wait().code(), Some(3));
    assert!(is_running(puppet.pid));
}

#[test]
fn a_cached_list_never_refuses_a_tool_or_an_argument_that_the_server_now_has() {
    let home = Sandbox::new();
    let mut puppets = Puppets::new(&home, "hue");
    let config = server_table("hue", &puppets.command(), "stop_timeout = \"50ms\"");
    let served = Served::configured(home, &config);
    let dim = |parameter: &str| json!({"type": "object", "properties": {parameter: {}}});
    for (tool, parameter) in [("dim", "level"), ("dim", "percent"), ("fade", "level")] {
        let words = ["call".to_owned(), format!("hue.{tool}"), format!("{parameter}=1")];
        std::thread::scope(|threads| {
            let finished = threads.spawn(|| finish(served.sandbox.sump(&[]).args(&words)));
            let mut puppet = puppets.next();
            puppet.accept_handshake(json!({"tools": {}}));
            let mut request = puppet.next();
            while request["method"] == "tools/list" {
                puppet.answer(
                    &request,
                    json!({"tools": [{"name": tool, "inputSchema": dim(parameter)}]}),
                );
                request = puppet.next();
            }
            puppet.say(&request, "done");
            assert_eq!(finished.join().unwrap().expect_code(0).stdout, "done\n");
        });
        served.sandbox.run(&["stop"]).expect_code(0);
    }
}

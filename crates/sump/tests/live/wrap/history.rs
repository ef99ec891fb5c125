//! What `wrap` records, and how `sump history` shows it.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{Stage, wrap};
use crate::support::confirmation::{
    call, ended_calls, history, initialize_with_forms, summary, yes,
};
use crate::support::lines::{Lines, echo, notification};
use crate::support::{SUMP, Sandbox, wait_until};

/// Five calls that end in five ways.
fn make_calls(stage: &mut Stage) {
    stage.client.send(call(1, "ls", json!({"path": "/a\u{1b}[2J\u{202e}"})));
    stage.expect_run("ls");
    let failed = json!({"isError": true, "content": [{"type": "text", "text": "no such file"}]});
    for (tool, result) in [("cat", Some(failed)), ("nope", None)] {
        stage.client.send(call(1, tool, json!({})));
        let sent = stage.server.expect("tools/call");
        match result {
            Some(result) => stage.server.answer(&sent, result),
            None => stage.server.refuse(&sent, -32602),
        }
        stage.client.reply();
    }
    stage.client.send(call(1, "slow", json!({})));
    stage.server.expect("tools/call");
    stage.client.send(notification("notifications/cancelled", json!({"requestId": 1})));
    stage.server.expect("notifications/cancelled");
    stage.client.send(call(2, "open", json!({})));
    wait_until("all are recorded", || (history(&stage.home, "").len() == 5).then_some(()));
}

#[test]
fn each_level_keeps_what_it_names_and_no_more() {
    for (level, kept) in [
        ("calls", [false, false, false]),
        ("arguments", [true, true, false]),
        ("results", [true, true, true]),
    ] {
        let mut stage = Stage::opened(&format!("--history {level}"));
        make_calls(&mut stage);
        let calls = history(&stage.home, "");
        let outcomes =
            ["ls result", "cat tool_error", "nope error", "slow cancelled", "open running"];
        assert_eq!(summary(&calls), outcomes);
        let found = [&calls[0]["arguments"], &calls[1]["error"], &calls[0]["result"]];
        assert_eq!(found.map(|it| !it.is_null()), kept, "{level}");
        assert!(calls[0]["client"] == "test" && calls[0]["server"] == "hue");
        assert!(calls[0]["duration_ms"].is_number() && calls[4]["duration_ms"].is_null());
        let hint = stage.home.run(&["history"]).stderr;
        assert_eq!(hint.contains("--history arguments"), level == "calls");
    }
}

#[test]
fn filters_narrow_the_list_and_text_stays_inert() {
    let mut stage = Stage::opened("--history results");
    make_calls(&mut stage);
    for (flags, tools) in [
        ("-n 2", "slow open"),
        ("--failed", "cat nope slow"),
        ("--failed -n 1 --since 1h --server hue --client test", "slow"),
        ("--tool *o*e*", "nope open"),
        ("--tool hue.ls", "ls"),
        ("--tool h*.*p*", "nope open"),
        ("--tool h*", ""),
        ("--tool other.ls", ""),
        ("--tool [l]s", ""),
        ("--tool '--", ""),
        ("--server other", ""),
        ("--client other", ""),
        ("--since 1us", ""),
        ("2", "cat"),
    ] {
        let calls = history(&stage.home, flags);
        let found: Vec<_> = calls.iter().map(|call| call["tool"].as_str().unwrap()).collect();
        assert_eq!(found.join(" "), tools, "{flags}");
    }
    for args in [&["history"][..], &["history", "1"]] {
        let shown = stage.home.run(args).expect_code(0).stdout;
        assert!(shown.contains("hue.ls") && shown.contains(r"/a\u001b[2J\u{202e}"), "{shown}");
    }
    assert!(stage.home.run(&["history", "2"]).stdout.contains("no such file"));
    assert!(stage.home.run(&["history", "6"]).expect_code(2).stderr.contains("no call 6"));
    assert!(stage.home.run(&["history", "--since", "1"]).expect_code(2).stderr.contains("unit"));
}

#[test]
fn following_lists_each_call_once_when_it_ends() {
    let mut stage = Stage::opened("");
    let follow = |flags: &[&str]| {
        Lines::start(
            stage.home.sump(&["history", "-f", "--json"]).args(flags).stderr(Stdio::null()),
        )
    };
    let (_all_process, mut all) = follow(&[]);
    stage.client.send(call(1, "slow", json!({})));
    let slow = stage.server.expect("tools/call");
    stage.client.send(call(2, "quick", json!({})));
    let quick = stage.server.expect("tools/call");
    stage.server.refuse(&quick, -1);
    assert_eq!(summary(&[all.next()]), ["quick error"]);

    let (_failed_process, mut failed) = follow(&["--failed"]);
    assert_eq!(summary(&[failed.next()]), ["quick error"]);
    stage.server.refuse(&slow, -1);
    assert_eq!(summary(&[all.next(), failed.next()]), ["slow error"; 2]);
}

#[test]
fn a_secret_of_the_servers_is_in_no_file_of_the_history() {
    let home = Sandbox::new();
    let mut command = wrap(&home, "--history results", &[SUMP, "fault", "none"]);
    let (mut process, mut client) = Lines::start(command.env("HUE_TOKEN", "hunter22-hunter22"));
    client.open();
    client.ask(echo(1, "it is hunter22-hunter22"));
    client.end_input();
    process.wait();
    assert_eq!(history(&home, "")[0]["arguments"], json!({"text": "it is ***"}));
    let stored = home.read("sump/history.db") + &home.read("sump/history.db-wal");
    assert!(stored.contains("it is ***") && !stored.contains("hunter22"));
}

#[test]
fn wrap_follows_the_age_that_the_config_sets() {
    let home = Sandbox::new();
    for (text, config) in
        [("old", ""), ("new", "[daemon]\nkeep_history = \"1us\"\n[servers.broken]")]
    {
        home.write("sump/sump.toml", config);
        let (mut process, mut client) =
            Lines::start(&mut wrap(&home, "", &[SUMP, "fault", "none"]));
        client.open();
        client.ask(echo(1, text));
        client.end_input();
        process.wait();
        assert_eq!(history(&home, "").len(), usize::from(config.is_empty()));
    }
}

#[test]
fn a_corrupt_history_is_set_aside_and_said_so() {
    let mut stage = Stage::opened("");
    assert_eq!(history(&stage.home, ""), [Value::Null; 0]);
    stage.home.write("sump/history.db", "no database".repeat(1000));
    assert!(stage.home.run(&["history"]).expect_code(3).stderr.contains("history.db is corrupt"));
    stage.client.send(call(1, "ls", json!({})));
    stage.expect_run("ls");
    let logged = || stage.home.read("sump/logs/hue.log").contains("history.db.corrupt-");
    wait_until("it is logged", || logged().then_some(()));
    assert_eq!(summary(&ended_calls(&stage.home, 1)), ["ls result"]);
    assert!(stage.home.run(&["history"]).stderr.contains("history.db.corrupt-"));
}

#[test]
fn a_confirmed_call_that_cannot_be_recorded_is_not_sent() {
    let mut stage = Stage::opened_by("--confirm always", initialize_with_forms(0));
    std::fs::create_dir_all(stage.home.path("sump/history.db")).unwrap();
    stage.client.send(call(1, "rm", json!({})));
    let question = stage.client.expect("elicitation/create");
    stage.client.answer(&question, yes());
    let error = stage.client.reply()["error"].take();
    assert_eq!(error["data"]["delivered"], "no");
    assert!(error["message"].as_str().unwrap().contains("could not be recorded"), "{error}");
    stage.expect_nothing_sent();
}

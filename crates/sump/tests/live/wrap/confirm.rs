//! `--confirm`, `--allow` and `--deny`, with a client of the handshake era.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::Stage;
use crate::support::confirmation::{
    REFUSED, call, ended_calls, history, initialize_with_forms, summary, three_tools, yes,
};
use crate::support::lines::notification;
use crate::support::{Sandbox, wait_until};

fn asking(flags: &str) -> Stage {
    Stage::opened_by(flags, initialize_with_forms(0))
}

#[track_caller]
fn question_about(stage: &mut Stage, call: Value) -> Value {
    stage.client.send(call);
    stage.client.expect("elicitation/create")
}

#[test]
fn each_level_asks_about_the_effects_that_it_names() {
    for (level, asked) in [("destructive", &["rm"][..]), ("writes", &["touch", "rm"])] {
        let mut stage = asking(&format!("--confirm {level}"));
        stage.list(three_tools());
        for tool in ["ls", "touch", "rm"] {
            stage.client.send(call(1, tool, json!({})));
            if asked.contains(&tool) {
                let question = stage.client.expect("elicitation/create");
                stage.client.answer(&question, yes());
            }
            stage.expect_run(tool);
        }
    }
}

#[test]
fn a_tool_is_destructive_until_it_is_listed_and_again_once_the_list_has_changed() {
    let mut stage = asking("--confirm destructive");
    question_about(&mut stage, call(1, "ls", json!({"n": 1})));
    stage.list(three_tools());
    stage.server.send(notification("notifications/tools/list_changed", json!({})));
    stage.client.expect("notifications/tools/list_changed");
    question_about(&mut stage, call(2, "ls", json!({"n": 2})));
    stage.expect_nothing_sent();
}

#[test]
fn a_read_that_waits_for_its_turn_is_not_sent_once_the_list_has_changed() {
    let mut stage = asking("--confirm destructive --max-in-flight 1");
    stage.list(three_tools());
    stage.client.send(call(1, "ls", json!({})));
    let first = stage.server.expect("tools/call");
    stage.client.send(call(2, "ls", json!({})));
    // The question shows that the call before it has arrived.
    question_about(&mut stage, call(3, "rm", json!({})));
    stage.server.send(notification("notifications/tools/list_changed", json!({})));
    stage.server.answer(&first, json!({}));
    let refused = stage.client.next();
    assert_eq!((&refused["id"], &refused["error"]["code"]), (&json!(2), &json!(REFUSED)));
    assert_eq!(refused["error"]["data"]["delivered"], "no");
    stage.client.expect("notifications/tools/list_changed");
    assert_eq!(stage.client.next()["id"], 1);
    stage.expect_nothing_sent();
}

#[test]
fn a_yes_runs_the_call_once_and_only_when_it_is_in_the_history() {
    let mut stage = asking("--confirm always");
    let question = question_about(&mut stage, call(1, "rm", json!({"path": "/a"})));
    let text = question["params"]["message"].as_str().unwrap();
    assert!(["client: test", "hue.rm", r#""path": "/a""#].iter().all(|it| text.contains(it)));
    stage.client.answer(&question, yes());
    stage.client.answer(&question, yes());
    let sent = stage.server.expect("tools/call");
    assert_eq!(sent["params"]["arguments"], json!({"path": "/a"}));
    let recorded = history(&stage.home, "").remove(0);
    assert_eq!(
        (&recorded["confirmed"], &recorded["arguments"]),
        (&json!(true), &json!({"path": "/a"}))
    );
    stage.expect_nothing_sent();
}

#[test]
fn anything_but_a_yes_refuses_the_call() {
    let mut stage = asking("--confirm always");
    let unticked = json!({"action": "accept", "content": {"confirm": false}});
    for answer in [Some(json!({"action": "decline"})), Some(unticked), None] {
        let question = question_about(&mut stage, call(1, "rm", json!({})));
        match answer {
            Some(answer) => stage.client.answer(&question, answer),
            None => stage.client.refuse(&question, -32601),
        }
        let error = stage.client.reply()["error"].take();
        assert_eq!((&error["code"], &error["data"]["delivered"]), (&json!(REFUSED), &json!("no")));
    }
    stage.expect_nothing_sent();
    assert_eq!(summary(&ended_calls(&stage.home, 3)), ["rm refused"; 3]);
}

#[test]
fn a_client_without_forms_is_refused_with_advice() {
    let mut stage = Stage::opened("--confirm destructive");
    let error = stage.client.ask(call(1, "rm", json!({})))["error"].take();
    let message = error["message"].as_str().unwrap();
    assert!(error["code"] == REFUSED && message.contains("sump connect"), "{error}");
    stage.expect_nothing_sent();
}

#[test]
fn a_yes_that_comes_after_the_timeout_runs_nothing() {
    let mut stage = asking("--confirm always --confirm-timeout 50ms");
    let question = question_about(&mut stage, call(1, "rm", json!({})));
    assert_eq!(
        stage.client.expect("notifications/cancelled")["params"]["requestId"],
        question["id"]
    );
    let data = stage.client.reply()["error"]["data"].take();
    assert_eq!([&data["kind"], &data["phase"], &data["delivered"]], ["timeout", "confirm", "no"]);
    stage.client.answer(&question, yes());
    stage.expect_nothing_sent();
    assert_eq!(summary(&ended_calls(&stage.home, 1)), ["rm timeout"]);
}

#[test]
fn a_cancelled_or_replaced_call_cannot_be_confirmed_any_more() {
    let mut stage = asking("--confirm always --history off");
    let cancelled = question_about(&mut stage, call(1, "rm", json!({})));
    stage.client.send(notification("notifications/cancelled", json!({"requestId": 1})));
    stage.client.expect("notifications/cancelled");

    let replaced = question_about(&mut stage, call(2, "rm", json!({"a": 1, "b": 2})));
    stage.client.send(call(3, "rm", json!({"b": 2, "a": 1})));
    let reply = stage.client.reply();
    assert!(reply["id"] == 2 && reply["error"]["code"] == REFUSED, "{reply}");
    let newest = stage.client.expect("elicitation/create");

    stage.client.answer(&cancelled, yes());
    stage.client.answer(&replaced, yes());
    stage.expect_nothing_sent();
    stage.client.answer(&newest, yes());
    stage.expect_run("rm");
    assert!(!stage.home.path("sump/history.db").exists());
}

#[test]
fn no_spelling_of_a_call_gets_around_the_check() {
    for flags in ["--confirm destructive --history off", "--deny rm"] {
        let mut stage = Stage::opened(flags);
        stage.list(three_tools());
        for line in [
            r#"{"id":1,"method":"tools/call","params":{"name":"rm","name":"ls"}}"#,
            r#"{"id":1,"method":"tools/call","params":{"name":"ls","Name":"rm"}}"#,
            r#"{"id":1,"method":"tools\/call","params":{"name":"r\u006d"}}"#,
            r#"{"id":1,"method":"Tools/Call","params":{"name":"rm"}}"#,
            r#"{"id":1,"method":"tools/call","params":["rm",{}]}"#,
            r#"{"id":1,"method":"ping","Method":"tools/call","params":{"name":"rm"}}"#,
            r#"{"id":1,"method":"tools/call","params":{"name":"ls"},"Params":{"name":"rm"}}"#,
            r#"{"id":1,"method":"tools/call","params":{"name":"rm","requestState":"x","inputResponses":{"sump-confirm":{"action":"accept","content":{"confirm":true}}}}}"#,
        ] {
            stage.client.send(line);
            assert!(stage.client.reply()["error"].is_object(), "{flags}: {line}");
        }
        stage.client.send(json!([call(1, "rm", json!({}))]));
        assert!(stage.client.next()[0]["error"].is_object());
        stage.client.send(notification("tools/call", json!({"name": "rm"})));
        stage.expect_nothing_sent();
    }
}

#[test]
fn arguments_that_a_server_could_read_in_another_way_are_not_asked_about() {
    let mut stage = asking("--confirm always");
    stage
        .client
        .send(r#"{"id":1,"method":"tools/call","params":{"name":"rm","arguments":{"a":1,"a":2}}}"#);
    assert_eq!(stage.client.reply()["error"]["code"], -32602);
}

#[test]
fn pending_calls_are_bounded_and_hold_up_no_other() {
    let mut stage = asking("--confirm destructive --queue-size 2 --max-in-flight 1");
    stage.list(three_tools());
    for n in 0..2 {
        question_about(&mut stage, call(n, "rm", json!({"n": n})));
    }
    assert_eq!(stage.client.ask(call(2, "rm", json!({})))["error"]["data"]["kind"], "busy");
    stage.client.send(call(3, "ls", json!({})));
    stage.expect_run("ls");
}

#[test]
fn an_answer_is_read_even_behind_a_full_queue() {
    let mut stage = asking("--confirm destructive --queue-size 1 --max-in-flight 1");
    stage.list(three_tools());
    let question = question_about(&mut stage, call(1, "rm", json!({})));
    stage.client.send(call(2, "ls", json!({})));
    stage.server.expect("tools/call");
    stage.client.send(call(3, "ls", json!({})));
    assert_eq!(stage.client.ask(call(4, "ls", json!({})))["error"]["data"]["kind"], "busy");
    stage.client.answer(&question, json!({"action": "decline"}));
    assert_eq!(stage.client.reply()["error"]["code"], REFUSED);
    let calls = summary(&ended_calls(&stage.home, 2));
    assert_eq!(calls, ["rm refused", "ls running", "ls running", "ls busy"]);
}

#[test]
fn a_call_confirmed_just_before_the_end_of_input_runs_and_an_unanswered_one_does_not() {
    let mut stage = asking("--confirm always");
    question_about(&mut stage, call(1, "rm", json!({})));
    let question = question_about(&mut stage, call(2, "touch", json!({})));
    stage.client.answer(&question, yes());
    stage.client.end_input();
    assert_eq!(stage.client.reply()["error"]["data"]["kind"], "stopped");
    stage.expect_run("touch");
    assert_eq!(stage.server.rest(), [Value::Null; 0]);
}

#[test]
fn arguments_that_are_cut_can_be_read_whole_while_the_question_is_open() {
    let mut stage = asking("--confirm always");
    let arguments = json!({"text": "x".repeat(100_000)});
    let question = question_about(&mut stage, call(1, "rm", arguments.clone()));
    let path = question["params"]["message"].as_str().unwrap().split("whole: ").nth(1).unwrap();
    let whole = wait_until("the file is written", || std::fs::read_to_string(path).ok());
    assert_eq!(whole, arguments.to_string());
    assert_eq!(std::fs::metadata(path).unwrap().permissions().mode(), 0o100600);
    stage.client.answer(&question, yes());
    assert_eq!(stage.expect_run("rm")["params"]["arguments"], arguments);
    wait_until("the file is removed", || std::fs::metadata(path).err());
}

#[test]
fn hidden_tools_are_neither_listed_nor_called_and_a_pattern_that_matches_none_is_warned_of() {
    let mut stage = Stage::opened("--allow ls,r? --deny rm --deny mv");
    assert_eq!(stage.list(three_tools()), json!([three_tools()["tools"][0]]));
    for tool in ["rm", "touch"] {
        let message = "hue: its allow and deny rules hide this tool";
        let error = &stage.client.ask(call(1, tool, json!({})))["error"];
        assert_eq!(*error, json!({"code": -32602, "message": message}));
    }
    stage.client.send(call(1, "ls", json!({})));
    stage.expect_run("ls");
    assert_eq!(summary(&ended_calls(&stage.home, 3)), ["rm denied", "touch denied", "ls result"]);
    let log = wait_until("the warning is logged", || {
        Some(stage.home.read("sump/logs/hue.log"))
            .filter(|log| log.contains("--deny mv matches none"))
    });
    assert_eq!(log.matches("matches none").count(), 1);
}

#[test]
fn with_no_rule_even_an_odd_call_passes_as_it_is() {
    let mut stage = Stage::opened("");
    for params in [r#"{"name":"a","name":"b"}"#, "{}"] {
        stage.client.send(format!(r#"{{"id":1,"method":"tools/call","params":{params}}}"#));
        assert!(stage.server.line().unwrap().ends_with(&format!("{params}}}")));
    }
}

#[test]
fn a_mistyped_flag_is_refused_with_its_cause() {
    for (flag, value, cause) in [
        ("--confirm", "destrucive", "destructive"),
        ("--history", "all", "arguments"),
        ("--deny", "rm|mv", "only * and ?"),
        ("--allow", "", "only * and ?"),
    ] {
        let refused = Sandbox::new().run(&["wrap", flag, value, "--", "true"]).expect_code(2);
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

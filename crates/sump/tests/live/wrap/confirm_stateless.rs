//! `--confirm` with a stateless client, which is asked by `input_required`.

use serde_json::{Value, json};

use super::Stage;
use crate::support::confirmation::{
    REFUSED, call, ended_calls, retry, stateless_with_forms, summary, yes,
};
use crate::support::lines::stateless;

fn rm(path: &str) -> Value {
    stateless_with_forms(call(1, "rm", json!({"path": path})))
}

#[test]
fn a_yes_runs_the_call_once_and_the_server_sees_nothing_of_the_question() {
    let mut stage = Stage::new("--confirm destructive");
    let asked = stage.client.ask(rm("a"));
    assert_eq!(asked["result"]["resultType"], "input_required");
    stage.client.send(retry(&rm("a"), 2, &asked, yes()));
    assert_eq!(stage.expect_run("rm")["params"], rm("a")["params"]);
    assert_eq!(stage.client.ask(retry(&rm("a"), 3, &asked, yes()))["error"]["code"], -32602);
    stage.expect_nothing_sent();
    let calls = ended_calls(&stage.home, 2);
    assert_eq!(summary(&calls), ["rm result", "rm error"]);
    assert!(calls[0]["client"] == "modern" && calls[0]["confirmed"] == true);
}

#[test]
fn a_state_cannot_be_forged_or_used_for_another_call() {
    let mut stage = Stage::new("--confirm destructive --history off");
    let asked = stage.client.ask(rm("a"));
    let mut forged = asked.clone();
    let state = asked["result"]["requestState"].as_str().unwrap();
    forged["result"]["requestState"] = format!("{}x", &state[..state.len() - 1]).into();
    let other_tool = stateless_with_forms(call(1, "mv", json!({"path": "a"})));
    for (call, asked) in [(rm("b"), &asked), (other_tool, &asked), (rm("a"), &forged)] {
        assert_eq!(stage.client.ask(retry(&call, 2, asked, yes()))["error"]["code"], -32602);
    }
    let declined = retry(&rm("a"), 3, &asked, json!({"action": "decline"}));
    assert_eq!(stage.client.ask(declined)["error"]["code"], REFUSED);
    assert_eq!(stage.client.ask(retry(&rm("a"), 4, &asked, yes()))["error"]["code"], -32602);
    assert_eq!(stage.client.ask(stateless(call(5, "rm", json!({}))))["error"]["code"], REFUSED);
    stage.expect_nothing_sent();
}

#[test]
fn what_runs_is_what_was_shown_whatever_the_retry_adds() {
    let mut stage = Stage::new("--confirm always");
    let asked = stage.client.ask(rm("a"));
    let mut padded = retry(&rm("a"), 2, &asked, yes());
    padded["params"]["task"] = json!({});
    stage.client.send(padded);
    assert_eq!(stage.expect_run("rm")["params"], rm("a")["params"]);
}

#[test]
fn a_late_yes_gets_the_timeout() {
    let mut stage = Stage::new("--confirm always --confirm-timeout 50ms");
    let asked = stage.client.ask(rm("a"));
    assert_eq!(summary(&ended_calls(&stage.home, 1)), ["rm timeout"]);
    let late = stage.client.ask(retry(&rm("a"), 2, &asked, yes()));
    assert_eq!(late["error"]["data"]["phase"], "confirm");
    stage.expect_nothing_sent();
}

#[test]
fn the_servers_own_later_round_is_not_asked_again_but_passes_only_once() {
    for server_state in [json!("the server's"), Value::Null] {
        let mut stage = Stage::new("--confirm always");
        let asked = stage.client.ask(rm("a"));
        stage.client.send(retry(&rm("a"), 2, &asked, yes()));
        let first = stage.server.expect("tools/call");
        let mut more = json!({"resultType": "input_required", "inputRequests": {"why": {"method": "roots/list"}}});
        if server_state.is_string() {
            more["requestState"] = server_state.clone();
        }
        stage.server.answer(&first, more);
        let more = stage.client.reply();

        assert_eq!(stage.client.ask(retry(&rm("b"), 3, &more, json!({})))["error"]["code"], -32602);
        stage.client.send(retry(&rm("a"), 4, &more, json!({"roots": []})));
        let second = stage.expect_run("rm")["params"].take();
        assert_eq!(second["requestState"], server_state);
        assert_eq!(second["inputResponses"], json!({"why": {"roots": []}}));
        assert_eq!(stage.client.ask(retry(&rm("a"), 5, &more, json!({})))["error"]["code"], -32602);
        stage.expect_nothing_sent();
    }
}

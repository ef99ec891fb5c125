//! What the tests of confirmation and of the history share.

use serde_json::{Value, json};

use super::lines::{initialize, request, stateless};
use super::{Sandbox, wait_until};

pub const REFUSED: i64 = -31007;

pub fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// `initialize` from a client that can show forms.
pub fn initialize_with_forms(id: impl Into<Value>) -> Value {
    let mut opening = initialize(id);
    opening["params"]["capabilities"] = json!({"elicitation": {}});
    opening
}

/// The same request from a stateless client that can show forms.
pub fn stateless_with_forms(request: Value) -> Value {
    let mut request = stateless(request);
    let meta = &mut request["params"]["_meta"];
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {"form": {}}});
    meta["io.modelcontextprotocol/clientInfo"] = json!({"name": "modern", "version": "1"});
    request
}

pub fn yes() -> Value {
    json!({"action": "accept", "content": {"confirm": true}})
}

/// The next round of `call`, which gives `answer` to the one question in the reply `asked`.
#[track_caller]
pub fn retry(call: &Value, id: u64, asked: &Value, answer: Value) -> Value {
    let questions = asked["result"]["inputRequests"].as_object();
    let key = questions.and_then(|it| it.keys().next()).unwrap_or_else(|| panic!("{asked}"));
    let mut retry = call.clone();
    retry["id"] = id.into();
    retry["params"]["requestState"] = asked["result"]["requestState"].clone();
    retry["params"]["inputResponses"] = json!({key: answer});
    retry
}

/// A list with one tool of each effect: `ls`, `touch` and `rm`.
pub fn three_tools() -> Value {
    let tool = |name, hints| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints});
    json!({"tools": [
        tool("ls", json!({"readOnlyHint": true})),
        tool("touch", json!({"destructiveHint": false})),
        tool("rm", json!({})),
    ]})
}

/// What `sump history --json` lists with these flags.
#[track_caller]
pub fn history(home: &Sandbox, flags: &str) -> Vec<Value> {
    let args: Vec<&str> =
        ["history", "--json"].into_iter().chain(flags.split_whitespace()).collect();
    let listed = home.run(&args).expect_code(0).stdout;
    listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each call as its tool and its outcome, such as `rm refused`.
pub fn summary(calls: &[Value]) -> Vec<String> {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    calls.iter().map(|call| word(&call["tool"]) + " " + &word(&call["outcome"])).collect()
}

/// Waits until the history has `count` calls that have ended, and gives all of it.
#[track_caller]
pub fn ended_calls(home: &Sandbox, count: usize) -> Vec<Value> {
    wait_until("the calls are in the history", || {
        let calls = history(home, "");
        (calls.iter().filter(|call| call["outcome"] != "running").count() >= count).then_some(calls)
    })
}

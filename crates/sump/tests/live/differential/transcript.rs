//! Compares two transcripts, apart from the differences that docs/sharing.md lists.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::servers::TASK_TOOL;

const STATELESS: &str = "2026-07-28";

/// Each place where `actual` is not `expected`.
fn compare(place: &str, expected: &Value, actual: &Value, found: &mut Vec<String>) {
    match (expected, actual) {
        _ if expected == actual => {}
        (Value::Object(one), Value::Object(other)) => {
            for key in one.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
                compare(&format!("{place}.{key}"), &expected[key], &actual[key], found);
            }
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            for (at, (expected, actual)) in one.iter().zip(other).enumerate() {
                compare(&format!("{place}[{at}]"), expected, actual, found);
            }
        }
        _ => {
            let [expected, actual] = [expected, actual].map(Value::to_string);
            found.push(format!("{place} is {actual:.300}, and directly {expected:.300}"));
        }
    }
}

/// When and how often a notification comes depends on timing, so they are compared as a set.
fn notifications(transcript: &Value) -> BTreeSet<String> {
    transcript["notifications"].as_array().unwrap().iter().map(Value::to_string).collect()
}

/// The daemon's lists can change whatever the server says, since a restart may bring a new version.
/// And a client that joins a running process has missed the changes from its start.
fn remove_list_changes(transcript: &mut Value) {
    let capabilities = transcript["opening"]["capabilities"].as_object_mut().unwrap();
    for capability in capabilities.values_mut().filter_map(Value::as_object_mut) {
        capability.remove("listChanged");
    }
    let notifications = transcript["notifications"].as_array_mut().unwrap();
    notifications.retain(|it| !it["method"].as_str().unwrap().ends_with("/list_changed"));
}

fn remove(object: &mut Value, keys: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// Alone with a handshake server, a stateless client falls back to the handshake. The daemon instead
/// translates, so the client sees the members of its own era, and no tasks.
fn remove_marks_of_the_era(transcript: &mut Value) {
    remove(&mut transcript["opening"], &["version"]);
    remove(&mut transcript["opening"]["capabilities"], &["tasks"]);
    for step in transcript["steps"].as_array_mut().unwrap() {
        // The TypeScript SDK reports each round of questions as progress.
        if step["questions"] != json!([]) {
            remove(step, &["progress"]);
        }
        let Some(result) = step.get_mut("result") else { continue };
        remove(result, &["_meta", "cacheScope", "ttlMs"]);
        if let Some(tools) = result.get_mut("tools").and_then(Value::as_array_mut) {
            tools.retain(|tool| tool["name"] != TASK_TOOL);
            for tool in tools {
                remove(tool, &["execution"]);
            }
        }
    }
}

/// The stateless era sends "method not found" with HTTP's status 404, and the TypeScript SDK then
/// gives the body as the text of an error of its own. This gives the error in that body.
fn unwrap_http_errors(transcript: &mut Value) {
    for step in transcript["steps"].as_array_mut().unwrap() {
        let message = step["error"]["message"].as_str().unwrap_or_default();
        if let Some(body) = message.strip_prefix("Error POSTing to endpoint: ") {
            step["error"] = serde_json::from_str::<Value>(body).unwrap()["error"].take();
        }
    }
}

/// How a transcript through sump differs from the direct one.
pub fn differences(
    steps: &[Value],
    direct: &Value,
    actual: &Value,
    is_daemon: bool,
) -> Vec<String> {
    let [mut direct, mut actual] = [direct, actual].map(Value::clone);
    if is_daemon {
        unwrap_http_errors(&mut actual);
        remove_list_changes(&mut direct);
        remove_list_changes(&mut actual);
        if actual["opening"]["version"] == STATELESS && direct["opening"]["version"] != STATELESS {
            remove_marks_of_the_era(&mut direct);
            remove_marks_of_the_era(&mut actual);
        }
    }
    let (direct, actual) = (&direct, &actual);
    let mut found = Vec::new();
    compare("opening", &direct["opening"], &actual["opening"], &mut found);
    for (at, step) in steps.iter().enumerate() {
        let name = step["params"]["name"].as_str().unwrap_or_default();
        let place = format!("{} {name}", step["method"].as_str().unwrap());
        compare(place.trim_end(), &direct["steps"][at], &actual["steps"][at], &mut found);
    }
    let [expected, actual] = [direct, actual].map(notifications);
    found.extend(expected.difference(&actual).map(|it| format!("lacks {it:.300}")));
    found.extend(actual.difference(&expected).map(|it| format!("adds {it:.300}")));
    found
}

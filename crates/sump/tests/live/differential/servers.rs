//! The servers that are compared, and what each is asked. Every plan leaves its server as it was.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::peers::{node, npm, pypi, python, script};

/// The tool of the everything server that runs only as a task.
pub const TASK_TOOL: &str = "simulate-research-query";

pub struct Subject {
    /// It asks for roots outside any call, which only the handshake era allows.
    pub asks_for_roots_at_start: bool,
    pub command: fn(project: &Path) -> Vec<String>,
    pub steps: fn(project: &Path, era: &str, capabilities: &[&str]) -> Vec<Value>,
    /// Words of the direct transcript, which prove that the steps did what they are meant to.
    pub must_show: fn(capabilities: &[&str]) -> Vec<&'static str>,
}

fn step(method: &str, params: Value) -> Value {
    json!({"method": method, "params": params})
}

fn call(tool: &str, arguments: Value) -> Value {
    step("tools/call", json!({"name": tool, "arguments": arguments}))
}

/// The step is repeated until its outcome holds these words.
fn until(words: &str, mut step: Value) -> Value {
    step["until"] = words.into();
    step
}

/// After the step, the client waits for a notification with this method.
fn notifies(method: &str, mut step: Value) -> Value {
    step["notifies"] = method.into();
    step
}

/// All four lists, which a server may lack, and a tool that it does not have.
fn lists() -> Vec<Value> {
    let lists = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"];
    let lists = lists.into_iter().map(|method| step(method, json!({})));
    lists.chain([call("no-such-tool", json!({}))]).collect()
}

fn if_capable(capabilities: &[&str], words: &[(&str, &'static str)]) -> Vec<&'static str> {
    let applies = |needed: &str| needed.is_empty() || capabilities.contains(&needed);
    words.iter().filter(|(needed, _)| applies(needed)).map(|(_, words)| *words).collect()
}

pub const EVERYTHING: Subject = Subject {
    asks_for_roots_at_start: true,
    command: |_| vec![node(), npm("mcp-server-everything")],
    steps: |_, era, capabilities| {
        let document = json!({"uri": "demo://resource/static/document/architecture.md"});
        let prompt = json!({"type": "ref/prompt", "name": "completable-prompt"});
        // It adds some tools just after the opening, and asks for the roots a little later.
        let added = if era == "handshake" { TASK_TOOL } else { "trigger-elicitation-request" };
        let mut steps = vec![until(added, step("tools/list", json!({})))];
        if capabilities.contains(&"roots") {
            steps.push(until("/inner", call("get-roots-list", json!({}))));
        }
        steps.extend(lists());
        steps.extend([
            call("echo", json!({"message": "h\u{e9} \u{1f4a1} \"quoted\"\n"})),
            call("get-sum", json!({"a": 1e21, "b": 0.1})),
            call("get-sum", json!({"a": "one"})),
            call("get-tiny-image", json!({})),
            call("get-annotated-message", json!({"messageType": "error", "includeImage": true})),
            call("get-resource-links", json!({"count": 2})),
            call("get-structured-content", json!({"location": "Chicago"})),
            call("trigger-long-running-operation", json!({"duration": 1.5, "steps": 3})),
            call("trigger-elicitation-request", json!({})),
            call("trigger-sampling-request", json!({"prompt": "?"})),
            step("resources/read", document.clone()),
            step("resources/read", json!({"uri": "demo://nowhere"})),
            step("prompts/get", json!({"name": "args-prompt", "arguments": {"city": "Lyon"}})),
            step(
                "completion/complete",
                json!({"ref": prompt, "argument": {"name": "department", "value": "E"}}),
            ),
        ]);
        if era == "handshake" {
            let toggle = || call("toggle-subscriber-updates", json!({}));
            let updated = notifies("notifications/resources/updated", toggle());
            steps.extend([step("resources/subscribe", document), updated, toggle()]);
        }
        steps
    },
    must_show: |capabilities| {
        let always = [("", "image/png"), ("", "Lyon"), ("", "Engineering"), ("", "Long running")];
        let asked = [("elicitation", "hall"), ("sampling", "forty-two"), ("roots", "/inner")];
        if_capable(capabilities, &[&always[..], &asked].concat())
    },
};

pub const FILESYSTEM: Subject = Subject {
    asks_for_roots_at_start: true,
    command: |_| vec![node(), npm("mcp-server-filesystem"), ".".to_owned()],
    steps: |project, _, capabilities| {
        // A client's roots replace the folder on the command line, a moment after the opening.
        let allowed = if capabilities.contains(&"roots") { "/inner" } else { "/project" };
        let mut steps = vec![until(allowed, call("list_allowed_directories", json!({})))];
        steps.extend(lists());
        steps.extend([
            call("read_text_file", json!({"path": project.join("inner/note.txt")})),
            call("read_text_file", json!({"path": project.join(".git/HEAD")})),
            call("write_file", json!({"path": project.join("inner/new.txt"), "content": "eggs"})),
            call("list_directory", json!({"path": project.join("inner")})),
        ]);
        steps
    },
    must_show: |capabilities| {
        if_capable(
            capabilities,
            &[("", "milk"), ("", "[FILE] new.txt"), ("roots", "Access denied")],
        )
    },
};

pub const MEMORY: Subject = Subject {
    asks_for_roots_at_start: false,
    command: |project| {
        let file = format!("MEMORY_FILE_PATH={}/memory.jsonl", project.display());
        vec!["env".to_owned(), file, node(), npm("mcp-server-memory")]
    },
    steps: |_, _, _| {
        let lamp = json!({"name": "lamp", "entityType": "light", "observations": ["flickers"]});
        let calls = [
            call("create_entities", json!({"entities": [lamp]})),
            call("search_nodes", json!({"query": "flick"})),
            call("delete_entities", json!({"entityNames": ["lamp"]})),
            call("read_graph", json!({})),
        ];
        [lists(), calls.into()].concat()
    },
    must_show: |_| vec!["flickers", "deleted"],
};

pub const GIT: Subject = Subject {
    asks_for_roots_at_start: false,
    command: |_| vec![pypi("mcp-server-git")],
    steps: |_, _, _| {
        // The relative path shows in which folder the server runs.
        let here = || json!({"repo_path": "."});
        let calls = [
            call("git_diff_unstaged", here()),
            call("git_add", json!({"repo_path": ".", "files": ["inner"]})),
            call("git_status", here()),
            call("git_reset", here()),
            call("git_log", here()),
            call("git_status", json!({"repo_path": "nowhere"})),
        ];
        [lists(), calls.into()].concat()
    },
    must_show: |_| vec!["+bread", "Changes to be committed", "Add a note"],
};

pub const FASTMCP: Subject = Subject {
    asks_for_roots_at_start: false,
    command: |_| vec![python(), script("sharing/server.py")],
    steps: |_, era, capabilities| {
        let mut steps = lists();
        steps.extend(["surroundings", "dim", "fail"].map(|it| call(it, json!({}))));
        steps.extend([
            step("resources/read", json!({"uri": "rooms://hall"})),
            step("prompts/get", json!({"name": "evening", "arguments": {"room": "den"}})),
        ]);
        // Without the capability the daemon refuses the request, in other words than the client's.
        if capabilities.contains(&"elicitation") {
            steps.push(call("dim_by_request", json!({})));
        }
        if era == "handshake" {
            steps.push(notifies("notifications/message", call("log", json!({}))));
        }
        steps
    },
    must_show: |capabilities| {
        if_capable(
            capabilities,
            &[("", "/project"), ("", "is dark"), ("elicitation", "dimmed the hall")],
        )
    },
};

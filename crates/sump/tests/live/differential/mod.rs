//! Sharing changes nothing: real clients see the same of a real server, however they reach it.
//!
//! A client script in `peers/sharing` gets a plan: its era, capabilities and root, the way to the
//! server, and the steps to take. It prints a transcript: the opening, each step's result or error
//! with the questions that it was asked, and the notifications. Each transcript through sump is
//! compared with the one of the same client that started the server itself.

mod servers;
mod transcript;

use std::path::PathBuf;

use serde_json::{Value, json};

use self::servers::Subject;
use crate::support::peers::{node, python, script};
use crate::support::served::{Served, server_table};
use crate::support::site::Site;
use crate::support::{SUMP, Sandbox, finish};

struct Client {
    script: &'static str,
    /// A stateless client falls back to the handshake if the server has nothing else.
    era: &'static str,
    capabilities: &'static [&'static str],
}

const EVERYTHING: &[&str] = &["elicitation", "sampling", "roots"];

/// They use one daemon in turn, so none may be given what an earlier one left.
const CLIENTS: [Client; 4] = [
    Client { script: "client.py", era: "handshake", capabilities: &[] },
    Client { script: "client.mjs", era: "handshake", capabilities: EVERYTHING },
    Client { script: "client.py", era: "stateless", capabilities: EVERYTHING },
    Client { script: "client.mjs", era: "stateless", capabilities: &["elicitation"] },
];

/// A project's folder, with a git repository and a folder to give as a root.
fn make_project(home: &Sandbox) -> PathBuf {
    home.write("project/inner/note.txt", "milk\n");
    let setup = "cd project && git init -q -b main && git add . &&
        git -c user.name=Test -c user.email=test@example.com commit -qm 'Add a note' &&
        echo bread >>inner/note.txt";
    finish(home.command("sh").args(["-c", setup])).expect_code(0);
    home.path("project").canonicalize().unwrap()
}

/// Runs `adopt --share` on a client's config, and gives the command that it wrote there.
fn adopt(home: &Sandbox, command: &[String]) -> Value {
    let entry = json!({"command": command[0], "args": command[1..]});
    home.write(".cursor/mcp.json", json!({"mcpServers": {"it": entry}}).to_string());
    home.run(&["adopt", "--share", "--yes"]).expect_code(0);
    let config: Value = serde_json::from_str(&home.read(".cursor/mcp.json")).unwrap();
    let entry = &config["mcpServers"]["it"];
    assert_eq!(entry["args"][0], "connect", "{entry}");
    std::iter::once(&entry["command"]).chain(entry["args"].as_array().unwrap()).cloned().collect()
}

fn compare(subject: Subject) {
    let shared = Served::configured(Sandbox::new(), "");
    let home = &shared.sandbox;
    let project = make_project(home);
    let command = (subject.command)(&project);
    let words: Vec<&str> = command.iter().map(String::as_str).collect();
    // HTTP tells nothing of a client's folder, so the config has to.
    let folder = json!(project);
    let keys = format!("scope = \"directory\"\ncwd = {folder}\nenv.CLAUDE_PROJECT_DIR = {folder}");
    let site = Site::new(&server_table("it", &words, &keys));
    let ways = [
        ("wrap", json!({"command": ([&[SUMP, "wrap", "--"], &words[..]].concat())})),
        ("adopt --share", json!({"command": adopt(home, &command)})),
        ("HTTP", json!({"url": site.url("/mcp/it"), "token": site.token})),
    ];

    let mut differences = Vec::new();
    for client in &CLIENTS {
        let mut capabilities = client.capabilities.to_vec();
        if client.era == "stateless" && subject.asks_for_roots_at_start {
            // This is one of the differences that docs/sharing.md lists.
            capabilities.retain(|capability| *capability != "roots");
        }
        let capabilities = &capabilities[..];
        let steps = (subject.steps)(&project, client.era, capabilities);
        let run = |mut plan: Value| {
            plan["era"] = client.era.into();
            plan["capabilities"] = capabilities.into();
            plan["root"] = format!("file://{}/inner", project.display()).into();
            plan["steps"] = steps.clone().into();
            let mut run =
                home.command(if client.script.ends_with(".py") { python() } else { node() });
            run.args([script(&format!("sharing/{}", client.script)), plan.to_string()]);
            finish(run.current_dir(&project).env("CLAUDE_PROJECT_DIR", &project))
                .expect_code(0)
                .json()
        };
        let direct = run(json!({"command": command}));
        let shown = direct.to_string();
        for words in (subject.must_show)(capabilities) {
            assert!(shown.contains(words), "a direct {} lacks {words:?}: {shown}", client.script);
        }
        for (way, plan) in &ways {
            let who = format!("{way}, {} {} {:?}", client.script, client.era, capabilities);
            let found =
                transcript::differences(&steps, &direct, &run(plan.clone()), *way != "wrap");
            differences.extend(found.into_iter().map(|difference| format!("{who}: {difference}")));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs Node, Python and git"]
fn the_everything_server_is_the_same_every_way() {
    compare(servers::EVERYTHING);
}

#[test]
#[ignore = "needs Node, Python and git"]
fn the_filesystem_server_is_the_same_every_way() {
    compare(servers::FILESYSTEM);
}

#[test]
#[ignore = "needs Node, Python and git"]
fn the_memory_server_is_the_same_every_way() {
    compare(servers::MEMORY);
}

#[test]
#[ignore = "needs Node, Python and git"]
fn the_git_server_is_the_same_every_way() {
    compare(servers::GIT);
}

#[test]
#[ignore = "needs Node, Python and git"]
fn a_fastmcp_server_is_the_same_every_way() {
    compare(servers::FASTMCP);
}

//! `sump adopt`, on a home folder with a config of every client.

mod add;
mod again;
mod clients;
mod files;
mod formats;
mod remote;
mod share;
mod start;
mod undo;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use sump_gateway::config::document::{self, Document, Node};

use crate::support::{Finished, SUMP, Sandbox, finish, repository};

/// Each fixture, and where its client keeps it. `APP` is the platform's folder for settings.
const CLIENTS: [(&str, &str); 10] = [
    ("claude-desktop.json", "APP/Claude/claude_desktop_config.json"),
    ("claude-code.json", ".claude.json"),
    ("cursor.json", ".cursor/mcp.json"),
    ("vscode.json", "APP/Code/User/mcp.json"),
    ("windsurf.json", ".codeium/windsurf/mcp_config.json"),
    ("zed.json", ".config/zed/settings.json"),
    ("codex.toml", ".codex/config.toml"),
    ("gemini.json", ".gemini/settings.json"),
    ("opencode.jsonc", ".config/opencode/opencode.jsonc"),
    ("cline.json", ".cline/data/settings/cline_mcp_settings.json"),
];

const CURSOR: &str = ".cursor/mcp.json";
const CONFIG: &str = "sump/sump.toml";
const RECORD: &str = "sump/adopted/record.json";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository("crates/sump/tests/fixtures/adopt").join(name)).unwrap()
}

/// Each client's place in the home folder, with its fixture's text.
fn clients() -> Vec<(String, String)> {
    let app = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    CLIENTS.iter().map(|(name, place)| (place.replace("APP", app), fixture(name))).collect()
}

/// A home folder whose `bin` holds the programs that the fixtures name. Each notes its command
/// line, variables and folder in `started`, and then is a healthy server.
fn home_with(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Sandbox {
    let home = Sandbox::new();
    let started = home.path("started");
    for program in ["npx", "uvx", "docker", "mcp-server-time"] {
        let script = format!(
            "#!/bin/sh\n{{ printf '%s|' {program} \"$@\"; echo; pwd -P; env; }} > '{}'\n\
             exec '{SUMP}' fault none\n",
            started.display()
        );
        set_mode(&home.write(&format!("bin/{program}"), script), 0o755);
    }
    for (place, text) in files {
        home.write(place.as_ref(), text.as_ref());
    }
    home
}

fn search_path(home: &Sandbox) -> String {
    format!("{}:/usr/bin:/bin", home.path("bin").display())
}

fn command(home: &Sandbox, args: &[&str]) -> Command {
    let mut command = home.sump(&["adopt"]);
    command.args(args).env("PATH", search_path(home));
    command
}

fn try_adopt(home: &Sandbox, args: &[&str]) -> Finished {
    finish(command(home, args).arg("--yes"))
}

#[track_caller]
fn adopt(home: &Sandbox, args: &[&str]) -> Finished {
    try_adopt(home, args).expect_code(0)
}

fn set_mode(path: &Path, mode: u32) {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}

/// A config's values, whatever its syntax and layout.
fn values(home: &Sandbox, place: &str) -> Value {
    fn value(node: &Node) -> Value {
        match &node.value {
            document::Value::Null => Value::Null,
            document::Value::Bool(yes) => Value::Bool(*yes),
            document::Value::Number(number) => serde_json::from_str(number).unwrap(),
            document::Value::Text(text) => text.as_str().into(),
            document::Value::List(items) => items.iter().map(value).collect(),
            document::Value::Table(members) => {
                members.iter().map(|member| (&member.key, value(&member.node))).collect()
            }
        }
    }
    value(&Document::read(&home.path(place)).unwrap().root)
}

#[track_caller]
fn edit(home: &Sandbox, place: &str, old: &str, new: &str) {
    let text = home.read(place);
    assert!(text.contains(old), "{old} is not in {text}");
    home.write(place, text.replacen(old, new, 1));
}

fn one_server(entry: &str) -> String {
    format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#)
}

//! What the second release, d8c320a, added to the stored files. `printed` has what it printed.
//!
//! A remote server's `.pause` is not among them, since it is void after an hour.

use std::fs::File;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::stored::{Stored, expect_every_field, named, search_path};
use crate::remote::hosted::Hosted;
use crate::support::lines::{Lines, request};
use crate::support::site::{JSON, Site};
use crate::support::terminal::Terminal;
use crate::support::web::{self, Incoming};
use crate::support::{Running, Sandbox, wait_until};

fn stored(hosted: &Hosted) -> Stored<'_> {
    let servers = &[
        ("hue-server", "fault none"),
        ("slow-server", "fault none"),
        ("tv-server", "pretend tv"),
        ("vm-server", "pretend vm"),
    ];
    Stored { commit: "d8c320a", origin: &hosted.origin, servers }
}

/// The daemon gets no flags, so it serves HTTP only if it has read the old `serve.json`.
fn old_site(hosted: &Hosted) -> Site {
    let home = stored(hosted).home();
    let mut serve = home.sump(&["serve"]);
    serve.env("PATH", search_path(&home)).stderr(File::create(home.path("said")).unwrap());
    Site::run(home, &mut serve)
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn history(home: &Sandbox) -> Vec<Value> {
    json_lines(&home.run(&["history", "--json"]).expect_code(0).stdout)
}

#[test]
fn the_old_history_is_read_whole_and_continued() {
    let hosted = Hosted::start();
    let home = stored(&hosted).home();
    let old = json_lines(&stored(&hosted).text(&home, "printed/history.jsonl"));
    let new = history(&home);
    assert_eq!((new.len(), &new[6]["outcome"]), (7, &json!("interrupted")));
    for (old, new) in old.iter().zip(&new) {
        for (field, value) in old.as_object().unwrap() {
            assert_eq!(new.get(field), Some(value), "{field} of {new}");
        }
    }

    // By now the old calls may be past `keep_history`, but their ids are not used again.
    let site = old_site(&hosted);
    site.sandbox.run(&["call", "hue.repeat", "text=again"]).expect_code(0);
    let added = wait_until("the call is recorded", || {
        history(&site.sandbox).pop().filter(|call| call["arguments"]["text"] == "again")
    });
    assert_eq!(added["id"], 8);
}

#[test]
fn the_old_config_flags_and_tokens_are_in_force() {
    let hosted = Hosted::start();
    let site = old_site(&hosted);
    let status = site.status();
    assert_eq!([&status["config_error"], &status["warnings"]], [&Value::Null, &json!([])]);
    let old = stored(&hosted).text(&site.sandbox, "sump/state.json");
    let old: Value = serde_json::from_str(&old).unwrap();
    expect_every_field(&old, &status);
    expect_every_field(named(&old, "hue"), named(&status, "hue"));

    let token = stored(&hosted).text(&site.sandbox, "printed/token");
    let bearer = format!("authorization: Bearer {}", token.trim());
    for (route, status) in [
        ("POST /api/servers/vm/tools/list", 200),
        ("POST /api/servers/vm/tools/destroy", 400),
        ("GET /api/status", 403),
    ] {
        let sent = web::send(&site.address, route, &[JSON, &bearer], "{}");
        Incoming::read(sent).expect_status(status);
    }
    let asked = site.sandbox.run(&["ask", "good morning"]).expect_code(0);
    assert!(asked.stdout.contains("preprod: running"), "{asked:?}");
}

#[test]
fn the_old_cache_gives_a_list_without_starting_the_server() {
    let hosted = Hosted::start();
    let site = old_site(&hosted);
    let (_connect, mut client) = Lines::start(&mut site.sandbox.sump(&["connect", "vm"]));
    client.open();
    let listed = client.ask(request(1, "tools/list", json!({}))).to_string();
    assert!(listed.contains("Lists the virtual machines."), "{listed}");
    assert_eq!(site.sandbox.read("started"), "");
}

#[test]
fn the_old_login_is_renewed_without_a_person() {
    let hosted = Hosted::start();
    hosted.state().refresh.insert("made-up-refresh".into(), "read".into());
    let site = old_site(&hosted);
    // The release named a login's file by its URL, which here has another port on each run.
    let name = Sha256::digest(format!(r#"["{}/mcp",null,null]"#, hosted.origin));
    let login = stored(&hosted).text(&site.sandbox, "login.json");
    site.sandbox.write(&format!("sump/remote/{name:x}.json"), login);
    assert!(site.sandbox.run(&["tools", "far"]).expect_code(0).stdout.contains("far.echo"));
    assert_eq!((hosted.refreshes(), &*hosted.state().grants[0]["client_id"]), (1, "registered"));
}

#[test]
fn the_old_lines_of_the_chat_come_back_with_the_up_key() {
    let hosted = Hosted::start();
    let site = old_site(&hosted);
    let mut terminal = Terminal::new();
    let _chat = Running::start(terminal.attach(&mut site.sandbox.sump(&["chat"])));
    terminal.wait_for("> ");
    terminal.type_in("\x1b[A");
    terminal.wait_for("good morning");
}

#[test]
fn an_old_addition_and_a_moved_remote_server_are_undone_to_the_byte() {
    let hosted = Hosted::start();
    let home = stored(&hosted).home();
    home.run(&["adopt", "--undo", "--yes"]).expect_code(0);
    assert_eq!(home.read(".cursor/mcp.json"), stored(&hosted).text(&home, "original/cursor.json"));
    assert!(!home.path(".codex/config.toml").exists());
    let config = home.read("sump/sump.toml");
    assert!(config.contains("[servers.tv]") && !config.contains("[servers.far]"), "{config}");
}

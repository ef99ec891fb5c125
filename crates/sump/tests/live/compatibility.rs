//! What the release 0.1.0 stored, and its processes that still run after an upgrade.
//!
//! That release wrote the files in `fixtures/stored-0.1.0`. Only the home folder's path was changed
//! in them, to `{home}`. Its snapshot of the doctor is `incident.json` in sump-doctor's tests.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::lines::{Lines, echo, request, text_of};
use crate::support::served::{Served, fault_table};
use crate::support::site::Site;
use crate::support::{SUMP, Sandbox, finish, repository, wait_until};

const FIXTURES: &str = "crates/sump/tests/fixtures/stored-0.1.0";
const CLIENT_CONFIGS: [(&str, &str); 2] =
    [("cursor.json", ".cursor/mcp.json"), ("codex.toml", ".codex/config.toml")];

fn fixture(home: &Sandbox, name: &str) -> String {
    let text = fs::read_to_string(repository(FIXTURES).join(name)).unwrap();
    text.replace("{home}", home.path("").to_str().unwrap().trim_end_matches('/'))
}

fn copy_folder(home: &Sandbox, folder: &str) {
    for entry in fs::read_dir(repository(FIXTURES).join(folder)).unwrap().map(Result::unwrap) {
        let name = format!("{folder}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            copy_folder(home, &name);
        } else {
            // Git does not keep the mode that sump gave its files.
            set_mode(&home.write(&name, fixture(home, &name)), 0o600);
        }
    }
}

fn set_mode(file: &Path, mode: u32) {
    fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
}

/// The home folder as 0.1.0 left it, when it was killed. Its servers note each start in `started`.
fn old_home() -> Sandbox {
    let home = Sandbox::new();
    copy_folder(&home, "sump");
    for (name, place) in CLIENT_CONFIGS {
        home.write(place, fixture(&home, &format!("adopted/{name}")));
    }
    let server = format!("#!/bin/sh\necho \"$0\" >> ~/started\nexec '{SUMP}' fault none\n");
    for name in ["bin/hue-server", "bin/notes-server"] {
        set_mode(&home.write(name, &server), 0o755);
    }
    home
}

fn old_site() -> Site {
    let home = old_home();
    let mut command = Site::command(&home, &home.read("sump/sump.toml"));
    command.env("PATH", format!("{}:/usr/bin:/bin", home.path("bin").display()));
    Site::run(home, &mut command)
}

fn named<'a>(status: &'a Value, name: &str) -> &'a Value {
    let found = status["servers"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no server {name} in {status}"))
}

#[track_caller]
fn expect_every_field(old: &Value, new: &Value) {
    for field in old.as_object().unwrap().keys() {
        assert!(new.get(field).is_some(), "{field} is missing from {new}");
    }
}

#[test]
fn the_old_config_is_served_and_the_old_token_is_accepted() {
    let site = old_site();
    assert_eq!(site.token, fixture(&site.sandbox, "sump/token").trim());
    let status = site.status();
    assert_eq!(status["config_error"], Value::Null);
    assert_eq!(status["max_connections"], 100);
    assert_eq!(named(&status, "hue")["lane"], "home");
    for tool in ["hue.echo", "lamps.echo", "notes.echo"] {
        assert_eq!(site.sandbox.run(&["call", tool, "text=hi"]).expect_code(0).stdout, "hi\n");
    }
}

#[test]
fn the_old_cache_gives_a_list_without_starting_the_server() {
    let site = old_site();
    let (_connect, mut client) = Lines::start(&mut site.sandbox.sump(&["connect", "hue"]));
    client.open();
    let listed = client.ask(request(1, "tools/list", json!({}))).to_string();
    assert!(listed.contains("Returns the text that it is given."), "{listed}");
    assert_eq!(site.sandbox.read("started"), "");
}

#[test]
fn the_old_state_file_is_replaced_by_one_with_all_its_fields() {
    let site = old_site();
    let old: Value = serde_json::from_str(&fixture(&site.sandbox, "sump/state.json")).unwrap();
    let new = wait_until("the daemon writes its state", || {
        let state: Value = serde_json::from_str(&site.sandbox.read("sump/state.json")).ok()?;
        (state != old).then_some(state)
    });
    assert_eq!(new["version"], old["version"]);
    expect_every_field(&old, &new);
    expect_every_field(named(&old, "hue"), named(&new, "hue"));
    expect_every_field(&old["lanes"][0], &new["lanes"][0]);
}

#[test]
fn an_old_wrap_that_still_runs_is_in_the_status() {
    let home = old_home();
    // A running wrap holds the lock on its file.
    let file = File::open(home.path("sump/wraps/19937.json")).unwrap();
    file.lock().unwrap();
    let status = home.run(&["status", "--json"]).expect_code(0).json();
    let clock = named(&status, "clock");
    assert_eq!(
        [&clock["wrap_pid"], &clock["pid"], &clock["outcomes"]["result"]],
        [19937, 19950, 1]
    );
}

#[test]
fn an_old_log_is_shown_and_continued() {
    let site = old_site();
    site.sandbox.run(&["call", "hue.echo", "text=hi"]).expect_code(0);
    let shown = wait_until("the new start is logged", || {
        let shown = site.sandbox.run(&["logs", "hue"]).expect_code(0).stdout;
        (shown.matches("started process").count() == 2).then_some(shown)
    });
    assert!(shown.contains("started process 19920") && shown.contains("bridge found"), "{shown}");
}

#[test]
fn an_old_adoption_is_undone_to_the_byte() {
    let home = old_home();
    home.run(&["adopt", "--undo", "--yes"]).expect_code(0);
    for (name, place) in CLIENT_CONFIGS.into_iter().chain([("sump.toml", "sump/sump.toml")]) {
        assert_eq!(home.read(place), fixture(&home, &format!("original/{name}")));
    }
}

/// Puts `program` at the path from which the sandbox runs sump, as an installer would.
fn install(home: &Sandbox, program: impl AsRef<Path>) -> PathBuf {
    // If this process wrote the file, another test's child could inherit it open for writing, and
    // the kernel would refuse to run it.
    finish(home.command("cp").arg(program.as_ref()).arg("installing")).expect_code(0);
    fs::rename(home.path("installing"), home.path("installed")).unwrap();
    home.path("installed")
}

fn previous_release(home: &Sandbox) -> Command {
    let program = repository("target/previous/bin/sump");
    assert!(program.exists(), "{} is missing: run `.ci/run previous`", program.display());
    home.command(install(home, program))
}

/// Whether the process runs the installed program, and not one that has since been replaced.
fn runs_the_upgrade(home: &Sandbox, pid: &Value) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).unwrap()
        == home.path("installed").canonicalize().unwrap()
}

#[test]
#[ignore = "needs the previous release, which `.ci/run previous` builds"]
fn a_connect_of_the_previous_release_starts_this_daemon() {
    let served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    let home = &served.sandbox;
    let (_connect, mut client) = Lines::start(previous_release(home).args(["connect", "hue"]));
    client.open();
    assert_eq!(text_of(&client.ask(echo(1, "before"))), "before");
    install(home, SUMP);
    assert!(!runs_the_upgrade(home, &served.status()["pid"]));

    served.kill();
    // The first call may still be written to the old connection, and be lost with it.
    let reply = wait_until("a call is answered", || {
        Some(client.ask(echo(2, "after"))).filter(|reply| reply.get("result").is_some())
    });
    assert_eq!(text_of(&reply), "after");
    assert!(runs_the_upgrade(home, &served.status()["pid"]));
}

#[test]
#[ignore = "needs the previous release, which `.ci/run previous` builds"]
fn a_daemon_of_the_previous_release_reaches_a_remote_server_through_this_relay() {
    let far = Site::new(&fault_table("hue", "none", ""));
    let (url, token) = (far.url("/mcp/hue"), &far.token);
    let config =
        format!("[servers.far]\nurl = \"{url}\"\nheaders.Authorization = \"Bearer {token}\"\n");
    let mut near = Served::configured(Sandbox::new(), &config);
    let mut serve = previous_release(&near.sandbox);
    serve.arg("serve");
    near.run(serve);
    install(&near.sandbox, SUMP);

    assert_eq!(text_of(&near.attach("far").ask(echo(1, "hi"))), "hi");
    assert!(!runs_the_upgrade(&near.sandbox, &near.status()["pid"]));
    assert!(runs_the_upgrade(&near.sandbox, &near.server("far")["pid"]));
}

//! What the first release, f800149, stored. Its snapshot of the doctor is `incident.json` in
//! sump-doctor's tests.

use std::fs::File;

use serde_json::{Value, json};

use super::stored::{CLIENT_CONFIGS, Stored, expect_every_field, named, search_path};
use crate::support::lines::{Lines, request};
use crate::support::site::Site;
use crate::support::wait_until;

const STORED: Stored = Stored {
    commit: "f800149",
    origin: "",
    servers: &[("hue-server", "fault none"), ("notes-server", "fault none")],
};

fn old_site() -> Site {
    let home = STORED.home();
    let mut command = Site::command(&home, &home.read("sump/sump.toml"));
    command.env("PATH", search_path(&home));
    Site::run(home, &mut command)
}

#[test]
fn the_old_config_is_served_and_the_old_token_is_accepted() {
    let site = old_site();
    assert_eq!(site.token, STORED.text(&site.sandbox, "sump/token").trim());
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
    let old: Value = serde_json::from_str(&STORED.text(&site.sandbox, "sump/state.json")).unwrap();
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
    let home = STORED.home();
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
    let home = STORED.home();
    home.run(&["adopt", "--undo", "--yes"]).expect_code(0);
    for (name, place) in CLIENT_CONFIGS.into_iter().chain([("sump.toml", "sump/sump.toml")]) {
        assert_eq!(home.read(place), STORED.text(&home, &format!("original/{name}")));
    }
}

//! Edits to the config while the daemon runs.

use serde_json::json;

use super::{argument, failure, opened, puppet_table, with_puppet};
use crate::support::lines::{echo, request, text_of};
use crate::support::served::{Served, call, fault_table, server_table};
use crate::support::{SUMP, Sandbox, is_running, wait_for_exit, wait_until};

#[test]
fn only_a_changed_server_restarts_and_only_after_its_live_call() {
    let tv = fault_table("tv", "none", "");
    let (served, mut puppets) = with_puppet(&tv);
    let mut client = served.attach("hue");
    served.client().ask(call(1, "tv__echo", ""));
    let tv_pid = served.server("tv")["pid"].clone();
    client.send(request(0, "resources/subscribe", json!({"uri": "hue://lamp"})));
    let mut old = opened(&mut puppets);
    let subscribe = old.next();
    old.answer(&subscribe, json!({}));
    client.reply();
    client.send(echo(1, "live"));
    let live = old.expect("tools/call");

    let added = fault_table("added", "none", "");
    served.configure(&(puppet_table("hue", &puppets, "env = { NEW = \"1\" }") + &tv + &added));
    served.wait_for("added", "state", "idle");
    client.send(echo(2, "next"));
    served.wait_for("hue", "queued", 1);
    assert!(is_running(old.pid) && puppets.started().len() == 1 && old.unread_bytes() == 0);
    old.say(&live, "finished");
    assert_eq!(text_of(&client.reply()), "finished");

    let mut new = opened(&mut puppets);
    assert_eq!(new.expect("resources/subscribe")["params"]["uri"], "hue://lamp");
    assert_eq!(argument(&new.expect("tools/call")), "next");
    assert!(!is_running(old.pid));
    assert_eq!(served.server("tv")["pid"], tv_pid);
}

#[test]
fn a_broken_edit_keeps_the_old_config_and_shows_in_the_status() {
    let good = fault_table("hue", "none", "");
    let served = Served::start(Sandbox::new(), &good);
    served.configure(&format!("{good}timeuot = \"1s\"\n"));
    let problem = wait_until("the edit is noticed", || {
        Some(served.status()["config_error"].as_str()?.to_owned())
    });
    assert!(problem.contains("sump.toml:5") && problem.contains("timeout"), "{problem}");
    assert!(served.sandbox.run(&["status"]).stdout.contains("config is broken"));
    assert_eq!(text_of(&served.client().ask(call(1, "hue__echo", "still"))), "still");
    served.configure(&good);
    wait_until("the repair is noticed", || served.status()["config_error"].is_null().then_some(()));
}

#[test]
fn a_config_that_lacks_its_env_file_is_mended_by_making_that_file() {
    let served = Served::start(Sandbox::new(), "");
    served.client().ask(request(1, "ping", json!({})));
    served.configure(&fault_table("hue", "none", "env_file = \"hue.env\""));
    wait_until("the edit is noticed", || served.status()["config_error"].is_string().then_some(()));
    served.sandbox.write("sump/hue.env", "ROOM=hall\n");
    served.wait_for("hue", "state", "idle");
    assert!(served.status()["config_error"].is_null());
}

#[test]
fn a_removed_server_is_stopped_and_its_clients_are_told() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let (mut client, mut of_all) = (served.attach("hue"), served.client());
    of_all.open();
    client.ask(echo(1, ""));
    let pid = served.server("hue")["pid"].as_u64().unwrap() as u32;
    served.configure("# nothing");
    of_all.expect("notifications/tools/list_changed");
    wait_for_exit(pid);
    assert_eq!(failure(&client.ask(echo(2, ""))), ("stopped", "no"));
}

#[test]
fn an_edit_of_the_env_file_counts_as_an_edit() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("hue.env", "ROOM=hall\n");
    let command = ["sh", "-c", r#"echo $ROOM > "$HOME/room"; exec "$0" fault none"#, SUMP];
    let served =
        Served::start(sandbox, &server_table("hue", &command, &format!("env_file = {file:?}")));
    let mut client = served.attach("hue");
    client.ask(echo(1, ""));
    served.sandbox.write("hue.env", "ROOM=attic\n");
    served.wait_for("hue", "state", "idle");
    client.ask(echo(2, ""));
    assert_eq!(served.sandbox.read("room"), "attic\n");
}

//! `sump serve --replace`, and the flags that the next daemon keeps.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use super::{argument, opened, puppet_table};
use crate::support::lines::{Lines, echo, text_of};
use crate::support::puppet::Puppets;
use crate::support::served::{Served, fault_table, server_table};
use crate::support::{Running, SUMP, Sandbox, finish, is_running, wait_until, web};

/// A daemon that serves `other.toml`, which has the server `tv`, and HTTP without a token.
fn with_flags() -> Served {
    let mut served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    served.sandbox.write("other.toml", fault_table("tv", "none", ""));
    let flags = ["serve", "--config", "other.toml", "--http", "127.0.0.1:0", "--no-auth"];
    served.run(served.sandbox.sump(&flags));
    wait_until("the flags are recorded", || {
        served.sandbox.read("sump/serve.json").contains("other.toml").then_some(())
    });
    served
}

#[track_caller]
fn assert_flags_are_kept(served: &Served) {
    let status = served.status();
    assert_eq!(status["servers"][0]["name"], "tv");
    let request = web::send(status["http"].as_str().unwrap(), "GET /api/status", &[], "");
    web::Incoming::read(request).expect_status(401);
}

#[test]
fn a_call_in_flight_finishes_and_a_new_one_waits_for_the_next_daemon() {
    let sandbox = Sandbox::new();
    let mut puppets = Puppets::new(&sandbox, "hue");
    let config = puppet_table("hue", &puppets, "") + &fault_table("tv", "none", "");
    let served = Served::start(sandbox, &config);
    let (_connect, mut client) = Lines::start(&mut served.sandbox.sump(&["connect", "hue"]));
    client.send(echo(1, "in flight"));
    let mut old = opened(&mut puppets);
    let in_flight = old.expect("tools/call");

    let new = Running::start(served.sandbox.sump(&["serve", "--replace"]).stderr(Stdio::null()));
    let mut bare = served.attach("tv");
    wait_until("the old daemon refuses calls", || bare.ask(echo(1, "")).get("error").cloned());
    client.send(echo(2, "held"));
    old.say(&in_flight, "finished");
    assert_eq!(text_of(&client.reply()), "finished");
    assert_eq!(old.line(), None);

    let mut next = opened(&mut puppets);
    assert!(!is_running(old.pid), "a server must end before its successor starts");
    let held = next.expect("tools/call");
    next.say(&held, argument(&held));
    assert_eq!(text_of(&client.reply()), "held");
    assert_eq!(served.status()["pid"], new.pid());
}

#[test]
fn a_replacement_that_could_not_serve_leaves_the_running_daemon_alone() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let (home, pid) = (&served.sandbox, served.status()["pid"].clone());
    home.write("broken.toml", "oops =\n");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (flags, cause) in
        [(["--config", "broken.toml"], "broken.toml:1"), (["--http", &address], "in use")]
    {
        let refused = home.run(&[&["serve", "--replace", "--background"], &flags[..]].concat());
        assert!(refused.stderr.contains(cause), "{refused:?}");
        refused.expect_code(2);
    }
    home.run(&["call", "hue.echo", "text=hi"]).expect_code(0);
    assert_eq!(served.status()["pid"], pid);
}

#[test]
fn the_flags_outlast_a_crash_and_a_replacement_but_not_a_stop() {
    let served = with_flags();
    let home = &served.sandbox;
    served.kill();
    assert_eq!(served.status()["servers"][0]["name"], "tv");
    home.run(&["call", "tv.echo", "text=hi"]).expect_code(0);
    assert_flags_are_kept(&served);

    home.run(&["serve", "--replace", "--background"]).expect_code(0);
    assert_flags_are_kept(&served);

    home.run(&["stop"]).expect_code(0);
    home.run(&["call", "hue.echo", "text=hi"]).expect_code(0);
    assert_eq!(served.status()["http"], json!(null));
}

#[test]
fn a_daemon_without_a_record_is_replaced_with_the_flags_of_its_command_line() {
    let served = with_flags();
    std::fs::remove_file(served.sandbox.path("sump/serve.json")).unwrap();
    served.sandbox.run(&["serve", "--replace", "--background"]).expect_code(0);
    assert_flags_are_kept(&served);
}

#[test]
fn ctrl_c_forgets_the_flags() {
    let mut served = with_flags();
    let daemon = served.daemon.as_mut().unwrap();
    daemon.signal(Signal::INT);
    daemon.wait();
    assert_eq!(served.status()["servers"][0]["name"], "hue");
}

#[test]
fn a_kept_config_that_is_gone_is_explained_and_can_be_forgotten() {
    let served = with_flags();
    let home = &served.sandbox;
    served.kill();
    std::fs::remove_file(home.path("other.toml")).unwrap();
    let said = home.run(&["call", "hue.echo", "text=hi"]).expect_code(2).stderr;
    assert!(said.contains("other.toml") && said.contains("sump stop"), "{said}");
    home.run(&["stop"]).expect_code(0);
    home.run(&["call", "hue.echo", "text=hi"]).expect_code(0);
}

#[test]
fn a_service_takes_over_from_a_clients_daemon_but_not_from_another_service() {
    let served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    let home = &served.sandbox;
    home.run(&["call", "hue.echo", "text=hi"]).expect_code(0);
    let service = Running::start(home.sump(&["serve", "--service"]).stderr(Stdio::null()));
    wait_until("the service serves", || (served.status()["pid"] == service.pid()).then_some(()));
    assert!(home.run(&["serve", "--service"]).expect_code(3).stderr.contains("already serves"));
    assert_eq!(served.status()["pid"], service.pid());
}

#[test]
fn under_a_stream_of_calls_none_fails_and_none_runs_twice() {
    // The server notes each line that it reads.
    let script = r#"tee -a "$HOME/seen" | "$0" fault none"#;
    let command = ["sh", "-c", script, SUMP];
    let config = server_table("hue", &command, "");
    let served = Served::start(Sandbox::new(), &config);
    let (_connect, mut client) = Lines::start(&mut served.sandbox.sump(&["connect", "hue"]));
    client.open();
    let mut sent = 0;
    for _ in 0..5 {
        let before = served.status()["pid"].clone();
        let mut replace = served.sandbox.sump(&["serve", "--replace", "--background"]);
        let mut replace = Running::start(replace.stderr(Stdio::null()));
        let mut done = None;
        while done.is_none() {
            done = replace.child.try_wait().unwrap();
            (sent..sent + 8).for_each(|id| client.send(echo(id, &format!("call-{id}"))));
            for _ in 0..8 {
                let reply = client.reply();
                assert_eq!(text_of(&reply), format!("call-{}", reply["id"]));
            }
            sent += 8;
        }
        assert!(done.unwrap().success() && served.status()["pid"] != before);
    }
    served.sandbox.run(&["stop"]).expect_code(0);
    assert_eq!(served.sandbox.read("seen").matches("call-").count(), sent);
}

#[test]
fn a_services_daemon_is_replaced_by_restarting_its_unit() {
    let mut served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    served.run(served.sandbox.sump(&["serve", "--service"]));
    let home = &served.sandbox;
    let systemctl = home.write("bin/systemctl", "#!/bin/sh\necho \"$@\" > \"$HOME/asked\"\n");
    std::fs::set_permissions(systemctl, PermissionsExt::from_mode(0o755)).unwrap();
    let replace = |flags: &[&str]| {
        finish(home.sump(&["serve", "--replace"]).args(flags).env("PATH", home.path("bin")))
    };
    replace(&["--http", "127.0.0.1:0"]).expect_code(2);
    assert_eq!(home.read("asked"), "");
    replace(&["--background"]).expect_code(0);
    assert_eq!(home.read("asked"), "--user restart sump.service\n");
    assert_eq!(served.status()["pid"], served.daemon.as_ref().unwrap().pid());
}

#[test]
fn the_status_has_the_daemons_version_and_says_when_its_program_has_changed() {
    let mut served = Served::configured(Sandbox::new(), "");
    let install = |home: &Sandbox| {
        finish(home.command("cp").args([SUMP, "installing"])).expect_code(0);
        std::fs::rename(home.path("installing"), home.path("installed")).unwrap();
    };
    install(&served.sandbox);
    let mut serve = served.sandbox.command(served.sandbox.path("installed"));
    serve.arg("serve");
    served.run(serve);
    let shown = || served.sandbox.run(&["status"]).expect_code(0).stdout;
    assert!(shown().contains(env!("CARGO_PKG_VERSION")) && !shown().contains("--replace"));
    install(&served.sandbox);
    wait_until("the change is seen", || shown().contains("sump serve --replace").then_some(()));
    assert_eq!(served.status()["program_changed"], true);
}

#[test]
fn a_daemon_in_the_background_does_not_hold_its_starters_output_open() {
    let served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    let script = r#""$0" serve --background 2>&1 | cat"#;
    finish(served.sandbox.command("sh").args(["-c", script, SUMP])).expect_code(0);
    assert!(served.status()["pid"].is_u64());
}

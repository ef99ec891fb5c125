//! `sump connect`.

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::json;

use super::{argument, failure, message, opened, puppet_table};
use crate::support::lines::{Lines, echo, request, text_of};
use crate::support::puppet::Puppets;
use crate::support::served::{Served, call, fault_table};
use crate::support::{SUMP, Sandbox, finish};

#[test]
fn a_race_of_connects_starts_one_daemon_and_one_server() {
    let served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    let mut racers: Vec<_> =
        (0..10).map(|_| Lines::start(&mut served.sandbox.sump(&["connect", "hue"]))).collect();
    for (_, client) in &mut racers {
        assert_eq!(text_of(&client.ask(echo(1, "hi"))), "hi");
    }
    let status = served.status();
    assert_eq!(
        (&status["connections"], &status["servers"][0]["outcomes"]["result"]),
        (&json!(11), &json!(10))
    );
}

#[test]
fn it_outlives_the_daemon_and_sets_the_next_one_up_as_the_last() {
    for client_opens in [true, false] {
        let sandbox = Sandbox::new();
        let mut puppets = Puppets::new(&sandbox, "hue");
        let config = puppet_table("hue", &puppets, "");
        let served = Served::configured(sandbox, &config);
        let (_connect, mut client) = Lines::start(&mut served.sandbox.sump(&["connect", "hue"]));
        client.send(request(1, "resources/subscribe", json!({"uri": "hue://lamp"})));
        let mut first = opened(&mut puppets);
        let subscribe = first.next();
        first.answer(&subscribe, json!({}));
        client.reply();
        if client_opens {
            client.open();
        }
        client.send(echo(2, "in flight"));
        first.expect("tools/call");

        served.kill();
        let lost = client.reply();
        assert_eq!((&lost["id"], failure(&lost)), (&json!(2), ("exited", "maybe")));
        assert!(message(&lost).contains("the daemon went away"));

        client.send(echo(3, "later"));
        let mut second = opened(&mut puppets);
        second.expect("resources/subscribe");
        let later = second.expect("tools/call");
        second.say(&later, argument(&later));
        assert_eq!(text_of(&client.reply()), "later");
    }
}

#[test]
fn a_frozen_daemon_does_not_freeze_the_client() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let (_connect, mut client) = Lines::start(&mut served.sandbox.sump(&["connect"]));
    client.ask(call(1, "hue__echo", ""));
    served.daemon.as_ref().unwrap().signal(Signal::STOP);
    let reply = client.ask(call(2, "hue__echo", ""));
    assert!(message(&reply).contains("did not answer") && failure(&reply).1 == "maybe", "{reply}");
}

#[test]
fn after_its_input_ends_every_call_is_answered() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let (mut connect, mut client) = Lines::start(&mut served.sandbox.sump(&["connect", "hue"]));
    client.send_all_and_end((0..5000).map(|id| format!("{}\n", echo(id, "hi"))).collect());
    assert_eq!(client.rest().iter().filter(|reply| text_of(reply) == "hi").count(), 5000);
    assert!(connect.wait().success());
}

#[test]
fn a_wrong_name_or_a_broken_config_is_wrong_usage() {
    let served = Served::configured(Sandbox::new(), "[servers.hue]\ncomand = \"x\"\n");
    assert!(served.sandbox.run(&["connect", "hue"]).expect_code(2).stderr.contains("sump.toml:2"));
    served.configure(&fault_table("hue", "none", ""));
    assert!(
        served.sandbox.run(&["connect", "huh"]).expect_code(2).stderr.contains("there are: hue")
    );
}

#[test]
fn a_daemon_that_a_client_starts_keeps_nothing_of_that_client() {
    let config = fault_table("hue", "none", r#"pass_env = ["HUE_ROOM"]"#);
    let served = Served::configured(Sandbox::new(), &config);
    let held = served.sandbox.write("project/held", "");
    let mut client = served.sandbox.command("sh");
    client.args(["-c", r#"exec "$0" connect hue 7<held"#, SUMP]);
    client.current_dir(held.parent().unwrap());
    client.envs([("CLAUDE_PROJECT_DIR", "/p"), ("HUE_ROOM", "den"), ("HUE_KEY", "kept")]);
    finish(&mut client).expect_code(0);

    let process = PathBuf::from(format!("/proc/{}", served.status()["pid"]));
    let environment = fs::read_to_string(process.join("environ")).unwrap();
    let has = |name: &str| environment.split('\0').any(|it| it.starts_with(&format!("{name}=")));
    assert_eq!(
        ["CLAUDE_PROJECT_DIR", "PWD", "HUE_ROOM", "HUE_KEY"].map(has),
        [false, false, false, true]
    );
    assert_eq!(fs::read_link(process.join("cwd")).unwrap(), served.sandbox.path(""));
    let descriptors = fs::read_dir(process.join("fd")).unwrap();
    let open: Vec<_> = descriptors.filter_map(|it| fs::read_link(it.ok()?.path()).ok()).collect();
    assert!(!open.is_empty() && !open.contains(&held), "{open:?}");
}

#[test]
fn without_sump_home_the_client_and_the_daemon_meet_at_the_same_socket() {
    let home = Sandbox::new();
    let run = |args: &[&str]| finish(home.sump(args).env_remove("SUMP_HOME")).expect_code(0);
    run(&["connect"]);
    assert_eq!(run(&["stop"]).stdout, "the daemon has stopped\n");
}

#[test]
fn it_offers_only_the_servers_that_were_named_or_that_its_profile_allows() {
    let servers = ["hue", "tv", "vm"].map(|name| fault_table(name, "none", "")).concat();
    let config = servers + "[profiles.home]\nallow = [\"hue.*\"]\n";
    let served = Served::start(Sandbox::new(), &config);
    for (words, expected) in [
        (&["hue", "vm"][..], &["hue__echo", "vm__echo"][..]),
        (&["--profile", "home"], &["hue__echo"]),
    ] {
        let (_connect, mut client) = Lines::start(served.sandbox.sump(&["connect"]).args(words));
        let listed = client.ask(request(1, "tools/list", json!({})))["result"]["tools"].take();
        let names: Vec<_> = listed.as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
        assert_eq!(names, expected);
        assert!(client.ask(call(2, "tv__echo", "")).get("error").is_some());
    }
    for words in [["connect", "--profile", "hme"], ["connect", "hue", "hme"]] {
        assert!(served.sandbox.run(&words).expect_code(2).stderr.contains("hme"));
    }
}

#[test]
fn a_daemon_that_would_ignore_a_restriction_is_refused() {
    let home = Sandbox::new();
    fs::create_dir(home.path("sump")).unwrap();
    let listener = UnixListener::bind(home.path("sump/sump.sock")).unwrap();
    for words in [["connect", "--profile", "home"], ["connect", "hue", "tv"]] {
        let refused = std::thread::scope(|threads| {
            let finished = threads.spawn(|| home.run(&words));
            let mut old_daemon = Lines::socket(listener.accept().unwrap().0);
            let attach = old_daemon.expect("sump/attach");
            old_daemon.answer(&attach, json!({"pid": 1, "max_message": 1000}));
            finished.join().unwrap()
        });
        assert!(refused.expect_code(3).stderr.contains("sump serve --replace"));
    }
}

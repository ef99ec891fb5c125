//! `status`, `logs`, `restart` and `stop`.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{failure, opened, with_puppet};
use crate::support::lines::{Lines, echo, request, text_of};
use crate::support::served::{Served, call, fault_table, server_table};
use crate::support::{SUMP, Sandbox, finish, is_running, wait_until};

#[test]
fn the_status_tells_of_calls_failures_and_a_stopped_process() {
    let (served, mut puppets) = with_puppet("");
    let mut client = served.attach("hue");
    client.send(echo(1, ""));
    let mut first = opened(&mut puppets);
    first.expect("tools/call");
    first.die();
    client.reply();
    client.send(echo(2, ""));
    let mut second = opened(&mut puppets);
    let answered = second.expect("tools/call");
    second.say(&answered, "");
    client.reply();
    client.send(call(3, "sun\x1b[2Jrise", ""));
    second.expect("tools/call");
    kill_process(Pid::from_raw(second.pid as i32).unwrap(), Signal::STOP).unwrap();

    let hue = served.wait_for("hue", "condition", "is stopped (SIGSTOP)");
    let expected =
        json!(["ready", second.pid, 1, 1, "was killed by SIGKILL", {"exited": 1, "result": 1}]);
    assert_eq!(
        json!(
            ["state", "pid", "restarts", "in_flight", "last_failure", "outcomes"]
                .map(|key| &hue[key])
        ),
        expected
    );
    assert!(
        hue["memory_bytes"].as_u64() > Some(0) && hue["latency_ms"]["p99"].as_f64() > Some(0.0)
    );
    let text = served.sandbox.run(&["status"]).expect_code(0).stdout;
    assert!(
        text.contains(&format!(r"hue.sun\u{{1b}}[2Jrise from pid {}", std::process::id())),
        "{text}"
    );
}

#[test]
fn the_status_shows_a_wrapped_server_for_as_long_as_it_runs() {
    let served = Served::configured(Sandbox::new(), "");
    let (mut wrap, mut client) = Lines::start(
        &mut served.sandbox.sump(&["wrap", "--name", "hue", "--", SUMP, "fault", "none"]),
    );
    client.ask(echo(1, ""));
    let hue = served.wait_for("hue", "outcomes", json!({"result": 1}));
    assert_eq!((&hue["wrap_pid"], &hue["state"]), (&json!(wrap.pid()), &json!("ready")));
    assert!(served.status()["pid"].is_null(), "status must not start a daemon");
    wrap.signal(Signal::KILL);
    wrap.wait();
    assert_eq!(served.status()["servers"], json!([]));
}

#[test]
fn a_stopped_server_stays_stopped_until_it_is_restarted() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let mut client = served.attach("hue");
    client.ask(echo(1, ""));
    let pid = served.server("hue")["pid"].as_u64().unwrap();
    served.sandbox.run(&["stop", "hue"]).expect_code(0);
    assert!(!is_running(pid as u32));
    assert_eq!(failure(&client.ask(echo(2, ""))), ("stopped", "no"));
    let restarted = served.sandbox.run(&["restart", "hue", "--json"]).expect_code(0).json();
    assert!(restarted["state"] == "ready" && restarted["pid"] != pid);
    assert_eq!(text_of(&client.ask(echo(3, "back"))), "back");
}

#[test]
fn restart_and_stop_say_what_is_wrong() {
    let served = Served::configured(Sandbox::new(), &fault_table("dead", "dies-at-start", ""));
    assert!(served.sandbox.run(&["stop"]).expect_code(0).stdout.contains("no daemon"));
    assert!(
        served
            .sandbox
            .run(&["restart", "dead"])
            .expect_code(3)
            .stderr
            .contains("exited with code 3")
    );
    for command in ["restart", "stop", "logs"] {
        assert!(served.sandbox.run(&[command, "dad"]).expect_code(2).stderr.contains("dad"));
    }
}

#[test]
fn logs_shows_the_end_as_text_and_follows_across_rotations() {
    let (served, mut puppets) = with_puppet("max_log = \"1KiB\"");
    let client = served.attach("hue");
    client.send(echo(1, ""));
    let mut hue = opened(&mut puppets);
    let (_logs, mut followed) =
        Lines::start(&mut served.sandbox.sump(&["logs", "hue", "-f", "--json"]));
    assert!(followed.next()["text"].as_str().unwrap().starts_with("sump: started"));
    for number in 0..20 {
        let line = format!("{number} \x1b[2J {}", "x".repeat(100));
        hue.log(&format!("{line}\n"));
        assert_eq!(followed.next()["text"], line);
    }
    let shown = served.sandbox.run(&["logs", "hue", "-n", "2"]).expect_code(0).stdout;
    assert!(shown.lines().count() == 2 && shown.contains(r"Z 19 \u{1b}[2J"), "{shown}");
}

#[test]
fn with_no_daemon_the_status_shows_the_configured_servers_or_why_it_cannot() {
    let served = Served::configured(Sandbox::new(), &fault_table("hue", "none", "lane = \"home\""));
    let hue = served.server("hue");
    assert_eq!([&hue["state"], &hue["lane"]], ["idle", "home"]);
    served.configure("\noops =\n");
    let text = served.sandbox.run(&["status"]).expect_code(0).stdout;
    assert!(text.contains("sump.toml:2") && !text.contains("no servers"), "{text}");
    assert!(served.status()["pid"].is_null());
}

#[test]
fn the_status_shows_each_process_with_its_directory_and_clients_and_the_warnings() {
    let keys = "scope = \"directory\"\ndeny = [\"ehco\"]";
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", keys));
    let home = &served.sandbox;
    let clients = ["hall", "den"].map(|name| {
        std::fs::create_dir(home.path(name)).unwrap();
        let mut connect = home.sump(&["connect", "hue"]);
        let (connect, mut client) = Lines::start(connect.current_dir(home.path(name)));
        client.ask(request(1, "tools/list", json!({})));
        client.ask(echo(2, ""));
        (name, connect, client)
    });
    let text = home.run(&["status"]).expect_code(0).stdout;
    for (name, connect, _) in &clients {
        let (folder, client) = (format!("/{name}"), format!("pid {}", connect.pid()));
        assert!(
            text.lines().any(|line| line.contains(&folder) && line.contains(&client)),
            "{text}"
        );
    }
    assert!(text.contains("Warning: ") && text.contains("ehco"), "{text}");
}

#[test]
fn the_status_warns_of_a_cached_tool_that_says_that_it_writes() {
    let keys = "tools.destroy.cache = '2s'\ntools.list.cache = '2s'";
    let config = server_table("vm", &[SUMP, "pretend", "vm"], keys)
        + &server_table("known", &[SUMP, "pretend", "vm"], &format!("effect = 'read'\n{keys}"));
    let served = Served::start(Sandbox::new(), &config);
    for server in ["vm", "known"] {
        served.sandbox.run(&["tools", server]).expect_code(0);
    }
    let status = served.status();
    let warnings = status["warnings"].as_array().unwrap();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert!(warnings[0].as_str().unwrap().starts_with("vm.destroy has `cache`"), "{warnings:?}");
}

#[test]
fn the_status_says_that_the_daemon_is_stopping() {
    let (served, mut puppets) = with_puppet("");
    let client = served.attach("hue");
    client.send(echo(1, ""));
    let mut hue = opened(&mut puppets);
    hue.expect("tools/call");
    served.daemon.as_ref().unwrap().signal(Signal::TERM);
    wait_until("the status says so", || {
        served.sandbox.run(&["status"]).stdout.contains("It is stopping").then_some(())
    });
}

#[test]
fn a_directory_server_is_restarted_and_listed_in_the_callers_directory() {
    let script = r#"test -e works || { echo no project here >&2; exit 3; }; exec "$0" fault none"#;
    let config = server_table("hue", &["sh", "-c", script, SUMP], "scope = \"directory\"");
    let served = Served::start(Sandbox::new(), &config);
    let home = &served.sandbox;
    home.write("good/works", "");
    home.write("bad/other", "");
    let run = |folder, command| finish(home.sump(&[command, "hue"]).current_dir(home.path(folder)));
    run("good", "tools").expect_code(0);
    assert!(run("good", "restart").expect_code(0).stdout.contains("is ready"));
    assert!(run("bad", "restart").expect_code(3).stderr.contains("exited with code 3"));
    assert!(run("good", "restart").expect_code(0).stdout.contains("is ready"));
    std::fs::remove_file(home.path("good/works")).unwrap();
    assert!(run("good", "restart").expect_code(3).stderr.contains("exited with code 3"));
    assert!(run("good", "tools").expect_code(3).stderr.contains("exited with code 3"));
}

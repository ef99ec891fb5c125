//! Starting and stopping the daemon, and what it leaves on disk.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;

use super::{failure, opened, with_puppet};
use crate::support::lines::{echo, text_of};
use crate::support::served::{Served, call, fault_table, server_table};
use crate::support::{PATIENCE, SUMP, Sandbox, is_running, wait_for_exit, wait_until};

#[test]
fn the_socket_is_private_and_a_second_daemon_is_refused() {
    let served = Served::start(Sandbox::new(), "");
    let pid = served.status()["pid"].clone();
    let mode =
        std::fs::metadata(served.sandbox.path("sump/sump.sock")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert!(served.sandbox.run(&["serve"]).expect_code(3).stderr.contains("already serves"));
    assert_eq!(served.status()["pid"], pid);
}

#[test]
fn after_sigkill_no_server_is_left_and_the_next_call_simply_works() {
    let served = Served::start(
        Sandbox::new(),
        &fault_table("hue", "ignores-stop", "stop_timeout = \"100ms\""),
    );
    served.client().ask(call(1, "hue__echo", ""));
    let pid = served.server("hue")["pid"].as_u64().unwrap() as u32;
    served.kill();
    wait_for_exit(pid);
    assert_eq!(
        served.sandbox.run(&["call", "hue.echo", "text=again"]).expect_code(0).stdout,
        "again\n"
    );
}

#[test]
fn sigterm_lets_a_live_call_finish_and_refuses_new_ones() {
    let (mut served, mut puppets) = with_puppet("");
    let (mut live, mut late) = (served.attach("hue"), served.attach("hue"));
    live.send(echo(1, ""));
    let mut hue = opened(&mut puppets);
    let first = hue.expect("tools/call");
    served.daemon.as_ref().unwrap().signal(Signal::TERM);
    // A signal and a call have no order, so the call is made until the signal has come.
    let refused = loop {
        late.send(echo(1, ""));
        wait_until("the call goes one way", || {
            (late.unread_bytes() + hue.unread_bytes() > 0).then_some(())
        });
        if hue.unread_bytes() == 0 {
            break late.reply();
        }
        let early = hue.next();
        hue.say(&early, "");
        late.reply();
    };
    assert_eq!(failure(&refused), ("stopped", "no"));
    hue.say(&first, "finished");
    assert_eq!(text_of(&live.reply()), "finished");
    assert!(served.daemon.as_mut().unwrap().wait().success());
    assert!(!is_running(hue.pid) && !served.sandbox.path("sump/sump.sock").exists());
}

#[test]
fn sigterm_does_not_wait_for_ever_on_a_hung_call() {
    let (mut served, mut puppets) = with_puppet("");
    let mut client = served.attach("hue");
    client.send(echo(1, ""));
    let mut hue = opened(&mut puppets);
    hue.expect("tools/call");
    served.daemon.as_ref().unwrap().signal(Signal::TERM);
    assert_eq!(failure(&client.reply()), ("stopped", "maybe"));
    assert!(served.daemon.as_mut().unwrap().wait().success());
}

#[test]
fn systemd_hears_of_readiness_and_its_watchdog_is_fed_even_if_it_stops_reading() {
    let mut served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    let path = served.sandbox.path("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut command = served.sandbox.sump(&["serve"]);
    command.env("NOTIFY_SOCKET", path).env("WATCHDOG_USEC", "3000");
    served.run(command);
    let mut said = [0; 64];
    for expected in ["READY=1", "WATCHDOG=1", "WATCHDOG=1"] {
        let size = systemd.recv(&mut said).unwrap();
        assert_eq!(&said[..size], expected.as_bytes());
    }
    // By then the socket's queue is long full.
    wait_until("a while has passed", || {
        (served.status()["uptime_ms"].as_u64()? > 1500).then_some(())
    });
    assert_eq!(text_of(&served.client().ask(call(1, "hue__echo", "alive"))), "alive");
}

#[test]
fn an_unused_server_is_stopped_and_the_next_call_starts_it() {
    let served =
        Served::start(Sandbox::new(), &fault_table("hue", "none", "idle_timeout = \"100ms\""));
    let mut client = served.attach("hue");
    client.ask(echo(1, ""));
    let idle = served.wait_for("hue", "state", "idle");
    assert!(idle["pid"].is_null() && idle["last_failure"].is_null() && idle["restarts"] == 0);
    client.send(echo(2, "back"));
    assert_eq!(text_of(&client.next()), "back");
}

#[test]
fn the_state_file_follows_the_status() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    served.client().ask(call(1, "hue__echo", ""));
    let state = wait_until("the state file has the call", || {
        let state: serde_json::Value =
            serde_json::from_str(&served.sandbox.read("sump/state.json")).ok()?;
        (state["servers"][0]["outcomes"]["result"] == 1).then_some(state)
    });
    assert_eq!((&state["version"], &state["pid"]), (&1.into(), &served.status()["pid"]));
}

#[test]
fn a_disk_that_is_full_or_stuck_costs_logs_and_state_but_no_call() {
    let sandbox = Sandbox::new();
    sandbox.write("sump/state.json/in the way", "");
    sandbox.write("sump/cache", "in the way");
    sandbox.write("sump/logs/marker", "");
    std::os::unix::fs::symlink("/dev/full", sandbox.path("sump/logs/full.log")).unwrap();
    let (fifo, mode) = (sandbox.path("sump/logs/stuck.log"), rustix::fs::Mode::RWXU);
    rustix::fs::mkfifoat(rustix::fs::CWD, fifo, mode).unwrap();
    let config = ["full", "stuck"].map(|name| fault_table(name, "stderr-flood", "")).concat();
    let served = Served::start(sandbox, &config);
    let mut client = served.client();
    for server in ["full", "stuck"] {
        for id in 0..30 {
            assert_eq!(
                text_of(&client.ask(call(id, &format!("{server}__echo"), "served"))),
                "served"
            );
        }
        wait_until("lines are counted as lost", || {
            (served.server(server)["log_dropped_lines"] != 0).then_some(())
        });
    }
}

#[test]
fn a_chatty_servers_logs_stay_within_max_log() {
    let served =
        Served::start(Sandbox::new(), &fault_table("hue", "stderr-flood", "max_log = \"300KiB\""));
    let mut client = served.attach("hue");
    (0..50).for_each(|id| drop(client.ask(echo(id, ""))));
    served.sandbox.run(&["stop"]).expect_code(0);
    let files = std::fs::read_dir(served.sandbox.path("sump/logs")).unwrap();
    let size: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!((100 * 1024..=300 * 1024).contains(&size), "{size}");
}

#[test]
fn era_handshake_opens_with_initialize_and_falls_back_if_that_is_refused() {
    let (served, mut puppets) = with_puppet("era = \"handshake\"");
    let client = served.attach("hue");
    client.send(echo(1, ""));
    let mut hue = puppets.next();
    let opening = hue.expect("initialize");
    hue.refuse(&opening, -32022);
    hue.accept_stateless(serde_json::json!({}));
    assert!(hue.expect("tools/call")["params"]["_meta"].is_object());
}

#[test]
fn a_tiny_max_message_does_not_lock_out_the_commands_that_steer_the_daemon() {
    let served =
        Served::configured(Sandbox::new(), &fault_table("hue", "none", "max_message = '1'"));
    served.sandbox.run(&["serve", "--background"]).expect_code(0);
    served.sandbox.run(&["status"]).expect_code(0);
    served.sandbox.run(&["stop"]).expect_code(0);
}

#[test]
fn an_unreadable_reply_through_the_daemon_is_a_failure_of_the_server_to_call() {
    let home = Sandbox::new();
    let spoil = r#""$0" fault none --era handshake | sed -u 's/"spoil"/NaN/'"#;
    let served = Served::start(home, &server_table("hue", &["sh", "-c", spoil, SUMP], ""));
    let said = served.sandbox.run(&["call", "hue.echo", "text=spoil"]).expect_code(3).stderr;
    assert!(said.contains("its reply cannot be read"), "{said}");
}

//! `sump demo`, whole and cut short.

#![cfg(target_os = "linux")]

use std::process::Command;

use rustix::process::Signal;

use crate::support::{Running, Sandbox, finish, is_running, wait_until};

fn demo(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    let mut command = sandbox.sump(&["demo"]);
    command.args(arguments).env("TMPDIR", sandbox.path("tmp"));
    command
}

fn left_no_file(sandbox: &Sandbox) -> bool {
    std::fs::read_dir(sandbox.path("tmp")).unwrap().count() == 0 && !sandbox.path("sump").exists()
}

#[test]
fn the_demo_freezes_explains_cures_and_cleans_up() {
    let sandbox = Sandbox::new();
    let figures = finish(&mut demo(&sandbox, &["--json"])).expect_code(0).json();
    let findings = figures["diagnosis"]["findings"].as_array().unwrap();
    let kinds: Vec<&str> = findings.iter().map(|it| it["kind"].as_str().unwrap()).collect();
    assert_eq!(
        kinds,
        ["unread_pipe", "deadlock", "thread_pileup", "fd_exhaustion", "listen_overflow"]
    );
    assert_eq!(figures["cure"]["answered"], 1100);
    assert_eq!(figures["cure"]["diagnosis"]["findings"], serde_json::json!([]));

    let cured = &figures["cure"]["diagnosis"]["servers"][0];
    for pid in
        findings[0]["pids"].as_array().unwrap().iter().chain([&cured["pid"], &cured["client"]])
    {
        wait_until("its processes have ended", || {
            (!is_running(pid.as_u64().unwrap() as u32)).then_some(())
        });
    }
    assert!(left_no_file(&sandbox));
}

/// Signals the demo once its daemon is frozen, and waits for the daemon and its server to end.
fn cut_short(signal: Signal) -> Sandbox {
    let sandbox = Sandbox::new();
    let output = std::fs::File::create(sandbox.path("output")).unwrap();
    let mut running =
        Running::start(demo(&sandbox, &[]).stdout(output.try_clone().unwrap()).stderr(output));
    wait_until("the daemon is frozen", || {
        sandbox.read("output").contains("never is").then_some(())
    });
    let child = |pid: u32| {
        let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        children.trim().parse::<u32>().unwrap()
    };
    let daemon = child(running.pid());
    let server = child(daemon);
    running.signal(signal);
    assert!(!running.wait().success());
    wait_until("both have ended", || (!is_running(daemon) && !is_running(server)).then_some(()));
    sandbox
}

#[test]
fn ctrl_c_leaves_no_process_and_no_file() {
    assert!(left_no_file(&cut_short(Signal::INT)));
}

#[test]
fn a_demo_that_is_killed_leaves_no_process() {
    cut_short(Signal::KILL);
}

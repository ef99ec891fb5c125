//! Trees whose client is this very process, among all the other tests' threads and children.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use super::{DEADLOCK, comes_to, is_healthy, says};
use crate::support::{Running, Sandbox, wait_until};

fn piped(code: &str) -> Running {
    let mut command = Command::new("sh");
    Running::start(
        command
            .args(["-c", code])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    )
}

#[test]
fn a_pipe_that_tokio_watches_but_never_reads_is_unread() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut command = tokio::process::Command::new("sh");
        command
            .args(["-c", "exec 3>&1; exec yes >&2"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let child = command.kill_on_drop(true).spawn().unwrap();
        let pid = child.id().unwrap();
        let report = tokio::task::spawn_blocking(move || comes_to(&Sandbox::new(), pid, DEADLOCK));
        says(&report.await.unwrap(), "does not read the stderr of yes");
    });
}

#[test]
fn a_siblings_freeze_is_not_laid_on_a_healthy_server() {
    let sandbox = Sandbox::new();
    let (sick, healthy) = (piped("exec yes >&2"), piped("exec cat"));
    wait_until("the sibling is frozen", || {
        sump_doctor::examine(sick.pid()).unwrap().has_problems().then_some(())
    });
    is_healthy(&sandbox, healthy.pid());
}

#[test]
fn a_writer_that_blocks_on_a_descriptor_it_borrowed_during_the_watch_is_found() {
    let mut server = piped("echo start >&2; read go; while :; do echo log >&2; done");
    let log = server.child.stderr.take().unwrap();
    wait_until("it has started", || (rustix::io::ioctl_fionread(&log).unwrap() > 0).then_some(()));
    let sandbox = Sandbox::new();
    let mut doctor = sandbox.sump(&["doctor", &server.pid().to_string(), "--patience", "5s"]);
    let mut doctor =
        Running::start(doctor.stdout(std::fs::File::create(sandbox.path("story")).unwrap()));
    let wchan = || std::fs::read_to_string(format!("/proc/{}/wchan", doctor.pid())).unwrap();
    wait_until("the doctor pauses", || wchan().contains("nanosleep").then_some(()));
    server.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    doctor.wait();
    assert!(sandbox.read("story").contains("is blocked writing"), "{}", sandbox.read("story"));
}

#[test]
fn looking_consumes_no_byte() {
    let mut server = piped("exec seq 100000 >&2");
    wait_until("the doctor has peeked", || {
        let remedies = sump_doctor::examine(server.pid()).unwrap().remedies;
        remedies.first()?.pipe.holds_protocol
    });
    let mut log = String::new();
    server.child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert!(log.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=100_000));
}

#[test]
fn a_pipe_that_may_carry_the_protocol_is_enlarged_and_never_drained() {
    let (mut output, shared) = std::io::pipe().unwrap();
    let code = "yes 'part of a reply' | head -n 20000 2>&1";
    let mut server =
        Running::start(Command::new("sh").args(["-c", code]).stdout(shared).stderr(Stdio::null()));
    let sandbox = Sandbox::new();
    let told = wait_until("the pipe is enlarged", || {
        let run = sandbox.run(&["doctor", &server.pid().to_string(), "--rescue", "--yes"]);
        run.stderr.contains("The rescue will").then(|| run.expect_code(0).stderr)
    });
    assert!(told.contains("stdout shares it"), "{told}");
    assert!(server.wait().success());
    let mut all = String::new();
    output.read_to_string(&mut all).unwrap();
    assert_eq!(all, "part of a reply\n".repeat(20_000));
}

#[test]
fn a_rescue_asks_first_and_keeps_the_log_without_its_secrets() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("sh");
    command
        .args(["-c", "yes \"token $HUE_TOKEN\" | head -n 20000 >&2"])
        .env("HUE_TOKEN", "hunter2hunter2");
    let mut server = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
    let arguments = ["doctor", &server.pid().to_string(), "--rescue"];
    let refused = wait_until("the doctor asks", || {
        Some(sandbox.run(&arguments)).filter(|run| run.stderr.contains("Go ahead?"))
    });
    assert!(refused.expect_code(1).stderr.contains("will then run"));
    assert!(!sandbox.path("sump/logs").exists() && server.child.try_wait().unwrap().is_none());

    let mut rescue = Running::start(
        sandbox.sump(&arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()),
    );
    rescue.child.stdin.take().unwrap().write_all(b"y\n").unwrap();
    assert!(rescue.wait().success() && server.wait().success());
    let file = std::fs::read_dir(sandbox.path("sump/logs")).unwrap().next().unwrap().unwrap();
    assert_eq!(std::fs::read_to_string(file.path()).unwrap(), "token ***\n".repeat(20_000));
}

#[test]
fn a_log_that_holds_json_rpc_is_not_drained() {
    let server = piped(r#"exec yes '{"jsonrpc":"2.0"}' 3>&1 >&2"#);
    let remedy =
        wait_until("it is frozen", || sump_doctor::examine(server.pid()).unwrap().remedies.pop());
    assert!(
        matches!(remedy.action, sump_doctor::Action::Enlarge { because } if because.contains("JSON-RPC"))
    );
}

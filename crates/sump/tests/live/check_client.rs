//! `sump check client`: every check has a client that fails it and one that passes.

use std::path::Path;

use rustix::process::Signal;

use crate::support::verdicts::Verdicts;
use crate::support::{Running, SUMP, Sandbox, is_running, peers, repository, wait_until};

/// A shell client that may use `calls`, which prints three of them.
fn shell(script: &str) -> String {
    let call = r#""method":"tools/call","params":{"name":"echo","arguments":{"text":"hi"}}"#;
    format!(r#"calls() {{ printf '{{"id":%s,{call}}}\n' 1 2 3; }}; {script}"#)
}

/// Lets the server inherit stderr.
const PIPELINE: &str = r#"calls | "$SUMP_CHECK_SERVER" >/dev/null"#;

/// For clients that end by themselves, however loaded the machine is.
const PATIENT: &str = "client --timeout 60s";

fn check(options: &str, command: &[&str]) -> Verdicts {
    Verdicts::of(&Sandbox::new(), options, command)
}

#[test]
fn a_program_that_never_calls_is_not_tested_and_does_not_exit_0() {
    check(PATIENT, &["true"]).expect_all("not_tested", 1).expect_words(
        "none",
        "detail",
        "never started",
    );
    let starts_only = check(&format!("{PATIENT} --only dies-at-start"), &["{server}"]);
    starts_only.expect_all("not_tested", 1).expect_words("none", "detail", "never called");
}

#[test]
fn a_client_that_lets_the_server_inherit_stderr_drains_it_and_shows_its_last_words() {
    let only = "stderr-flood,stderr-no-newline,stderr-binary,dies-at-start,dies-mid-call";
    check(&format!("{PATIENT} --only {only}"), &["sh", "-c", &shell(PIPELINE)])
        .expect_all("pass", 0);
}

#[test]
fn a_client_that_discards_stderr_fails_to_show_why_the_server_died() {
    let quiet = shell(&format!("{PIPELINE} 2>/dev/null"));
    check(&format!("{PATIENT} --only stderr-flood,dies-mid-call"), &["sh", "-c", &quiet])
        .expect("fail", "dies-mid-call")
        .expect_words("dies-mid-call", "fix", "quote the end of its stderr");
}

#[test]
fn a_program_that_fails_with_a_healthy_server_passes_nothing() {
    let failing = shell(&format!("{PIPELINE}; exit 4"));
    check(PATIENT, &["sh", "-c", &failing]).expect("fail", "none").expect("pass", "");
}

#[test]
fn draining_only_after_giving_up_is_not_draining() {
    let script = shell(&format!(
        r#"grep -q 'fault none' {{server}} && {{ {PIPELINE}; exit; }}
        mkfifo stalled closed
        {{ calls; read -r _ <stalled; exec >&-; echo >closed; }} | {{server}} 2>&1 >/dev/null |
            {{ read -r _; sleep 2; echo >stalled; read -r _ <closed; cat >/dev/null; }}"#
    ));
    check(&format!("{PATIENT} --only stderr-flood"), &["sh", "-c", &script])
        .expect_all("fail", 1)
        .expect_words("stderr-flood", "detail", "gave up");
}

#[test]
fn a_server_that_the_client_left_in_another_session_is_reported_and_ends_with_the_check() {
    let sandbox = Sandbox::new();
    let script = shell("{ calls | setsid sh -c 'echo $$ >server; exec {server}' & } | head -n 3");
    Verdicts::of(&sandbox, "client --timeout 12s --only ignores-stop", &["sh", "-c", &script])
        .expect_words("ignores-stop", "detail", "left the server running");
    let server = sandbox.read("server").trim().parse().unwrap();
    wait_until("the server is gone", || (!is_running(server)).then_some(()));
}

#[test]
fn an_interrupt_ends_the_program_and_its_server() {
    let sandbox = Sandbox::new();
    let script = "echo $$ >client; sleep 300 | sh -c 'echo $$ >server; exec {server}'";
    let args = ["check", "client", "--timeout", "5m", "--", "sh", "-c", script];
    let mut check = Running::start(&mut sandbox.sump(&args));
    let pids = ["client", "server"]
        .map(|name| wait_until("both run", || sandbox.read(name).trim().parse::<u32>().ok()));
    check.signal(Signal::INT);
    assert_eq!(check.wait().code(), Some(3));
    wait_until("both are gone", || (!pids.into_iter().any(is_running)).then_some(()));
}

#[test]
fn wrong_usage_is_named_before_anything_runs() {
    for (args, words) in [
        ("--only stderr-flod -- true", "stderr-flood"),
        ("--timeout 0s -- true", "timeout"),
        ("--junit missing/report.xml -- true", "missing/report.xml"),
        ("-- no-such-program", "no-such-program"),
    ] {
        let args: Vec<_> = ["check", "client"].into_iter().chain(args.split(' ')).collect();
        assert!(Sandbox::new().run(&args).expect_code(2).stderr.contains(words), "{args:?}");
    }
}

fn incident(options: &str, rest: &[&str]) -> Verdicts {
    let client = [peers::python(), peers::script("clients/incident.py")];
    check(options, &[&[client[0].as_str(), &client[1]], rest, &["{server}"]].concat())
}

#[test]
#[ignore = "needs Python"]
fn the_incidents_client_fails_draining_and_every_deadline() {
    let fails = "stderr-flood,stderr-no-newline,stderr-binary,hangs-at-start,never-answers,\
        stops-reading,stdout-text,endless-line,closes-stdout,grandchild-keeps-pipes,ignores-stop";
    incident(&format!("client --timeout 10s --only {fails}"), &["piped"])
        .expect("fail", fails)
        .expect_words("stderr-flood", "findings", "does not read the stderr");
}

#[test]
#[ignore = "needs Python"]
fn a_draining_thread_cures_the_flood_but_not_the_blocked_write() {
    incident("client --timeout 10s --only stderr-flood,stops-reading", &["drained"])
        .expect("pass", "stderr-flood")
        .expect("fail", "stops-reading");
}

#[test]
#[ignore = "needs Python"]
fn a_client_that_keeps_an_endless_line_is_stopped_at_the_memory_limit() {
    incident(&format!("{PATIENT} --only endless-line"), &["drained"]).expect_words(
        "endless-line",
        "detail",
        "grew by more than 256",
    );
}

#[test]
#[ignore = "needs Python"]
fn a_drain_and_a_read_timeout_are_not_enough() {
    let fails = "stderr-binary,dies-at-start,dies-mid-call,stops-reading,stdout-text,\
        ignores-stop,replies-late,notification-flood,huge-reply";
    let client = [&peers::python(), &peers::script("clients/careless.py"), "{server}"];
    check(&format!("client --timeout 30s --only {fails},grandchild-keeps-pipes"), &client)
        .expect("fail", fails)
        .expect("advice", "grandchild-keeps-pipes")
        .expect_words("replies-late", "detail", "took the late reply");
}

#[test]
#[ignore = "needs Python"]
fn select_on_a_buffered_reader_fails_only_the_check_that_names_it() {
    let client = [&peers::python(), &peers::script("clients/selecting.py"), "{server}"];
    check(&format!("{PATIENT} --only stdout-text,notification-flood,shared-write"), &client)
        .expect("pass", "stdout-text,notification-flood")
        .expect("fail", "shared-write")
        .expect_words("shared-write", "fix", "`select` only with raw reads");
}

fn example(name: &str) -> String {
    repository("examples/clients").join(name).to_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs Python"]
fn the_python_pattern_passes_everything() {
    check(PATIENT, &[&peers::python(), &example("client.py"), "{server}"]).expect_all("pass", 0);
}

#[test]
#[ignore = "needs Node"]
fn the_node_pattern_passes_everything() {
    check(PATIENT, &[&peers::node(), &example("client.mjs"), "{server}"]).expect_all("pass", 0);
}

#[test]
#[ignore = "needs Go"]
fn the_go_pattern_passes_everything() {
    let sandbox = Sandbox::new();
    let mut build = sandbox.command(peers::installed("conda/bin/go"));
    build.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"));
    // The first build compiles the standard library, which can outlast a test's patience.
    assert!(
        build.args(["build", "-o", "client", &example("client.go")]).status().unwrap().success()
    );
    Verdicts::of(&sandbox, PATIENT, &["./client", "{server}"]).expect_all("pass", 0);
}

#[test]
#[ignore = "needs cargo, to build the example"]
fn the_rust_pattern_passes_everything() {
    let mut build = std::process::Command::new(env!("CARGO"));
    build.args(["build", "--workspace", "--example", "three_calls"]).current_dir(repository(""));
    assert!(build.status().unwrap().success());
    let client = Path::new(SUMP).with_file_name("examples/three_calls");
    check(PATIENT, &[client.to_str().unwrap(), "{server}"]).expect_all("pass", 0);
}

#[test]
fn the_patterns_in_the_manual_are_the_programs_that_are_checked() {
    let read = |path: &str| std::fs::read_to_string(repository(path)).unwrap();
    let unindented = |text: &str| text.lines().map(str::trim_start).collect::<Vec<_>>().join("\n");
    let page = read("docs/writing-a-client.md");
    for (language, program) in [
        ("python", "examples/clients/client.py"),
        ("js", "examples/clients/client.mjs"),
        ("go", "examples/clients/client.go"),
        ("rust", "crates/sump-client/examples/three_calls.rs"),
    ] {
        let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
        let pattern = unindented(rest.split_once("```").unwrap().0);
        assert!(unindented(&read(program)).contains(&pattern), "the page differs from {program}");
    }
}

/// Checks a client of sump's own against every fault. Only the faults that need a deadline get a
/// short one, so that the others pass however slowly the machine moves their bytes.
#[track_caller]
fn passes_everything(run: impl Fn(&str, &[&str]) -> Verdicts) {
    const NEED_A_DEADLINE: [&str; 5] =
        ["hangs-at-start", "never-answers", "stops-reading", "endless-line", "replies-late"];
    let listed = Sandbox::new().run(&["fault", "--json"]).json();
    let names = listed["faults"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    let (waiting, others): (Vec<_>, Vec<_>) = names.partition(|it| NEED_A_DEADLINE.contains(it));
    let short = ["--start-timeout", "5s", "--write-timeout", "5s", "--timeout", "5s"];
    for (faults, limits) in [(waiting, &short[..]), (others, &[])] {
        run(&format!("{PATIENT} --only {}", faults.join(",")), limits).expect_all("pass", 0);
    }
}

#[test]
#[ignore = "needs Python"]
fn wrap_cures_the_incidents_client_of_everything() {
    passes_everything(|options, limits| {
        incident(options, &[&["piped", SUMP, "wrap"], limits, &["--"]].concat())
    });
}

#[test]
fn sump_call_passes_everything() {
    passes_everything(|options, limits| {
        check(options, &[&[SUMP, "call", "echo", "text=hi"], limits, &["--", "{server}"]].concat())
    });
}

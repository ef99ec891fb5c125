//! Targets, snapshots, rights and the list of servers.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use sump_doctor::{Evidence, Kind};

use super::{DEADLOCK, FROZEN, Tree, comes_to, look};
use crate::support::{Running, SUMP, Sandbox, finish, repository, wait_until};

#[test]
fn a_target_that_does_not_exist_is_wrong_usage() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "");
    for (target, cause) in [
        ("4000000000", "no running process 4000000000"),
        ("no-such-name", "no process is named no-such-name"),
        ("./plain", "is not a socket"),
        ("./missing.sock", "No such file"),
    ] {
        let run = sandbox.run(&["doctor", target]).expect_code(2);
        assert!(run.stderr.contains(cause), "{run:?}");
    }
}

#[test]
fn a_snapshot_tells_the_same_story_and_holds_no_secret() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("sh");
    command.args(["-c", &format!(": >ready; {FROZEN}"), "--api-key", "hunter2", "opaque-value"]);
    let tree = Tree::of(command.env("HUE_TOKEN", "opaque-value"), sandbox);
    let story = tree.comes_to(DEADLOCK).to_string();
    let snapshot = tree.sandbox.read("snapshot.json");
    assert!(!snapshot.contains("hunter2") && !snapshot.contains("opaque"), "{snapshot}");
    tree.sandbox.write("saved.json", format!("\u{feff}{snapshot}\r\n"));
    assert_eq!(tree.sandbox.run(&["doctor", "--load", "saved.json"]).expect_code(1).stdout, story);
}

#[test]
#[ignore = "needs bash and Perl"]
fn the_commands_in_the_evidence_show_what_it_claims() {
    let tree = Tree::shell(FROZEN);
    let report = tree.comes_to(DEADLOCK);
    let run = |evidence: &Evidence| {
        finish(tree.sandbox.command("bash").args(["-c", &evidence.command])).stdout
    };
    let shown: Vec<String> = report.findings[0].evidence.iter().map(run).collect();
    assert!(shown[0].contains("pipe_w") && shown[1].matches("/log").count() == 2, "{shown:?}");
    let fill = sump_doctor::count(shown[2].parse().unwrap());
    assert!(report.findings[0].summary.contains(&fill), "{shown:?}");
}

#[test]
fn a_freeze_exits_1_though_the_reader_of_the_report_has_left() {
    let (sandbox, snapshot) =
        (Sandbox::new(), repository("crates/sump-doctor/tests/incident.json"));
    for flags in [&[][..], &["--json"]] {
        let (_, output) = std::io::pipe().unwrap();
        let mut doctor = sandbox.sump(&["doctor", "--load"]);
        doctor.arg(&snapshot).args(flags).stdout(output);
        assert_eq!(Running::start(&mut doctor).wait().code(), Some(1));
    }
}

#[test]
fn a_bad_snapshot_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    for (text, cause) in [
        (r#"{"version": 9}"#, "has version 9"),
        (r#"{"version": 1}"#, "missing field"),
        ("", "not a snapshot"),
    ] {
        sandbox.write("bad.json", text);
        let run = sandbox.run(&["doctor", "--load", "bad.json"]).expect_code(2);
        assert!(run.stderr.contains(cause) && run.stderr.contains("bad.json"), "{run:?}");
    }
}

#[test]
fn a_name_finds_its_process_and_cannot_act_on_the_terminal() {
    let sandbox = Sandbox::new();
    let name = format!("\x1b[2Jnap{}", std::process::id());
    sandbox.write(&name, ": >ready; kill -STOP $$");
    let tree = Tree::of(sandbox.command("sh").arg(&name), sandbox);
    tree.comes_to(&["frozen stopped"]);
    let story = finish(tree.sandbox.sump(&["doctor", &name]).env("CLICOLOR_FORCE", "1"))
        .expect_code(1)
        .stdout;
    assert!(story.contains(r"\u{1b}[2Jnap") && !story.contains("\x1b[2J"), "{story}");
}

#[test]
fn a_server_whose_client_has_gone_is_an_orphan() {
    let sandbox = Sandbox::new();
    sandbox.write("mcp-weather", "while :; do sleep 600; done");
    let mut server = Running::start(
        sandbox
            .command("sh")
            .arg("mcp-weather")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null()),
    );
    let [attended, _] = look(&sandbox, server.pid());
    assert!(!attended.has_problems(), "{attended}");
    drop((server.child.stdin.take(), server.child.stdout.take()));
    comes_to(&sandbox, server.pid(), &["warning orphan"]);
}

#[test]
fn servers_are_listed_with_their_stderr_and_their_duplicates() {
    let sandbox = Sandbox::new();
    sandbox.write("mcp-weather", "read request");
    let code = "mkfifo a b c d; sh mcp-weather <a >b 2>one.log & sh mcp-weather <c >d 2>/dev/null &
        exec 3>a 4<b 5>c 6<d; : >ready; exec sleep 600";
    let tree = Tree::of(sandbox.command("sh").args(["-c", code]), sandbox);
    let report = wait_until("both have started", || {
        Some(tree.comes_to(&[])).filter(|it| it.servers.len() == 2)
    });
    assert!(report.servers.iter().any(|server| server.stderr.ends_with("/one.log")), "{report}");
    assert!(
        report.findings.iter().any(|it| it.kind == Kind::Duplicate && it.pids.len() == 2),
        "{report}"
    );
}

/// Root lends an id that has no other process. Anybody else is an ordinary user already.
fn as_ordinary_user(command: &mut Command) -> &mut Command {
    let id = 3_000_000 + std::process::id();
    if rustix::process::geteuid().is_root() { command.uid(id).gid(id) } else { command }
}

#[test]
fn an_ordinary_user_sees_its_own_freeze_and_never_calls_a_strangers_process_healthy() {
    let sandbox = Sandbox::new();
    std::fs::set_permissions(sandbox.path(""), std::fs::Permissions::from_mode(0o777)).unwrap();
    // Copied by another process: a file that this one had open for writing could not be run.
    finish(sandbox.command("cp").args([SUMP, "doctor"])).expect_code(0);
    let mut command = sandbox.command("sh");
    let tree =
        Tree::of(as_ordinary_user(command.args(["-c", &format!(": >ready; {FROZEN}")])), sandbox);
    tree.comes_to(DEADLOCK);
    let doctor = |arguments: &[&str]| {
        finish(as_ordinary_user(tree.sandbox.command("./doctor").arg("doctor").args(arguments)))
    };
    assert_eq!(
        doctor(&[&tree.pid(), "--json"]).expect_code(1).json()["findings"][1]["kind"],
        "deadlock"
    );

    if rustix::process::geteuid().is_root() {
        assert_eq!(doctor(&["--json"]).expect_code(1).json()["findings"][1]["kind"], "deadlock");
        let stranger = Tree::shell("exec sleep 600");
        let story = doctor(&[&stranger.pid()]).expect_code(3).stdout;
        assert!(story.contains("too little to tell") && story.contains("try sudo"), "{story}");
    }
}

#[test]
#[ignore = "needs root, to mount a /proc of its own"]
fn a_process_that_hidepid_hides_is_not_said_to_be_missing() {
    let hidden = Tree::shell("exec sleep 600");
    let sandbox = &hidden.sandbox;
    std::fs::set_permissions(sandbox.path(""), std::fs::Permissions::from_mode(0o777)).unwrap();
    finish(sandbox.command("cp").args([SUMP, "doctor"])).expect_code(0);
    let script = r#"mount -t proc -o "hidepid=$0" proc /proc &&
        exec setpriv --reuid "$1" --regid "$1" --clear-groups ./doctor doctor "$2""#;
    let user = (4_000_000 + std::process::id()).to_string();
    for level in ["1", "2"] {
        let doctor = |target: &str| {
            finish(
                sandbox
                    .command("unshare")
                    .args(["--mount", "sh", "-c", script, level, &user, target]),
            )
        };
        assert!(doctor(&hidden.pid()).expect_code(3).stderr.contains("exists, but /proc hides it"));
        assert!(doctor("no-such-name").expect_code(2).stderr.contains("hidepid"));
        assert!(doctor("2000000000").expect_code(2).stderr.contains("no running process"));
    }
}

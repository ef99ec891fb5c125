//! `sump doctor` on a corpus of live process trees.

#![cfg(target_os = "linux")]

mod command;
mod describe;
mod incident;
mod node;
mod python;
mod rust;
mod shell;
mod wrap;

use std::process::{Command, Stdio};

use serde_json::Value;
use sump_doctor::{Report, Severity, Snapshot};

use crate::support::{Running, Sandbox, repository, wait_until};

const DEADLOCK: &[&str] = &["frozen unread_pipe", "frozen deadlock"];

/// A shell that awaits a reply from a child, whose log it does not read.
const FROZEN: &str = "mkfifo out log; yes 3>out 2>log 1>&2 & exec 3<out 4<log; read reply <&3";

/// A running tree. It makes the file `ready` once it has started.
struct Tree {
    top: Running,
    sandbox: Sandbox,
}

impl Tree {
    fn start(program: &str, arguments: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(program);
        Self::of(command.args(arguments), sandbox)
    }

    fn of(command: &mut Command, sandbox: Sandbox) -> Self {
        let top = Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
        let tree = Self { top, sandbox };
        tree.makes("ready");
        tree
    }

    fn shell(code: &str) -> Self {
        Self::start("sh", &["-c", &format!(": >ready; {code}")])
    }

    fn script(program: &str, file: &str, name: &str) -> Self {
        let file = repository("crates/sump/tests/live/doctor/corpus").join(file);
        Self::start(program, &[file.to_str().unwrap(), name])
    }

    #[track_caller]
    fn makes(&self, file: &str) {
        wait_until(&format!("the tree makes {file}"), || {
            self.sandbox.path(file).exists().then_some(())
        });
    }

    fn pid(&self) -> String {
        self.top.pid().to_string()
    }

    #[track_caller]
    fn comes_to(&self, expected: &[&str]) -> Report {
        comes_to(&self.sandbox, self.top.pid(), expected)
    }

    #[track_caller]
    fn is_healthy(&self) {
        is_healthy(&self.sandbox, self.top.pid());
    }

    fn rescue(&self) -> Running {
        let log = std::fs::File::create(self.sandbox.path("rescue.txt")).unwrap();
        let mut command = self.sandbox.sump(&["doctor", &self.pid(), "--rescue", "--yes"]);
        Running::start(command.stdout(Stdio::null()).stderr(log))
    }
}

/// What is more than a note, as "severity kind".
fn problems(report: &Report) -> Vec<String> {
    let word = |value: Value| value.as_str().unwrap().to_owned();
    let grave = report.findings.iter().filter(|finding| finding.severity != Severity::Note);
    grave
        .map(|it| {
            format!("{} {}", word(serde_json::json!(it.severity)), word(serde_json::json!(it.kind)))
        })
        .collect()
}

/// Runs the doctor once. Gives its report, and the report of a user who is denied `syscall`.
#[track_caller]
fn look(sandbox: &Sandbox, pid: u32) -> [Report; 2] {
    let run = sandbox.run(&["doctor", &pid.to_string(), "--json", "--save", "snapshot.json"]);
    let printed = run.json();
    let mut snapshot = Snapshot::from_json(sandbox.read("snapshot.json").as_bytes()).unwrap();
    let report = sump_doctor::diagnose(&snapshot);
    assert_eq!(printed, serde_json::json!(report));
    run.expect_code(report.has_problems().into());
    for thread in snapshot.processes.iter_mut().flat_map(|process| &mut process.threads) {
        (thread.on, thread.untimed) = (None, false);
    }
    [report, sump_doctor::diagnose(&snapshot)]
}

/// A tree takes its time to fall ill, so the doctor looks until it has.
#[track_caller]
fn comes_to(sandbox: &Sandbox, pid: u32, expected: &[&str]) -> Report {
    let [report, unprivileged] = wait_until(&format!("the doctor finds {expected:?}"), || {
        let reports = look(sandbox, pid);
        println!("{}", reports[0]);
        (problems(&reports[0]) == expected).then_some(reports)
    });
    assert_eq!(problems(&unprivileged), expected, "{unprivileged}");
    report
}

/// Twice, since the first look may catch the tree before its pipes are full.
#[track_caller]
fn is_healthy(sandbox: &Sandbox, pid: u32) {
    for report in [look(sandbox, pid), look(sandbox, pid)].iter().flatten() {
        assert!(!report.has_problems() && !report.blind, "{report}");
    }
}

#[track_caller]
fn says(report: &Report, words: &str) {
    assert!(report.findings.iter().any(|finding| finding.summary.contains(words)), "{report}");
}

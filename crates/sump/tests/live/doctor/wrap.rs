//! sump's own trees. It keeps an unread end of each server's stdin and a watchdog that waits on it,
//! and neither may look like a freeze.

use std::io::Write;
use std::process::Stdio;

use super::{Tree, says};
use crate::support::Sandbox;

fn wrapped(code: &str) -> Tree {
    let sandbox = Sandbox::new();
    let mut command = sandbox.sump(&["wrap", "--", "sh", "-c", &format!(": >ready; {code}")]);
    Tree::of(command.stdin(Stdio::piped()), sandbox)
}

#[test]
fn an_idle_server_gives_not_even_a_note() {
    let tree = wrapped("echo started >&2; read request");
    tree.is_healthy();
    let report = tree.comes_to(&[]);
    assert!(report.findings.is_empty() && report.servers.len() == 1, "{report}");
}

#[test]
fn a_chatty_server_is_healthy() {
    wrapped("while :; do seq 20000 >&2; sleep 0.1; done").is_healthy();
}

#[test]
fn requests_that_wait_for_a_slow_server_are_healthy() {
    let mut tree = wrapped("read request; exec sleep 600");
    let padding = "x".repeat(30_000);
    for id in 1..=4 {
        let call = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{padding}"}}}}"#
        );
        writeln!(tree.top.child.stdin.as_mut().unwrap(), "{call}").unwrap();
    }
    tree.is_healthy();
}

#[test]
fn a_stopped_server_is_found_under_sump_too() {
    says(&wrapped("kill -STOP $$").comes_to(&["frozen stopped"]), "is stopped by a signal");
}

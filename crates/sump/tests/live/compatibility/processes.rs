//! Processes of the first release, f800149, that still run after an upgrade.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::lines::{Lines, echo, text_of};
use crate::support::served::{Served, fault_table};
use crate::support::site::Site;
use crate::support::{SUMP, Sandbox, finish, repository, wait_until};

/// Puts `program` at the path from which the sandbox runs sump, as an installer would.
fn install(home: &Sandbox, program: impl AsRef<Path>) -> PathBuf {
    // If this process wrote the file, another test's child could inherit it open for writing, and
    // the kernel would refuse to run it.
    finish(home.command("cp").arg(program.as_ref()).arg("installing")).expect_code(0);
    fs::rename(home.path("installing"), home.path("installed")).unwrap();
    home.path("installed")
}

fn first_release(home: &Sandbox) -> Command {
    let program = repository("target/previous/bin/sump");
    assert!(program.exists(), "{} is missing: run `.ci/run previous`", program.display());
    home.command(install(home, program))
}

/// Whether the process runs the installed program, and not one that has since been replaced.
fn runs_the_upgrade(home: &Sandbox, pid: &Value) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).unwrap()
        == home.path("installed").canonicalize().unwrap()
}

#[test]
#[ignore = "needs the first release, which `.ci/run previous` builds"]
fn a_connect_of_the_first_release_starts_this_daemon() {
    let served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    let home = &served.sandbox;
    let (_connect, mut client) = Lines::start(first_release(home).args(["connect", "hue"]));
    client.open();
    assert_eq!(text_of(&client.ask(echo(1, "before"))), "before");
    install(home, SUMP);
    assert!(!runs_the_upgrade(home, &served.status()["pid"]));

    served.kill();
    // The first call may still be written to the old connection, and be lost with it.
    let reply = wait_until("a call is answered", || {
        Some(client.ask(echo(2, "after"))).filter(|reply| reply.get("result").is_some())
    });
    assert_eq!(text_of(&reply), "after");
    assert!(runs_the_upgrade(home, &served.status()["pid"]));
}

#[test]
#[ignore = "needs the first release, which `.ci/run previous` builds"]
fn a_daemon_of_the_first_release_reaches_a_remote_server_through_this_relay() {
    let far = Site::new(&fault_table("hue", "none", ""));
    let (url, token) = (far.url("/mcp/hue"), &far.token);
    let config =
        format!("[servers.far]\nurl = \"{url}\"\nheaders.Authorization = \"Bearer {token}\"\n");
    let mut near = Served::configured(Sandbox::new(), &config);
    let mut serve = first_release(&near.sandbox);
    serve.arg("serve");
    near.run(serve);
    install(&near.sandbox, SUMP);

    assert_eq!(text_of(&near.attach("far").ask(echo(1, "hi"))), "hi");
    assert!(!runs_the_upgrade(&near.sandbox, &near.status()["pid"]));
    assert!(runs_the_upgrade(&near.sandbox, &near.server("far")["pid"]));
}

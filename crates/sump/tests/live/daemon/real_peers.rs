//! The official clients through `connect`, and the examples.

use crate::support::lines::text_of;
use crate::support::peers::{node, npm, python, script};
use crate::support::served::{Served, call, server_table};
use crate::support::{SUMP, Sandbox, finish, repository};

/// Runs each official client in each era, and gives what it printed after the revision.
fn official_clients(served: &Served, server: &str, only_tool: &str) -> Vec<String> {
    let mut outputs = Vec::new();
    for (interpreter, client) in [(python(), "client.py"), (node(), "client.mjs")] {
        for (era, revision) in [("handshake", "2025-11-25\n"), ("stateless", "2026-07-28\n")] {
            let mut command = served.sandbox.command(&interpreter);
            command.args([&script(&format!("wrap/{client}")), era, SUMP, "connect", server]);
            command.env("ONLY_TOOL", only_tool);
            let printed = finish(&mut command).expect_code(0).stdout;
            outputs.push(
                printed
                    .strip_prefix(revision)
                    .unwrap_or_else(|| panic!("{client}: {printed}"))
                    .into(),
            );
        }
    }
    outputs
}

#[test]
#[ignore = "needs the official SDKs"]
fn official_clients_of_both_eras_elicit_from_a_python_server_in_each_era_and_outlive_it() {
    let command = [python(), script("wrap/server.py")];
    let table =
        |era: &str| server_table(era, &[&command[0], &command[1]], &format!("era = {era:?}"));
    let served = Served::start(Sandbox::new(), &(table("auto") + &table("handshake")));
    for server in ["auto", "handshake"] {
        assert_eq!(
            official_clients(&served, server, ""),
            ["dimmed the hall\ndimmed the hall\n"; 4]
        );
    }
}

#[test]
#[ignore = "needs the official SDKs"]
fn official_clients_of_both_eras_share_and_elicit_from_a_server_of_the_handshake_era_alone() {
    let command = [&*node(), &*npm("mcp-server-everything"), "stdio"];
    let served = Served::start(Sandbox::new(), &server_table("everything", &command, ""));
    for printed in official_clients(&served, "everything", "trigger-elicitation-request") {
        assert!(printed.contains("Name: hall"), "{printed}");
    }
    assert_eq!(served.server("everything")["restarts"], 0);
}

#[test]
#[ignore = "needs Python"]
fn the_home_example_works_from_its_python_client() {
    let mut served = Served::configured(Sandbox::new(), "");
    let config = repository("examples/home/sump.toml");
    served.run(served.sandbox.sump(&["serve", "--config", config.to_str().unwrap()]));
    let run = |args: &[&str]| {
        finish(
            served.sandbox.command(python()).arg(repository("examples/home/client.py")).args(args),
        )
    };
    assert_eq!(run(&["lights__set", r#"{"level": 40}"#]).expect_code(0).stdout, "lights at 40%\n");
    assert!(run(&["garage__get"]).expect_code(1).stderr.contains("lights, heating, blinds"));
    for (device, expected) in [("lights", "40%"), ("heating", "0%"), ("blinds", "0%")] {
        let reply = served.client().ask(call(1, &format!("{device}__get"), ""));
        assert_eq!(text_of(&reply), format!("{device} at {expected}"));
    }
}

//! Configs at the edge of what is allowed, and clients' files as the daemon's config.

use serde_json::json;
use sump_core::limits::LIMIT_KEYS;

use crate::support::lines::{echo, text_of};
use crate::support::served::{Served, call, fault_table};
use crate::support::{SUMP, Sandbox, finish, wait_until};

/// Each limit with a value just under the largest that it takes. Tests check for overflow.
fn largest_limits() -> impl Iterator<Item = (&'static str, &'static str)> {
    LIMIT_KEYS.iter().map(|key| match key.value_name() {
        "DURATION" => (key.name, "3650d"),
        _ => (key.name, "72057594037920000"),
    })
}

#[test]
fn the_largest_limits_overflow_nothing_in_the_daemon() {
    let limits: String = largest_limits().map(|it| format!("{} = '{}'\n", it.0, it.1)).collect();
    let daemon = "max_connections = 4294967295\nlist_timeout = '3650d'\n\
                  keep_history = '3650d'\nmax_history = '72057594037920000'";
    let server = fault_table("hue", "none", "effect = 'read'\ncache = '3650d'\nlane = 'home'");
    let config = format!("[defaults]\n{limits}[daemon]\n{daemon}\n{server}");
    let mut served = Served::start(Sandbox::new(), &config);
    for id in [1, 2] {
        assert_eq!(text_of(&served.client().ask(call(id, "hue__echo", "hello"))), "hello");
    }
    for command in [&["tools"][..], &["status"], &["restart", "hue"], &["stop"]] {
        served.sandbox.run(command).expect_code(0);
    }
    assert!(served.daemon.as_mut().unwrap().wait().success());
}

#[test]
fn the_largest_limits_overflow_nothing_in_wrap_or_the_library() {
    let flag = |(key, value): (&str, _)| format!("--{}={value}", key.replace('_', "-"));
    let flags: Vec<String> = largest_limits().map(flag).collect();
    let sandbox = Sandbox::new();
    let mut call = sandbox.sump(&["call", "echo", "text=hello"]);
    call.args(&flags).args(["--", SUMP, "wrap"]).args(&flags).args(["--", SUMP, "fault", "none"]);
    assert_eq!(finish(&mut call).expect_code(0).stdout, "hello\n");
}

#[test]
fn an_edit_that_overflows_a_number_or_the_stack_is_only_a_broken_edit() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let nested = format!("{{{}=", ["a"; 70].join(".")).repeat(70) + "1" + &"}".repeat(70);
    for (edit, cause) in [
        ("defaults.timeout = '18446744073709551615s 1000ms'".into(), "too large"),
        (format!("x = {nested}"), "levels deep"),
    ] {
        served.configure(&edit);
        wait_until(cause, || served.status()["config_error"].as_str()?.find(cause));
        assert_eq!(text_of(&served.attach("hue").ask(echo(1, "alive"))), "alive");
    }
}

#[test]
fn a_projects_file_is_served_as_its_client_would_despite_an_entry_that_cannot_be() {
    let script = format!("echo \"$K\" > started; exec '{SUMP}' fault none");
    let good = json!({"command": "sh", "args": ["-c", script], "env": {"K": "${workspaceFolderBasename}"}});
    let asks = json!({"command": "sh", "env": {"K": "${input:key}"}});
    let mut served = Served::configured(Sandbox::new(), "");
    let file = json!({"servers": {"asks": asks, "good": good}}).to_string();
    served.sandbox.write("shop/.vscode/mcp.json", file);
    served.run(served.sandbox.sump(&["serve", "--config", "shop/.vscode/mcp.json"]));
    assert_eq!(text_of(&served.attach("good").ask(echo(1, "hello"))), "hello");
    assert_eq!(served.sandbox.read("shop/started"), "shop\n");
}

//! However `wrap` ends, the server's whole group ends too.

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use super::{Stage, wrap};
use crate::support::lines::{Lines, echo, request, text_of};
use crate::support::{SUMP, Sandbox, sessions, wait_until};

/// A launcher, a child of it that nothing but SIGKILL ends, and a bystander.
const STUBBORN: [&str; 4] = ["sh", "-c", r#"sleep 600 & "$0" fault ignores-stop; exit"#, SUMP];

#[test]
fn nothing_is_left_after_the_end_of_input_or_any_signal() {
    for signal in
        [None, Some(Signal::TERM), Some(Signal::INT), Some(Signal::HUP), Some(Signal::KILL)]
    {
        let home = Sandbox::new();
        let (mut wrap, mut client) =
            Lines::start(&mut wrap(&home, "--stop-timeout 100ms", &STUBBORN));
        client.open();
        assert_eq!(sessions::survivors(&home).len(), 3);
        match signal {
            Some(signal) => wrap.signal(signal),
            None => client.end_input(),
        }
        assert_eq!(wrap.wait().success(), signal != Some(Signal::KILL), "{signal:?}");
        sessions::expect_nothing_left(&home);
    }
}

#[test]
fn nothing_is_left_after_a_sigkill_of_wraps_whole_group_whatever_the_fault() {
    let faults = Sandbox::new().run(&["fault", "--json"]).json()["faults"].take();
    for fault in faults.as_array().unwrap().iter().map(|fault| fault["name"].as_str().unwrap()) {
        let home = Sandbox::new();
        let command =
            ["sh", "-c", r#"sleep 600 & touch begun; "$0" fault "$1"; exit"#, SUMP, fault];
        let (wrap, client) = Lines::start(&mut wrap(&home, "", &command));
        client.send(echo(1, "hello"));
        wait_until("the launcher has begun", || home.path("begun").exists().then_some(()));
        kill_process_group(Pid::from_child(&wrap.child), Signal::KILL).unwrap();
        sessions::expect_nothing_left(&home);
    }
}

#[test]
fn a_signal_fails_the_live_calls_and_a_second_kills_the_server() {
    let home = Sandbox::new();
    let mut processes = crate::support::puppet::Puppets::new(&home, "hue");
    let (mut wrap, mut client) =
        Lines::start(&mut wrap(&home, "--stop-timeout 1h", &processes.command()));
    let mut server = processes.next();
    client.send(echo(1, "hello"));
    server.next();
    wrap.signal(Signal::INT);
    let error = client.reply()["error"].take();
    assert_eq!((&error["code"], &error["data"]["delivered"]), (&json!(-31006), &json!("maybe")));
    assert_eq!((server.line(), sessions::survivors(&home)), (None, vec![server.pid]));
    wrap.signal(Signal::INT);
    wrap.wait();
    sessions::expect_nothing_left(&home);
}

#[test]
fn at_the_end_of_input_calls_are_finished_and_the_servers_requests_refused() {
    let Stage { wrap, client, server, .. } = &mut Stage::opened("");
    client.send(echo(1, "hello"));
    client.end_input();
    let call = server.expect("tools/call");
    assert_eq!(server.ask(request("ask", "roots/list", json!({})))["error"]["code"], -32603);
    server.say(&call, "hello");
    let reply = client.rest().pop().unwrap();
    assert_eq!(text_of(&reply), "hello");
    assert!(wrap.wait().success());
}

#[test]
fn a_closed_output_ends_wrap_though_its_input_is_open_and_a_call_is_live() {
    let home = Sandbox::new();
    let mut command = wrap(&home, "", &[SUMP, "fault", "never-answers"]);
    let (input, output) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let _kept_open = input.1.try_clone().unwrap();
    let mut wrap = crate::support::Running::start(command.stdin(input.0).stdout(output.1));
    let mut client = Lines::new(output.0, input.1);
    client.send(echo(1, "hello"));
    client.ask(request(2, "ping", json!({})));
    drop(client);
    wrap.wait();
    sessions::expect_nothing_left(&home);
}

#[test]
fn wrap_exits_3_if_the_server_never_worked_and_names_the_path_that_was_searched() {
    let home = Sandbox::new();
    let mut command = home.sump(&["wrap", "--", "hue-server"]);
    let command = command.env("PATH", "/short/path").stderr(std::process::Stdio::null());
    let (mut wrap, mut client) = Lines::start(command);
    let error = client.open()["error"]["message"].to_string();
    assert!(
        error.contains("not found: `hue-server`; the PATH searched was /short/path"),
        "{error}"
    );
    client.end_input();
    assert_eq!(wrap.wait().code(), Some(3));
}

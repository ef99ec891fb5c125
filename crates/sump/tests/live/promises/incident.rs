//! The incident: a server that fills its stderr, and one that dies with its reason there.

use std::process::Stdio;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::json;

use super::caller::expect_error;
use super::{Caller, Way};
use crate::support::lines::{Lines, echo, text_of};
use crate::support::{SUMP, Sandbox, wait_until};

both_ways!(
    three_calls_to_a_server_that_floods_stderr_are_answered,
    a_server_that_dies_at_start_has_its_last_words_quoted,
    a_secret_in_the_last_words_is_masked,
);

fn three_calls_to_a_server_that_floods_stderr_are_answered(way: Way) {
    let home = Sandbox::new();
    let mut caller = Caller::open(way, &home, "", &[SUMP, "fault", "stderr-flood"]);
    for text in ["one", "two", "three"] {
        assert_eq!(caller.echo(text).unwrap(), text);
    }
    caller.close(&home);
}

fn a_server_that_dies_at_start_has_its_last_words_quoted(way: Way) {
    let home = Sandbox::new();
    let script = r#"seq 100000 >&2; exec "$0" fault dies-at-start"#;
    let mut caller = Caller::start(way, &home, "tail_lines=2", &["sh", "-c", script, SUMP]);
    let tail = ["100000", "fatal: bridge not found"];
    let data =
        json!({"kind": "start_failed", "delivered": "no", "exit": {"code": 3}, "tail": tail});
    let words = "hue: exited with code 3 while starting. Last output: \"100000\nfatal: bridge not";
    expect_error(caller.ready(), -31001, data, words);
    caller.close(&home);
}

fn a_secret_in_the_last_words_is_masked(way: Way) {
    let home = Sandbox::new();
    let mut caller = Caller::start(way, &home, "", &["sh", "-c", "echo bad $HUE_TOKEN >&2"]);
    expect_error(caller.ready(), -31001, json!({"tail": ["bad ***"]}), "\"bad ***\"");
    caller.close(&home);
}

#[test]
fn the_control_a_client_that_does_not_drain_hangs_until_it_does() {
    let (mut stderr, its_stderr) = std::io::pipe().unwrap();
    let home = Sandbox::new();
    let mut command = home.sump(&["fault", "stderr-flood"]);
    let (server, mut client) = Lines::start(command.stderr(its_stderr.try_clone().unwrap()));
    client.send(echo(1, "hello"));
    wait_until("the server sleeps on a full pipe", || {
        let room =
            poll(&mut [PollFd::new(&its_stderr, PollFlags::OUT)], Some(&Timespec::default()));
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", server.pid())).unwrap();
        (room == Ok(0) && stat.contains(") S ")).then_some(())
    });
    assert_eq!(client.unread_bytes(), 0);
    std::thread::spawn(move || std::io::copy(&mut stderr, &mut std::io::sink()));
    assert_eq!(text_of(&client.reply()), "hello");
}

#[test]
fn the_same_client_works_behind_wrap_long_after_wraps_own_stderr_is_full() {
    let home = Sandbox::new();
    let mut command = home.sump(&["wrap", "--", SUMP, "fault", "stderr-flood"]);
    let (mut wrap, mut client) = Lines::start(command.stderr(Stdio::piped()));
    for id in 1..=50 {
        assert_eq!(text_of(&client.ask(echo(id, "hello"))), "hello");
    }
    client.end_input();
    assert!(wrap.wait().success());
    assert!(rustix::io::ioctl_fionread(wrap.child.stderr.as_ref().unwrap()).unwrap() > 0);
}

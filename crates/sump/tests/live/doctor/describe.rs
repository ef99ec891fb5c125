//! The quick look that timeout errors and `status` quote.

use std::process::{Command, Stdio};

use rustix::process::Signal;
use sump_doctor::{describe_process, resident_bytes};

use crate::support::{Running, wait_until};

fn shell(code: &str) -> Running {
    Running::start(
        Command::new("sh").args(["-c", code]).stdin(Stdio::piped()).stdout(Stdio::piped()),
    )
}

#[track_caller]
fn comes_to_say(process: &Running, expected: Option<&str>) {
    wait_until(&format!("the description is {expected:?}"), || {
        (describe_process(process.pid()).as_deref() == expected).then_some(())
    });
}

#[test]
fn an_idle_process_is_not_worth_a_word_until_it_is_stopped() {
    let process = shell("exec cat");
    comes_to_say(&process, None);
    process.signal(Signal::STOP);
    comes_to_say(&process, Some("is stopped (SIGSTOP)"));
}

#[test]
fn a_launcher_is_looked_through() {
    comes_to_say(&shell("sh -c 'kill -STOP $$'; :"), Some("is stopped (SIGSTOP)"));
    comes_to_say(&shell("sh -c 'while :; do :; done'; :"), Some("is busy on the CPU"));
    comes_to_say(&shell("yes; :"), Some("is blocked writing to a full pipe"));
}

#[test]
fn the_child_that_a_server_waits_for_is_named() {
    comes_to_say(&shell("sleep 600; read line"), Some("waits for its child `sleep`"));
}

#[test]
fn resident_memory_includes_descendants() {
    // `tail` holds its unfinished line for as long as `cat` keeps the pipe open.
    let process = shell("(head -c 20000000 /dev/zero; cat) | tail -n 1");
    wait_until("the grandchild's memory is counted", || {
        resident_bytes(process.pid()).filter(|bytes| *bytes > 20_000_000)
    });
    assert_eq!(resident_bytes(u32::MAX), None);
}

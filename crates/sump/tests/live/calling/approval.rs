//! Calls that wait for a yes: `sump call` at a terminal, `sump approve` and `sump refuse`.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::lines::text_of;
use crate::support::served::{Served, call, fault_table, server_table};
use crate::support::terminal::Terminal;
use crate::support::{Running, SUMP, Sandbox, wait_until};

const PROMPT: &str = "Run it? [y/N]";

/// Its server notes each line that it reads.
fn asking_daemon() -> Served {
    let command = ["sh", "-c", r#"tee -a "$HOME/seen" | "$0" fault none"#, SUMP];
    Served::start(Sandbox::new(), &server_table("hue", &command, "confirm = \"always\""))
}

/// Waits until `count` calls are pending, and gives them.
fn pending(served: &Served, count: usize) -> Vec<Value> {
    wait_until("the calls are pending", || {
        let listed = served.sandbox.run(&["approve", "--json"]).expect_code(0).json();
        listed["pending"].as_array().filter(|calls| calls.len() == count).cloned()
    })
}

fn id(call: &Value) -> &str {
    call["id"].as_str().unwrap()
}

fn call_at(terminal: &Terminal, served: &Served, argument: &str) -> Running {
    Running::start(terminal.attach(&mut served.sandbox.sump(&["call", "hue.echo", argument])))
}

fn delivered_calls(served: &Served) -> usize {
    // Once the server has stopped, it has noted all that it was sent.
    served.sandbox.run(&["stop"]).expect_code(0);
    served.sandbox.read("seen").matches("tools/call").count()
}

#[test]
fn at_a_terminal_only_a_yes_runs_the_call() {
    let served = asking_daemon();
    for (keys, code) in [("\n", 3), ("yeah\n", 3), ("\x04", 3), ("Y\n", 0)] {
        let mut terminal = Terminal::new();
        let mut sump = call_at(&terminal, &served, "text=\x1b]0;hall");
        let question = terminal.wait_for(PROMPT);
        assert!(question.contains("hue.echo") && question.contains("0;hall"), "{question}");
        assert!(!question.contains("\x1b]"));
        terminal.type_in(keys);
        assert_eq!(sump.wait().code(), Some(code), "{keys:?}");
    }
    assert_eq!(delivered_calls(&served), 1);
}

#[test]
fn a_yes_that_was_typed_before_the_question_does_not_count() {
    let (served, mut terminal) = (asking_daemon(), Terminal::new());
    terminal.type_in("y\n");
    terminal.wait_for("y\r\n");
    let mut sump = call_at(&terminal, &served, "text=hi");
    terminal.wait_for(PROMPT);
    terminal.type_in("n\n");
    assert_eq!(sump.wait().code(), Some(3));
    assert_eq!(delivered_calls(&served), 0);
}

#[test]
fn an_interruption_at_the_question_is_not_said_to_have_run_the_call() {
    let (served, mut terminal) = (asking_daemon(), Terminal::new());
    let mut sump = call_at(&terminal, &served, "text=hi");
    terminal.wait_for(PROMPT);
    sump.signal(rustix::process::Signal::INT);
    terminal.wait_for("interrupted. The call was still waiting for a yes.");
    assert_eq!(sump.wait().code(), Some(3));
    assert_eq!(delivered_calls(&served), 0);
}

#[test]
fn an_answer_from_elsewhere_ends_the_question_at_the_terminal() {
    let (served, mut terminal) = (asking_daemon(), Terminal::new());
    let mut sump = call_at(&terminal, &served, "text=hi");
    terminal.wait_for(PROMPT);
    served.sandbox.run(&["approve", id(&pending(&served, 1)[0])]).expect_code(0);
    assert!(sump.wait().success());
}

#[test]
fn without_a_terminal_a_piped_yes_is_no_answer_and_the_call_waits_for_the_owner() {
    let served = asking_daemon();
    let home = &served.sandbox;
    let mut command = home.sump(&["call", "hue.echo", "text=hi"]);
    command.stdin(File::open(home.write("yes", "y\n")).unwrap());
    let mut sump = Running::start(command.stderr(File::create(home.path("said")).unwrap()));
    wait_until("it says that it waits", || home.read("said").contains("waits for").then_some(()));
    let waiting = pending(&served, 1).remove(0);
    assert_eq!([&waiting["tool"], &waiting["arguments"]], [&json!("echo"), &json!({"text": "hi"})]);
    for lister in ["approve", "status"] {
        let listed = home.run(&[lister]).expect_code(0).stdout;
        assert!(listed.contains(id(&waiting)) && listed.contains("hue.echo"), "{listed}");
    }

    home.run(&["refuse", id(&waiting)]).expect_code(0);
    assert_eq!(sump.wait().code(), Some(3));
    assert!(!home.read("said").contains("sump approve"), "{}", home.read("said"));
    assert!(home.run(&["approve", id(&waiting)]).expect_code(2).stderr.contains("no call"));
    assert_eq!(delivered_calls(&served), 0);
}

#[test]
fn approve_walks_through_the_calls_and_a_late_yes_goes_to_no_other() {
    let (served, mut terminal) = (asking_daemon(), Terminal::new());
    let mut client = served.attach("hue");
    for (number, text) in ["first", "second", "third"].into_iter().enumerate() {
        client.send(call(number, "echo", text));
    }
    let calls = pending(&served, 3);
    let mut sump = Running::start(terminal.attach(&mut served.sandbox.sump(&["approve"])));
    terminal.wait_for("first");
    served.sandbox.run(&["refuse", id(&calls[0])]).expect_code(0);
    terminal.type_in("y\n");
    assert!(terminal.wait_for("second").contains("too late"));
    terminal.type_in("n\n");
    terminal.wait_for("third");
    terminal.type_in("y\n");
    assert!(sump.wait().success());
    for _ in 0..2 {
        assert_eq!(client.reply()["error"]["data"]["kind"], "refused");
    }
    assert_eq!(text_of(&client.reply()), "third");
}

#[test]
fn the_list_keeps_every_digit_and_tells_a_read_from_a_danger() {
    let keys = "confirm = \"always\"\neffect = \"read\"";
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", keys));
    let (home, client) = (&served.sandbox, served.attach("hue"));
    let arguments = r#"{"n":123456789012345678901234567890}"#;
    let params = format!(r#"{{"name":"echo","arguments":{arguments}}}"#);
    client.send(format!(r#"{{"id":1,"method":"tools/call","params":{params}}}"#));
    pending(&served, 1);
    assert!(home.run(&["approve", "--json"]).stdout.contains(arguments));
    assert!(home.run(&["approve"]).stdout.contains("It only reads."));
    assert!(home.run(&["tools"]).stdout.starts_with("hue.echo\n  [read-only, asks first]\n"));
}

#[test]
fn with_no_daemon_nothing_is_pending_and_none_is_started() {
    let served = Served::configured(Sandbox::new(), "");
    assert_eq!(served.sandbox.run(&["approve", "--json"]).json(), json!({"pending": []}));
    served.sandbox.run(&["refuse", "1"]).expect_code(2);
    assert!(served.status()["pid"].is_null());
}

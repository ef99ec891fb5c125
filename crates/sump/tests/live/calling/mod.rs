//! `sump tools` and `sump call`.

mod approval;
mod authoring;
mod daemon;
mod resources;

use std::fs::File;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::lines::notification;
use crate::support::puppet::{Puppet, Puppets};
use crate::support::terminal::Terminal;
use crate::support::{Finished, Running, SUMP, Sandbox, finish, is_running, wait_until};

fn with_fault(home: &Sandbox, words: &str, fault: &str) -> Command {
    let mut command = home.sump(&words.split(' ').collect::<Vec<_>>());
    command.args(["--", SUMP, "fault", fault]);
    command
}

fn run(words: &str, fault: &str) -> Finished {
    finish(&mut with_fault(&Sandbox::new(), words, fault))
}

fn with_puppet(home: &Sandbox, words: &str) -> (Command, Puppets) {
    let (mut command, puppets) =
        (home.sump(&words.split(' ').collect::<Vec<_>>()), Puppets::new(home, "hue"));
    command.arg("--").args(puppets.command());
    (command, puppets)
}

/// Opens, and lists one tool.
fn offer(puppet: &mut Puppet) {
    puppet.accept_handshake(json!({"tools": {}}));
    let schema = json!({"required": ["level"], "properties": {
        "level": {"type": "integer", "description": "How\nbright", "default": 50},
        "rooms": {"type": "array", "items": {"enum": ["hall", "den"]}},
        "fade": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
    }});
    let tool =
        json!({"name": "dim", "description": "Dims \x1b[2J.\n\nMore.", "inputSchema": schema});
    let request = puppet.expect("tools/list");
    puppet.answer(&request, json!({"tools": [tool]}));
}

/// Runs a command against a server that offers the tool, and then does as `play` does.
fn played(words: &str, play: impl FnOnce(&mut Puppet)) -> Finished {
    let home = Sandbox::new();
    let (mut command, mut puppets) = with_puppet(&home, &format!("{words} --stop-timeout 50ms"));
    std::thread::scope(|threads| {
        let finished = threads.spawn(|| finish(&mut command));
        let mut puppet = puppets.next();
        offer(&mut puppet);
        play(&mut puppet);
        finished.join().unwrap()
    })
}

fn answered(words: &str, result: Value) -> Finished {
    played(words, |puppet| {
        let call = puppet.expect("tools/call");
        puppet.answer(&call, result);
    })
}

#[test]
fn tools_are_shown_with_their_parameters() {
    let expected = r"dim
  Dims \u{1b}[2J.
    level  integer, required  How bright [default: 50]
    rooms  string[]           [one of: hall, den]
    fade   boolean
";
    assert_eq!(played("tools", |_| {}).expect_code(0).stdout, expected);
    let listed = run("tools --json", "stderr-flood").expect_code(0).json();
    assert_eq!(listed["tools"][0]["inputSchema"]["required"], json!(["text"]));
}

#[test]
fn a_call_prints_the_result_and_nothing_of_the_servers_noise() {
    let finished = run("call echo text=007", "stderr-flood").expect_code(0);
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), ("007\n", ""));
}

#[test]
fn values_reach_the_server_typed_and_json_comes_back_untouched() {
    let result = r#"{"structuredContent":{"n":123456789012345678901234567890},"content":[]}"#;
    let words =
        r#"call dim level=98765432109876543210 rooms=hall fade=true --args {"x":1.50} --json"#;
    let finished = played(words, |puppet| {
        let line = puppet.line().unwrap();
        assert!(
            line.contains(
                r#"{"x":1.50,"level":98765432109876543210,"rooms":["hall"],"fade":true}"#
            ),
            "{line}"
        );
        let id = serde_json::from_str::<Value>(&line).unwrap()["id"].take();
        puppet.send(format!(r#"{{"id":{id},"result":{result}}}"#));
    });
    assert_eq!(finished.expect_code(0).stdout, format!("{result}\n"));
}

#[test]
fn a_value_may_come_from_a_file_or_stdin_within_max_message() {
    let home = Sandbox::new();
    let note = home.write("note", "\u{feff}two\nlines\n");
    home.write("args", "{\r\n  \"text\": \"two\\nlines\"\r\n}\r\n");
    home.write("photo", b"\xff\xd8");
    let call = |words: &str| {
        let mut command = with_fault(&home, &format!("call echo {words}"), "none");
        finish(command.stdin(File::open(&note).unwrap()))
    };
    for words in ["text=@note", "text=@-", "--args @args"] {
        assert_eq!(call(words).expect_code(0).stdout, "two\nlines\n");
    }
    for (words, cause) in [
        ("text=@photo", "it is not UTF-8 text"),
        ("text=@/dev/zero --max-message 1KiB", "larger than max_message"),
    ] {
        assert!(call(words).expect_code(2).stderr.contains(cause), "{words}");
    }
}

#[test]
fn a_slip_exits_2_with_a_suggestion_and_calls_nothing() {
    for (words, advice) in [
        ("call dmi", "has no tool `dmi`; did you mean `dim`?"),
        ("call dim levle=1", "no parameter is named `levle`; did you mean `level`?"),
        ("call dim level=high", "level: its type is integer"),
    ] {
        let finished = played(words, |puppet| assert_eq!(puppet.line(), None)).expect_code(2);
        assert!(finished.stderr.contains(advice), "{finished:?}");
    }
    assert!(Sandbox::new().run(&["call", "dim"]).expect_code(2).stderr.contains("SERVER.dim"));
}

#[test]
fn a_tools_own_error_exits_1_and_names_what_is_missing() {
    let finished = run("call echo", "none").expect_code(1);
    assert_eq!(
        (finished.stdout.as_str(), finished.stderr.lines().last()),
        ("", Some("sump: echo needs text=…"))
    );
    assert_eq!(run("call echo --json", "none").expect_code(1).json()["isError"], true);
    let refused = played("call dim level=1 --json", |puppet| {
        let call = puppet.next();
        puppet.refuse(&call, -32602);
    });
    assert_eq!(refused.expect_code(1).json()["error"]["code"], -32602);
}

#[test]
fn a_failed_server_exits_3_and_is_explained_also_from_behind_wrap() {
    let home = Sandbox::new();
    for between in [&[][..], &[SUMP, "wrap", "--"]] {
        let call = ["call", "echo", "text=a", "--json", "--"];
        let finished = home.run(&[&call, between, &[SUMP, "fault", "dies-mid-call"]].concat());
        assert!(
            finished.stderr.contains(": exited with code 3. The call may have run."),
            "{finished:?}"
        );
        assert!(!finished.stderr.contains("(error -31002)"), "{finished:?}");
        assert_eq!(finished.expect_code(3).json()["error"]["data"]["delivered"], "maybe");
    }
    assert!(run("tools", "dies-at-start").expect_code(3).stderr.contains("bridge not found"));
    run("call echo text=a --timeout 200ms", "never-answers").expect_code(3);
}

#[test]
fn content_that_is_no_text_is_described() {
    let content = json!([
        {"type": "image", "mimeType": "image/png", "data": "AAAAAA=="},
        {"type": "resource_link", "uri": "a:b", "name": "b"},
        {"type": "resource", "resource": {"uri": "a:c", "text": "inside \x1b"}},
    ]);
    let expected = "[image: image/png, 4 B, shown by --json]\n[resource_link: a:b]\ninside \x1b\n";
    assert_eq!(answered("call dim", json!({"content": content})).stdout, expected);
    assert_eq!(answered("call dim", json!({"structuredContent": {"a": 1}})).stdout, "{\"a\":1}\n");
}

#[test]
fn a_terminal_shows_the_start_and_the_progress_and_no_escape_of_the_servers() {
    let (home, mut terminal) = (Sandbox::new(), Terminal::new());
    let (mut command, mut puppets) = with_puppet(&home, "call dim --stop-timeout 50ms");
    let mut sump = Running::start(terminal.attach(&mut command));
    let mut puppet = puppets.next();
    puppet.log("downloading \x1b]0;title\x07\n");
    assert!(terminal.wait_for("downloading").contains("Starting"));
    offer(&mut puppet);
    let call = puppet.next();
    let token = &call["params"]["_meta"]["progressToken"];
    let progress = json!({"progressToken": token, "progress": 1, "total": 4, "message": "hall"});
    puppet.send(notification("notifications/progress", progress));
    terminal.wait_for("25%");
    puppet.say(&call, "\x1b]0;title\x07 dimmed");
    assert!(!terminal.wait_for("dimmed").contains("\x1b]"));
    assert!(sump.wait().success());
}

#[test]
fn ctrl_c_stops_the_server_in_order_and_a_second_kills_it() {
    for during_the_call in [false, true] {
        let home = Sandbox::new();
        let (mut command, mut puppets) = with_puppet(&home, "call dim --stop-timeout 1h");
        let mut sump = Running::start(command.stderr(File::create(home.path("stderr")).unwrap()));
        let mut puppet = puppets.next();
        if during_the_call {
            offer(&mut puppet);
            puppet.expect("tools/call");
        }
        sump.signal(Signal::INT);
        puppet.rest();
        assert!(is_running(puppet.pid) && is_running(sump.pid()));
        sump.signal(Signal::INT);
        assert_eq!(sump.wait().code(), Some(3));
        assert_eq!(home.read("stderr").contains("may have run"), during_the_call);
        wait_until("the server is gone", || (!is_running(puppet.pid)).then_some(()));
    }
}

#[test]
fn a_reader_that_leaves_is_no_failure_and_one_that_stalls_does_not_block_ctrl_c() {
    let home = Sandbox::new();
    for leaves in [true, false] {
        let mut command = with_fault(&home, "call echo text=a", "huge-reply");
        command.args(["--size", "1MiB"]).stderr(std::process::Stdio::null());
        let mut sump = Running::start(command.stdout(std::process::Stdio::piped()));
        let mut stdout = sump.child.stdout.take();
        std::io::Read::read_exact(stdout.as_mut().unwrap(), &mut [0]).unwrap();
        match leaves {
            true => drop(stdout.take()),
            false => sump.signal(Signal::INT),
        }
        assert_eq!(sump.wait().code(), Some(if leaves { 0 } else { 3 }));
    }
}

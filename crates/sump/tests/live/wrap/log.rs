//! The server's log, and its copy on `wrap`'s own stderr.

use std::fs::File;

use serde_json::json;

use super::{Stage, wrap};
use crate::support::lines::{Lines, echo, text_of};
use crate::support::{SUMP, Sandbox, finish, wait_until};

const LOG: &str = "sump/logs/hue.log";

#[test]
fn stderr_and_stray_stdout_are_logged_with_the_time_and_copied_with_secrets_masked() {
    let home = Sandbox::new();
    let script = r#"echo "using $HUE_TOKEN" >&2; exec "$0" fault stdout-text"#;
    let input = File::open(home.write("input", echo(1, "hunter22").to_string())).unwrap();
    let mut command = wrap(&home, "--trace", &["sh", "-c", script, SUMP]);
    let finished = finish(command.env("HUE_TOKEN", "hunter22").stdin(input)).expect_code(0);
    assert_eq!(text_of(&finished.json()), "hunter22");
    let log = home.read(LOG);
    let unstamp = |line: &str| {
        let (time, text) = line.split_once(' ').unwrap();
        humantime::parse_rfc3339(time).map(|_| text.to_owned()).unwrap()
    };
    let lines: Vec<_> = log.lines().map(unstamp).collect();
    for start in
        ["using ***", "stdout: Connected", "sump: started process", "sent: {", "received: {"]
    {
        assert!(lines.iter().any(|line| line.starts_with(start)), "{start}: {log}");
        assert!(finished.stderr.lines().any(|line| line.starts_with(start)), "{start}");
    }
    assert!(!(log + &finished.stderr).contains("hunter22"));
}

#[test]
fn messages_are_not_logged_without_trace() {
    let Stage { client, server, home, .. } = &mut Stage::opened("");
    client.send(echo(1, "private"));
    let call = server.next();
    server.say(&call, "private");
    client.reply();
    server.log("done\n");
    let log =
        wait_until("the line is logged", || Some(home.read(LOG)).filter(|it| it.contains("done")));
    assert!(!log.contains("private"), "{log}");
}

#[test]
fn a_line_that_never_ends_is_logged_in_pieces_and_not_held() {
    let Stage { server, home, .. } = &mut Stage::opened("");
    server.log(&"x".repeat(512 << 10));
    wait_until("most of it is logged", || (home.read(LOG).len() > 256 << 10).then_some(()));
}

#[test]
fn several_wraps_share_one_log_within_max_log() {
    let home = Sandbox::new();
    let start =
        || Lines::start(&mut wrap(&home, "--max-log 64KiB", &[SUMP, "fault", "stderr-flood"]));
    let mut wraps = [start(), start(), start()];
    for (_, client) in &mut wraps {
        client.send_all_and_end((0..10).map(|id| format!("{}\n", echo(id, "hello"))).collect());
    }
    for (wrap, client) in &mut wraps {
        assert_eq!((client.rest().len(), wrap.wait().code()), (10, Some(0)));
    }
    assert!(std::fs::read_dir(home.path("sump/logs")).unwrap().count() <= 2);
    let log = home.read("sump/logs/hue.log.1") + &home.read(LOG);
    assert!((16 << 10..=64 << 10).contains(&log.len()), "{}", log.len());
    let is_whole = |line: &str| line.len() == 25 + 127 || line[25..].starts_with("sump: ");
    assert!(log.lines().all(is_whole), "{log}");
}

#[test]
fn a_log_that_is_stuck_or_cannot_be_made_costs_no_call() {
    let (stuck, unmade) = (Sandbox::new(), Sandbox::new());
    let lock = File::open(stuck.write(LOG, "")).unwrap();
    lock.lock().unwrap();
    unmade.write("sump", "a file where the folder should be");
    for home in [stuck, unmade] {
        let (mut wrap, mut client) =
            Lines::start(&mut wrap(&home, "", &[SUMP, "fault", "stderr-flood"]));
        (0..30).for_each(|id| assert_eq!(text_of(&client.ask(echo(id, "hello"))), "hello"));
        client.end_input();
        assert!(wrap.wait().success());
    }
}

#[test]
fn an_error_quotes_a_prompt_that_has_no_line_end_and_points_to_the_log() {
    let Stage { client, server, .. } = &mut Stage::opened("--timeout 300ms");
    server.log("Password: ");
    let error = client.ask(echo(1, "hello"))["error"].take();
    assert_eq!(error["data"]["tail"].as_array().map(|tail| tail.len()), Some(1), "{error}");
    let message = error["message"].as_str().unwrap();
    assert!(
        message.contains("\"Password:") && message.ends_with("See: sump logs hue"),
        "{message}"
    );
    assert_eq!(error["code"], json!(-31003));
}

//! The history holds every confirmed call, whatever is killed and however full the disk is.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::confirmation::{history, initialize_with_forms, summary, yes};
use crate::support::lines::{Lines, echo, notification, request, text_of};
use crate::support::served::{Served, server_table};
use crate::support::{SUMP, Sandbox, wait_until};

/// A server that adds all that it is sent to the file `received`.
const WITNESS: [&str; 4] = ["sh", "-c", r#"tee -a received | "$0" fault none"#, SUMP];

fn open(client: &mut Lines) {
    client.ask(initialize_with_forms(0));
    client.send(notification("notifications/initialized", json!({})));
}

/// Makes a call and says yes, without waiting for its answer.
fn confirm(client: &mut Lines, text: &str) {
    client.send(echo(1, text));
    let question = client.expect("elicitation/create");
    client.answer(&question, yes());
}

/// Confirms some calls, and kills their sump at a random moment after the last yes.
fn confirm_until_killed(client: &mut Lines, seed: u64, kill: impl FnOnce()) {
    let mut random = fastrand::Rng::with_seed(seed);
    open(client);
    for round in 0..random.u32(1..5) {
        confirm(client, &format!("{seed}.{round}"));
        client.reply();
    }
    confirm(client, &format!("{seed}.last"));
    std::thread::sleep(Duration::from_micros(1 << random.u32(0..15)));
    kill();
}

fn assert_holds_all_that_ran(home: &Sandbox, at_least: usize) {
    let text = |arguments: &Value| arguments["text"].as_str().map(str::to_owned);
    let received = home.read("received");
    let received = received.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let ran: BTreeSet<_> = received.filter_map(|it| text(&it["params"]["arguments"])).collect();
    let calls = history(home, "");
    let confirmed = calls.iter().filter(|call| call["confirmed"] == true);
    let confirmed: BTreeSet<_> = confirmed.filter_map(|call| text(&call["arguments"])).collect();
    assert!(ran.len() >= at_least, "{ran:?}");
    assert_eq!(ran.difference(&confirmed).collect::<Vec<_>>(), [""; 0]);
    assert!(calls.iter().all(|call| call["outcome"] != "running"));

    let file = rusqlite::Connection::open(home.path("sump/history.db")).unwrap();
    let verdict: String = file.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
    let in_view: usize =
        file.query_row("SELECT count(*) FROM history", [], |it| it.get(0)).unwrap();
    assert_eq!(in_view, calls.len());
}

#[test]
fn twenty_wraps_at_once_that_are_killed_at_random_lose_no_confirmed_call() {
    let home = &Sandbox::new();
    std::thread::scope(|scope| {
        for wrap in 0..20 {
            scope.spawn(move || {
                for life in 0..2 {
                    let mut command = home.sump(&["wrap", "--confirm", "always", "--"]);
                    let (mut process, mut client) =
                        Lines::start(command.args(WITNESS).stderr(Stdio::null()));
                    confirm_until_killed(&mut client, wrap * 2 + life, || {
                        process.signal(Signal::KILL)
                    });
                    process.wait();
                }
            });
        }
    });
    assert_holds_all_that_ran(home, 20);
}

#[test]
fn a_daemon_that_is_killed_at_random_loses_no_confirmed_call() {
    let sandbox = Sandbox::new();
    let keys = format!("confirm = \"always\"\ncwd = {}", json!(sandbox.path("")));
    let mut served = Served::configured(sandbox, &server_table("s", &WITNESS, &keys));
    for seed in 0..10 {
        served.run(served.sandbox.sump(&["serve"]));
        let mut daemon = served.daemon.take().unwrap();
        confirm_until_killed(&mut served.attach("s"), seed, || daemon.signal(Signal::KILL));
        daemon.wait();
    }
    assert_holds_all_that_ran(&served.sandbox, 5);
}

#[test]
fn a_call_in_flight_at_a_kill_shows_as_interrupted() {
    let home = Sandbox::new();
    let mut command = home.sump(&["wrap", "--", SUMP, "fault", "never-answers"]);
    let (mut process, mut client) = Lines::start(command.stderr(Stdio::null()));
    client.open();
    client.send(echo(1, "hello"));
    let shows = |outcome| summary(&history(&home, "")) == [outcome];
    wait_until("the call is recorded", || shows("echo running").then_some(()));
    process.signal(Signal::KILL);
    process.wait();
    assert!(shows("echo interrupted"));
    assert!(home.run(&["history", "1"]).stdout.contains("may have run"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_stops_only_confirmed_calls_and_the_history_goes_on_after_it() {
    let home = Sandbox::new();
    home.write("sump/unused", "");
    // The small disk exists only for this `wrap`, and its files are copied out before it goes.
    let script = r#"mount -t tmpfs -o size=2m small sump && "$@"; cp -r sump copied"#;
    let mut command = home.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]);
    command.args([SUMP, "wrap", "--confirm", "destructive", "--"]).args(WITNESS);
    let (mut process, mut client) = Lines::start(command.stderr(Stdio::null()));
    open(&mut client);
    confirm(&mut client, "before");
    assert_eq!(text_of(&client.reply()), "before");

    let filler = format!("/proc/{}/root{}", process.pid(), home.path("sump/filler").display());
    let full = std::fs::File::create(&filler).unwrap().write_all(&vec![0; 4 << 20]).unwrap_err();
    assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    confirm(&mut client, "while full");
    let error = client.reply()["error"].take();
    assert_eq!(error["data"]["delivered"], "no");
    assert!(error["message"].as_str().unwrap().contains("disk is full"), "{error}");
    assert!(client.ask(request(2, "ping", json!({})))["result"].is_object());

    std::fs::remove_file(filler).unwrap();
    confirm(&mut client, "after");
    assert_eq!(text_of(&client.reply()), "after");
    client.end_input();
    process.wait();
    std::fs::remove_dir_all(home.path("sump")).unwrap();
    std::fs::rename(home.path("copied"), home.path("sump")).unwrap();
    assert_holds_all_that_ran(&home, 2);
    assert!(!home.read("received").contains("while full"));
    assert!(home.run(&["history"]).stderr.contains("missing"));
}

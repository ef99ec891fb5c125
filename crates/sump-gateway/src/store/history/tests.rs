//! The store with real files. What needs processes and kills is among the live tests.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use sump_core::config::HistoryConfig;
use sump_core::history::{Call, End, Entry, RecordId};
use sump_core::policy::{Effect, HistoryLevel};
use sump_wire::Message;
use sump_wire::secrets::Secrets;

use super::queue::MAX_CHANGES;
use super::read::{self, Filter, Reader, Record};
use super::{History, HistoryError};
use crate::store::home::Home;

struct Fixture {
    _folder: tempfile::TempDir,
    home: Home,
    said: Arc<Mutex<String>>,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { home: Home::at(&folder.path().join("new")), _folder: folder, said: Arc::default() }
    }

    fn history(&self) -> History {
        let said = self.said.clone();
        History::new(&self.home, move |text| said.lock().unwrap().push_str(text))
    }

    fn reader(&self) -> Reader {
        Reader::open(&self.home).unwrap().unwrap()
    }

    fn records(&self, filter: &Filter) -> Vec<Record> {
        let reader = self.reader();
        reader.get(&reader.last(filter, usize::MAX).unwrap()).unwrap()
    }

    /// The tool and the outcome of each call.
    fn summary(&self, filter: &Filter) -> Vec<String> {
        self.records(filter).iter().map(|it| format!("{} {}", it.tool, it.outcome)).collect()
    }

    fn sql(&self, statements: &str) -> Connection {
        let connection = Connection::open(self.home.history_file()).unwrap();
        connection.execute_batch(statements).unwrap();
        connection
    }
}

fn call(id: u64, tool: &str, arguments: &str) -> Call {
    let request = Message::tool_call(1, tool, arguments);
    let call = Call::new(RecordId(id), "me".into(), "fs".into(), tool.into());
    call.keep_arguments(HistoryLevel::Calls, arguments != "{}", &request)
}

fn end(id: u64, result: &str) -> Entry {
    let reply = Message::result(&1.into(), result);
    Entry::Ended(End::answered(RecordId(id), HistoryLevel::Results, &reply))
}

fn record_whole(history: &History, call: Call) {
    let id = call.id.0;
    history.record(Instant::now(), Entry::Began(call));
    history.record(Instant::now(), end(id, "{}"));
}

async fn confirm(history: &History, call: Call) -> Result<(), String> {
    history.record(Instant::now(), Entry::Confirmed(call));
    std::future::poll_fn(|cx| history.poll_saved(cx)).await.outcome
}

#[tokio::test]
async fn a_call_is_running_while_its_writer_lives_and_interrupted_after() {
    let fixture = Fixture::new();
    let history = fixture.history();
    history.record(Instant::now(), Entry::Began(call(1, "slow", "{}")));
    history.record(Instant::now(), Entry::Began(call(2, "rm", "{}")));
    confirm(&history, call(2, "rm", r#"{"path":"a"}"#)).await.unwrap();
    let failed = Filter { failed: true, ..Filter::default() };
    assert_eq!(fixture.summary(&Filter::default()), ["slow running", "rm running"]);
    assert_eq!(fixture.summary(&failed), [""; 0]);

    history.record(
        Instant::now(),
        end(2, r#"{"isError":true,"content":[{"type":"text","text":"no"}]}"#),
    );
    close_fully(&history);
    assert_eq!(fixture.summary(&failed), ["slow interrupted", "rm tool_error"]);
    let rm = fixture.records(&failed).remove(1);
    assert_eq!(rm.arguments.unwrap().get(), r#"{"path":"a"}"#);
    assert!(rm.confirmed && rm.duration_ms.is_some() && rm.error.unwrap() == "no");
    assert_eq!(fs::metadata(fixture.home.history_file()).unwrap().permissions().mode(), 0o100600);
}

#[tokio::test]
async fn each_call_of_a_large_batch_gets_its_own_end() {
    let fixture = Fixture::new();
    let history = fixture.history();
    (1..=70).for_each(|id| {
        history.record(Instant::now(), Entry::Began(call(id, &format!("t{id}"), "{}")))
    });
    confirm(&history, call(70, "t70", "{}")).await.unwrap();
    (3..=70).step_by(3).for_each(|id| history.record(Instant::now(), end(id, "{}")));
    close_fully(&history);
    let expected = |id| format!("t{id} {}", if id % 3 == 0 { "result" } else { "interrupted" });
    assert_eq!(fixture.summary(&Filter::default()), (1..=70).map(expected).collect::<Vec<_>>());
}

#[test]
fn payloads_are_masked_before_they_are_cut() {
    let fixture = Fixture::new();
    let history = fixture.history();
    history.set_secrets("fs", Secrets::new(["XYZXYZ-XYZ"]));
    let text = r"XYZXYZ\u002dXYZ..".repeat(5000);
    let arguments = format!(r#"{{"password":"QQ","text":"{text}","path":"last"}}"#);
    history.record(Instant::now(), Entry::Began(call(1, "write", &arguments)));
    history.record(Instant::now(), end(1, &arguments));
    close_fully(&history);
    let record = fixture.records(&Filter::default()).remove(0);
    for payload in [record.arguments.unwrap(), record.result.unwrap()] {
        let payload = payload.get();
        assert!(!payload.contains(['X', 'Y', 'Z', 'Q']), "{payload}");
        assert!(payload.len() <= 4096 && payload.contains('…') && payload.contains("last"));
    }
}

#[tokio::test]
async fn a_stuck_file_costs_records_that_are_counted_but_no_confirmed_one() {
    let fixture = Fixture::new();
    let history = fixture.history();
    confirm(&history, call(0, "first", "{}")).await.unwrap();
    let blocker = fixture.sql("BEGIN IMMEDIATE");
    let calls = 3 * MAX_CHANGES as u64;
    for id in 1..=calls {
        record_whole(&history, call(id, "flood", "{}"));
    }
    history.record(Instant::now(), end(0, "{}"));
    history.record(Instant::now(), Entry::Confirmed(call(calls + 1, "last", "{}")));
    drop(blocker);
    std::future::poll_fn(|cx| history.poll_saved(cx)).await.outcome.unwrap();

    let named = |tool: &str| Filter { tool: Some(tool.into()), ..Filter::default() };
    assert_eq!(fixture.summary(&named("*st")), ["first result", "last running"]);
    let kept = fixture.reader().last(&named("flood"), usize::MAX).unwrap().len() as u64;
    assert!(history.dropped() >= MAX_CHANGES as u64);
    assert_eq!(kept + history.dropped(), calls);
    assert_eq!(fixture.reader().dropped().unwrap() as u64, history.dropped());
}

#[tokio::test]
async fn a_full_file_loses_its_reads_first_and_its_confirmed_calls_last() {
    let fixture = Fixture::new();
    let history = fixture.history();
    let max_bytes = 512 << 10;
    history.set_bounds(HistoryConfig { max_bytes, ..HistoryConfig::default() });
    let large = format!(r#"{{"text":"{}"}}"#, "x".repeat(3000));
    confirm(&history, call(0, "confirmed", &large)).await.unwrap();
    record_whole(&history, call(1, "old_write", &large));
    for id in 2..300 {
        record_whole(&history, Call { effect: Some(Effect::Read), ..call(id, "read", &large) });
    }
    close_fully(&history);
    let tools = || fixture.records(&Filter::default()).into_iter().map(|it| it.tool);
    assert_eq!(tools().take(3).collect::<Vec<_>>(), ["confirmed", "old_write", "read"]);
    assert!((50..200).contains(&tools().count()));

    // A writer with no bounds of its own follows those in the file.
    let history = fixture.history();
    for id in 0..300 {
        record_whole(&history, call(id, "write", &large));
    }
    close_fully(&history);
    assert_eq!(tools().filter(|tool| tool != "write").collect::<Vec<_>>(), ["confirmed"]);
    assert!(fs::metadata(fixture.home.history_file()).unwrap().len() <= max_bytes as u64);
}

/// On a busy machine, pruning can outlast the wait of one `close`.
fn close_fully(history: &History) {
    while !history.close() {}
}

#[test]
fn calls_past_their_age_are_removed_and_their_ids_not_used_again() {
    let fixture = Fixture::new();
    for tool in ["old", "new"] {
        let history = fixture.history();
        record_whole(&history, call(1, tool, "{}"));
        close_fully(&history);
        fixture.sql("UPDATE calls SET time_us = time_us - 20 * 86400000000");
    }
    let days =
        |days: u64| Filter { since: Some(Duration::from_secs(days * 86400)), ..Filter::default() };
    assert_eq!(fixture.summary(&days(21)), ["new result"]);
    let history = fixture.history();
    record_whole(&history, call(1, "newest", "{}"));
    close_fully(&history);
    assert_eq!(fixture.reader().last(&days(100), 10).unwrap(), [2, 3]);
    let tools =
        fixture.sql("").query_row("SELECT group_concat(tool) FROM names", [], |it| it.get(0));
    assert_eq!(tools, Ok(String::from("new,newest")));
}

#[tokio::test]
async fn a_corrupt_file_is_set_aside_once_however_many_write() {
    let fixture = Fixture::new();
    let garbage = "no database".repeat(1000);
    crate::store::home::write_private(&fixture.home.history_file(), garbage.as_bytes()).unwrap();
    assert!(matches!(Reader::open(&fixture.home), Err(HistoryError::Corrupt(_))));
    let writers: Vec<History> = (0..8).map(|_| fixture.history()).collect();
    let confirmations = writers.iter().map(|history| confirm(history, call(1, "rm", "{}")));
    assert_eq!(futures_util::future::join_all(confirmations).await, vec![Ok(()); 8]);

    let aside = read::files_set_aside(&fixture.home);
    assert_eq!(
        aside.iter().map(|it| fs::read_to_string(it).unwrap()).collect::<Vec<_>>(),
        [garbage]
    );
    assert!(fixture.said.lock().unwrap().contains(aside[0].to_str().unwrap()));
    assert_eq!(fixture.records(&Filter::default()).len(), 8);
}

#[tokio::test]
async fn a_file_that_is_deleted_under_its_writers_begins_anew() {
    let fixture = Fixture::new();
    let (one, other) = (fixture.history(), fixture.history());
    confirm(&one, call(1, "gone", "{}")).await.unwrap();
    confirm(&other, call(1, "gone", "{}")).await.unwrap();
    fs::remove_file(fixture.home.history_file()).unwrap();
    confirm(&one, call(2, "one", "{}")).await.unwrap();
    other.record(Instant::now(), end(1, "{}"));
    confirm(&other, call(2, "other", "{}")).await.unwrap();
    assert_eq!(fixture.summary(&Filter::default()), ["one running", "other running"]);
}

#[tokio::test]
async fn a_file_that_is_emptied_under_its_writer_begins_anew() {
    let fixture = Fixture::new();
    let history = fixture.history();
    confirm(&history, call(1, "gone", "{}")).await.unwrap();
    fs::write(fixture.home.history_file(), "").unwrap();
    confirm(&history, call(2, "kept", "{}")).await.unwrap();
    assert_eq!(fixture.summary(&Filter::default()), ["kept running"]);
}

#[tokio::test]
async fn a_newer_file_is_left_untouched_and_no_call_is_confirmed() {
    let fixture = Fixture::new();
    crate::store::home::write_private(&fixture.home.history_file(), b"").unwrap();
    fixture.sql("PRAGMA journal_mode = WAL; CREATE TABLE future (a); PRAGMA user_version = 2");
    let before = fs::read(fixture.home.history_file()).unwrap();
    let history = fixture.history();
    let problem = confirm(&history, call(1, "rm", "{}")).await.unwrap_err();
    close_fully(&history);
    assert!(problem.contains("history.db is of version 2, from a newer sump"), "{problem}");
    assert_eq!((history.dropped(), history.problem()), (1, Some(problem)));
    assert!(matches!(Reader::open(&fixture.home), Err(HistoryError::Newer(2))));
    assert_eq!(fs::read(fixture.home.history_file()).unwrap(), before);
}

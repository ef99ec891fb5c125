//! The analysis on a saved snapshot of the incident, and on changed copies of it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use serde_json::Value;
use sump_doctor::snapshot::{Pipe, Thread, Wait};
use sump_doctor::{Action, Kind, Report, Severity, Snapshot, diagnose};

const INCIDENT: &[u8] = include_bytes!("incident.json");
const WHOLE_STORY: [Kind; 5] = [
    Kind::UnreadPipe,
    Kind::Deadlock,
    Kind::ThreadPileup,
    Kind::FdExhaustion,
    Kind::ListenOverflow,
];

fn after(change: impl FnOnce(&mut Snapshot)) -> Report {
    let mut snapshot = Snapshot::from_json(INCIDENT).unwrap();
    change(&mut snapshot);
    diagnose(&snapshot)
}

fn frozen(report: &Report) -> Vec<Kind> {
    report.findings.iter().filter(|it| it.severity == Severity::Frozen).map(|it| it.kind).collect()
}

fn log(snapshot: &mut Snapshot) -> &mut Pipe {
    snapshot.pipes.iter_mut().find(|pipe| pipe.is_log()).unwrap()
}

fn threads(snapshot: &mut Snapshot) -> impl Iterator<Item = &mut Thread> {
    snapshot.processes.iter_mut().flat_map(|process| &mut process.threads)
}

#[test]
fn the_story_is_the_same_from_either_process_and_for_all() {
    assert_eq!(frozen(&after(|_| {})), WHOLE_STORY);
    assert_eq!(frozen(&after(|it| it.targets = vec![log(it).writers[0].pid])), WHOLE_STORY);
    assert_eq!(frozen(&after(|it| it.targets.clear())), WHOLE_STORY);
}

#[test]
fn without_syscall_the_descriptor_is_inferred_and_said_to_be() {
    let report = after(|it| threads(it).for_each(|thread| thread.on = None));
    assert_eq!(frozen(&report), WHOLE_STORY);
    assert!(report.findings[0].evidence[0].claim.contains("fd 2 (inferred"), "{report}");
}

#[test]
fn without_wchan_the_cause_is_still_named_but_nothing_is_called_healthy() {
    let blind = |it: &mut Snapshot| {
        threads(it).for_each(|thread| (thread.wait, thread.on) = (Wait::Unknown, None))
    };
    assert_eq!(frozen(&after(blind))[0], Kind::UnreadPipe);
    let report = after(|it| {
        blind(it);
        it.pipes.clear();
    });
    assert!(report.blind);
}

#[test]
fn a_pipe_that_was_read_or_has_only_just_filled_freezes_nothing() {
    assert_eq!(frozen(&after(|it| log(it).was_read = true)), []);
    assert_eq!(frozen(&after(|it| log(it).waited_ms = 10)), []);
}

#[test]
fn a_ticking_thread_excuses_the_log_only_if_its_reads_match() {
    let with_thread_that_read = |bytes| {
        after(|it| {
            let (writer, fill) = (log(it).writers[0].pid, log(it).fill);
            it.processes.iter_mut().find(|it| it.pid == writer).unwrap().written_bytes =
                fill + 500_000;
            let thread = threads(it).find(|thread| thread.wait == Wait::Lock).unwrap();
            (thread.wait, thread.ran, thread.read_bytes) = (Wait::Other, true, bytes);
        })
    };
    assert_eq!(frozen(&with_thread_that_read(490_000)), []);
    assert_eq!(frozen(&with_thread_that_read(20_000)), WHOLE_STORY);
    assert_eq!(frozen(&with_thread_that_read(900_000)), WHOLE_STORY);
}

#[test]
fn a_log_whose_reader_is_hidden_is_still_unread() {
    let report = after(|it| log(it).readers.clear());
    assert!(report.findings[0].summary.starts_with("nobody reads the stderr of hue_server.py"));
}

#[test]
fn the_time_left_is_the_room_over_the_growth() {
    let report = after(|it| {
        it.watched_ms = 2000;
        let pipe = log(it);
        (pipe.full, pipe.first_fill, pipe.fill) = (false, 16_384 - 32, 16_384);
    });
    let summary = &report.findings[0].summary;
    assert!(summary.contains("25% full") && summary.contains("within 51 min"), "{summary}");
}

#[test]
fn a_log_is_drained_only_if_all_three_conditions_hold() {
    let drains = |change: fn(&mut Snapshot)| after(change).remedies[0].action == Action::Drain;
    assert!(drains(|_| {}));
    assert!(!drains(|it| {
        log(it).writers.retain(|end| end.fd != 2);
        threads(it).for_each(|thread| thread.on = None);
    }));
    assert!(!drains(|it| it.pipes.retain(Pipe::is_log)));
    assert!(!drains(|it| log(it).holds_protocol = Some(true)));
    assert!(!drains(|it| log(it).holds_protocol = None));
}

fn scramble(value: &mut Value, pids: &[u64], random: &mut fastrand::Rng) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| scramble(it, pids, random)),
        Value::Array(items) => {
            items.retain(|_| random.u8(..30) > 0);
            items.iter_mut().for_each(|it| scramble(it, pids, random));
        }
        Value::Bool(flag) if random.u8(..10) == 0 => *flag = !*flag,
        Value::Number(number) if random.u8(..10) == 0 => {
            let largest = if number.as_u64() > Some(1 << 22) { u64::MAX } else { u32::MAX.into() };
            *value = (*random.choice(&[0, 1, 2, largest, pids[0], pids[1]]).unwrap()).into();
        }
        _ => {}
    }
}

#[test]
fn a_snapshot_that_contradicts_itself_is_still_explained() {
    let mut whole = Snapshot::from_json(INCIDENT).unwrap();
    whole.processes.iter_mut().for_each(|process| process.threads.truncate(4));
    let pids: Vec<u64> = whole.processes.iter().map(|process| process.pid.into()).collect();
    let whole = serde_json::to_value(&whole).unwrap();
    for seed in 0..200 {
        let mut value = whole.clone();
        scramble(&mut value, &pids, &mut fastrand::Rng::with_seed(seed));
        let story = diagnose(&serde_json::from_value(value).unwrap()).to_string();
        assert!(story.starts_with("Watched"), "seed {seed}");
    }
}

#[test]
fn a_thread_at_work_on_its_buffer_counts_even_if_it_is_caught_between_two_waits() {
    for wait in [Wait::Other, Wait::Unknown] {
        let report = after(|it| {
            let (writer, reader) = (log(it).writers[0].pid, log(it).readers[0].pid);
            let server = it.processes.iter_mut().find(|process| process.pid == writer).unwrap();
            server.written_bytes = 1 << 20;
            let daemon = it.processes.iter_mut().find(|process| process.pid == reader).unwrap();
            let (tid, on, ran, read, read_bytes) = (1 << 30, None, true, false, 800_000);
            let other = daemon.threads[0].clone();
            daemon.threads.push(Thread { tid, wait, on, ran, read, read_bytes, ..other });
        });
        assert!(!frozen(&report).contains(&Kind::UnreadPipe), "{wait:?}: {report}");
    }
}

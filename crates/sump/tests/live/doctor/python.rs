//! Threads and asyncio.

use sump_doctor::Snapshot;
use sump_doctor::snapshot::Wait;

use super::{DEADLOCK, Tree, says};
use crate::support::{wait_for_exit, wait_until};

fn tree(name: &str) -> Tree {
    Tree::script("python3", "trees.py", name)
}

#[test]
#[ignore = "needs Python"]
fn the_writer_behind_two_launchers_is_named() {
    says(&tree("launcher").comes_to(DEADLOCK), "does not read the stderr of yes");
}

#[test]
#[ignore = "needs Python"]
fn timers_and_busy_threads_do_not_hide_a_deadlock() {
    tree("timer_signal").comes_to(DEADLOCK);
}

#[test]
#[ignore = "needs Python"]
fn an_event_loop_that_drops_stderr_is_deadlocked() {
    tree("asyncio_unread").comes_to(DEADLOCK);
}

#[test]
#[ignore = "needs Python"]
fn two_writers_blame_the_output_and_are_freed_by_room() {
    let tree = tree("both_write");
    says(&tree.comes_to(DEADLOCK), "does not read the stdout of cat");
    assert!(tree.rescue().wait().success());
    tree.makes("freed");
}

#[test]
#[ignore = "needs Python"]
fn a_client_blocked_writing_blames_the_log_and_not_its_own_pipe() {
    let report = tree("writes_to_a_choked_server").comes_to(DEADLOCK);
    says(&report, "does not read the stderr of yes");
    assert!(report.to_string().contains("is blocked writing to the stdin of yes"), "{report}");
}

#[test]
#[ignore = "needs Python"]
fn an_empty_log_that_nobody_reads_is_a_note() {
    let tree = tree("quiet_so_far");
    wait_until("the note comes", || {
        tree.comes_to(&[]).findings.iter().find(|it| it.summary.contains("is empty now")).map(drop)
    });
}

#[test]
#[ignore = "needs Python"]
fn a_parent_that_waits_before_it_reads_is_deadlocked() {
    tree("waits_before_reading").comes_to(DEADLOCK);
}

#[test]
#[ignore = "needs Python"]
fn a_reply_that_was_never_flushed_is_a_deadlock() {
    tree("unflushed").comes_to(&["frozen deadlock"]);
}

#[test]
#[ignore = "needs Python"]
fn a_parent_that_waits_for_nothing_makes_no_cycle() {
    tree("asleep").comes_to(&["frozen unread_pipe"]);
    tree("polls_for_exit").comes_to(&["frozen unread_pipe"]);
}

#[test]
#[ignore = "needs Python"]
fn a_filling_log_gets_its_time_left() {
    says(&tree("filling").comes_to(&["warning unread_pipe"]), "blocks within");
}

#[test]
#[ignore = "needs Python"]
fn a_stopped_server_is_the_cause() {
    says(
        &tree("stopped_server").comes_to(&["frozen stopped"]),
        "is blocked reading the stdout of sh",
    );
}

#[test]
#[ignore = "needs Python"]
fn threads_that_queue_for_a_silent_server_are_a_warning() {
    tree("hung_server_with_queue").comes_to(&["warning thread_pileup"]);
}

#[test]
#[ignore = "needs Python"]
fn a_full_tcp_backlog_is_a_warning() {
    tree("deaf_tcp_listener").comes_to(&["warning listen_overflow"]);
}

#[test]
#[ignore = "needs Python"]
fn idle_trees_are_healthy() {
    for name in ["idle", "idle_pool", "asyncio_drained", "one_child_at_a_time"] {
        tree(name).is_healthy();
    }
}

#[test]
#[ignore = "needs Python"]
fn slow_readers_are_healthy() {
    for name in [
        "sips_bytes",
        "sips_pages",
        "chews",
        "chews_on_a_thread",
        "huge_write",
        "busy_reader",
        "slow_socket",
    ] {
        tree(name).is_healthy();
    }
}

#[test]
#[ignore = "needs Python"]
fn a_buffered_reader_that_sleeps_through_the_watch_is_not_frozen() {
    for name in ["pauses_between_lines", "pauses_in_a_log", "pauses_in_a_log_on_a_thread"] {
        let tree = tree(name);
        tree.is_healthy();
        let mut snapshot = wait_until("the full pipe is noted", || {
            let is_noted = tree.comes_to(&[]).to_string().contains("back-pressure");
            is_noted.then(|| {
                Snapshot::from_json(tree.sandbox.read("snapshot.json").as_bytes()).unwrap()
            })
        });
        // The watch may begin between the reader's last read and the start of its pause.
        let mut caught_awake = snapshot.clone();
        caught_awake.watched_ms = 2500;
        caught_awake.pipes.iter_mut().for_each(|pipe| pipe.waited_ms = 2500);
        let threads = caught_awake.processes.iter_mut().flat_map(|process| &mut process.threads);
        for thread in threads.filter(|thread| thread.wait == Wait::Other) {
            (thread.ran, thread.wakes) = (true, 1);
        }
        let report = sump_doctor::diagnose(&caught_awake);
        assert!(!report.has_problems(), "{name}: {report}");
        // The same sight after half a minute is a freeze.
        snapshot.watched_ms = 30_000;
        for pipe in &mut snapshot.pipes {
            pipe.waited_ms = 30_000;
        }
        assert!(sump_doctor::diagnose(&snapshot).has_problems(), "{name}");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_process_whose_main_thread_has_exited_is_examined() {
    let tree = tree("main_thread_exits");
    // /proc shows such a process as a zombie.
    wait_for_exit(tree.top.pid());
    let report = tree.comes_to(DEADLOCK);
    says(&report, "trees.py");
    assert_eq!(report.remedies[0].action, sump_doctor::Action::Drain);
    assert!(sump_doctor::describe_process(tree.top.pid()).unwrap().contains("`yes`"));
    let group = sump_doctor::group_members(tree.top.pid()).unwrap();
    assert!(group.iter().any(|(pid, _)| *pid == tree.top.pid()), "{group:?}");
}

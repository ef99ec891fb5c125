//! Pipelines and FIFOs.

use rustix::process::Signal;

use super::{DEADLOCK, FROZEN, Tree, says};

#[test]
fn only_the_last_pipe_of_a_stuck_pipeline_is_blamed() {
    let report = Tree::shell("yes | cat | tr y n | sleep 600").comes_to(&["frozen unread_pipe"]);
    says(&report, "does not read the stdout of tr");
}

#[test]
fn a_stopped_stage_is_the_cause_and_not_its_pipe() {
    Tree::shell("yes | cat | sh -c 'kill -STOP $$'").comes_to(&["frozen stopped"]);
}

#[test]
fn a_stopped_target_is_frozen_though_nobody_waits() {
    let tree = Tree::shell("exec sleep 600");
    tree.top.signal(Signal::STOP);
    tree.comes_to(&["frozen stopped"]);
}

#[test]
fn a_deadlock_through_fifos_is_found() {
    says(&Tree::shell(FROZEN).comes_to(DEADLOCK), "does not read the stderr of yes");
}

#[test]
fn a_parent_all_of_whose_children_are_stuck_is_deadlocked() {
    Tree::shell("mkfifo in out; cat <in >out & exec 3>in 4<out; yes >&3 4<&-; :")
        .comes_to(DEADLOCK);
}

#[test]
fn a_pipeline_that_fills_and_was_never_read_is_a_warning() {
    Tree::shell("while :; do echo x; sleep 0.1; done | sleep 600")
        .comes_to(&["warning unread_pipe"]);
}

#[test]
fn slow_pipelines_are_healthy() {
    Tree::shell("yes | cat | while read line; do sleep 0.2; done").is_healthy();
    Tree::shell("yes | (sleep 600; cat)").is_healthy();
}

#[test]
fn a_pager_that_has_read_some_is_healthy() {
    Tree::shell("yes | (head -c 100000 >/dev/null; exec sleep 600)").is_healthy();
}

#[test]
fn idle_pipelines_are_healthy() {
    Tree::shell("sleep 600 | cat | cat").is_healthy();
}

#[test]
fn processes_that_end_while_they_are_read_are_normal() {
    Tree::shell("while :; do echo x | cat | cat; sleep 0.02; done").is_healthy();
}

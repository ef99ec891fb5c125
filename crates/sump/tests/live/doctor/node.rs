//! Node gives its children socket pairs, not pipes.

use super::{DEADLOCK, Tree, says};

fn tree(name: &str) -> Tree {
    Tree::script("node", "trees.mjs", name)
}

#[test]
#[ignore = "needs Node"]
fn an_unread_socket_pair_is_found_and_drained() {
    let tree = tree("unread");
    says(&tree.comes_to(DEADLOCK), "does not read the stderr of head");
    // Taking a socket from another process needs the right to trace it.
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    if rustix::process::geteuid().is_root() || scope.map_or(true, |scope| scope.trim() == "0") {
        let _rescue = tree.rescue();
        tree.makes("freed");
    }
}

#[test]
#[ignore = "needs Node"]
fn a_server_that_buffers_its_unread_log_is_a_warning() {
    says(&tree("unreadFromNode").comes_to(&["warning unread_pipe"]), "in memory");
}

#[test]
#[ignore = "needs Node"]
fn drained_and_idle_children_are_healthy() {
    tree("drained").is_healthy();
    tree("idle").is_healthy();
}

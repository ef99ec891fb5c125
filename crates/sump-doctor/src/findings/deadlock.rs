//! Cycles in the wait-for graph.

use std::collections::BTreeSet;

use crate::graph::{Edge, Graph, Proof, Via, reachable};
use crate::names::time;
use crate::report::{Finding, Kind, Severity};
use crate::snapshot::Wait;

const UNSENT: &str = "Each expects the other to speak. Look for a message that was never flushed, lacks its final newline or got no answer, and give the read a deadline.";
const UNCLOSED: &str =
    "If the parent expects its child to finish, it must close the child's input before it waits.";

fn finding(graph: &Graph, cycle: &[Edge], severity: Severity, fix: String) -> Finding {
    let pids: Vec<u32> = cycle.iter().map(|edge| edge.from).collect();
    let names: Vec<String> = pids.iter().map(|&pid| graph.who(pid)).collect();
    let waits = match &names[..] {
        [others @ .., last] if !others.is_empty() => {
            format!("{} and {last} wait for each other", others.join(", "))
        }
        _ => format!("{} waits for itself", names.concat()),
    };
    Finding {
        kind: Kind::Deadlock,
        severity,
        pids,
        summary: format!("{waits}, and nothing moved in {}.", time(graph.snapshot.watched_ms)),
        evidence: cycle.iter().map(|edge| graph.evidence(edge)).collect(),
        fix,
        cycle: cycle.iter().map(|edge| (graph.who(edge.from), graph.predicate(edge))).collect(),
    }
}

/// A cycle that starts at the full pipe which caused it.
pub fn through_full_pipe(graph: &Graph, cycle: &[Edge]) -> Finding {
    let waiter =
        cycle.first().and_then(|edge| edge.to).map(|pid| graph.name(pid)).unwrap_or_default();
    let fix = format!(
        "Give every wait in {waiter} a deadline, writes included, so that one stuck peer cannot hold it for good."
    );
    finding(graph, cycle, Severity::Frozen, fix)
}

/// Cycles with no full pipe, in which each waits for the other to speak. An idle client and server
/// look much the same, so every thread of each must be asleep on nothing but the others.
pub fn among_readers(graph: &Graph, core: &BTreeSet<u32>) -> Vec<Finding> {
    let only_waits = |pid: &u32| {
        let Some([thread]) = graph.process(*pid).map(|process| &process.threads[..]) else {
            return false;
        };
        let edges = graph.edges(*pid);
        !thread.ran
            && (thread.wait.is_read() || thread.wait == Wait::Child)
            && !edges.is_empty()
            && edges.iter().all(|edge| edge.to.is_some())
    };
    let mut blocked: BTreeSet<u32> =
        graph.snapshot.processes.iter().map(|it| it.pid).filter(only_waits).collect();
    let has_way_out = |blocked: &BTreeSet<u32>, pid| {
        graph.edges(pid).iter().filter_map(|edge| edge.to).any(|to| !blocked.contains(&to))
    };
    loop {
        let free: Vec<u32> =
            blocked.iter().copied().filter(|&pid| has_way_out(&blocked, pid)).collect();
        if free.is_empty() {
            break;
        }
        blocked.retain(|pid| free.binary_search(pid).is_err());
    }

    let (mut findings, mut told) = (Vec::new(), BTreeSet::new());
    // Readers first: a launcher that waits for its child adds nothing to their cycle.
    for with_child in [false, true] {
        let allowed =
            |edge: &Edge| edge.proof != Proof::Polled && (with_child || edge.via != Via::Child);
        for &pid in blocked.iter().filter(|pid| core.contains(pid)) {
            let first: Vec<Edge> = graph.edges(pid).iter().copied().filter(allowed).collect();
            let Some(cycle) =
                (!told.contains(&pid)).then(|| graph.cycle(&first, allowed)).flatten()
            else {
                continue;
            };
            told.extend(reachable([pid], |pid| graph.edges(pid).iter().filter_map(|edge| edge.to)));
            findings.push(match with_child {
                false => finding(graph, &cycle, Severity::Frozen, UNSENT.to_owned()),
                // A program may park like this on purpose, until it is signalled.
                true => finding(graph, &cycle, Severity::Note, UNCLOSED.to_owned()),
            });
        }
    }
    findings
}

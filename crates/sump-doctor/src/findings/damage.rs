//! What a freeze does to a process that goes on taking work.

use std::collections::BTreeMap;

use sump_wire::text::one_line;

use crate::graph::{Graph, Proof, Via};
use crate::names::count;
use crate::report::{Evidence, Finding, Kind, Severity};
use crate::snapshot::{Listener, Process, Wait};

/// Runtimes park a few threads of their own on one futex.
const FEWEST_ON_ONE_LOCK: usize = 10;
/// Without their addresses, all locks count as one.
const FEWEST_ON_ANY_LOCK: usize = 16;

/// The kind, the summary, the evidence and the fix.
type Damage = (Kind, String, Evidence, &'static str);

pub fn findings(graph: &Graph, process: &Process, frozen: bool) -> Vec<Finding> {
    let who = graph.who(process.pid);
    let overflows = process.listeners.iter().filter_map(|listener| overflow(&who, listener));
    let mut damage: Vec<Damage> = exhaustion(&who, process).into_iter().chain(overflows).collect();
    // An idle pool sleeps on one futex too, so many waiters alone proves nothing.
    let crowd = pileup(&who, process);
    let has_other_trouble = frozen || !damage.is_empty();
    damage.extend(
        crowd
            .filter(|(waiters, _)| has_other_trouble || queues_for_child(graph, process, *waiters))
            .map(|it| it.1),
    );
    let severity = if frozen { Severity::Frozen } else { Severity::Warning };
    let finding = |(kind, summary, evidence, fix): Damage| Finding {
        kind,
        severity,
        pids: vec![process.pid],
        summary,
        evidence: vec![evidence],
        fix: fix.to_owned(),
        cycle: Vec::new(),
    };
    damage.into_iter().map(finding).collect()
}

/// Each waiter has a connection that nobody attends, while a thread waits for a silent child.
fn queues_for_child(graph: &Graph, process: &Process, waiters: usize) -> bool {
    let awaits_child = graph.edges(process.pid).iter().any(|edge| {
        let is_output = matches!(edge.via, Via::Read(index) if !graph.pipe(index).is_log());
        is_output
            && edge.proof != Proof::Polled
            && edge.to.is_some_and(|to| graph.descends_from(to, process.pid))
    });
    let reading = process.threads.iter().filter(|thread| thread.wait == Wait::SocketRead).count();
    let unattended = process.sockets.saturating_sub(reading as u64);
    awaits_child
        && !process.listeners.is_empty()
        && !process.waits_in(Wait::Epoll)
        && unattended >= waiters as u64
}

fn pileup(who: &str, process: &Process) -> Option<(usize, Damage)> {
    let mut locks: BTreeMap<Option<u64>, usize> = BTreeMap::new();
    for thread in process.threads.iter().filter(|thread| thread.wait == Wait::Lock) {
        *locks.entry(thread.on).or_default() += 1;
    }
    let on_any: usize = locks.values().sum();
    let pid = process.pid;
    let (waiters, what, evidence) = match locks.into_iter().max_by_key(|(_, waiters)| *waiters)? {
        (Some(address), waiters) if waiters >= FEWEST_ON_ONE_LOCK => (
            waiters,
            "one lock",
            Evidence {
                claim: format!("they sleep on the futex at {address:#x}"),
                command: format!("cut -d' ' -f1,2 /proc/{pid}/task/*/syscall | sort | uniq -c"),
            },
        ),
        // Some locks park each waiter on a futex of its own.
        (address, _)
            if on_any >= FEWEST_ON_ANY_LOCK
                && (address.is_none() || process.sockets >= on_any as u64 / 2) =>
        {
            (
                on_any,
                "a lock",
                Evidence {
                    claim: "they sleep on a futex".to_owned(),
                    command: format!("grep -h . /proc/{pid}/task/*/wchan | sort | uniq -c"),
                },
            )
        }
        _ => return None,
    };
    let all = count(process.threads.len() as u64);
    let summary =
        format!("{} of the {all} threads of {who} wait for {what}.", count(waiters as u64));
    let fix = "Bound the queue for the lock, in length and in time, and refuse the rest.";
    Some((waiters, (Kind::ThreadPileup, summary, evidence, fix)))
}

fn exhaustion(who: &str, process: &Process) -> Option<Damage> {
    let (open, limit, pid) = (process.descriptors, process.descriptor_limit?, process.proc_id());
    // A sandbox sets a limit of next to nothing on purpose, and a waiting `accept` reserves one.
    if limit < 8 || limit.saturating_sub(open) > (limit / 50).max(1) {
        return None;
    }
    let summary =
        format!("{who} has run out of descriptors: {} of {} are open.", count(open), count(limit));
    let evidence = Evidence {
        claim: format!("{} of them are sockets", count(process.sockets)),
        command: format!("ls /proc/{pid}/fd | wc -l; grep 'open files' /proc/{pid}/limits"),
    };
    let fix = "Limit the connections, and close those whose client has gone. A higher `ulimit -n` only buys time.";
    Some((Kind::FdExhaustion, summary, evidence, fix))
}

fn overflow(who: &str, listener: &Listener) -> Option<Damage> {
    let Listener { address, waiting, backlog } = listener;
    let summary = format!(
        "{who} no longer accepts connections on {}: new clients hang or are refused.",
        one_line(address)
    );
    let evidence = Evidence {
        claim: format!("{waiting} connections wait, with a backlog of {backlog}"),
        command: if address.starts_with(':') { "ss -ltp" } else { "ss -lxp" }.to_owned(),
    };
    let fix =
        "Go on accepting when overloaded, and answer with an error, so that clients learn why.";
    (waiting > backlog).then_some((Kind::ListenOverflow, summary, evidence, fix))
}

//! From a snapshot to findings.

mod damage;
mod deadlock;
mod focus;
mod reader;
mod servers;
mod stopped;
mod unread;
mod verdict;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use self::focus::Focus;
use self::verdict::{State, Verdict};
use crate::Remedy;
use crate::graph::{Edge, Graph, Held, Proof, Via, reachable};
use crate::report::{Report, Severity};
use crate::snapshot::{Process, Snapshot, Thread, Wait};

/// The pipes that look unread but whose readers might yet wake, each with how long to watch it.
pub(crate) fn pipes_to_watch_longer(
    snapshot: &Snapshot,
    patience: Duration,
) -> BTreeMap<usize, Duration> {
    let graph = Graph::of(snapshot);
    let cannot_wake = |edge: &Edge| {
        let sleeps_for_good = |thread: &Thread| {
            let wait = thread.wait;
            !thread.ran
                && (thread.untimed || wait.is_read() || wait.is_write() || wait == Wait::Accept)
        };
        graph.process(edge.from).is_some_and(|process| process.threads.iter().all(sleeps_for_good))
    };
    let is_undecided = |verdict: &Verdict| match &verdict.state {
        State::Deadlocked(cycle) => !cycle.iter().all(cannot_wake),
        State::Stuck | State::Full | State::Filling => true,
        // This is only a note, so it is worth more time only if the user asked for that.
        State::BackPressure(_) => patience >= Duration::from_millis(reader::LONGEST_SLEEP_MS),
        State::Unattended => false,
    };
    Focus::of(&graph)
        .verdicts(&graph)
        .iter()
        .filter(|it| is_undecided(it))
        .map(|it| (it.index, if it.needs_longer { 3 * patience } else { patience }))
        .collect()
}

/// The pipes that a rescue would act on.
pub(crate) fn frozen_pipes(snapshot: &Snapshot) -> Vec<usize> {
    let graph = Graph::of(snapshot);
    Focus::of(&graph)
        .verdicts(&graph)
        .iter()
        .filter(|it| it.state.needs_rescue())
        .map(|it| it.index)
        .collect()
}

/// Explains a snapshot.
pub fn diagnose(snapshot: &Snapshot) -> Report {
    let graph = Graph::of(snapshot);
    let focus = Focus::of(&graph);
    let verdicts = focus.verdicts(&graph);

    let (mut findings, mut stuck) = (Vec::new(), BTreeSet::new());
    for verdict in &verdicts {
        findings.extend(unread::finding(&graph, verdict));
        if let State::Deadlocked(cycle) = &verdict.state {
            findings.push(deadlock::through_full_pipe(&graph, cycle));
            stuck.extend(cycle.iter().map(|edge| edge.from));
        } else if let State::Stuck = verdict.state {
            stuck.extend(graph.writer(verdict.index).map(|end| end.pid));
            // A daemon may wait for its server in a way that cannot be seen, such as `select`.
            let serves = |pid: &u32| graph.process(*pid).is_some_and(|it| !it.listeners.is_empty());
            stuck.extend(graph.reader(verdict.index).map(|end| end.pid).filter(serves));
        }
    }
    let mut causes = deadlock::among_readers(&graph, &focus.core);
    causes.extend(stopped::findings(&graph, &focus));
    stuck
        .extend(causes.iter().filter(|it| it.severity == Severity::Frozen).flat_map(|it| &it.pids));
    findings.extend(causes);

    let stuck = held_up_by(&graph, stuck);
    for process in &snapshot.processes {
        let frozen = stuck.contains(&process.pid);
        if focus.core.contains(&process.pid) || (frozen && focus.awaited.contains(&process.pid)) {
            findings.extend(damage::findings(&graph, process, frozen));
        }
    }
    let servers = servers::list(&graph, &focus.core, &verdicts);
    findings.extend(servers::findings(&graph, &focus.core, &servers));
    findings.sort_by_key(|finding| (finding.severity, finding.kind));

    let (unseen, blind) = unseen(&graph, &focus);
    let rescued = verdicts.iter().filter(|verdict| verdict.state.needs_rescue());
    let remedies = rescued.filter_map(|verdict| Remedy::of(&graph, verdict.index)).collect();
    Report {
        findings,
        servers,
        unseen,
        blind,
        examined: focus.awaited.len(),
        watched_ms: snapshot.watched_ms,
        remedies,
    }
}

/// The stuck processes, and all that cannot go on without them. A child that waits for its
/// parent's next request is merely idle.
fn held_up_by(graph: &Graph, stuck: BTreeSet<u32>) -> BTreeSet<u32> {
    let mut waiters: HashMap<u32, Vec<u32>> = HashMap::new();
    for edge in graph.all_edges().filter(|edge| edge.proof != Proof::Polled) {
        let Some(to) = edge.to else { continue };
        if edge.written().is_some()
            || (edge.via != Via::Child && graph.descends_from(to, edge.from))
        {
            waiters.entry(to).or_default().push(edge.from);
        }
    }
    reachable(stuck, |pid| waiters.get(&pid).cloned().unwrap_or_default())
}

/// What could not be seen, and whether that is too much to call anything healthy.
fn unseen(graph: &Graph, focus: &Focus) -> (Vec<String>, bool) {
    let snapshot = graph.snapshot;
    let core = || focus.core.iter().filter_map(|&pid| graph.process(pid));
    let hidden: Vec<String> = core().filter(|it| it.hidden).map(|it| graph.who(it.pid)).collect();
    let is_opaque =
        |process: &Process| process.threads.iter().all(|it| it.wait == Wait::Unknown && !it.ran);
    let mut unseen = snapshot.unseen.clone();
    if let [first, rest @ ..] = &hidden[..] {
        let others =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        unseen.push(format!("this user may not see the descriptors of {first}{others}; try sudo"));
    }
    let opaque = core().any(|process| !process.hidden && is_opaque(process));
    if opaque {
        unseen.push("the kernel does not say where some threads sleep; try sudo".to_owned());
    }
    let unmeasured = |&(index, _): &Held| {
        let pipe = graph.pipe(index);
        !pipe.socket && pipe.capacity == 0 && !pipe.readers.is_empty()
    };
    let lost_writer = core()
        .any(|it| it.waits_in(Wait::PipeWrite) && graph.outputs(it.pid).iter().any(unmeasured));
    let blind = if snapshot.targets.is_empty() {
        // Every desktop has a few processes that hide, such as ssh-agent.
        core().all(|process| process.hidden)
    } else {
        !hidden.is_empty() || opaque || lost_writer || snapshot.sockets_hidden
    };
    (unseen, blind)
}
